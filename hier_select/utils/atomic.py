"""Atomic writes: a file has either its old content or its new content, even after a crash."""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError

STAGING = ".partial"
COMPLETE = ".complete"  # A model that is written in full, and has yet to be moved into place.


def flush(path: Path) -> None:
    """Writes a file, or a folder's files, to the disk. Call it before renaming them."""
    for file in path.iterdir() if path.is_dir() else [path]:
        with file.open("r+b") as handle:
            os.fsync(handle.fileno())


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    """Raises `OSError` for a full disk, which safetensors, tokenizers and torch do not."""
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
    """Deletes a folder. It is renamed first, so that a kill leaves no half of it under its name."""
    renamed = folder.with_name(".removed")
    shutil.rmtree(renamed, ignore_errors=True)
    folder.rename(renamed)
    shutil.rmtree(renamed)


def finish_save(folder: Path) -> None:
    """Moves a complete model into `folder`, if the save has removed the old config.json.

    Saving ends with this, and loading starts with it, in case the save was killed. The config
    goes last, so that old and new files never load as one model.
    """
    if (folder / "config.json").exists():
        return
    with suppress(FileNotFoundError, NotADirectoryError):
        complete = folder / COMPLETE
        for file in sorted(complete.iterdir(), key=lambda file: file.name == "config.json"):
            with suppress(FileNotFoundError):  # Another process is finishing it too.
                file.replace(folder / file.name)
        complete.rmdir()


def private_like(path: Path, *sources: Path) -> None:
    """Narrows other users' access to a file or folder to what every one of `sources` gives."""
    mode = stat.S_IMODE(path.stat().st_mode)
    for source in filter(Path.exists, sources):
        allowed = source.stat().st_mode
        may_enter = (allowed & 0o044) >> 2  # Whoever may read a file may enter a folder.
        mode &= allowed | may_enter | ~0o077
    path.chmod(mode)


def _identity(path: str | Path) -> tuple[int, int] | None:
    """A value that all names and links of one file share, or None if there is no such file."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_dev, found.st_ino


def _files_under(folder: Path) -> Iterator[str]:
    """The folder's files, including those behind links."""
    entered = {_identity(folder)}
    for root, folders, files in os.walk(folder, followlinks=True):
        yield from (os.path.join(root, name) for name in files)
        new = {_identity(os.path.join(root, name)): name for name in folders}
        folders[:] = [name for identity, name in new.items() if identity not in entered]
        entered.update(new)


def _paths(names: Iterable[object]) -> list[Path]:
    return [Path(name) for name in names if isinstance(name, str | os.PathLike) and name != "-"]


def refuse_same_file(data: object, *outputs: object) -> None:
    """Refuses an output that would replace an input, or another output.

    Args:
        data: The input: a file, a folder, or a list with `Path` objects. Anything else is no file.
        outputs: Paths. None, "-" and streams are passed over.
    """
    targets = _paths(outputs)
    if not targets:
        return
    inputs = _paths([data])
    if isinstance(data, list | tuple):  # A string in a list is a text.
        inputs = _paths(own for own in data if not isinstance(own, str))
    taken = {_identity(path) or os.path.realpath(path) for path in inputs}
    for path in targets:
        key = _identity(path) or os.path.realpath(path)
        if key in taken:
            raise InputError(
                f"{path} is named twice, and would be overwritten. Choose another output."
            )
        taken.add(key)
    existing = {_identity(path): path for path in targets if path.is_file()}
    for folder in filter(os.path.isdir, inputs if existing else ()):
        for file in _files_under(folder):
            if replaced := existing.get(_identity(file)):
                raise InputError(
                    f"{replaced} is one of the files in the input folder {folder}, and would be "
                    "overwritten. Choose an output outside that folder."
                )
