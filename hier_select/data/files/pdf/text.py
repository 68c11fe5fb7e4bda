"""The text of a PDF: one line for each paragraph, and a blank line between paragraphs."""

from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from ....errors import listing
from ..document import PARAGRAPH_BREAK, FileText, UnreadableError, check_characters
from .columns import reading_order
from .fragments import LINE_END_HYPHEN, Fragment, Page, read_page
from .hyphens import HYPHENS, Hyphenation
from .lines import UNSPACED, Line
from .margins import body_sections, turned_lines
from .paragraphs import paragraphs_of
from .pdfium import open_pdf
from .scans import is_scan

_OCR_ADVICE = "Add a text layer with an OCR tool such as OCRmyPDF."


class Placement(NamedTuple):
    """Where a fragment of a page is in the document's text."""

    start: int
    end: int
    fragment: Fragment


def _has_filled_field(page: pypdfium2.PdfPage) -> bool:
    """Form fields and typed-on notes are annotations, which are no part of the page's text."""
    found = False
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        found |= kind == raw.FPDF_ANNOT_FREETEXT or (
            kind == raw.FPDF_ANNOT_WIDGET
            and raw.FPDFAnnot_GetValueType(annotation, b"V") == raw.FPDF_OBJECT_STRING
            and raw.FPDFAnnot_GetStringValue(annotation, b"V", None, 0) > 2  # A NUL is two bytes.
        )
        raw.FPDFPage_CloseAnnot(annotation)
    return found


def _page_list(numbers: list[int]) -> str:
    """Such as "page 2" or "pages 2, 5-9", for numbers from 0. A long run becomes a range."""
    parts = []
    for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [str(number + 1) for _, number in group]
        parts += run if len(run) < 5 else [f"{run[0]}-{run[-1]}"]
    return f"page{'s' * (len(numbers) > 1)} {', '.join(parts)}"


def _read_pages(path: Path) -> tuple[list[Page], list[int], list[str]]:
    """The pages, the numbers of those that are scans, and the warnings."""
    pages, scans, forms = [], [], []
    characters = 0
    with open_pdf(path) as pdf:
        for number in range(len(pdf)):
            with closing(pdf[number]) as pdf_page:
                page = read_page(pdf_page, number)
                if is_scan(pdf_page, page):
                    scans.append(number)
                if _has_filled_field(pdf_page):
                    forms.append(number)
            pages.append(page)
            characters += sum(len(f.text) + 1 for f in page.fragments + page.turned)
            check_characters(characters)
        attached = [pdf.get_attachment(i).get_name() for i in range(pdf.count_attachments())]
    warnings = []
    if scans:
        warnings.append(f"The scan on {_page_list(scans)} was not read. {_OCR_ADVICE}")
    if forms:
        warnings.append(
            f"The form fields or typed notes on {_page_list(forms)} were not read. "
            "Flatten the PDF to include them."
        )
    if attached:
        warnings.append(f"These attachments were not read: {listing(attached, 20)}.")
    return pages, scans, warnings


def _join(paragraphs: list[list[Line]]) -> tuple[str, list[Placement]]:
    hyphenation = Hyphenation(line.text for lines in paragraphs for line in lines)
    parts, placements = [], []
    offset = 0
    for lines in paragraphs:
        for line, following in zip(lines, [*lines[1:], None], strict=True):
            text, start = line.text, offset
            if following is None:
                text += PARAGRAPH_BREAK
            elif text.endswith(HYPHENS):
                text = text[:-1] + hyphenation.ending(text, following.text)
            elif not UNSPACED.match(text[-1] + following.text[0]):
                text += " "
            parts.append(text)
            offset += len(text)
            for separator, fragment in zip(line.separators, line.fragments, strict=True):
                start += len(separator)
                end = min(start + len(fragment.text), offset)  # A hyphen may have been removed.
                placements.append(Placement(start, end, fragment))
                start = end
    return "".join(parts).replace(LINE_END_HYPHEN, "-").removesuffix(PARAGRAPH_BREAK), placements


def _page_starts(placements: list[Placement], pages: int, length: int) -> tuple[int, ...]:
    starts: list[int] = []
    for start, _, fragment in placements:
        starts += [start] * (fragment.page + 1 - len(starts))
    return (*starts, *[length] * (pages - len(starts)))


def read_pdf(path: Path, language: str = "en") -> tuple[FileText, list[Placement]]:
    """The document, and the place of each fragment in its text, in the order of the text."""
    pages, scans, warnings = _read_pages(path)
    bodies = body_sections(pages)
    if scans and {number for number, body in enumerate(bodies) if body} <= set(scans):
        raise UnreadableError(
            f"It is a scan, with pictures of its pages and no text. {_OCR_ADVICE}"
        )
    columns = [[column for rows in body for column in reading_order(rows)] for body in bodies]
    text, placements = _join(paragraphs_of(columns, turned_lines(pages)))
    starts = _page_starts(placements, len(pages), len(text))
    return FileText(text, starts, tuple(warnings), tuple(n + 1 for n in scans)), placements
