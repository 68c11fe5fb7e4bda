"""Joins lines into paragraphs, across columns, pages and the hyphens at their ends."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from .characters import LINE_END_HYPHEN
from .lines import BULLET, ITEM_NUMBER, Line, is_spaced_apart, line_spacing

_CLAUSE_END = re.compile(r"(?:[.:;!?][\"'”’)\]]*|[;,] (?:and|or|and/or))$")
# A line that ends with one of these words is neither a heading nor the end of a paragraph.
_OPEN_END = re.compile(
    r"\b(?:the|an?|of|to|in|by|for|with|and|or|that|this|any|such|as|on|under|from|its|Sections?)$"
)
_SECTION_HEADING = re.compile(r"(?:ARTICLE|SECTION|Article|Section) [\dIVX]+[\d.]*(?:$| [A-Z])")
_FOOTNOTE_MARK = re.compile(r"\d{1,3}(?![\d.,)])|[*†‡]")
_MIN_WRAPPED_CHARACTERS = 22

HYPHENS = ("-", "\u2010", LINE_END_HYPHEN)

_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
# Common parts of English compounds, for words that the document has nowhere else.
_FIRST_PARTS = re.compile("non|self|well|third|cross|half|quasi|twenty|thirty|forty|fifty|sixty")
_LAST_PARTS = re.compile("based|free|owned|party|related|specific|term|wide|day|year|known")


class _Column(NamedTuple):
    left: float
    right: float
    spacing: float


def _is_wrapped(line: Line, column: _Column, following: Line) -> bool:
    """Return whether the line seems to end only because the next word did not fit."""
    room = column.right - line.right
    if line.right - line.left < 0.4 * _MIN_WRAPPED_CHARACTERS * line.height:
        return False
    if room < following.fragments[0].first_word_width + line.height:
        return True
    # Ragged text and indented quotations end short of the column's edge.
    return not line.ends_sentence and room < 0.25 * (column.right - column.left)


def _continues(line: Line, column: _Column, following: Line, is_same_column: bool) -> bool:
    """Return whether `following` belongs to the paragraph of `line`."""
    tail = line.text[-12:]
    if BULLET.match(following.text):
        return False
    if ITEM_NUMBER.fullmatch(line.text) or BULLET.fullmatch(line.text):
        return True
    ends_clause = bool(_CLAUSE_END.search(tail))
    is_open = bool(_OPEN_END.search(tail)) or line.text[-1] in "," + LINE_END_HYPHEN
    is_apart = is_same_column and is_spaced_apart(line, following, column.spacing)
    is_wrapped = _is_wrapped(line, column, following)
    if item := ITEM_NUMBER.match(following.text) or _SECTION_HEADING.match(following.text):
        # Wrapped prose can start a line with a number too: "within thirty" and "(30) days".
        is_title = following.text[item.end() :].lstrip()[:1].isupper()
        return not (ends_clause or is_apart) and is_wrapped and (is_open or not is_title)
    if not ends_clause:
        is_near = not is_same_column or following.top - line.bottom < 3 * line.height
        if following.text[0].islower() and (is_wrapped or not is_apart):
            return True
        if is_wrapped and is_near and _OPEN_END.search(tail):
            return True
    if is_apart or not line.has_size_of(following) or "\t" in line.text or "\t" in following.text:
        return False
    if is_open and not ends_clause:
        return True
    if is_same_column:
        is_indented = following.left > line.left + line.height
        return is_wrapped and not (line.ends_sentence and is_indented)
    is_heading = following.text.isupper() and not line.text.isupper()
    # A page break can also end a line early.
    is_prose = len(line.text) > 40 and line.text.rpartition(" ")[2].islower() and not ends_clause
    return (is_wrapped or is_prose) and not line.ends_sentence and not is_heading


def _split_footnotes(lines: list[Line]) -> tuple[list[Line], list[Line]]:
    """Split off a column's footnotes, which end it in smaller type and start with a mark."""
    small = 0.92 * median(line.height for line in lines[: (len(lines) + 1) // 2])
    start = len(lines)
    while start and lines[start - 1].height < small:
        start -= 1
    if 0 < start < len(lines) and _FOOTNOTE_MARK.match(lines[start].text):
        return lines[:start], lines[start:]
    return lines, []


class _Paragraphs:
    """Collects paragraphs from one column after another."""

    def __init__(self) -> None:
        self.found: list[list[Line]] = []
        self.last_column = _Column(0, 0, 0)

    def add(self, lines: list[Line], spacing: float) -> None:
        # A few lines, such as those of a table, may be wider than the prose.
        right = sorted(line.right for line in lines)[-1 - len(lines) // 12]
        column = _Column(min(line.left for line in lines), right, line_spacing([lines], spacing))
        for i, line in enumerate(lines):
            if self.found and _continues(self.found[-1][-1], self.last_column, line, i > 0):
                self.found[-1].append(line)
            else:
                self.found.append([line])
            self.last_column = column


def _with_notes(body: list[list[Line]], notes: list[list[list[Line]]]) -> Iterator[list[Line]]:
    """Put each page's notes after its body, but before a paragraph that crosses the break.

    The pages then stay in order, and the notes interrupt no sentence.
    """
    page = 0  # The first page whose notes are still to come.
    for paragraph in body:
        while page < paragraph[-1].page:
            if notes[page]:
                cut = _cut_before_page_end(paragraph, page)
                yield from filter(None, [paragraph[:cut], *notes[page]])
                paragraph = paragraph[cut:]
            page += 1
        yield paragraph
    for page_notes in notes[page:]:
        yield from page_notes


def _cut_before_page_end(paragraph: list[Line], page: int) -> int:
    """Find the least disruptive place for notes in a paragraph that continues past `page`."""
    if paragraph[0].page >= page:
        return 0
    end = next(i for i, line in enumerate(paragraph) if line.page > page)
    on_page = (i for i in range(end, 0, -1) if paragraph[i - 1].page == page)
    return next((i for i in on_page if paragraph[i - 1].ends_sentence), end)


def paragraphs_of(columns: list[list[list[Line]]], turned: list[list[Line]]) -> list[list[Line]]:
    """Return the paragraphs, from each page's columns and its lines in other directions."""
    spacing = line_spacing((lines for page in columns for lines in page), default=1.5)
    body = _Paragraphs()
    notes = []
    for page_columns, page_turned in zip(columns, turned, strict=True):
        page_notes = _Paragraphs()
        for column in page_columns:
            lines, footnotes = _split_footnotes(column)
            body.add(lines, spacing)
            if footnotes:
                page_notes.add(footnotes, spacing)
        if page_turned:
            page_notes.add(page_turned, spacing)
        notes.append(page_notes.found)
    return list(_with_notes(body.found, notes))


def _broken_word(line: str, following: str) -> tuple[str, str] | None:
    """Return the letters before and after a hyphen that ends `line`."""
    if not line.endswith(HYPHENS):
        return None
    before, after = _WORD.match(line[-2:-80:-1]), _WORD.match(following[:80])
    return (before[0][::-1], after[0]) if before and after else None


class Hyphenation:
    """Decides whether a hyphen at a line's end belongs to the word, by the document's spelling."""

    def __init__(self, lines: Iterable[str]) -> None:
        texts = list(lines)
        broken = list(filter(None, (_broken_word(*pair) for pair in pairwise(texts))))
        self.words: Counter[str] = Counter()
        for token, count in Counter(" ".join(texts).lower().split() if broken else ()).items():
            for word in _WORD.findall(token):
                self.words[word] += count
        self.words.subtract(part.lower() for parts in broken for part in parts)
        # Browsers and most word processors break lines only at the hyphens of compounds.
        evidence = [self._evidence(*parts) for parts in broken]
        self.breaks_words = sum(e > 0 for e in evidence) < 2 or any(e < 0 for e in evidence)

    def _evidence(self, before: str, after: str) -> int:
        """Count how much more often the document has the word with the hyphen than without."""
        return self.words[f"{before}-{after}".lower()] - self.words[f"{before}{after}".lower()]

    def ending(self, line: str, following: str) -> str:
        """Return what replaces the hyphen that ends `line`, when `following` is joined to it."""
        parts = _broken_word(line, following)
        if parts is None:
            return "-" if line[-2:-1].isalnum() else "- "
        before, after = parts
        if evidence := self._evidence(before, after):
            return "-" if evidence > 0 else ""
        if after in ("and", "or"):  # As in "pre- and post-closing".
            return "- "
        is_compound = (
            not self.breaks_words
            or (after[0].isupper() and not before.isupper())
            or _FIRST_PARTS.fullmatch(before.lower().rpartition("-")[2])
            or _LAST_PARTS.fullmatch(after.lower())
            or "-" in before + after
            or all(len(part) > 3 and self.words[part.lower()] > 0 for part in parts)
        )
        return "-" if is_compound else ""
