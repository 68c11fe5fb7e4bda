"""The registry of readers by suffix. Each reader imports its library on first use."""

import os
from abc import ABC, abstractmethod
from pathlib import Path

from ...registry import Registry
from ...runtime.tables.rows import open_text, refuse_nul
from .document import Document
from .limits import UnreadableError, check_characters, reading


class Reader(ABC):
    """Base class of the readers. Register a subclass under a suffix in lower case."""

    @abstractmethod
    def read(self, path: Path, encoding: str) -> Document:
        """Raises `UnreadableError` with the cause if the file cannot be read."""


READERS: Registry[Reader] = Registry("document suffix")


@READERS.register(".pdf")
class PdfReader(Reader):
    def read(self, path: Path, encoding: str) -> Document:
        from .pdf.text import read_pdf

        document, _ = read_pdf(path)
        return document


@READERS.register(".docx")
class WordReader(Reader):
    def read(self, path: Path, encoding: str) -> Document:
        from .word.text import read_word

        return read_word(path)


@READERS.register(".htm")
@READERS.register(".html")
class HtmlReader(Reader):
    def read(self, path: Path, encoding: str) -> Document:
        from .html import read_html

        return read_html(path)


@READERS.register(".eml")
class MailReader(Reader):
    def read(self, path: Path, encoding: str) -> Document:
        from .mail import read_mail

        return read_mail(path)


@READERS.register(".md")
@READERS.register(".txt")
class TextReader(Reader):
    def read(self, path: Path, encoding: str) -> Document:
        with open_text(path, encoding) as file:
            text = file.read()
            refuse_nul(text)
        return Document(text)


def has_reader(path: str | os.PathLike[str]) -> bool:
    """Whether the suffix of `path`, in any letter case, is registered."""
    return Path(path).suffix.lower() in READERS


def read_document(path: str | os.PathLike[str], encoding: str = "utf-8") -> Document:
    """Reads the text of a PDF, Word, HTML, mail or plain text file.

    Args:
        path: The file. Its suffix chooses the reader.
        encoding: The encoding of a plain text file. The other formats declare their own.

    Raises:
        InputError: If the file is a scan, locked, damaged, empty, of an unknown kind or over a
            limit. The message names the file and the cause.

    Example:
        document = read_document("contract.pdf")
        page = document.page_of(document.text.index("Governing Law"))
    """
    path = Path(path)
    with reading(path):
        if not has_reader(path):
            raise UnreadableError(
                f"Its kind is unknown. Convert it to one of: {', '.join(sorted(READERS))}."
            )
        document = READERS[path.suffix.lower()]().read(path, encoding)
        check_characters(len(document.text))
        if not document.text.strip():
            raise UnreadableError(" ".join(["It has no text.", *document.warnings]))
    return document
