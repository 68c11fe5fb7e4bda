"""Reads a PDF or a picture: one line for each paragraph, and a blank line between paragraphs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from ....utils.errors import listing
from .. import ocr
from ..document import IMAGE_SUFFIXES, PARAGRAPH_BREAK, FileText, UnreadableError, check_characters
from .characters import (
    LINE_END_HYPHEN,
    Characters,
    Drawings,
    Insertion,
    box_of,
    open_pdf,
    pdf_bytes,
    render,
)
from .columns import reading_order
from .corrections import Doubt, shown_characters
from .lines import UNSPACED, Fragment, Line, PageFragments, page_of
from .margins import body_sections, turned_lines
from .paragraphs import HYPHENS, Hyphenation, paragraphs_of

_MIN_IMAGE_SHARE = 0.3  # Of the page's area. A logo or a signature covers less.
_MIN_OUTLINE_SEGMENTS = 2000  # Text that was converted to curves has at least this many.
_MAX_STAMP_CHARACTERS = 80  # In the middle of the page.
_MAX_TOTAL_CHARACTERS = 400  # With the stamps at the top and bottom.
_STAMP_MARGIN = 0.12  # The share of the page's height, at the top and at the bottom.
_XFA_FORMS = (raw.FORMTYPE_XFA_FULL, raw.FORMTYPE_XFA_FOREGROUND)
_XFA_ADVICE = "Open it in Adobe Reader, and print it to a new PDF."
_UNMAPPED = "A font on {} has no Unicode map, so text is wrong or missing."
_WARNINGS = {
    Doubt.TICKS: "The ticks on {} are drawn, so their reading may be wrong. Check the page.",
    Doubt.RULE: "A long line runs through text on {}. The text was read, but may be struck out.",
    Doubt.SOME_GLYPHS: _UNMAPPED,
}


class Placement(NamedTuple):
    """Where a fragment of a page is in the document's text."""

    start: int
    end: int
    fragment: Fragment


class Scan(NamedTuple):
    """The characters that OCR found on a page, measured from its centre once it is upright."""

    characters: Characters
    angle: float  # The degrees by which the displayed page was turned anticlockwise.


class TextPlaces(NamedTuple):
    """What highlighting needs to find a part of the text on the page."""

    placements: list[Placement]  # In the order of the text.
    scans: dict[int, Scan]  # By page, from 0.


def _is_scan(page: PageFragments, drawings: Drawings, size: Sequence[float]) -> bool:
    """Return whether the page's content is a picture or curves, with at most stamps as text."""
    if sum(len(f.text) for f in page.fragments + page.turned) > _MAX_TOTAL_CHARACTERS:
        return False
    middle = (f for f in page.fragments if not page.in_margin(f.bottom, _STAMP_MARGIN))
    if sum(len(f.text) for f in middle) > _MAX_STAMP_CHARACTERS:
        return False
    left, top, right, bottom = drawings.boxes[drawings.points == 0].T
    is_picture = ((right - left) * (top - bottom)).sum() >= _MIN_IMAGE_SHARE * math.prod(size)
    return bool(is_picture or drawings.points.sum() >= _MIN_OUTLINE_SEGMENTS)


def _page_list(numbers: list[int]) -> str:
    """Write numbers from 0 as "page 2" or "pages 2, 5-9". A long run becomes a range."""
    parts = []
    for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [str(number + 1) for _, number in group]
        parts += run if len(run) < 5 else [f"{run[0]}-{run[-1]}"]
    return f"page{'s' * (len(numbers) > 1)} {', '.join(parts)}"


def _form_warnings(pdf: pypdfium2.PdfDocument, pages: list[PageFragments]) -> list[str]:
    """Refuse or warn of an XFA form, whose pages only Adobe's programs can make."""
    kind = pdf.get_formtype()
    if kind not in _XFA_FORMS:
        return []
    text = " ".join(fragment.text for fragment in pages[0].fragments)
    is_dynamic = kind == raw.FORMTYPE_XFA_FULL
    if len(pages) == 1 and (is_dynamic or text.startswith("Please wait")):
        raise UnreadableError(f"It is an XFA form, and page 1 is only a placeholder. {_XFA_ADVICE}")
    everywhere = _page_list(list(range(len(pages))))
    return [f"It is an XFA form, so values on {everywhere} may be missing. {_XFA_ADVICE}"]


class _Pages:
    """Reads a file's pages, from their own text or else with OCR, and collects the warnings."""

    def __init__(self, path: Path, language: str) -> None:
        self.pages: list[PageFragments] = []
        self.scans: dict[int, Scan] = {}
        self.unread: list[int] = []
        self.warnings: list[str] = []
        self._data = pdf_bytes(path)
        self._sizes: dict[int, tuple[float, float]] = {}  # Of the pages that need OCR.
        self.doubts: defaultdict[Doubt, list[int]] = defaultdict(list)
        self._read_text(is_picture=path.suffix.lower() in IMAGE_SUFFIXES)
        if self._sizes:
            self._add_ocr(ocr.recognise_pages(path, list(self._sizes), self._draw, language))
        for doubt, message in _WARNINGS.items():
            if numbers := [n for n in self.doubts[doubt] if n not in self._sizes]:
                self.warnings.append(message.format(_page_list(numbers)))

    def _read_text(self, is_picture: bool) -> None:
        count = 0
        with open_pdf(self._data) as pdf:
            for number in range(len(pdf)):
                with closing(pdf[number]) as pdf_page:
                    size = pdf_page.get_size()
                    with shown_characters(pdf_page) as (characters, drawings, doubts):
                        page = page_of(characters, number)
                if is_picture or Doubt.FONT in doubts or _is_scan(page, drawings, size):
                    self._sizes[number] = size
                for doubt in doubts:
                    self.doubts[doubt].append(number)
                self.pages.append(page)
                count += sum(len(f.text) + 1 for f in page.fragments + page.turned)
                check_characters(count)
            self.warnings += _form_warnings(pdf, self.pages)
            attached = [pdf.get_attachment(i).get_name() for i in range(pdf.count_attachments())]
        if attached:
            self.warnings.append(f"These attachments were not read: {listing(attached, 20)}.")

    def _draw(self, number: int) -> tuple[ocr.Pixels, float]:
        with open_pdf(self._data) as pdf, closing(pdf[number]) as page:
            pixels = render(page, ocr.DPI / 72, ocr.MAX_PIXELS)
        return pixels, pixels.shape[1] / self._sizes[number][0]

    def _add_ocr(self, results: dict[int, ocr.Recognised]) -> None:
        notes: defaultdict[str, list[int]] = defaultdict(list)
        for number, result in results.items():
            has_bad_font = number in self.doubts[Doubt.FONT]
            if result.failure:
                self.unread.append(number)
                start = _UNMAPPED if has_bad_font else "The scan on {} was not read."
                notes[f"{start} {result.failure}"].append(number)
                continue
            self.scans[number] = Scan(_scan_characters(result, self._sizes[number]), result.angle)
            self.pages[number] = page_of(self.scans[number].characters, number)
            if has_bad_font:
                notes["A font on {} has no Unicode map, so the text is from OCR."].append(number)
            if result.confidence < ocr.GOOD_CONFIDENCE:
                notes["The scan on {} is hard to read, so OCR may have erred."].append(number)
        self.warnings += [note.replace("{}", _page_list(pages), 1) for note, pages in notes.items()]


def _scan_characters(result: ocr.Recognised, size: Sequence[float]) -> Characters:
    """Give OCR's words the boxes that a font would, so that one layout serves all pages."""
    width, height = size[:: -1 if round(result.angle / 90) % 2 else 1]
    characters = Characters(box_of(-width / 2, -height / 2, width / 2, height / 2))
    usual = median([word[4] for line in result.lines for word in line] or [0])
    insertions = []
    for line in result.lines:
        before = ""
        for text, left, right, baseline, own in line:
            own = usual if 0.8 * usual < own < 1.25 * usual else own  # The estimates are noisy.
            space = "\n" if not before else "" if UNSPACED.match(before[-1] + text[0]) else " "
            box = (left - 0.04 * own, baseline - own, right + 0.04 * own, baseline + 0.25 * own)
            insertions.append(Insertion(0, space + text, box))
            before = text
    characters.insert(insertions)
    return characters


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


def read_pdf(path: Path, language: str) -> tuple[FileText, TextPlaces]:
    """Read a PDF or a picture file. `language` is that of its scanned pages."""
    read = _Pages(path, language)
    pages, bodies = read.pages, body_sections(read.pages)
    with_text = {number for number, body in enumerate(bodies) if body}
    stamped = set(read.unread) - set(read.doubts[Doubt.FONT])  # Their text is only stamps.
    if read.unread and with_text <= stamped:
        cause = "It is a scan, with no text of its own." if stamped else "Its text is illegible."
        raise UnreadableError(" ".join([cause, *read.warnings]))
    if read.scans and not with_text:
        raise UnreadableError("It is a scan, and OCR found no text in it.")
    columns = [[column for rows in body for column in reading_order(rows)] for body in bodies]
    text, placements = _join(paragraphs_of(columns, turned_lines(pages)))
    document = FileText(
        text,
        _page_starts(placements, len(pages), len(text)),
        tuple(read.warnings),
        scanned_pages=tuple(number + 1 for number in read.unread),
        ocr_pages=tuple(number + 1 for number in read.scans),
    )
    return document, TextPlaces(placements, read.scans)
