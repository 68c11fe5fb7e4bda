"""Reads the document files that a folder contains, or that a table's rows name."""

import logging
import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, listing
from ..runtime.examples import DocumentFile
from ..runtime.tables.rows import Row, is_blank, plain
from .files import has_reader, read_document

logger = logging.getLogger(__name__)

_UNLABELLED_FOLDERS = {"unsup", "unsupervised", "unlabeled", "unlabelled"}
_CACHED_FILES = 16  # A file is usually named by several rows, one for each question.


class FileCell(NamedTuple):
    """A row's text cell when the text is in a file."""

    path: Path | None  # None if the row's cell is empty.
    name: str  # Relative to the folder, or as the row gives it.

    @classmethod
    def parse(cls, cell: object, folder: Path, where: str) -> "FileCell":
        """`cell` is a path that is relative to `folder`, or absolute."""
        cell = plain(cell)
        if is_blank(cell):
            return cls(None, "")
        if not isinstance(cell, str | os.PathLike) or "\0" in str(cell):
            raise InputError(f"{where} has {cell!r:.60} where a file's path belongs.")
        name = os.fspath(cell)
        if os.path.exists(folder / name):
            return cls(folder / name, name)
        # The table may have been typed with stray spaces, or written on Windows.
        return cls(folder / name.strip().replace("\\", "/"), name)


def visible_entries(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not p.name.startswith((".", "~$", "__MACOSX")))


def all_files(folder: Path) -> Iterator[Path]:
    for path in visible_entries(folder):
        yield from all_files(path) if path.is_dir() else [path]


def is_document(path: Path) -> bool:
    """Whether the file is one document. A `.txt` file may also be a table, or many documents."""
    return has_reader(path) and path.suffix.lower() != ".txt"


def file_row(path: Path, name: str, label: str | None = None) -> Row:
    return str(path), {"id": name, "text": FileCell(path, name), "label": label}


def folder_rows(folder: Path) -> Iterator[Row]:
    """One row for each file. Its label is the name of the folder directly below `folder`."""
    deeper = set()
    for path in all_files(folder):
        name = path.relative_to(folder)
        has_class = len(name.parts) > 1 and name.parts[0].lower() not in _UNLABELLED_FOLDERS
        if len(name.parts) > 2:
            deeper.add(name.parent)
        yield file_row(path, name.as_posix(), name.parts[0] if has_class else None)
    if deeper:
        logger.warning(
            "Only the folders directly in %s are classes. Files in %s get that folder's label.",
            folder,
            listing(sorted(deeper), 3),
        )


class FileReader:
    """Reads files for one pass over the rows. Unless `quiet`, it logs what it cannot read."""

    def __init__(self, encoding: str, quiet: bool) -> None:
        self._encoding, self._quiet = encoding, quiet
        self._cached = lru_cache(_CACHED_FILES)(self._read)

    def read(self, cell: FileCell, where: str) -> tuple[str, DocumentFile]:
        """The text is empty if the file cannot be read, and `DocumentFile.error` says why."""
        if cell.path is None:
            self._warn(f"{where} names no file.")
            return "", DocumentFile("", "", error="This row names no file.")
        return self._cached(cell.path, cell.name)

    def _warn(self, message: str) -> None:
        if not self._quiet:
            logger.warning("%s", message)

    def _read(self, path: Path, name: str) -> tuple[str, DocumentFile]:
        try:
            document = read_document(path, self._encoding)
        except InputError as error:
            self._warn(str(error))
            # Records are sent to other people, so they leave out the local folder.
            return "", DocumentFile(str(path), name, error=str(error).replace(str(path), name, 1))
        for warning in document.warnings:
            self._warn(f"{path}: {warning}")
        file = DocumentFile(
            str(path), name, document.page_starts, document.warnings, bool(document.scanned_pages)
        )
        return document.text, file
