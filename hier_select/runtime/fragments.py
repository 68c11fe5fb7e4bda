"""Recognises the pieces of a sentence that the splitter cut at a length limit or a list item."""

import re
from collections.abc import Sequence
from typing import Literal

from .text.layout import QUOTES
from .text.normalise import Span

Fragment = Literal["start", "middle", "end"]

_STOPS = ".!?…。！？؟।"
_WINDOW = 40  # The characters that are examined on each side of a boundary.
_LONG_LINE = 200  # A piece of this many characters is neither a heading nor a table row.
_OPEN_ENDING = re.compile(r"(?:[,;:—，、；：]|\b(?:and|or))\Z", re.IGNORECASE)
# For example: Inc.  U.S.  etc.
_ABBREVIATION = re.compile(r"(?:\b[A-Z][A-Za-z]{0,3}|\.[A-Za-z]|\betc)\.\Z")
_LOWER_CASE_START = re.compile(r"[,;]|\(?[a-zß-ÿ]+\b(?![.)])")
_LINE_BREAK = re.compile(r"[\n\r<\\]")  # Markup and escapes can stand for a line break.


def _continues(text: str, first: Span, second: Span, is_list: bool) -> bool:
    """Whether one sentence runs from the first of two neighbouring spans into the second."""
    if text[first[1] - 1] in _STOPS and "A" <= text[second[0]] <= "Z":
        return False  # This is the usual case, and it is quick to test.
    ending = text[max(first[0], first[1] - _WINDOW) : first[1]].rstrip(QUOTES + " ")
    on_one_line = not _LINE_BREAK.search(text, first[1], second[0])
    if not ending or (is_list and not on_one_line):
        return False
    in_lower_case = _LOWER_CASE_START.match(text, second[0], second[0] + _WINDOW)
    if ending[-1] in _STOPS:
        return bool(in_lower_case and _ABBREVIATION.search(ending))
    if on_one_line or _OPEN_ENDING.search(ending) or first[1] - first[0] >= _LONG_LINE:
        return True
    return bool(in_lower_case) and not ending.islower()


def fragment_of(text: str, spans: Sequence[Span], index: int, is_list: bool) -> Fragment | None:
    """Which part of a longer sentence `spans[index]` is, or None if it is a whole sentence.

    With `is_list`, the user gave the sentences, and `text` has one on each line.
    """
    before = index > 0 and _continues(text, spans[index - 1], spans[index], is_list)
    after = index + 1 < len(spans) and _continues(text, spans[index], spans[index + 1], is_list)
    if before:
        return "middle" if after else "end"
    return "start" if after else None
