"""Reads word vectors in GloVe's text format, given a name or a file."""

import gzip
import os
import re
import zipfile
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from huggingface_hub import hf_hub_download

from ...runtime.text.normalise import normalise
from ...utils.errors import InputError, listing, missing_file, unknown

# The names are torchtext's; each maps to its archive in the stanfordnlp/glove repository.
ARCHIVES = {
    **{f"glove.6B.{width}d": "glove.6B.zip" for width in (50, 100, 200, 300)},
    **{f"glove.twitter.27B.{width}d": "glove.twitter.27B.zip" for width in (25, 50, 100, 200)},
    "glove.42B.300d": "glove.42B.300d.zip",
    "glove.840B.300d": "glove.840B.300d.zip",
}
_WORD2VEC_HEADER = re.compile(r"\d+ \d+")  # It has the number of words and the width.


def _locate(source: str) -> tuple[Path, str | None]:
    """The file, and the member to read if it is an archive of several."""
    if os.path.isfile(source):
        return Path(source), None
    if source not in ARCHIVES:
        if source.startswith("glove.") and source.endswith("d"):
            raise unknown("GloVe name", source, ARCHIVES)
        raise missing_file(Path(source))
    if (cached := Path(".vector_cache", f"{source}.txt")).is_file():  # This is torchtext's cache.
        return cached, None
    try:
        return Path(hf_hub_download("stanfordnlp/glove", ARCHIVES[source])), f"{source}.txt"
    except OSError as error:
        raise InputError(
            f"Could not download {source} ({type(error).__name__}). Give a file with "
            "--model.vectors PATH, or train without vectors with --model.vectors null."
        ) from None


@contextmanager
def _open(path: Path, member: str | None) -> Iterator[IO[bytes] | gzip.GzipFile]:
    if path.suffix.lower() != ".zip":
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
        return
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if member is None and len(names) != 1:
            raise InputError(f"{path} holds {listing(names)}. Unzip it and name one of them.")
        with archive.open(member or names[0]) as file:
            yield file


def _count_numbers(fields: list[str]) -> int:
    """How many of the last fields are numbers. The first field is always the token."""
    for count, field in enumerate(reversed(fields[1:])):
        try:
            float(field)
        except ValueError:
            return count
    return len(fields) - 1


def read_vectors(source: str, wanted: Container[str]) -> dict[str, np.ndarray]:
    """Streams the file, and returns the vectors of the wanted words, which are normalised.

    The vector of `Paris` is used for `paris`, unless the file has `paris` too.
    """
    path, member = _locate(source)
    found: dict[str, np.ndarray] = {}
    exact: set[str] = set()
    width = number = 0
    try:
        with _open(path, member) as file:
            for number, raw in enumerate(file, 1):
                line = raw.decode("utf-8-sig").rstrip("\r\n ")
                if not line or (number == 1 and _WORD2VEC_HEADER.fullmatch(line)):
                    continue
                width = width or _count_numbers(line.split(" "))
                word, *numbers = line.rsplit(" ", width)  # A token may contain spaces.
                if not width or len(numbers) < width:
                    raise ValueError(f"expected a token and {width or 'its'} numbers")
                lower = word.lower() if word.isascii() else normalise(word).text
                if lower not in wanted or lower in exact or (lower in found and word != lower):
                    continue
                found[lower] = np.array(numbers, dtype=np.float32)
                if not np.isfinite(found[lower]).all():
                    raise ValueError("a number is not finite")
                if word == lower:
                    exact.add(word)
    except InputError:
        raise
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}, line {number}: {error}. Vectors are UTF-8 text, one token and its numbers "
            "a line, parted by spaces."
        ) from None
    if not found:
        raise InputError(f"{path} has a vector for none of the training words.")
    return found
