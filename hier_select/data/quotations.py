"""Finds a quotation in a document's text."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache

from ..runtime.text.normalise import Span

_ANCHOR = 8  # The letters that must match on each side of a page break.
_MAX_FOOTER = 300  # The letters of a footer and a header that a quotation may include.


def find_quotation(quotation: str, text: str) -> list[Span]:
    """The quotation's occurrences, with any white space between its words."""
    pattern = r"\s+".join(map(re.escape, quotation.split()))
    found = [match.span() for match in re.finditer(pattern, text)] if pattern else [(0, 0)]
    return _whole_words(found, text) or found


def _whole_words(spans: list[Span], text: str) -> list[Span]:
    return [
        (start, end)
        for start, end in spans
        if not text[start - 1 : start].isalnum() and not text[end : end + 1].isalnum()
    ]


@lru_cache(4096)
def _fold(character: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", character).casefold()))


@lru_cache(2)  # The text, and its latest quotation.
def _letters(text: str) -> tuple[str, list[int]]:
    """The case-folded letters and digits, and the offset of each in `text`."""
    folded = list(map(_fold, text))
    return "".join(folded), [offset for offset, letters in enumerate(folded) for _ in letters]


def _across_page_break(wanted: str, letters: str, page_start: int) -> list[Span]:
    """The match of a quotation that includes the footer and header, which the text lacks."""
    start = letters.rfind(wanted[:_ANCHOR], max(page_start - len(wanted), 0), page_start)
    last = letters.find(wanted[-_ANCHOR:], page_start, page_start + len(wanted))
    end = last + _ANCHOR
    if start < 0 or last < 0 or not 0 < len(wanted) - (end - start) <= _MAX_FOOTER:
        return []
    head, tail = letters[start:page_start], letters[page_start:end]
    return [(start, end)] if wanted.startswith(head) and wanted.endswith(tail) else []


def find_copied_quotation(quotation: str, text: str, page_starts: Sequence[int]) -> list[Span]:
    """The occurrences of a quotation that was copied from a viewer, or typed from a page.

    Only letters and digits are compared, since hyphens, ligatures and quote marks differ.
    """
    (letters, offsets), (wanted, _) = _letters(text), _letters(quotation)
    if not wanted:
        return []
    found = [match.span() for match in re.finditer(re.escape(wanted), letters)]
    if not found:
        breaks = dict.fromkeys(bisect_left(offsets, start) for start in page_starts)
        found = [span for place in breaks for span in _across_page_break(wanted, letters, place)]
    return _whole_words([(offsets[start], offsets[end - 1] + 1) for start, end in found], text)
