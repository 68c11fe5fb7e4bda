"""Downloads and caches the classical and newsgroup data sets."""

import hashlib
import json
import urllib.request
from importlib.resources import files
from pathlib import Path

from huggingface_hub import cached_assets_path

from ...atomic import atomic_write
from ...errors import InputError

CATALOG: dict[str, dict[str, str]] = json.loads((files(__package__) / "catalog.json").read_text())


def download(name: str) -> Path:
    url, checksum = CATALOG[name]["url"], CATALOG[name]["sha256"]
    path = cached_assets_path("hier_select", "bags") / f"{name}.mat"
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == checksum:
        return path
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content = response.read()
    except OSError as error:
        raise InputError(
            f"Could not download {url} ({error}). Give the file's path instead."
        ) from None
    if hashlib.sha256(content).hexdigest() != checksum:
        raise InputError(f"{url} does not have the checksum of {name}, so it was not kept.")
    with atomic_write(path) as partial:
        partial.write_bytes(content)
    return path
