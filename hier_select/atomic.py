"""Atomic writes: a file has either its old content or its new content, even after a crash."""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

STAGING = ".partial"


def flush(path: Path) -> None:
    """Writes a file, or a folder's files, to the disk. Call it before renaming them."""
    for file in path.iterdir() if path.is_dir() else [path]:
        with file.open("r+b") as handle:
            os.fsync(handle.fileno())


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    """safetensors, tokenizers and `torch.save` report a full disk in types of their own."""
    try:
        yield
    except Exception as error:
        if not re.search("os error|write failed|unexpected pos", str(error)):
            raise
        raise OSError(f"Could not write to {folder}. Is the disk full? {error}") from None


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` if the block finishes."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}{STAGING}")
    try:
        if path.exists():  # A private file must not be readable while it is being replaced.
            partial.touch(stat.S_IMODE(path.stat().st_mode) | stat.S_IRUSR | stat.S_IWUSR)
        yield partial
        flush(partial)
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_folder(folder: Path) -> None:
    """Renames first, so that a kill leaves no half-deleted checkpoint under its name."""
    renamed = folder.with_name(".removed")
    shutil.rmtree(renamed, ignore_errors=True)
    folder.rename(renamed)
    shutil.rmtree(renamed)


def refuse_same_file(*names: object) -> None:
    """An output must replace neither the input nor another output."""
    paths = [Path(n).resolve() for n in names if isinstance(n, str | os.PathLike) and n != "-"]
    for path in paths:
        if paths.count(path) > 1:
            raise InputError(
                f"{path} is named twice, and would be overwritten. Choose another output."
            )
