"""The limits on a file, and the errors for a file that cannot be read."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...runtime.errors import MAX_DOCUMENT_CHARACTERS, InputError

MAX_FILE_BYTES = 100_000_000
MAX_PAGES = 3000
MAX_UNPACKED_BYTES = 50_000_000  # The XML parts that are read from a Word file, together.
MAX_HEADER_CHARACTERS = 20_000  # In one header of a mail.
MAX_NESTING = 1000  # HTML elements inside each other.


class UnreadableError(Exception):
    """Why a file cannot be read, in whole sentences. `reading` adds the file's name."""


def check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise UnreadableError(f"It is over the limit of {limit:,} {unit}. Split or shorten it.")


def check_characters(count: int) -> None:
    check_limit(count, MAX_DOCUMENT_CHARACTERS, "characters")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Checks the file's size, and turns a failure to read it into an `InputError`."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError("It is not a regular file.")
        if not status.st_size:
            raise UnreadableError("It is empty.")
        check_limit(status.st_size, MAX_FILE_BYTES, "bytes")
        yield
    except FileNotFoundError:
        raise InputError(f"{path} was not found.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read. {error.strerror or error}.") from None
    except UnreadableError as error:
        raise InputError(f"{path} cannot be read. {error}") from None
