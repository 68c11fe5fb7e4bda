"""Access to PDFium: opens a PDF or a picture, and gives a page's characters and drawings.

In a page's own coordinates, y grows upwards. Upright coordinates are turned so that the text is
upright, with y growing downwards. Both are in points.
"""

import ctypes
import logging
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from io import BytesIO
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pypdfium2
from numpy.typing import NDArray
from pypdfium2 import raw

from ..document import IMAGE_SUFFIXES, MAX_PAGES, UnreadableError, check_limit
from ..ocr import picture_pages

LINE_END_HYPHEN = "\x02"  # PDFium's code for a hyphen at the end of a line.
DIAGONAL = 4  # The direction of text that is not near any quarter turn, such as a watermark.

Boxes = NDArray[np.float32]  # Each row is left, top, right, bottom.
Positions = NDArray[np.intp]

_LOCK = threading.RLock()  # PDFium is not thread-safe, even across different documents.
_BLANKS = [code for code in range(0x3001) if chr(code).isspace() or code < 32]
_BLANKS = [code for code in _BLANKS if code != ord(LINE_END_HYPHEN)] + [0x200B, 0xFEFF, 0xFFFF]
_IS_BLANK = np.zeros(0x10001, dtype=bool)
_IS_BLANK[_BLANKS] = True
# Some fonts map their hyphen and semicolon glyphs to other characters that look the same.
_LOOKALIKES = {0xAD: ord("-"), 0x37E: ord(";"), 0xFFFE: ord(LINE_END_HYPHEN)}
# For each direction, the sides of a box that become left, top, right and bottom, and their signs.
_TURNS = [
    ([0, 1, 2, 3], [1, -1, 1, -1]),
    ([3, 0, 1, 2], [1, 1, 1, 1]),
    ([2, 3, 0, 1], [-1, 1, -1, 1]),
    ([1, 2, 3, 0], [-1, -1, -1, -1]),
]
_MAX_SPLIT_SEGMENTS = 500  # A longer path is a picture, and not a set of rules or boxes.

# Its advice to build PDFium with XFA does not apply to our users.
logging.getLogger("pypdfium2._helpers.document").addFilter(lambda r: "XFA" not in r.getMessage())


def _direct(function: object, result: type, *arguments: type) -> Callable[..., int]:
    """Bind a PDFium function with addresses for pointers, which halves the time of a call."""
    return ctypes.cast(function, ctypes.PYFUNCTYPE(result, *arguments))  # type: ignore[arg-type]


_INT, _ADDRESS = ctypes.c_int, ctypes.c_void_p
_GET_BOX = _direct(raw.FPDFText_GetLooseCharBox, _INT, _ADDRESS, _INT, _ADDRESS)
_GET_MATRIX = _direct(raw.FPDFText_GetMatrix, _INT, _ADDRESS, _INT, _ADDRESS)
_GET_SIZE = _direct(raw.FPDFText_GetFontSize, ctypes.c_double, _ADDRESS, _INT)
_IS_UNMAPPED = _direct(raw.FPDFText_HasUnicodeMapError, _INT, _ADDRESS, _INT)
_PAGE_OBJECT = _direct(raw.FPDFPage_GetObject, _ADDRESS, _ADDRESS, _INT)
_FORM_OBJECT = _direct(raw.FPDFFormObj_GetObject, _ADDRESS, _ADDRESS, ctypes.c_ulong)
_GET_TYPE = _direct(raw.FPDFPageObj_GetType, _INT, _ADDRESS)


def pdf_bytes(path: Path) -> bytes:
    """Return the bytes of a PDF, or of a new PDF that has a picture file's frames as its pages."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        return path.read_bytes()
    pages, joined = picture_pages(path), BytesIO()
    with _LOCK, closing(pypdfium2.PdfDocument.new()) as pdf:
        for page in pages:
            with closing(pypdfium2.PdfDocument(page)) as single:
                pdf.import_pages(single)
        pdf.save(joined)
    return joined.getvalue()


@contextmanager
def open_pdf(data: bytes) -> Iterator[pypdfium2.PdfDocument]:
    """Open a PDF and hold PDFium's lock. Make every PDFium call inside this block.

    The document and its pages are closed before the lock is released. Otherwise the garbage
    collector could close them later, while another thread is inside PDFium.
    """
    with _LOCK:
        try:
            with closing(pypdfium2.PdfDocument(data)) as pdf:
                check_limit(len(pdf), MAX_PAGES, "pages")
                pdf.init_forms()
                yield pdf
        except pypdfium2.PdfiumError as error:
            # The error code is left over from an earlier file if this one has no pages.
            is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
            if is_locked and b"/Encrypt" in data:
                raise UnreadableError(
                    "It is locked with a password. Save a copy without the password."
                ) from None
            raise UnreadableError("It is damaged, or it is not a PDF.") from None


def render(page: pypdfium2.PdfPage, scale: float, max_pixels: float) -> NDArray[np.uint8]:
    """Draw a page as it is displayed, in grey, at `scale` pixels a point or as many as fit."""
    scale = min(scale, math.sqrt(max_pixels / max(math.prod(page.get_size()), 1)))
    with closing(page.render(scale, grayscale=True)) as bitmap:
        return bitmap.to_numpy().reshape(bitmap.height, bitmap.width).copy()


def to_upright(boxes: Boxes, direction: int) -> Boxes:
    """Convert the page's coordinates to those in which text of this direction is upright."""
    order, signs = _TURNS[direction % 4]
    return boxes[:, order] * np.array(signs, np.float32)


def from_upright(boxes: Boxes, direction: int) -> Boxes:
    order, signs = _TURNS[direction % 4]
    return (boxes * np.array(signs, np.float32))[:, np.argsort(order)]


def _codes(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).copy()


def _page_codes(textpage: pypdfium2.PdfTextPage) -> NDArray[np.uint32]:
    """Return a code for each of PDFium's character indices."""
    count = textpage.count_chars()
    text = textpage.get_text_range(errors="surrogatepass") if count > 0 else ""
    codes = np.frombuffer(text.encode("utf-16-le", "surrogatepass"), np.uint16).astype(np.uint32)
    if len(codes) != count:  # The bulk call omits some characters, which shifts the indices.
        each = map(raw.FPDFText_GetUnicode, repeat(textpage.raw), range(count))
        codes = np.minimum(np.fromiter(each, np.uint32), 0x10FFFF)
    return codes


def _plain_codes(codes: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Make every blank but a newline a space, and replace lookalikes."""
    codes[_IS_BLANK[np.minimum(codes, 0x10000)] & (codes != ord("\n"))] = ord(" ")
    for code, replacement in _LOOKALIKES.items():
        codes[codes == code] = replacement
    return codes


class Words(NamedTuple):
    """A page's words. Only their first and last characters are measured, to keep calls few."""

    starts: Positions
    ends: Positions
    first: Boxes  # In the page's coordinates, as are the next two.
    last: Boxes
    boxes: Boxes
    starts_line: NDArray[np.bool_]
    directions: Positions  # Quarter turns anticlockwise, or DIAGONAL.


class Insertion(NamedTuple):
    """Text to put before the character at `position`. It fills a box in upright coordinates."""

    position: int
    text: str
    box: Sequence[float]


class Characters:
    """A page's characters in the order of its content stream, measured on demand.

    Attributes:
        codes: The code point at each position. A correction overwrites it.
        bounds: The page's box, in its own coordinates.
        direction: The quarter turns, anticlockwise, of most of the text.
        words: The words as they were at the last `insert`.
    """

    def __init__(self, bounds: Boxes, textpage: pypdfium2.PdfTextPage | None = None) -> None:
        self.bounds, self.direction = bounds, 0
        self._textpage = textpage
        self._address = textpage and ctypes.cast(textpage.raw, _ADDRESS).value
        codes = _page_codes(textpage) if textpage else _codes("")
        self._controls = np.flatnonzero((codes < 32) & (codes != 10) & (codes != 13))
        self.codes = _plain_codes(codes)
        self._indices = np.arange(len(self.codes))  # PDFium's, or -1 for inserted text.
        self._boxes = np.zeros((len(self.codes), 4), np.float32)
        self._is_measured = np.zeros(len(self.codes), bool)
        self.words = words = self._find_words()
        lengths = np.bincount(words.directions, words.ends - words.starts, DIAGONAL)
        self.direction = int(lengths[:DIAGONAL].argmax())

    @property
    def text(self) -> str:
        return self.codes.tobytes().decode("utf-32-le", "surrogatepass")

    def _fill(self, function: Callable[..., int], positions: Positions, width: int) -> Boxes:
        """Call a PDFium function that writes `width` floats for each character."""
        found = np.zeros((len(positions), width), np.float32)
        start = found.ctypes.data
        rows = range(start, start + found.nbytes, width * found.itemsize)
        list(map(function, repeat(self._address), self._indices[positions].tolist(), rows))
        found[~np.isfinite(found)] = 0
        return found

    def boxes(self, positions: Positions) -> Boxes:
        """Return boxes of the font's full height, in the page's own coordinates."""
        new = positions[~self._is_measured[positions]]
        if len(new):
            self._boxes[new], self._is_measured[new] = self._fill(_GET_BOX, new, 4), True
        return self._boxes[positions]

    def upright(self, positions: Positions) -> Boxes:
        return to_upright(self.boxes(positions), self.direction)

    def _directions(self, positions: Positions) -> Positions:
        directions = np.full(len(positions), self.direction)
        is_own = self._indices[positions] >= 0
        a, b = self._fill(_GET_MATRIX, positions[is_own], 6).T[:2]
        sizes = map(_GET_SIZE, repeat(self._address), self._indices[positions[is_own]].tolist())
        turns = np.arctan2(b, a) / (math.pi / 2) + 2 * (np.fromiter(sizes, float) < 0)
        directions[is_own] = np.where(abs(turns - turns.round()) < 0.2, turns.round() % 4, DIAGONAL)
        return directions

    def _find_words(self) -> Words:
        is_newline = self.codes == ord("\n")
        in_word = np.concatenate([[False], (self.codes != ord(" ")) & ~is_newline, [False]])
        after_hyphen = np.concatenate([[False], self.codes == ord(LINE_END_HYPHEN)])
        starts = np.flatnonzero(in_word[1:] & (~in_word[:-1] | after_hyphen))
        ends = np.flatnonzero(in_word[:-1] & (~in_word[1:] | after_hyphen))
        first, last = self.boxes(starts), self.boxes(ends - 1)
        is_low = [True, False, False, True]
        boxes = np.where(is_low, np.minimum(first, last), np.maximum(first, last))
        starts_line = np.diff(np.cumsum(after_hyphen[:-1] | is_newline)[starts], prepend=-1) > 0
        directions = self._directions(starts[starts_line])[np.cumsum(starts_line) - 1]
        return Words(starts, ends, first, last, boxes, starts_line, directions)

    def insert(self, insertions: Sequence[Insertion]) -> None:
        """Add text that is not in the content stream, and find the words again."""
        if insertions:
            places = np.repeat([i.position for i in insertions], [len(i.text) for i in insertions])
            boxes = []
            for _, text, (left, top, right, bottom) in insertions:
                step = (right - left) / max(len(text.strip()), 1)
                start = left - step * (len(text) - len(text.lstrip()))
                xs = [start + step * i for i in range(len(text))]
                boxes += [(x, top, x + step, bottom) for x in xs]
            added = from_upright(np.array(boxes, np.float32), self.direction)
            self.codes = np.insert(self.codes, places, _codes("".join(i.text for i in insertions)))
            self._boxes = np.insert(self._boxes, places, added, axis=0)
            self._indices = np.insert(self._indices, places, -1)
            self._is_measured = np.insert(self._is_measured, places, True)
        self.words = self._find_words()

    def unmapped(self) -> Positions:
        """Return the positions whose font does not say which character its glyph shows."""

        def among(positions: Positions) -> Positions:
            flags = map(_IS_UNMAPPED, repeat(self._address), self._indices[positions].tolist())
            return positions[np.fromiter(flags, int) == 1]

        is_private = ((self.codes >= 0xE000) & (self.codes < 0xF900)) | (self.codes == 0xFFFD)
        sample = among(np.concatenate([self._controls, self.words.starts[::3]]))
        flagged = among(np.arange(len(self.codes))) if len(sample) else sample
        return np.union1d(flagged, np.flatnonzero(is_private))

    def font(self, position: int) -> str:
        assert self._textpage
        name = ctypes.create_string_buffer(128)
        raw.FPDFText_GetFontInfo(self._textpage, int(self._indices[position]), name, 128, None)
        return name.value.decode("latin-1")

    def baseline(self, position: int) -> float:
        """Return the upright y of the line that a character stands on."""
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDFText_GetCharOrigin(self._textpage, int(self._indices[position]), x, y)
        point = np.array([[x.value, y.value] * 2], np.float32)
        return float(to_upright(point, self.direction)[0, 1])


def box_of(left: float, bottom: float, right: float, top: float) -> Boxes:
    """Return a PDF rectangle as one row of `Boxes`."""
    box = [min(left, right), max(top, bottom), max(left, right), min(top, bottom)]
    return np.array([box], np.float32)


@contextmanager
def open_characters(page: pypdfium2.PdfPage) -> Iterator[Characters]:
    """Yield a page's characters, with the page turned so that they are upright."""
    bounds, rotation = box_of(*page.get_bbox()), page.get_rotation()
    with closing(page.get_textpage()) as textpage:
        characters = Characters(bounds, textpage)
        if not len(characters.codes):
            characters.direction = rotation // 90
        if rotation == 90 * characters.direction:
            yield characters
            return
    # PDFium orders the words of a line as they are displayed.
    page.set_rotation(90 * characters.direction)
    try:
        with closing(page.get_textpage()) as textpage:
            yield Characters(bounds, textpage)
    finally:
        page.set_rotation(rotation)


class Drawings(NamedTuple):
    """A page's pictures and the connected parts of its paths."""

    boxes: Boxes  # In the page's coordinates.
    points: Positions  # How many points a part has. 0 is a picture.
    is_stroked: NDArray[np.bool_]


def _matrix(item: object) -> pypdfium2.PdfMatrix:
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(item, matrix)
    return pypdfium2.PdfMatrix.from_raw(matrix)


def _path_parts(path: object, count: int) -> Iterator[tuple[Sequence[float], int]]:
    """Yield the rectangle and the number of points of each connected part of a path."""
    x, y, matrix = ctypes.c_float(), ctypes.c_float(), _matrix(path)
    parts: list[list[tuple[float, float]]] = []
    for index in range(count):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        if not parts or raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_MOVETO:
            parts.append([])
        parts[-1].append((x.value, y.value))
    for part in parts:
        xs, ys = zip(*part, strict=True)
        yield matrix.on_rect(min(xs), min(ys), max(xs), max(ys)), len(part)


def _drawn(
    holder: object, outer: pypdfium2.PdfMatrix | None
) -> Iterator[tuple[Sequence[float], int, bool]]:
    """Yield the drawings of a page, or of a form XObject, which `outer` places on the page."""
    count = raw.FPDFFormObj_CountObjects(holder) if outer else raw.FPDFPage_CountObjects(holder)
    address = ctypes.cast(holder, _ADDRESS).value  # type: ignore[arg-type]
    items = list(map(_FORM_OBJECT if outer else _PAGE_OBJECT, repeat(address), range(count)))
    sides = [ctypes.c_float() for _ in range(4)]
    fill, stroke = ctypes.c_int(), ctypes.c_int()
    for address, kind in zip(items, map(_GET_TYPE, items), strict=True):
        if kind in (raw.FPDF_PAGEOBJ_TEXT, raw.FPDF_PAGEOBJ_SHADING):
            continue
        item = ctypes.cast(address, raw.FPDF_PAGEOBJECT)
        if kind == raw.FPDF_PAGEOBJ_FORM:
            yield from _drawn(item, _matrix(item).multiply(outer) if outer else _matrix(item))
            continue
        points = stroke.value = 0
        if kind == raw.FPDF_PAGEOBJ_PATH:
            points = raw.FPDFPath_CountSegments(item)
            raw.FPDFPath_GetDrawMode(item, fill, stroke)
        if 5 < points <= _MAX_SPLIT_SEGMENTS or (stroke.value and points <= 5):
            parts = list(_path_parts(item, points))
        else:
            raw.FPDFPageObj_GetBounds(item, *sides)
            parts = [([side.value for side in sides], points)]
        for rectangle, own in parts:
            yield outer.on_rect(*rectangle) if outer else rectangle, own, bool(stroke.value)


def drawings_of(page: pypdfium2.PdfPage) -> Drawings:
    rows = np.array([(*box, *rest) for box, *rest in _drawn(page.raw, None)], np.float32)
    rows = np.nan_to_num(rows.reshape(-1, 6))
    return Drawings(rows[:, [0, 3, 2, 1]], rows[:, 4].astype(np.intp), rows[:, 5] > 0)
