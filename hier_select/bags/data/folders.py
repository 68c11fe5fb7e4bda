"""Reads bags from a folder of one feature file each, and a table of their labels."""

import logging
from collections import defaultdict
from pathlib import Path

from ...data.cells import read_label
from ...data.tables import read_table
from ...errors import InputError, listing, missing_file
from ...runtime.tables.rows import Request, column_key, is_blank
from ..recipe import DataSettings
from .bagset import BagSet, group_name
from .feature_files import READERS

logger = logging.getLogger(__name__)


def files_by_bag(folder: Path) -> dict[str, list[Path]]:
    """Groups the feature files by bag name, which is the file name without its extension."""
    found = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in READERS and not path.name.startswith("."):
            found[path.stem].append(path)
    return dict(found)


def _files_of(names: list[str], folder: Path, table: Path | None) -> list[Path]:
    """Returns each named bag's file, and warns about the folder's other files."""
    files = files_by_bag(folder)
    if missing := [name for name in names if name not in files]:
        raise InputError(
            f"Bags with no file in {folder} ({len(missing)}): {listing(missing, 10)}. A bag's "
            f"file has its name and one of the endings {listing(READERS)}. The folder's bags: "
            f"{listing(files, 5) or 'none'}."
        )
    if duplicates := [path.name for name in names if len(files[name]) > 1 for path in files[name]]:
        raise InputError(
            f"{folder} has two files for one bag: {listing(duplicates, 10)}. Keep one."
        )
    paths = [files[name][0] for name in names]
    others = sorted(set(folder.iterdir()) - set(paths))
    extra = [p.name for p in others if not p.name.startswith(".") and not _is_table(p, table)]
    if extra:
        logger.warning("Files in %s not used (%d): %s.", folder, len(extra), listing(extra, 10))
    return paths


def _is_table(path: Path, table: Path | None) -> bool:
    return table is not None and path.resolve() == table.resolve()


def read_unlabelled_folder(folder: Path) -> BagSet:
    names = list(files_by_bag(folder))
    return BagSet.of_files(_files_of(names, folder, None), ids=names)


def read_folder(table: Path, folder: Path, data: DataSettings, request: Request) -> BagSet:
    """Reads the bags that `table` lists, one per row, in that order."""
    if not folder.exists():
        raise missing_file(folder)
    if not folder.is_dir():
        raise InputError(f"data.features_dir must be a folder, and {folder} is a file.")
    for key in ("feature_columns", "instance_label_column"):
        if getattr(data, key):
            raise InputError(f"data.{key} is for a table of instances, not for data.features_dir.")
    locations: dict[str, str] = {}
    ids, labels, groups = [], [], []
    for where, row in read_table(table, request):
        cell = row.get(column_key(data.bag_column))
        if is_blank(cell):
            raise InputError(f"{where} names no bag.")
        name = str(cell).strip()
        if name in locations:
            raise InputError(
                f"Bag {name} is listed twice: {locations[name]} and {where}. With "
                "data.features_dir the table has one row a bag."
            )
        locations[name] = where
        ids.append(cell if isinstance(cell, int) else name)
        label = row.get(column_key(data.label_column))
        labels.append(read_label(label, where, data.label_separator))
        groups.append(group_name(row.get(column_key(data.group_column or ""))))
    request.report(table, len(ids))
    bags = BagSet.of_files(_files_of(list(locations), folder, table), labels, ids=ids)
    bags.groups = groups if data.group_column else None
    return bags
