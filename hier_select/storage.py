"""Writes that leave either the old content or the new under a final name, never a part."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

STAGING = ".partial"


def flush(path: Path) -> None:
    """Put a file, or a folder's files, on the disk before a rename vouches for them."""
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
def whole_file(path: Path) -> Iterator[Path]:
    """Yields a path to write; it takes the name `path` if the block finishes."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}{STAGING}")
    try:
        yield partial
        flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def whole_model(folder: Path) -> Iterator[Path]:
    """Yields a folder to fill. Its files move into `folder`, with `config.json` last."""
    staging = folder / STAGING
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        with disk_errors(folder):
            yield staging
        flush(staging)
        # Without its config a folder is no model, so old and new files never load as one.
        (folder / "config.json").unlink(missing_ok=True)
        for file in sorted(staging.iterdir(), key=lambda file: file.name == "config.json"):
            file.replace(folder / file.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def remove_folder(folder: Path) -> None:
    """Renames first, so that a kill leaves no half-deleted checkpoint under its name."""
    doomed = folder.with_name(".removed")
    shutil.rmtree(doomed, ignore_errors=True)
    folder.rename(doomed)
    shutil.rmtree(doomed)


def refuse_overwrite(folder: Path, allowed: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"training.output_dir must be a folder, and {folder} is a file.")
    taken = [name for name in ("config.json", "README.md") if (folder / name).exists()]
    # A card beside staged files is what a killed save left, not a user's own file.
    if taken == ["README.md"] and (folder / STAGING).exists():
        return
    if taken and not allowed:
        what = "a finished model" if "config.json" in taken else "a README.md"
        raise InputError(
            f"{folder} already holds {what}. Choose another --training.output_dir, "
            "or replace it with --training.overwrite_output_dir true."
        )


def refuse_same_file(*names: str | None) -> None:
    """An output must replace neither the input nor another output."""
    paths = [Path(name).resolve() for name in names if name and name != "-"]
    for path in paths:
        if paths.count(path) > 1:
            raise InputError(
                f"{path} is named twice, and would be overwritten. Choose another output."
            )
