"""What a text's layout says about its sentences: wrapped lines, lists, tables and headings."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import regex

Span = tuple[int, int]

QUOTES = "\"“”„‟«»‹›‘’'`()[]「」『』《》"
SHORT_LINE = 40  # characters; prose is wrapped at a greater width
SHORT_UNSPACED_LINE = 8  # the same, in Chinese or Japanese
HEADING_WORDS = 8

_ENUMERATOR = r"(?:\d{1,3}|[a-zA-Z]|[ivxl]{2,6}|[IVXL]{2,6}|aa|bb|cc)"
_SECTION_WORD = r"(?i:section|article|clause|chapter|part|schedule|exhibit|annex|appendix|§+)"
# 5.   5.1   (a)   iv)   Section 4.   ## (a Markdown heading)
_NUMBER = (
    rf"(?:{_SECTION_WORD} *(?:\d+(?:\.\d+)*|[IVXL]+|[A-Z])[.:]?"
    rf"|\d{{1,3}}(?:\.\d{{1,3}})+\.?|\(?{_ENUMERATOR}\)\.?|{_ENUMERATOR}\.|#{{1,6}})"
)
_BULLET = r"(?:[-*+–](?=\s)|[•◦▪▫●○■□‣⁃·・\uf0a7\uf0b7])"
_NUMBERED = re.compile(rf"{_NUMBER}(?:\s+|$)")
_ITEM = re.compile(rf"{_BULLET}|{_NUMBER}(?:\s|$)|[\d一二三四五六七八九十]{{1,3}}、")
# Wrapped prose may have these at the start of a line too: "Section 4 says", "1.5 times".
_REFERENCE = re.compile(rf"{_SECTION_WORD}|\d+\.\d+\s+[a-z]|[A-Z]\.\s")
# After a bracket, a comma parts references: "clauses (a), (b) and (c)".
_INLINE_ITEM = re.compile(rf"[:;,](?<!\),) +(?:and +|or +)?(?=\(?{_ENUMERATOR}\) )")
_ONLY_MARKERS = regex.compile(
    rf"(?:(?>{_NUMBER}|(?i:page) +\d+(?: +of +\d+)?|\d{{1,3}})(?![\w/])"
    r"|[\p{P}\s=+|<>~◦▪▫●○■□\uf0a7\uf0b7])++"
)
# Stray closing marks, or the rule under a table's header.
_CLOSING = regex.compile(r"[\p{Pe}\p{Pf}\"'.,;:!?…\s]+|\|[-|: ]+")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}，、]")
# Most sentences start with a plain word and end with a stop, and so open nothing.
_PLAIN_START = re.compile(rf"(?!(?=[SACPEsacpe]){_SECTION_WORD})[A-Za-z']++,? ")
_LINE = re.compile(r"\S(?:[^\n]*\S)?")


def _ends_sentence(text: str) -> bool:
    return text.rstrip(QUOTES + " ")[-1:] in ".!?。！？"


def _is_table_row(line: str) -> bool:
    """Cells are parted by bars or by tabs. A tab after a clause's number is only spacing."""
    if line.startswith("|") or " | " in line:
        return True
    return "\t" in line and not _ITEM.match(line)


def _is_wrapped(line: str, following: str) -> bool:
    """Whether `line` ends only because the page was too narrow for the next word."""
    if _ends_sentence(line) or line.startswith("#"):
        return False
    if _is_table_row(line) or _is_table_row(following):
        return False
    if _ITEM.match(following) and (line[-1] in ":;" or not _REFERENCE.match(following)):
        return False
    if _UNSPACED.match(line[-1]) and len(line) >= SHORT_UNSPACED_LINE:
        # Such lines are wrapped at an even length, and a title is shorter than what follows.
        return len(line) >= min(len(following) - 2, SHORT_LINE)
    return len(line) >= SHORT_LINE or following[0].islower()


def layout_cuts(text: str, typed: str) -> Iterator[int]:
    """Where a paragraph, a list item or a table row starts.

    `typed` is `text` before cleaning, at the same offsets. It still has its tabs.
    """
    if "\n" not in text:
        return
    for line, following in pairwise(_LINE.finditer(text)):
        blank_line = text.count("\n", line.end(), following.start()) > 1
        if blank_line or not _is_wrapped(
            typed[slice(*line.span())], typed[slice(*following.span())]
        ):
            yield following.start()


def inline_item_cuts(text: str) -> Iterator[int]:
    """Where an item of a list within a line starts, as in "if: (a) it rains; or (b) it snows"."""
    if ") " in text:
        yield from (match.end() for match in _INLINE_ITEM.finditer(text))


def _numbering_style(piece: str) -> str | None:
    """Alike for the items of one list: "2." and "13." both give "0."."""
    match = _NUMBERED.match(piece)
    if match is None:
        return None
    return re.sub(r"[a-zA-Z]+", "a", re.sub(r"\d+", "0", match[0].strip()))


def _is_title(piece: str) -> bool:
    """A few words, with a capital on the first and on each long one."""
    words = piece.split(maxsplit=HEADING_WORDS)
    if not 0 < len(words) <= HEADING_WORDS or not piece[0].isupper() or piece[-1] in "!?;,":
        return False
    return not any(word[0].islower() and len(word.rstrip(".:")) > 3 for word in words)


def _is_heading(piece: str, previous: str, following: str) -> bool:
    if piece.startswith("#") and _NUMBERED.match(piece):
        return not _ITEM.match(following) and not _is_table_row(following)
    if number := _NUMBERED.match(piece):
        style = _numbering_style(piece)
        in_short_list = style == _numbering_style(following) or (
            style == _numbering_style(previous) and _is_title(_NUMBERED.sub("", previous, 1))
        )
        return _is_title(piece[number.end() :]) and not in_short_list
    if _ends_sentence(piece) or not _is_title(piece) or _is_table_row(piece):
        return False
    return _ends_sentence(following) and not _ITEM.match(following)


def join_openers(text: str, typed: str, spans: Sequence[Span]) -> list[Span]:
    """Joins a bare number, a bullet or a short heading to the clause that it opens."""
    joined: list[Span] = []
    opened = None  # where the markers and headings that wait for their clause start
    numbered = False  # the last of them is a bare marker
    for i, span in enumerate(spans):
        start, end = span
        if opened is None and text[end - 1] in ".!?" and _PLAIN_START.match(text, start, end):
            joined.append(span)
            continue
        piece = text[start:end]
        if opened is None and joined and _CLOSING.fullmatch(piece):
            joined[-1] = (joined[-1][0], end)
            continue
        first = start if opened is None else opened
        is_marker = bool(_ONLY_MARKERS.fullmatch(piece))
        waits = is_marker
        if not is_marker and i + 1 < len(spans) and len(piece) < 2 * SHORT_LINE:
            heading = text[spans[i - 1][0] : end] if numbered else typed[start:end]
            previous = text[slice(*joined[-1])] if joined else ""
            waits = _is_heading(heading, previous, typed[slice(*spans[i + 1])])
        numbered = is_marker and bool(_NUMBERED.fullmatch(piece))
        opened = first if waits else None
        if not waits:
            joined.append((first, end))
    if opened is not None:  # Nothing follows, as after a last page number.
        joined.append((joined.pop()[0] if joined else opened, spans[-1][1]))
    return joined
