"""Opens PDFs with PDFium, from one thread at a time."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pypdfium2
from pypdfium2 import raw

from ..document import MAX_PAGES, UnreadableError, check_limit

_LOCK = threading.RLock()  # PDFium is not thread-safe, even across different documents.


@contextmanager
def open_pdf(path: Path) -> Iterator[pypdfium2.PdfDocument]:
    """Make every PDFium call inside this block, which holds the lock.

    The document and its pages are closed before the lock is released. Otherwise the garbage
    collector could close them later, while another thread is inside PDFium.
    """
    data = path.read_bytes()
    with _LOCK:
        try:
            with closing(pypdfium2.PdfDocument(data)) as pdf:
                check_limit(len(pdf), MAX_PAGES, "pages")
                yield pdf
        except pypdfium2.PdfiumError as error:
            # The error code is left over from an earlier file if this one has no pages.
            is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
            if is_locked and b"/Encrypt" in data:
                raise UnreadableError(
                    "It is locked with a password. Save a copy without the password."
                ) from None
            raise UnreadableError("It is damaged, or it is not a PDF.") from None
