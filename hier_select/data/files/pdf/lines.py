"""Groups fragments into lines."""

import re
from collections.abc import Iterable
from itertools import pairwise
from operator import attrgetter
from statistics import median

from .fragments import Fragment

_ENUMERATOR = r"(?:\d{1,3}|[a-zA-Z]{1,2}|[ivxl]{2,6}|[IVXL]{2,6})"
BULLET = re.compile(r"[•◦▪▫●○■□‣⁃·\ue000-\uf8ff]|(?:[-*–o]|§(?! ?\d))(?: |$)")
# 5.   5.1   (a)   iv)   [3]
ITEM_NUMBER = re.compile(
    rf"(?:\d{{1,3}}(?:\.\d{{1,3}})+\.?|\(?{_ENUMERATOR}\)|\[\d{{1,3}}\]"
    r"|(?:\d{1,3}|[a-zA-Z]|[ivx]{2,5}|[IVX]{2,5})\.)(?=\s|$)"
)
UNSPACED = re.compile(r"[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}")  # Chinese and Japanese
_SENTENCE_END = re.compile(r"[.!?。！？][\"'”’)\]]*$")
_CELL_GAP = 2.0  # In line heights. A wider gap separates table cells.
_SIZE_RATIO = 1.18  # Fonts of one nominal size differ in height by less.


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
    """Whether two fragments are at the same height on the page."""
    return a.top < (b.top + b.bottom) / 2 < a.bottom or b.top < (a.top + a.bottom) / 2 < b.bottom


def level_groups(fragments: Iterable[Fragment]) -> list[list[Fragment]]:
    """The fragments at each height, from top to bottom and from left to right."""
    groups: list[list[Fragment]] = []
    for fragment in sorted(fragments, key=lambda f: f.top + f.bottom):
        if groups and is_level(groups[-1][0], fragment):
            groups[-1].append(fragment)
        else:
            groups.append([fragment])
    return [sorted(group, key=attrgetter("left")) for group in groups]


def rows_of(fragments: Iterable[Fragment]) -> list[Line]:
    """Lines by position alone, whatever the order of the content stream."""
    return [Line(group) for group in level_groups(fragments)]


def _continues_line(text: str, following: str) -> bool:
    if UNSPACED.match(text[-1] + following[0]):
        return len(text) > 20 and "\t" not in text and text[-1] not in "。：；"
    return following[0].islower() and text[-1] not in ".:;"


def line_spacing(blocks: Iterable[list[Line]], default: float) -> float:
    """The usual distance between the lines of a paragraph, in line heights."""
    distances = [
        (below.bottom - above.bottom) / below.height
        for lines in blocks
        for above, below in pairwise(lines)
        if below.top > above.top and _continues_line(above.text, below.text)
    ]
    return median(distances) if distances else default


def is_spaced_apart(above: Line, below: Line, spacing: float) -> bool:
    """Whether there is more space between two lines than inside a paragraph."""
    return below.bottom - above.bottom > (spacing + 0.25) * below.height
