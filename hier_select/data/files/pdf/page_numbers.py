"""Finds page numbers, and the line numbers in the margin of court papers."""

import re
from itertools import pairwise

from .fragments import Page
from .lines import Line, is_spaced_apart

_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii")
_NUMBER = rf"(?:[A-Z]{{1,2}} ?- ?)?([0-9]{{1,4}})|{'|'.join(_ROMAN)}"  # 7, A-7 or vii
_BARE = re.compile(_NUMBER)
_LABELLED = re.compile(rf"(?i:page) (?:{_NUMBER})(?: ?(?:of|/) ?\d+)?|[-–—] ?(?:{_NUMBER}) ?[-–—]")
_OF_TOTAL = re.compile(r"\d{1,4} ?(?:of|/) ?\d{1,4}")
_MIN_NUMBERED_LINES = 20


def _distance(line: Line, later: Line, page: Page) -> float:
    """How far below `line` the other is, in pages."""
    return later.page - line.page + (later.top - line.top) / max(page.bottom - page.top, 1)


def _is_aligned(a: Line, b: Line) -> bool:
    return abs(a.left + a.right - b.left - b.right) < 6 * a.height


def _counting_up(numbers: dict[Line, int], pages: list[Page]) -> set[Line]:
    """The numbers that count up from page to page. One may be missing between them."""
    # Numbers that are close together are a column of a table.
    crowded = {
        line
        for a, b in pairwise(numbers)
        if a.page == b.page and _is_aligned(a, b) and _distance(a, b, pages[a.page]) < 0.15
        for line in (a, b)
    }
    lines = [line for line in numbers if line not in crowded]
    found: set[Line] = set()
    for i, line in enumerate(lines):
        for later in lines[i + 1 : i + 5]:
            is_next = numbers[later] - numbers[line] in (1, 2) and _is_aligned(line, later)
            if is_next and 0.25 < _distance(line, later, pages[line.page]) < 3:
                found |= {line, later}
    return found


def page_numbers(pages: list[Page], rows: list[list[Line]], spacing: float) -> set[Line]:
    """The lines that hold only a page number."""
    found: set[Line] = set()
    bare_numbers: dict[Line, int] = {}
    for page, lines in zip(pages, rows, strict=True):
        for i, line in enumerate(lines):
            if _LABELLED.fullmatch(line.text):
                found.add(line)
            if bare := _BARE.fullmatch(line.text):
                bare_numbers[line] = int(bare[1]) if bare[1] else _ROMAN.index(line.text) + 1
            if i in (0, len(lines) - 1) and (bare or _OF_TOTAL.fullmatch(line.text)):
                neighbours = pairwise(lines[max(i - 1, 0) : i + 2])
                is_apart = all(is_spaced_apart(*pair, spacing) for pair in neighbours)
                number = bare_numbers.get(line, 0)
                is_in_margin = page.in_margin(line.bottom, 0.1) and number < 1000  # Not a year.
                if is_apart and (is_in_margin or number == line.page + 1):
                    found.add(line)
    return found | _counting_up(bare_numbers, pages)


def without_line_numbers(rows: list[Line]) -> list[Line]:
    """Line numbers count from 1 at even distances, and also number the blank lines."""
    numbered: list[Line] = []
    for row in rows:
        if row.fragments[0].text == str(len(numbered) + 1):
            numbered.append(row)
    if len(numbered) < _MIN_NUMBERED_LINES:
        return rows
    steps = [b.fragments[0].top - a.fragments[0].top for a, b in pairwise(numbered)]
    # A table with numbered rows has further cells, and its rows do not continue a sentence.
    is_prose = sum(len(row.fragments) > 2 for row in numbered) < len(numbered) / 2 and any(
        len(row.fragments) == 1 or row.fragments[1].text[0].islower() for row in numbered
    )
    if not is_prose or max(steps) > 1.2 * min(steps):
        return rows
    chosen = set(numbered)
    rest = (row.fragments[1:] if row in chosen else row.fragments for row in rows)
    return [Line(fragments) for fragments in rest if fragments]
