"""Reads bags from a file, a folder of feature files, or a public data set's name."""

import json
import logging
import os
from collections import defaultdict
from importlib.resources import files
from pathlib import Path
from typing import Any

from huggingface_hub import cached_assets_path

from ..data.cells import read_label
from ..data.tables import read_table
from ..recipe import read_sections
from ..runtime.tables.rows import Request, column_key, is_blank
from ..utils.errors import InputError, listing, missing_file, unknown
from .bagset import READERS, BagSet, FeatureFiles, group_name
from .formats import read_headerless, read_matlab, read_named_table, read_weka
from .recipe import BagDataSettings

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


def read_folder(table: Path, folder: Path, data: BagDataSettings, request: Request) -> BagSet:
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


CATALOG: dict[str, dict[str, str]] = json.loads((files(__package__) / "catalog.json").read_text())


def download(name: str) -> Path:
    """Return a public data set's file, which is downloaded once and checked."""
    import pooch  # It is slow to import.

    url, checksum = CATALOG[name]["url"], CATALOG[name]["sha256"]
    folder = cached_assets_path("hier_select", "bags")
    try:
        return Path(pooch.retrieve(url, checksum, f"{name}.mat", folder))
    except OSError as error:
        raise InputError(
            f"Could not download {url} ({error}). Give the file's path instead."
        ) from None
    except ValueError:
        raise InputError(f"{url} lacks the checksum of {name}, so it was not kept.") from None


def _locate(source: str | None) -> Path:
    if not source:
        raise InputError("Say where the bags are with data.path: a file, or a name such as musk1.")
    path = Path(source)
    if path.is_file():
        return path
    if (name := source.lower().replace(".", "_")) in CATALOG:
        return download(name)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name one file: {listing(sorted(os.listdir(path)))}.")
    if path.suffix or len(path.parts) > 1:
        raise missing_file(path)
    raise unknown("bag set", source, CATALOG)


def _request(data: BagDataSettings, labelled: bool) -> Request:
    required = [
        data.bag_column,
        data.label_column if labelled else None,
        data.instance_label_column,
        data.group_column,
    ]
    return Request([name for name in required if name], data.encoding)


def _read_file(path: Path, data: BagDataSettings, labelled: bool) -> BagSet:
    suffix = path.suffix.lower()
    if suffix == ".mat":
        return read_matlab(path)
    if suffix == ".arff":
        return read_weka(path, data)
    request = _request(data, labelled)
    is_text = suffix in (".csv", ".tsv", ".txt", ".data")
    bags = read_headerless(path, data, request) if is_text else None
    bags = bags or read_named_table(path, data, request)
    request.report(path, sum(map(len, bags.instances)))
    return bags


def _read_path(source: str | None, data: BagDataSettings, labelled: bool) -> BagSet:
    if source and data.features_dir:
        return read_folder(_locate(source), Path(data.features_dir), data, _request(data, labelled))
    folder = source or data.features_dir
    if not (folder and Path(folder).is_dir() and files_by_bag(Path(folder))):
        return _read_file(_locate(source), data, labelled)
    if labelled:
        raise InputError(
            f"{folder} holds features, and no labels. Give the table of bags and labels as the "
            "data, and the folder as --data.features_dir (in training) or --features-dir."
        )
    return read_unlabelled_folder(Path(folder))


def _check_groups(bags: BagSet, column: str) -> None:
    if bags.groups is None:
        raise InputError(f"data.group_column is {column!r}, and these bags have no named columns.")
    if lacking := [name for name, group in zip(bags.ids, bags.groups, strict=True) if not group]:
        logger.warning("Bags without a group are each a group: %s.", listing(lacking, 5))


def read_bags(data: BagDataSettings, labelled: bool, given: Any = None) -> BagSet:
    """Reads the bags at `data.path`, or those in `given`: a path, or bags in memory.

    With `labelled`, bags that have no label are reported and left out.
    """
    if given is None or isinstance(given, str | os.PathLike):
        bags = _read_path(os.fspath(given) if given else data.path, data, labelled)
    elif data.features_dir:
        raise InputError(
            "features_dir goes with the path of a table. Remove it, or give a path as the data."
        )
    else:
        bags = BagSet.from_any(given, data.group_column)
    if data.group_column:
        _check_groups(bags, data.group_column)
    if labelled and all(label is None for label in bags.labels):
        raise InputError("No bag has a label. Check the name of the label column.")
    if labelled and None in bags.labels:
        lacking = [name for name, label in zip(bags.ids, bags.labels, strict=True) if label is None]
        logger.warning(
            "Bags without a label are left out (%d): %s.", len(lacking), listing(lacking, 5)
        )
        bags = bags.take([i for i, label in enumerate(bags.labels) if label is not None])
    return bags


def load_bags(source: Any, labels: Any = None, **data: Any) -> Any:
    """Loads bags as a `datasets.Dataset`.

    The columns are `bag`, `instances`, `label` and, if known, `instance_labels`. For bags that have
    one file each, `file` replaces `instances`. With `group_column` there is also `group`.

    Args:
        source: A file, a folder of feature files, a public set's name such as "musk1", or a list
            of arrays.
        labels: One for each array.
        **data: The keys of a bag recipe's `data` section, such as `bag_column`.

    Example:
        bags = load_bags("bags.csv", bag_column="slide")
        slides = load_bags("slides.csv", features_dir="features")
        records = hier_select.predict("out/bags", bags)
    """
    from datasets import Dataset  # slow to import, and the commands do not need it

    if isinstance(source, str | os.PathLike):
        keys = read_sections({"data": data})["data"]
        bags = read_bags(BagDataSettings.parse(keys, "data"), labelled=False, given=source)
    else:
        bags = BagSet.of(source, labels)
    columns: dict[str, Any] = {"bag": bags.ids}
    if isinstance(bags.instances, FeatureFiles):
        columns["file"] = [str(path.absolute()) for path in bags.instances.paths]
    else:
        columns["instances"] = list(map(list, bags.instances))
    columns["label"] = bags.labels
    if bags.groups:
        columns["group"] = bags.groups
    if bags.keys:
        columns["instance_labels"] = [key.astype(int) for key in bags.keys]
    return Dataset.from_dict(columns)
