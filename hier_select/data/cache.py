"""The user's cache folder, which holds only what can be computed again."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

Loaded = TypeVar("Loaded")

_MOST_CACHED = 12  # Entries of one kind. Each is about as large as an encoder.


def cache_folder(name: str) -> Path:
    """Return a subfolder of the cache that only this user can read. It raises `OSError`."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("HIER_SELECT_CACHE") or home / "hier_select", name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def files_of(name: str) -> object:
    """What changes if a model's files do. It is None for a Hub id that is not downloaded."""
    if Path(name).is_dir():
        files = sorted(path for path in Path(name).resolve().rglob("*") if path.is_file())
        return [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    from huggingface_hub import constants

    # The commit's own snapshot may lack files, since those of one model can come from two commits.
    commit = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "refs", "main")
    with suppress(OSError, ValueError):
        return name, commit.read_text("ascii")
    return None


def cache_entry(kind: str, key: object) -> Path | None:
    """The cache's folder for `key` in this release. It is None if there can be no cache."""
    from importlib import metadata  # It is slow to import.

    name = json.dumps([key, metadata.version("hier_select")], sort_keys=True, default=str)
    try:
        return cache_folder(kind) / hashlib.sha256(name.encode()).hexdigest()[:32]
    except OSError:
        return None


def read_entry(entry: Path | None, read: Callable[[Path], Loaded]) -> Loaded | None:
    """What `read` makes of an entry. A damaged entry is removed, and counts as missing."""
    if entry is None or not entry.is_dir():
        return None
    with suppress(OSError):
        os.utime(entry)
    try:
        return read(entry)
    except Exception:  # ONNX Runtime and the tokenizers library raise plain Exceptions.
        shutil.rmtree(entry, ignore_errors=True)
        return None


def write_entry(entry: Path | None, write: Callable[[Path], object]) -> None:
    """Fill an entry atomically, and remove the least recently used. A failure only costs time."""
    if entry is None:
        return
    with suppress(OSError), TemporaryDirectory(dir=entry.parent) as scratch:
        folder = Path(scratch, "entry")
        folder.mkdir()
        write(folder)
        folder.rename(entry)
        for old in sorted(entry.parent.iterdir(), key=os.path.getmtime)[: -_MOST_CACHED - 1]:
            shutil.rmtree(old, ignore_errors=True)
