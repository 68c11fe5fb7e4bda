"""Reads the document files that a folder contains, or that a table's rows name."""

import logging
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from ..runtime.examples import DocumentFile
from ..runtime.tables.rows import Row, is_blank, plain
from ..utils.errors import InputError, listing
from ..utils.processes import usable_cores
from .files import has_reader, read_document

logger = logging.getLogger(__name__)

_UNLABELLED_FOLDERS = {"unsup", "unsupervised", "unlabeled", "unlabelled"}
_HIDDEN = (".", "~$", "__MACOSX")
_CACHED_FILES = 16  # A file is usually named by several rows, one for each question.
_FILES_AFTER_SCAN = 20  # Threads only slow down other files, so they end when the scans do.
_MAX_WAITING_ROWS = 500

_Result = tuple[str, DocumentFile]
_Waiting = tuple[str, dict[str, Any], Future[_Result] | None]


class FileCell(NamedTuple):
    """A row's text cell when the text is in a file."""

    path: Path | None  # None if the row's cell is empty.
    name: str  # Relative to the folder, or as the row gives it.

    @classmethod
    def parse(cls, cell: object, folder: Path, where: str) -> "FileCell":
        """Parse a cell that holds a path, which is absolute or relative to `folder`."""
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
    """List a folder without hidden files, lock files, and links back to it or its parents."""
    real = folder.resolve()
    return sorted(
        path
        for path in folder.iterdir()
        if not path.name.startswith(_HIDDEN)
        and not (path.is_symlink() and real.is_relative_to(os.path.realpath(path)))
    )


def all_files(folder: Path) -> Iterator[Path]:
    """Yield the files at any depth. A folder that links lead to is listed only once."""
    root = folder.resolve()
    seen = {root}

    def walk(inner: Path, is_linked: bool) -> Iterator[Path]:
        for path in visible_entries(inner):
            if not path.is_dir():
                yield path
                continue
            real, by_link = path.resolve(), is_linked or path.is_symlink()
            if real in seen or (by_link and _is_listed_in(root, real)):
                continue  # Its files keep the names, and so the labels, of their own place.
            seen.add(real)
            yield from walk(path, by_link)

    return walk(folder, is_linked=False)


def _is_listed_in(root: Path, path: Path) -> bool:
    inside = path.is_relative_to(root)
    return inside and not any(part.startswith(_HIDDEN) for part in path.relative_to(root).parts)


def is_document(path: Path) -> bool:
    """Return whether the file is one document. A `.txt` file may be a table, or many documents."""
    return has_reader(path) and path.suffix.lower() != ".txt"


def file_row(path: Path, name: str, label: str | None = None) -> Row:
    return str(path), {"id": name, "text": FileCell(path, name), "label": label}


def folder_rows(folder: Path) -> Iterator[Row]:
    """Yield a row for each file, labelled with the name of the folder directly below `folder`."""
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


def _has_room(waiting: deque[_Waiting], files: int) -> bool:
    return len(waiting) < _MAX_WAITING_ROWS and len({future for *_, future in waiting}) < files


class FileReader:
    """Reads files for one pass over the rows. Unless `quiet`, it logs what it cannot read."""

    def __init__(self, encoding: str, quiet: bool, language: str = "en") -> None:
        self._encoding, self._quiet, self._language = encoding, quiet, language
        self._recent: dict[FileCell, Future[_Result]] = {}
        self._unreported: set[Future[_Result]] = set()

    def with_texts(
        self, rows: Iterable[Row], key: str
    ) -> Iterator[tuple[str, dict[str, Any], DocumentFile | None]]:
        """Yield each row's location, cells and file, with the `FileCell` at `key` as its text.

        The text is empty if the file cannot be read, and `DocumentFile.error` says why. After a
        scan, the next files are read in threads, so that OCR has a page for every core.
        """
        waiting: deque[_Waiting] = deque()
        pool: ThreadPoolExecutor | None = None
        ahead = 0  # How many more files to read in threads.
        window = 0  # How many files may be waiting.
        try:
            for where, row in rows:
                cell, future = row.get(key), None
                if isinstance(cell, FileCell):
                    if cell.path is None:
                        self._warn(f"{where} names no file.")
                    is_new = cell not in self._recent
                    future = self._start(cell, pool if ahead else None)
                    ahead = max(ahead - is_new, 0)
                waiting.append((where, row, future))
                while waiting and not (ahead and future and _has_room(waiting, window)):
                    where, row, file = self._finish(*waiting.popleft(), key)
                    if file and file.ocr_pages:
                        window = window or 2 * usable_cores()
                        pool, ahead = pool or ThreadPoolExecutor(window), _FILES_AFTER_SCAN + window
                    yield where, row, file
            while waiting:
                yield self._finish(*waiting.popleft(), key)
        finally:
            if pool:
                pool.shutdown(wait=False, cancel_futures=True)

    def _start(self, cell: FileCell, pool: ThreadPoolExecutor | None) -> Future[_Result]:
        future = self._recent.pop(cell, None)
        if future is None:
            if pool:
                future = pool.submit(self._read, cell)
            else:
                future = Future()
                future.set_result(self._read(cell))
            self._unreported.add(future)
        self._recent[cell] = future
        if len(self._recent) > _CACHED_FILES:
            del self._recent[next(iter(self._recent))]
        return future

    def _finish(
        self, where: str, row: dict[str, Any], future: Future[_Result] | None, key: str
    ) -> tuple[str, dict[str, Any], DocumentFile | None]:
        if future is None:
            return where, row, None
        row[key], file = future.result()
        if future in self._unreported:
            self._unreported.remove(future)
            if file.error and file.path:
                self._warn(file.error.replace(file.name, file.path, 1))
            for warning in file.warnings:
                self._warn(f"{file.path}: {warning}")
        return where, row, file

    def _warn(self, message: str) -> None:
        if not self._quiet:
            logger.warning("%s", message)

    def _read(self, cell: FileCell) -> _Result:
        if cell.path is None:
            return "", DocumentFile("", "", error="This row names no file.")
        path = str(cell.path)
        try:
            document = read_document(path, self._encoding, self._language)
        except InputError as error:
            # Records are sent to other people, so they leave out the local folder.
            return "", DocumentFile(path, cell.name, error=str(error).replace(path, cell.name, 1))
        file = DocumentFile(
            path,
            cell.name,
            document.page_starts,
            document.warnings,
            has_scans=bool(document.scanned_pages),
            ocr_pages=document.ocr_pages,
            language=self._language,
        )
        return document.text, file
