"""The result of reading a file."""

from bisect import bisect_right
from dataclasses import dataclass

PARAGRAPH_BREAK = "\n\n"


@dataclass(frozen=True)
class Document:
    """The text of one file.

    Attributes:
        text: What the offsets of sentences and evidence refer to.
        page_starts: The offset in `text` of each page of a PDF. Empty for other kinds of file.
            A page without text has the offset of the text that follows it.
        warnings: One message for each kind of content that was not read.
        scanned_pages: The pages, from 1, that are scans and whose content is not in `text`.
    """

    text: str
    page_starts: tuple[int, ...] = ()
    warnings: tuple[str, ...] = ()
    scanned_pages: tuple[int, ...] = ()

    def page_of(self, offset: int) -> int | None:
        """The page, from 1, of the character at `offset`. None if the file is not a PDF."""
        return bisect_right(self.page_starts, offset) or None
