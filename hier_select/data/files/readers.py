"""`read_document`, which chooses a reader by the file's suffix and imports it on first use."""

import os
from pathlib import Path

from ...runtime.tables.rows import open_text, refuse_nul
from .document import IMAGE_SUFFIXES, FileText, UnreadableError, check_characters, reading

DOCUMENT_SUFFIXES = (
    *(".pdf", ".docx", ".html", ".htm", ".eml", ".msg", ".txt", ".md"),
    *IMAGE_SUFFIXES,
)


def has_reader(path: str | os.PathLike[str]) -> bool:
    """Return whether the suffix of `path`, in any letter case, is that of a document."""
    return Path(path).suffix.lower() in DOCUMENT_SUFFIXES


def _read(path: Path, encoding: str, language: str) -> FileText:
    suffix = path.suffix.lower()
    if suffix in (".pdf", *IMAGE_SUFFIXES):
        from .pdf.text import read_pdf

        return read_pdf(path, language)[0]
    if suffix == ".docx":
        from .word.text import read_word

        return read_word(path)
    if suffix in (".html", ".htm"):
        from .html import read_html

        return read_html(path.read_bytes())
    if suffix in (".eml", ".msg"):
        from .mail import read_mail, read_outlook

        return (read_mail if suffix == ".eml" else read_outlook)(path.read_bytes())
    if suffix in (".txt", ".md"):
        with open_text(path, encoding) as file:
            text = file.read()
            refuse_nul(text)
        return FileText(text)
    known = ", ".join(DOCUMENT_SUFFIXES)
    raise UnreadableError(f"Its kind is unknown. Convert it to one of: {known}.")


def read_document(
    path: str | os.PathLike[str], encoding: str = "utf-8", language: str = "en"
) -> FileText:
    """Read the text of a PDF, Word, HTML, mail, picture or plain text file.

    Args:
        path: The file. Its suffix chooses the reader.
        encoding: The encoding of a plain text file without a byte-order mark. The other formats
            declare their own.
        language: The ISO 639 code of the language in which OCR reads scanned pages.

    Raises:
        InputError: If the file is locked, damaged, empty, of an unknown kind or over a limit, or
            is a scan and OCR is not installed. The message names the file and the cause.

    Example:
        document = read_document("contract.pdf")
        page = document.page_of(document.text.index("Governing Law"))
    """
    path = Path(path)
    with reading(path):
        document = _read(path, encoding, language)
        check_characters(len(document.text))
        if not document.text.strip():
            raise UnreadableError(" ".join(["It has no text.", *document.warnings]))
    return document
