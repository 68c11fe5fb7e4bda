"""Assigns the files of a folder to splits, and logs the files that are not used."""

import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..utils.errors import InputError, listing
from .document_files import all_files, is_document, visible_entries
from .files import DOCUMENT_SUFFIXES, has_reader
from .tables import SUFFIXES

logger = logging.getLogger(__name__)

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    "test": "test",
}
# train_2.csv, train-part2.csv, or train-00002-of-00009.parquet with perhaps a hash
_SHARD = re.compile(
    r"(?P<stem>.*?(?:[a-z]{3})(?:[-_. ]?(?:part|shard|chunk))?)[-_. ]?(?P<number>\d+)"
    r"(?:-of-(?P<count>\d+)(?:-[0-9a-f]+)?)?(?P<ending>(?:\.[a-z]+)*)"
)
_VERSION_WORD = re.compile(r"(ver|version|rev|copy|fold|final|old|new|seed|run)$")
_NOT_DATA = re.compile(r"(readme|licen[cs]e)(\.\w+)?|docs", re.IGNORECASE)


def _is_text(path: Path) -> bool:
    return path.suffix.lower() == ".txt"


def _documents(folder: Path) -> Iterator[Path]:
    for path in all_files(folder):
        if _is_text(path) or (is_document(path) and not _NOT_DATA.fullmatch(path.name)):
            yield path


def _splits_named(path: Path) -> set[str]:
    words = re.split(r"[^a-z]+", path.name.lower())
    return {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}


def _is_split_file(path: Path) -> bool:
    if path.suffix.lower() == ".txt":  # Any other name may be one document's.
        return path.stem.lower() in SPLIT_NAMES
    return path.suffix.lower() in (*SUFFIXES, ".ss", ".train", ".valid", ".test")


def _in_shard_order(folder: Path, split: str, paths: list[Path]) -> list[Path]:
    """Order a split's numbered shards. Other pairs of files are refused, as they may overlap."""
    shards = [match for path in paths if (match := _SHARD.fullmatch(path.name.lower()))]
    for shard in shards:
        if shard["count"] and int(shard["count"]) != len(paths):
            raise InputError(
                f"{folder} has {len(paths)} {split} files, and {shard[0]} is one of "
                f"{int(shard['count'])}. Restore the set, or give one file's path."
            )
    if len(paths) == 1:
        return paths
    series = {(shard["stem"], shard["ending"]) for shard in shards}
    if len(shards) < len(paths) or len(series) > 1 or _VERSION_WORD.search(shards[0]["stem"]):
        raise InputError(
            f"{folder} has several {split} splits: {listing(path.name for path in paths)}. Keep "
            f"one, give its path, or name parts of one split as {split}-1, {split}-2 and so on."
        )
    numbers = {path: int(shard["number"]) for path, shard in zip(paths, shards, strict=True)}
    ordered = sorted(paths, key=numbers.__getitem__)
    logger.info("The %s split joins %s.", split, listing((path.name for path in ordered), 5))
    return ordered


def _split_folders(folder: Path, subfolders: list[Path]) -> list[Path]:
    """Return the subfolders that are splits, as opposed to classes."""
    exact = [path for path in subfolders if path.name.lower() in SPLIT_NAMES]
    named = [path for path in subfolders if _splits_named(path)]
    found = set().union(*map(_splits_named, named))
    splits = named if "train" in found and len(found) > 1 else exact  # `unit_test` is a class.
    others = [path for path in subfolders if path not in splits and _is_class_folder(path)]
    if others and (flat := [path for path in splits if _is_class_folder(path)]):
        raise InputError(
            f"{flat[0]} may be a split, or a class beside {listing(p.name for p in others)}. "
            f"If it is a class, move the class folders into {folder / 'train'}, under a new "
            "folder of that name. If it is a split, give its own path."
        )
    return splits


def _is_class_folder(folder: Path) -> bool:
    """Return whether the folder has documents and no subfolders."""
    entries = visible_entries(folder)
    return bool(entries) and all(path.is_file() for path in entries) and any(_documents(folder))


def _files_of_split(path: Path, split: str, has_file_column: bool) -> list[Path]:
    """Return a split's tables, or its folder if that contains documents."""
    if path.is_file():
        return [path]
    tables = [entry for entry in visible_entries(path) if entry.suffix.lower() in SUFFIXES]
    if not (tables and has_file_column):
        documents = list(_documents(path))
        if any(map(_is_text, documents)) or len(documents) > len(tables):
            return [path]
    if not tables:
        raise InputError(f"{path} contains neither documents nor a table.")
    numbered = all(
        table.stem.isdigit() for table in tables
    )  # The Hub's conversions have such names.
    if numbered:
        return sorted(tables, key=lambda table: int(table.stem))
    return _in_shard_order(path, split, tables)


def _refuse_skipped_documents(
    folder: Path, files: dict[str, list[Path]], unused: list[Path]
) -> None:
    """Refuse a folder in which a name such as `test` would hide the other documents."""
    if "train" in files and files["train"][0].is_file():
        return  # It is a data set of tables.
    if "train" in files and len(files) > 1:
        # A data set may have notes in .txt files, and a further split such as `unlabelled`.
        unused = [path for path in unused if path.is_file() and is_document(path)]
    beside = [p for p in unused if (any(_documents(p)) if p.is_dir() else has_reader(p))]
    if beside:
        split = next(iter(files.values()))[0]
        raise InputError(
            f"{split} may be a split, or part of the documents beside "
            f"{listing((p.name for p in beside), 5)}. To read all of {folder}, rename it. "
            "If it is a split, give its own path, or move the other documents."
        )


def warn_of_unused(source: object, names: Iterable[object]) -> None:
    if unused := list(names):
        logger.warning(
            "Not used from %s: %s. The splits are named train, validation and test.",
            source,
            listing(unused, 10),
        )


def folder_splits(folder: Path, has_file_column: bool = False) -> dict[str, list[Path]]:
    """Return each split's files. A folder of documents without splits is the one split `all`."""
    entries = visible_entries(folder)
    tables = [path for path in entries if path.suffix.lower() in SUFFIXES]
    if has_file_column and any(map(_splits_named, tables)):
        entries = tables  # The other entries are the documents that the tables name.
    candidates = [path for path in entries if path.is_file() and _is_split_file(path)]
    candidates += _split_folders(folder, [path for path in entries if path.is_dir()])
    found: dict[str, list[Path]] = {}
    for path in candidates:
        names = _splits_named(path)
        if len(names) > 1:
            raise InputError(f"The name {path} fits several splits. Rename it, or give its path.")
        if names:
            found.setdefault(names.pop(), []).append(path)
    if not found:
        if not any(_documents(folder)):
            raise InputError(
                f"{folder} needs files named train, validation or test, or documents "
                f"({listing(DOCUMENT_SUFFIXES)}). It contains: "
                f"{listing(p.name for p in entries) or 'nothing'}."
            )
        return {"all": [folder]}
    used = [path for paths in found.values() for path in paths]
    unused = [path for path in entries if path not in used and not _NOT_DATA.fullmatch(path.name)]
    if all(map(_is_text, used)) and any(_is_text(path) or is_document(path) for path in unused):
        raise InputError(
            f"{used[0]} may be a split, or one document beside {listing(p.name for p in unused)}. "
            "Rename it, or give its own path."
        )
    files = {
        split: [
            file
            for path in _in_shard_order(folder, split, paths)
            for file in _files_of_split(path, split, has_file_column)
        ]
        for split, paths in found.items()
    }
    if not has_file_column:
        _refuse_skipped_documents(folder, files, unused)
    warn_of_unused(folder, (path.name for path in unused))
    return files
