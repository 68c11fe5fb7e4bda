"""Extracts a page's text as fragments: parts of a line with no wide gap inside.

Positions are in points, turned so that the text is upright. x grows to the right and y downwards.
"""

import ctypes
import math
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise, repeat

import numpy as np
import pypdfium2
from numpy.typing import NDArray
from pypdfium2 import raw

LINE_END_HYPHEN = "\x02"  # PDFium's code for a hyphen at the end of a line.
DIAGONAL = 4  # The direction of text that is not near any quarter turn, such as a watermark.

_WIDE_GAP = 0.7  # In line heights. Narrower than the gap between columns, wider than a space.
_WIDE_FIXED_GAP = 2.5  # In letters. Typewritten text is justified with double spaces.
_BLANKS = [code for code in range(0x3001) if chr(code).isspace() or code < 32]
_BLANKS = [code for code in _BLANKS if code != ord(LINE_END_HYPHEN)] + [0x200B, 0xFEFF, 0xFFFF]
_IS_BLANK = np.zeros(0x10001, dtype=bool)
_IS_BLANK[_BLANKS] = True
# Some fonts map their hyphen and semicolon glyphs to other characters that look the same.
_LOOKALIKES = {0xAD: ord("-"), 0x37E: ord(";"), 0xFFFE: ord(LINE_END_HYPHEN)}

# With plain addresses for arguments, the call takes about half the time of pypdfium2's binding.
_GET_BOX = ctypes.cast(
    raw.FPDFText_GetLooseCharBox,
    ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p),
)

Boxes = NDArray[np.float32]  # Each row is left, top, right, bottom.


@dataclass(slots=True, eq=False)
class Fragment:
    page: int  # From 0.
    start: int  # The range of PDFium's character indices on the page.
    end: int
    text: str
    left: float
    top: float
    right: float
    bottom: float
    height: float
    first_word_width: float
    direction: int  # Quarter turns anticlockwise, or DIAGONAL.


@dataclass
class Page:
    fragments: list[Fragment]  # In the order of the content stream.
    turned: list[Fragment]  # Text in another direction than most, such as a stamp in the margin.
    top: float
    bottom: float

    def in_margin(self, y: float, share: float) -> bool:
        """Whether `y` is within this share of the page's height from its top or bottom."""
        return min(y - self.top, self.bottom - y) < share * (self.bottom - self.top)


def page_characters(textpage: pypdfium2.PdfTextPage) -> NDArray[np.uint32]:
    """One code for each of PDFium's character indices. Every blank but a newline is a space."""
    count = textpage.count_chars()
    text = textpage.get_text_range(errors="surrogatepass") if count > 0 else ""
    codes = np.frombuffer(text.encode("utf-16-le", "surrogatepass"), np.uint16).astype(np.uint32)
    if len(codes) != count:  # The bulk call omits some characters, which shifts the indices.
        each = map(raw.FPDFText_GetUnicode, repeat(textpage.raw), range(count))
        codes = np.minimum(np.fromiter(each, np.uint32), 0x10FFFF)
    codes[_IS_BLANK[np.minimum(codes, 0x10000)] & (codes != ord("\n"))] = ord(" ")
    for code, replacement in _LOOKALIKES.items():
        codes[codes == code] = replacement
    return codes


def as_text(codes: NDArray[np.uint32]) -> str:
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


def character_boxes(textpage: pypdfium2.PdfTextPage, indices: list[int]) -> Boxes:
    """Boxes of the font's full height, in the page's own coordinates, where y grows upwards."""
    boxes = np.zeros((len(indices), 4), np.float32)  # Each row has the layout of an FS_RECTF.
    rows = range(boxes.ctypes.data, boxes.ctypes.data + boxes.nbytes, 4 * boxes.itemsize)
    list(map(_GET_BOX, repeat(ctypes.cast(textpage.raw, ctypes.c_void_p).value), indices, rows))
    boxes[~np.isfinite(boxes)] = 0
    return boxes


def _direction(textpage: pypdfium2.PdfTextPage, index: int) -> int:
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(textpage.raw, index, matrix)
    turns = math.atan2(matrix.b, matrix.a) / (math.pi / 2)
    if raw.FPDFText_GetFontSize(textpage.raw, index) < 0:
        turns += 2
    return (
        round(turns) % 4 if math.isfinite(turns) and abs(turns - round(turns)) < 0.2 else DIAGONAL
    )


def _upright(boxes: Boxes, direction: int) -> Boxes:
    """Converts the page's coordinates to those in which text of this direction is upright."""
    left, top, right, bottom = boxes.T
    sides = {
        1: (bottom, left, top, right),
        2: (-right, bottom, -left, top),
        3: (-top, -right, -bottom, -left),
    }
    return np.stack(sides.get(direction, (left, -top, right, -bottom)), axis=1)


def _fixed_width(first: Boxes, last: Boxes) -> float:
    """The width of a letter if the page is in a fixed-width font, and otherwise 0."""
    boxes = np.concatenate([first, last])
    widths = np.minimum(boxes[:, 2] - boxes[:, 0], boxes[:, 1] - boxes[:, 3])  # In any direction.
    low, high = np.sort(widths)[[len(widths) // 20, len(widths) * 3 // 4]]
    return float(high) if high < 1.05 * low else 0.0


def _clean(text: str) -> str:
    if "  " not in text and text.isprintable():
        return text
    # PDFium gives a character beyond U+FFFF as two surrogates, which this round trip joins.
    return " ".join(text.split()).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _fragments(page: pypdfium2.PdfPage, number: int) -> list[Fragment]:
    """Only the first and last character of each word are measured, which keeps the calls few."""
    with closing(page.get_textpage()) as textpage:
        codes = page_characters(textpage)
        in_word = np.pad((codes != ord(" ")) & (codes != ord("\n")), 1)
        after_hyphen = np.pad(codes == ord(LINE_END_HYPHEN), (1, 0))
        starts = np.flatnonzero(in_word[1:] & (~in_word[:-1] | after_hyphen))
        ends = np.flatnonzero(in_word[:-1] & (~in_word[1:] | after_hyphen))
        if not len(starts):
            return []
        first = character_boxes(textpage, starts.tolist())
        last = character_boxes(textpage, (ends - 1).tolist())
        line_numbers = np.cumsum(after_hyphen[:-1] | (codes == ord("\n")))[starts]
        starts_line = np.diff(line_numbers, prepend=-1) > 0
        line_directions = [_direction(textpage, index) for index in starts[starts_line].tolist()]
    directions = np.array(line_directions)[np.cumsum(starts_line) - 1]
    boxes = np.where([True, False, False, True], np.minimum(first, last), np.maximum(first, last))
    page_left, page_bottom, page_right, page_top = page.get_bbox()
    is_visible = (boxes[:, 2] >= page_left) & (boxes[:, 0] <= page_right)
    is_visible &= (boxes[:, 1] >= page_bottom) & (boxes[:, 3] <= page_top)
    for direction in set(line_directions):
        boxes[directions == direction] = _upright(boxes[directions == direction], direction)

    left, top, right, bottom = boxes.T
    height = np.minimum((bottom - top)[1:], (bottom - top)[:-1])
    gap = np.maximum(left[1:] - right[:-1], left[:-1] - right[1:])  # Either writing direction.
    overlap = np.minimum(bottom[1:], bottom[:-1]) - np.maximum(top[1:], top[:-1])
    widest_space = np.maximum(_WIDE_GAP * height, _WIDE_FIXED_GAP * _fixed_width(first, last))
    is_apart = (gap > widest_space) | (overlap < height / 2)
    starts_fragment = starts_line | np.pad(is_apart & (directions[1:] != DIAGONAL), (1, 0))
    heads = np.flatnonzero(starts_fragment)
    # The longest word gives the top and bottom, since a bullet or a superscript would mislead.
    by_length = np.lexsort((starts - ends, np.cumsum(starts_fragment)))
    longest = by_length[heads]
    heights = np.maximum((bottom - top)[longest], 1)
    columns = (
        starts[heads],
        np.maximum.reduceat(ends, heads),
        np.minimum.reduceat(left, heads),
        top[longest],
        np.maximum.reduceat(right, heads),
        top[longest] + heights,
        heights,
        (right - left)[heads],
        directions[heads],
    )
    shown = np.logical_or.reduceat(is_visible, heads)
    text = as_text(codes)
    rows = zip(*(column[shown].tolist() for column in columns), strict=True)
    return [
        Fragment(number, start, end, _clean(text[start:end]), *row) for start, end, *row in rows
    ]


def _main_direction(fragments: list[Fragment]) -> int:
    characters = [0] * (DIAGONAL + 1)
    for fragment in fragments:
        characters[fragment.direction] += len(fragment.text)
    return max(range(DIAGONAL), key=characters.__getitem__)


def _is_overprint(a: Fragment, b: Fragment) -> bool:
    return a.text == b.text and abs(a.left - b.left) + abs(a.top - b.top) < 0.2 * a.height


def read_page(page: pypdfium2.PdfPage, number: int) -> Page:
    """Leaves the page rotated so that its text is upright, which the indices depend on."""
    fragments = _fragments(page, number)
    direction = _main_direction(fragments)
    if fragments and page.get_rotation() != 90 * direction:
        # PDFium orders the words of a line as they are displayed, so the text must be upright.
        page.set_rotation(90 * direction)
        fragments = _fragments(page, number)
    left, bottom, right, top = page.get_bbox()
    _, top, _, bottom = _upright(np.array([[left, top, right, bottom]]), direction)[0].tolist()
    # Some writers print a text several times, slightly shifted, to make it bold.
    fragments[1:] = [b for a, b in pairwise(fragments) if not _is_overprint(a, b)]
    upright = [fragment for fragment in fragments if fragment.direction == direction]
    turned = [fragment for fragment in fragments if fragment.direction != direction]
    return Page(upright, turned, top, bottom)
