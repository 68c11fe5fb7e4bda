"""What every file reader shares: its result, its limits and its errors."""

import stat
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...runtime.errors import MAX_DOCUMENT_CHARACTERS, InputError

PARAGRAPH_BREAK = "\n\n"
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")

MAX_FILE_BYTES = 100_000_000
MAX_PAGES = 3000
MAX_UNPACKED_BYTES = 50_000_000  # The XML parts that are read from a Word file, together.
MAX_HEADER_CHARACTERS = 20_000  # In one header of a mail.
MAX_NESTING = 1000  # HTML elements inside each other.


@dataclass(frozen=True)
class FileText:
    """The text of one file, with its pages and what could not be read.

    Attributes:
        text: What the offsets of sentences and evidence refer to.
        page_starts: The offset in `text` of each page of a PDF or a picture. Empty for other
            kinds of file. A page without text has the offset of the text that follows it.
        warnings: One message for each kind of content that was not read, or is uncertain.
        scanned_pages: The pages, from 1, that need OCR and whose content is not in `text`.
        ocr_pages: The pages, from 1, whose text came from OCR.
    """

    text: str
    page_starts: tuple[int, ...] = ()
    warnings: tuple[str, ...] = ()
    scanned_pages: tuple[int, ...] = ()
    ocr_pages: tuple[int, ...] = ()

    def page_of(self, offset: int) -> int | None:
        """Return the page, from 1, of the character at `offset`. None if the file has no pages."""
        return bisect_right(self.page_starts, offset) or None


class UnreadableError(Exception):
    """A reader's refusal, with the cause in whole sentences. `reading` adds the file's name."""


def check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise UnreadableError(f"It is over the limit of {limit:,} {unit}. Split or shorten it.")


def check_characters(count: int) -> None:
    check_limit(count, MAX_DOCUMENT_CHARACTERS, "characters")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Check the file's size, and turn a failure to read it into an `InputError`."""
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
