"""Groups a page's words into fragments, which have no wide gap inside, and those into lines.

Positions are in upright coordinates: in points, with x growing to the right and y downwards.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from statistics import median

import numpy as np

from ..typography import REMOVED, resolve_formatting
from .characters import DIAGONAL, Boxes, Characters, to_upright

_WIDE_GAP = 0.7  # In line heights. Narrower than the gap between columns, wider than a space.
_WIDE_FIXED_GAP = 2.5  # In letters. Typewritten text is justified with double spaces.
_ENUMERATOR = r"(?:\d{1,3}|[a-zA-Z]{1,2}|[ivxl]{2,6}|[IVXL]{2,6})"
BULLET = re.compile(r"[•◦▪▫●○■□‣⁃·➢❖◆\ue000-\uf8ff]|(?:[-*–o]|§(?! ?\d))(?: |$)")
# 5.   5.1   (a)   iv)   [3]
ITEM_NUMBER = re.compile(
    rf"(?:\d{{1,3}}(?:\.\d{{1,3}})+\.?|\(?{_ENUMERATOR}\)|\[\d{{1,3}}\]"
    r"|(?:\d{1,3}|[a-zA-Z]|[ivx]{2,5}|[IVX]{2,5})\.)(?=\s|$)"
)
UNSPACED = re.compile(r"[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}")  # Chinese and Japanese
_SENTENCE_END = re.compile(r"[.!?。！？][\"'”’)\]]*$")
_MAX_COPIES = 200  # Of one text that are compared, which bounds the time for a large table.
_CELL_GAP = 2.0  # In line heights. A wider gap separates table cells.
_SIZE_RATIO = 1.18  # Fonts of one nominal size differ in height by less.


@dataclass(slots=True, eq=False)
class Fragment:
    """A part of a line with no wide gap inside."""

    page: int  # From 0.
    start: int  # Its range in the page's `Characters`.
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
class PageFragments:
    """The fragments of a page."""

    fragments: list[Fragment]  # In the order of the content stream.
    turned: list[Fragment]  # Text in another direction than most, such as a stamp in the margin.
    top: float
    bottom: float

    def in_margin(self, y: float, share: float) -> bool:
        """Return whether `y` is within this share of the page's height from its top or bottom."""
        return min(y - self.top, self.bottom - y) < share * (self.bottom - self.top)


def _fixed_width(first: Boxes, last: Boxes) -> float:
    """Return the width of a letter if the page is in a fixed-width font, and otherwise 0."""
    boxes = np.concatenate([first, last])
    widths = np.minimum(boxes[:, 2] - boxes[:, 0], boxes[:, 1] - boxes[:, 3])  # In any direction.
    low, high = np.sort(widths)[[len(widths) // 20, len(widths) * 3 // 4]]
    return float(high) if high < 1.05 * low else 0.0


def _clean(text: str) -> str:
    if "  " not in text and text.isprintable():
        return text
    text = resolve_formatting(text) if REMOVED in text else text
    # PDFium gives a character beyond U+FFFF as two surrogates, which this round trip joins.
    return " ".join(text.split()).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _fragments(characters: Characters, number: int) -> list[Fragment]:
    starts, ends, first, last, boxes, starts_line, directions = characters.words
    if not len(starts):
        return []
    page_left, page_top, page_right, page_bottom = characters.bounds[0]
    is_visible = (boxes[:, 2] >= page_left) & (boxes[:, 0] <= page_right)
    is_visible &= (boxes[:, 1] >= page_bottom) & (boxes[:, 3] <= page_top)
    boxes = boxes.copy()
    for direction in set(directions[starts_line].tolist()):
        boxes[directions == direction] = to_upright(boxes[directions == direction], direction)

    left, top, right, bottom = boxes.T
    height = np.minimum((bottom - top)[1:], (bottom - top)[:-1])
    gap = np.maximum(left[1:] - right[:-1], left[:-1] - right[1:])  # Either writing direction.
    overlap = np.minimum(bottom[1:], bottom[:-1]) - np.maximum(top[1:], top[:-1])
    widest_space = np.maximum(_WIDE_GAP * height, _WIDE_FIXED_GAP * _fixed_width(first, last))
    is_apart = (gap > widest_space) | (overlap < height / 2)
    starts_fragment = starts_line | np.append(False, is_apart & (directions[1:] != DIAGONAL))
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
    text = characters.text
    rows = zip(*(column[shown].tolist() for column in columns), strict=True)
    found = (
        Fragment(number, start, end, _clean(text[start:end]), *row) for start, end, *row in rows
    )
    return [fragment for fragment in found if fragment.text]


def _without_overprints(fragments: list[Fragment]) -> list[Fragment]:
    """Keep one copy of text that is drawn several times in one place, as for bold or a shadow."""
    kept = []
    copies: dict[str, list[Fragment]] = {}
    for new in fragments:
        same = copies.setdefault(new.text, [])
        if not same or not any(
            abs(old.left - new.left) + abs(old.top - new.top) < 0.2 * old.height
            for old in same[-_MAX_COPIES:]
        ):
            same.append(new)
            kept.append(new)
    return kept


def page_of(characters: Characters, number: int) -> PageFragments:
    """Group the characters of the page with this number, from 0, into fragments."""
    fragments, direction = _without_overprints(_fragments(characters, number)), characters.direction
    _, top, _, bottom = to_upright(characters.bounds, direction)[0].tolist()
    upright = [fragment for fragment in fragments if fragment.direction == direction]
    turned = [fragment for fragment in fragments if fragment.direction != direction]
    return PageFragments(upright, turned, top, bottom)


class Line:
    """Fragments side by side. `separators[i]` is the text that comes before `fragments[i]`."""

    def __init__(self, fragments: list[Fragment]) -> None:
        self.fragments = fragments
        longest = fragments[0]
        self.separators, self.text = [""], longest.text
        self.left, self.right = longest.left, longest.right
        if len(fragments) > 1:
            self.separators += [_separator(*pair) for pair in pairwise(fragments)]
            if ITEM_NUMBER.fullmatch(self.text) or BULLET.fullmatch(self.text):
                self.separators[1] = self.separators[1] and " "  # A marker is not a table cell.
            self.text = "".join(s + f.text for s, f in zip(self.separators, fragments, strict=True))
            self.left = min(fragment.left for fragment in fragments)
            self.right = max(fragment.right for fragment in fragments)
            longest = max(fragments, key=lambda fragment: len(fragment.text))
        self.page, self.top, self.bottom = longest.page, longest.top, longest.bottom
        self.height = longest.height

    @property
    def ends_sentence(self) -> bool:
        return bool(_SENTENCE_END.search(self.text[-8:]))

    def has_size_of(self, other: "Line") -> bool:
        return 1 / _SIZE_RATIO < self.height / other.height < _SIZE_RATIO


def _separator(before: Fragment, after: Fragment) -> str:
    gap = max(after.left - before.right, before.left - after.right) / before.height
    return "\t" if gap > _CELL_GAP else "" if abs(gap) < 0.1 else " "


def is_level(a: Fragment, b: Fragment) -> bool:
    """Return whether two fragments are at the same height on the page."""
    return a.top < (b.top + b.bottom) / 2 < a.bottom or b.top < (a.top + a.bottom) / 2 < b.bottom


def level_groups(fragments: Iterable[Fragment]) -> list[list[Fragment]]:
    """Group the fragments at each height, from top to bottom and from left to right."""
    groups: list[list[Fragment]] = []
    for fragment in sorted(fragments, key=lambda f: f.top + f.bottom):
        if groups and is_level(groups[-1][0], fragment):
            groups[-1].append(fragment)
        else:
            groups.append([fragment])
    return [sorted(group, key=attrgetter("left")) for group in groups]


def rows_of(fragments: Iterable[Fragment]) -> list[Line]:
    """Make lines by position alone, whatever the order of the content stream."""
    return [Line(group) for group in level_groups(fragments)]


def _continues_line(text: str, following: str) -> bool:
    if UNSPACED.match(text[-1] + following[0]):
        return len(text) > 20 and "\t" not in text and text[-1] not in "。：；"
    return following[0].islower() and text[-1] not in ".:;"


def line_spacing(blocks: Iterable[list[Line]], default: float) -> float:
    """Return the usual distance between the lines of a paragraph, in line heights."""
    distances = [
        (below.bottom - above.bottom) / below.height
        for lines in blocks
        for above, below in pairwise(lines)
        if below.top > above.top and _continues_line(above.text, below.text)
    ]
    return median(distances) if distances else default


def is_spaced_apart(above: Line, below: Line, spacing: float) -> bool:
    """Return whether there is more space between two lines than inside a paragraph."""
    return below.bottom - above.bottom > (spacing + 0.25) * below.height
