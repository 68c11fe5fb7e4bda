"""Writes a copy of a PDF or a picture, as a PDF with highlights on spans of its text."""

import ctypes
import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pypdfium2
from pypdfium2 import raw

from ...utils.atomic import atomic_write
from ...utils.errors import InputError
from .document import reading
from .pdf.characters import Characters, open_pdf, pdf_bytes
from .pdf.corrections import shown_characters
from .pdf.lines import Fragment
from .pdf.text import Placement, Scan, read_pdf
from .typography import REMOVED

# Light colours, under which black text stays legible.
_COLOURS = [(255, 235, 90), (150, 230, 150), (150, 210, 255), (255, 180, 200), (255, 200, 120)]
# A PDF comment before the last `startxref`. It is no longer there once a viewer saves the copy.
_COPY_MARK = b"% hier-select highlighted copy\n"
_TAIL_BYTES = 80

Corners = list[tuple[float, float]]


class _Part(NamedTuple):
    """The characters from `start` to `end` of a fragment's text."""

    fragment: Fragment
    start: int
    end: int


def _parts_by_page(placements: list[Placement], start: int, end: int) -> dict[int, list[_Part]]:
    pages = defaultdict(list)
    first = bisect_right(placements, start, key=lambda placement: placement.end)
    last = bisect_right(placements, end - 1, key=lambda placement: placement.start)
    for offset, stop, fragment in placements[first:last]:
        # A hyphen that was removed from the text is highlighted with its word.
        part_end = len(fragment.text) if end >= stop else end - offset
        pages[fragment.page].append(_Part(fragment, max(start - offset, 0), part_end))
    return pages


def _count_units(text: str) -> int:
    """Count the UTF-16 code units that are shown, which the page and the text have in common."""
    shown = "".join(text.replace(REMOVED, "").split())
    return len(shown.encode("utf-16-le", "surrogatepass")) // 2


def _corners(characters: Characters, text: str, part: _Part) -> Corners:
    """Return the upper left, upper right, lower left and lower right corner, as text is read."""
    fragment = part.fragment
    units = [
        index
        for index in range(fragment.start, fragment.end)
        for _ in range(_count_units(text[index]))
    ]
    first, last = _count_units(fragment.text[: part.start]), _count_units(fragment.text[: part.end])
    if not units[first:last]:
        return []
    boxes = characters.boxes(np.array(units[first:last]))
    left, _, _, bottom = boxes.min(axis=0).tolist()
    _, top, right, _ = boxes.max(axis=0).tolist()
    anticlockwise = [(left, top), (left, bottom), (right, bottom), (right, top)]
    return [anticlockwise[(fragment.direction + corner) % 4] for corner in (0, 3, 1, 2)]


def _annotate(page: pypdfium2.PdfPage, areas: list[Corners], label: str) -> None:
    xs, ys = zip(*(corner for corners in areas for corner in corners), strict=True)
    text = label.encode("utf-8", "replace")
    wide_text = ctypes.create_string_buffer(f"{text.decode()}\0".encode("utf-16-le"))
    colour = _COLOURS[crc32(text) % len(_COLOURS)]  # A label has the same colour in every file.
    annotation = raw.FPDFPage_CreateAnnot(page, raw.FPDF_ANNOT_HIGHLIGHT)
    for corners in areas:
        points = raw.FS_QUADPOINTSF(*(number for corner in corners for number in corner))
        raw.FPDFAnnot_AppendAttachmentPoints(annotation, points)
    raw.FPDFAnnot_SetRect(annotation, raw.FS_RECTF(min(xs), max(ys), max(xs), min(ys)))
    raw.FPDFAnnot_SetColor(annotation, raw.FPDFANNOT_COLORTYPE_Color, *colour, 255)
    raw.FPDFAnnot_SetFlags(annotation, raw.FPDF_ANNOT_FLAG_PRINT)
    raw.FPDFAnnot_SetStringValue(
        annotation, b"Contents", ctypes.cast(wide_text, raw.FPDF_WIDESTRING)
    )
    raw.FPDFPage_CloseAnnot(annotation)


def _mark_page(
    page: pypdfium2.PdfPage, scan: Scan | None, marks: list[tuple[list[_Part], str]]
) -> None:
    def areas_of(characters: Characters) -> list[list[Corners]]:
        text = characters.text
        return [[c for p in parts if (c := _corners(characters, text, p))] for parts, _ in marks]

    to_page = pypdfium2.PdfMatrix()
    if scan:
        found, (left, bottom, right, top) = areas_of(scan.characters), page.get_bbox()
        to_page = to_page.rotate(page.get_rotation() - scan.angle, ccw=True)
        to_page = to_page.translate((left + right) / 2, (bottom + top) / 2)
    else:
        with shown_characters(page) as (characters, _, _):
            found = areas_of(characters)
    for areas, (_, label) in zip(found, marks, strict=True):
        if areas:
            _annotate(page, [[to_page.on_point(*c) for c in corners] for corners in areas], label)


def _is_unchanged_copy(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return _COPY_MARK in file.read()


def highlight_pdf(
    path: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    spans: Iterable[tuple[int, int, str]],
    language: str = "en",
) -> None:
    """Write a copy of a PDF with one highlight annotation for each span on each of its pages.

    Args:
        path: The original, which is never changed. It may also be a picture file.
        destination: The copy. It is written atomically, and replaces an earlier copy.
        spans: Each is (start, end, label), with offsets into `read_document(path).text`. The
            label becomes the annotation's comment.
        language: The language in which the scanned pages were read.

    Raises:
        InputError: If the PDF cannot be read, a span is outside its text, or `destination` is
            the original or any other file that is not an unchanged earlier copy.
    """
    path, destination = Path(path), Path(destination)
    with reading(path):
        target = destination.resolve()
        if target.exists() and target.samefile(path):
            raise InputError(f"{destination} is the original PDF. Choose another destination.")
        if target.is_file() and not _is_unchanged_copy(target):
            raise InputError(
                f"{destination} exists, and is not a highlighted copy or was changed since. "
                "Remove it, or choose another destination."
            )
        document, (placements, scans) = read_pdf(path, language)
    marks = defaultdict(list)
    for start, end, label in spans:
        if not 0 <= start <= end <= len(document.text):
            raise InputError(
                f"The span from {start} to {end} is outside the text of {path}, which has "
                f"{len(document.text):,} characters."
            )
        for number, parts in _parts_by_page(placements, start, end).items():
            marks[number].append((parts, label))
    copy = BytesIO()  # PDFium writes through a callback, which could not report a full disk.
    with reading(path), open_pdf(pdf_bytes(path)) as pdf:
        for number, page_marks in marks.items():
            with closing(pdf[number]) as page:
                _mark_page(page, scans.get(number), page_marks)
        pdf.save(copy)
    body, keyword, tail = copy.getvalue().rpartition(b"startxref")
    with atomic_write(destination) as partial:
        partial.write_bytes(body + _COPY_MARK + keyword + tail)
