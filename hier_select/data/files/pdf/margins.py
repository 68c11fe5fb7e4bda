"""Removes running headers, running footers, page and line numbers, and watermarks.

A line is only removed at the top or bottom of a page, or beside a page number. A page number can
be in the middle of a page, when a paginated document was printed again with other page breaks.
"""

import re
from collections import Counter, defaultdict
from itertools import compress, groupby, pairwise
from statistics import median

from .lines import Line, PageFragments, is_spaced_apart, line_spacing, rows_of

_MAX_RUNNING_LINES = 6  # In one header or footer.
_MARGIN = 0.1  # The share of the page's height, at the top and at the bottom.
# The footer of an SEC filing. A file of one page has no repetition to recognise it by.
_FILING_FOOTER = re.compile(r"Source: .{1,100}, [\w/ -]{1,12}, \d\d?/\d\d?/\d{4}")
_NUMBERED_HEADING = re.compile(
    r"(?i:article|section|clause|chapter|part|schedule|exhibit|annex|appendix|table|figure) \d"
    r"|\d+\.\d* "
)
_PAGE_LABEL = re.compile(r"(?i:\bpage) ?(?:[A-Z]-)?\d")
_REDACTION = re.compile(r"[\[\]{}*\s]+")
_DIGITS = re.compile(r"\d{1,9}")
_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii")
_NUMBER = rf"(?:[A-Z]{{1,2}} ?- ?)?([0-9]{{1,4}})|{'|'.join(_ROMAN)}"  # 7, A-7 or vii
_BARE = re.compile(_NUMBER)
_LABELLED = re.compile(rf"(?i:page) (?:{_NUMBER})(?: ?(?:of|/) ?\d+)?|[-–—] ?(?:{_NUMBER}) ?[-–—]")
_OF_TOTAL = re.compile(r"\d{1,4} ?(?:of|/) ?\d{1,4}")
_MIN_NUMBERED_LINES = 20


def _distance(line: Line, later: Line, page: PageFragments) -> float:
    """Return how far below `line` the other is, in pages."""
    return later.page - line.page + (later.top - line.top) / max(page.bottom - page.top, 1)


def _is_aligned(a: Line, b: Line) -> bool:
    return abs(a.left + a.right - b.left - b.right) < 6 * a.height


def _counting_up(numbers: dict[Line, int], pages: list[PageFragments]) -> set[Line]:
    """Find the numbers that count up from page to page. One may be missing between them."""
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


def _page_numbers(pages: list[PageFragments], rows: list[list[Line]], spacing: float) -> set[Line]:
    """Find the lines that hold only a page number."""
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


def _without_line_numbers(rows: list[Line]) -> list[Line]:
    """Remove the line numbers of court papers, which count from 1 at even distances."""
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


def _keys(line: Line, page: PageFragments) -> list[str]:
    """Return keys that the repeats of a header share, even if they hold the page number."""
    text = " ".join(line.text.split())
    if text.endswith(":") or _REDACTION.fullmatch(text):
        return []
    if line.ends_sentence:
        return [text]
    if _PAGE_LABEL.search(text):
        return [_DIGITS.sub("0", text)]
    if _NUMBERED_HEADING.match(text) or not (
        "\t" in line.text or page.in_margin(line.bottom, _MARGIN)
    ):
        return [text]
    numbers = list(_DIGITS.finditer(text))[-4:]
    # A page number minus the page's index is constant.
    return [
        text,
        *(f"{text[: n.start()]}{int(n[0]) - line.page}\n{text[n.end() :]}" for n in numbers),
    ]


def _is_frequent(lines: list[Line], pages: list[PageFragments]) -> bool:
    count = len({line.page for line in lines})
    if count < 2 or count < (lines[-1].page - lines[0].page) / 3:
        return False
    tops = [line.top - pages[line.page].top for line in lines]
    is_fixed = max(tops) - min(tops) < lines[0].height
    if is_fixed and pages[lines[0].page].in_margin(lines[0].bottom, _MARGIN):
        return count >= min(3, len(pages) / 2)
    return count >= 5 or count >= max(3, len(pages) / 2)


def _recurring_lines(pages: list[PageFragments], sections: list[list[Line]]) -> set[Line]:
    """Find the lines that recur at the start or end of many pages."""
    repeats: defaultdict[str, list[Line]] = defaultdict(list)
    for lines in sections:
        head, rest = lines[:_MAX_RUNNING_LINES], lines[_MAX_RUNNING_LINES:]
        for line in head + rest[-_MAX_RUNNING_LINES:]:
            for key in _keys(line, pages[line.page]):
                repeats[key].append(line)
    found: set[Line] = set()
    for lines in repeats.values():
        if _is_frequent(lines, pages):
            # A title can have the words of the running header, but it is in larger type.
            largest = 1.15 * median(line.height for line in lines)
            found.update(line for line in lines if line.height < largest)
    return found


def _count_running(lines: list[Line], recurring: set[Line], spacing: float) -> int:
    """Count the first `lines` that recur and are set off from the line after them."""
    count = 0
    for i, (line, inner) in enumerate(pairwise(lines[: _MAX_RUNNING_LINES + 1])):
        if line not in recurring:
            break
        above, below = (line, inner) if line.top < inner.top else (inner, line)
        is_unlike = inner not in recurring and (
            abs(line.left - inner.left) > 6 * line.height
            or (line.text.isupper() and not inner.text.isupper())
        )
        if is_unlike or is_spaced_apart(above, below, spacing) or not line.has_size_of(inner):
            count = i + 1
    return count


def _body(lines: list[Line], recurring: set[Line], spacing: float) -> list[Line]:
    lines = lines[_count_running(lines, recurring, spacing) :]
    return lines[: len(lines) - _count_running(lines[::-1], recurring, spacing)]


def body_sections(pages: list[PageFragments]) -> list[list[list[Line]]]:
    """Return the rows of each page's body, in sections that page numbers separate."""
    rows = [_without_line_numbers(rows_of(page.fragments)) for page in pages]
    for lines in rows:
        if lines and _FILING_FOOTER.fullmatch(lines[-1].text):
            lines.pop()
    spacing = line_spacing(rows, default=1.3)
    numbers = _page_numbers(pages, rows, spacing)
    sections = [
        list(section)
        for lines in rows
        for is_number, section in groupby(lines, numbers.__contains__)
        if not is_number
    ]
    recurring = _recurring_lines(pages, sections)
    trimmed = []
    for lines in sections:
        number = lines[0].page
        if len(lines) <= _MAX_RUNNING_LINES and recurring.issuperset(lines):
            # No other line shows where the body is. It is not in a margin or below a page number.
            is_first = lines[0] is rows[number][0]
            outer = [pages[number].in_margin(line.bottom, _MARGIN) for line in lines]
            trimmed.append(list(compress(lines, (is_first and not out for out in outer))))
        else:
            trimmed.append(_body(lines, recurring, spacing))
    bodies: list[list[list[Line]]] = [[] for _ in pages]
    # If every line recurs, the pages are copies of each other, and all of it is body.
    for lines in filter(None, trimmed if any(trimmed) else sections):
        bodies[lines[0].page].append(lines)
    return bodies


def turned_lines(pages: list[PageFragments]) -> list[list[Line]]:
    """Return each page's text in other directions, without watermarks and stamps that recur."""
    counts = Counter(text for page in pages for text in {f.text for f in page.turned})
    most = max(1, len(pages) / 2)
    return [[Line([f]) for f in page.turned if counts[f.text] <= most] for page in pages]
