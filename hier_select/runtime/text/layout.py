"""Our own rules for sentence boundaries: wrapped lines, lists, tables, headings, and names."""

import re
from collections.abc import Iterator
from itertools import pairwise

import regex

from .normalise import Span

QUOTES = "\"“”„‟«»‹›‘’'`()[]「」『』《》"
SHORT_LINE = 40  # characters. Prose is usually wrapped at a greater width.
SHORT_UNSPACED_LINE = 8  # The same limit for Chinese and Japanese.
HEADING_WORDS = 8
RUN_IN_HEADING_WORDS = 4  # Without capitals, a longer phrase that ends in a stop is a sentence.

_ENUMERATOR = r"(?:\d{1,3}|[a-zA-Z]|[ivxl]{2,6}|[IVXL]{2,6}|aa|bb|cc)"
SECTION_WORD = r"(?i:section|article|clause|chapter|part|schedule|exhibit|annex|appendix|§+)"
_BULLET = r"(?:[-*+–](?=\s)|[•◦▪▫●○■□‣⁃·・\uf0a7\uf0b7])"
# A comma after a bracket separates references, not items: "clauses (a), (b) and (c)".
# The pattern starts at the item's closing bracket, which is quick to search for.
_INLINE_ITEM = regex.compile(rf"\) (?<=[:;,](?<!\),) +(?:and +|or +)?(\(?{_ENUMERATOR})\) )")
# Stray closing marks, or the rule under a table's header.
_CLOSING = regex.compile(r"[\p{Pe}\p{Pf}\"'.,;:!?…\s]+|\|[-|: ]+")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}，、]")
# Most sentences start with a plain word. Those that also end with a stop cannot be headings.
_PLAIN_START = re.compile(rf"(?!(?=[SACPEsacpe]){SECTION_WORD})[A-Za-z']++,? ")
_LINE = re.compile(r"\S(?:.*\S)?")
_STOP = re.compile(r"[.!?](?!\w)")

# Splitting ignores case, so these words stand in for the capital that starts a sentence.
_OPENING_WORD = (
    r"(?:the|this|these|those|there|i|it|we|he|she|they|you|my|our|his|her|if|but|however"
    r"|what|why|how|also|then|please|each|neither|nothing|notwithstanding)[\s,'’]"
)
# These also follow a name, as in "Acme Inc. and", so they count only where a space is missing.
_LINKING_WORD = r"(?:and|that|its|not|one|when|while|after|even|just|well|yes|some|very)[\s,'’]"
# It looks back from the stop, which is quick to search for. Initials, as in "l.l.c.", count too.
# The first group is a quick test for the second.
_AFTER_ABBREVIATION = (
    r"(?<=(?:[nt]c|td|co|rp|o[sx]|\.[a-z])\.)"
    r"(?:(?<=\b(?:inc|ltd|etc|[a-z]\.[a-z])\.)|(?<=\bco\.)|(?<=\b(?:corp|bros)\.)|(?<=approx\.))"
)
_ABBREVIATION = re.compile(rf"\.{_AFTER_ABBREVIATION}")
_OPENS_SENTENCE = re.compile(rf"[\"”’')\]]*\s*{_OPENING_WORD}")
_INNER_STOP = re.compile(
    rf"\.(?:{_AFTER_ABBREVIATION}(?!{_OPENS_SENTENCE.pattern})[\s{re.escape(QUOTES)}]*"
    r"|(?! )(?:\.?/"  # ../path
    rf"|(?=[a-z_])(?<!\.\.)(?!{_OPENING_WORD}|{_LINKING_WORD})[\w.-]*[\w-]))"  # setup.py
)
_URL = re.compile(r"://\S*[\w/=]")
_OPERATOR = re.compile("!=")


def ends_sentence(text: str) -> bool:
    return text.rstrip(QUOTES + " ")[-1:] in ".!?。！？"


def inline_item_cuts(text: str) -> list[int]:
    """Where an item of a list within a line starts, as in "if: (a) it rains; or (b) it snows"."""
    return [match.start(1) for match in _INLINE_ITEM.finditer(text)] if ") " in text else []


class Layout:
    """The current rules for sentence boundaries. Lengths and punctuation stand in for capitals.

    Methods take lower-case `text`, in which markup and tabs are already white space, and `raw`,
    which has the same offsets and still has its tabs.
    """

    ignores_case = True
    section_number = r"(?: *\d+(?:\.\d+)*| +(?:[ivxl]+|[a-z]))"
    # Wrapped prose can also start a line like this: "section 4 says", "1.5 times".
    reference = re.compile(rf"{SECTION_WORD}|\d+\.\d+\s+[a-z]")

    def __init__(self) -> None:
        # For example: 5.   5.1   (a)   iv)   Section 4.   ## (a Markdown heading)
        number = (
            rf"(?:{SECTION_WORD}{self.section_number}[.:]?"
            rf"|\d{{1,3}}(?:\.\d{{1,3}})+\.?|\(?{_ENUMERATOR}\)\.?|{_ENUMERATOR}\.|#{{1,6}})"
        )
        self.numbered = re.compile(rf"{number}(?:\s+|$)")
        self.item = re.compile(rf"{_BULLET}|{number}(?:\s|$)|[\d一二三四五六七八九十]{{1,3}}、")
        self.only_markers = regex.compile(
            rf"(?:(?>{number}|(?i:page) +\d+(?: +of +\d+)?|\d{{1,3}})(?![\w/])"
            r"|[\p{P}\s=+|<>~◦▪▫●○■□\uf0a7\uf0b7])++"
        )

    def inner_places(self, text: str) -> set[int]:
        """The places after a stop that ends no sentence: in a URL or a name, or after "Inc."."""
        matches = list(_INNER_STOP.finditer(text))
        if "/" in text:
            matches += _URL.finditer(text)
        if "=" in text:
            matches += _OPERATOR.finditer(text)
        places: set[int] = set()
        for match in matches:
            places.update(range(match.start() + 1, match.end() + 1))
        return places

    def line_ends_sentence(self, line: str, following: str) -> bool:
        if len(line) >= SHORT_LINE and _ABBREVIATION.match(line, len(line) - 1):
            return bool(_OPENS_SENTENCE.match(following) or self.item.match(following))
        return ends_sentence(line)

    def is_title(self, piece: str) -> bool:
        most = RUN_IN_HEADING_WORDS if piece.endswith(".") else HEADING_WORDS
        is_short = 0 < len(piece.split(maxsplit=most)) <= most and ". " not in piece
        # A script without capitals, such as Chinese, has no spaces by which to count words.
        return is_short and piece[0].islower() and piece[-1] not in "!?;,"

    def short_line_continues(self, line: str, following: str, following_is_wrapped: bool) -> bool:
        """Whether the line is from a narrow column: no more would fit, and a stop comes later."""
        is_full = len(line) + 1 + len(following.split(maxsplit=1)[0]) >= len(following)
        # A list's last item is often followed by a short sentence.
        ends_below = bool(_STOP.search(following)) and not self.item.match(line)
        return line[-1] == "," or (is_full and (following_is_wrapped or ends_below))

    def _is_table_row(self, line: str) -> bool:
        """Whether bars or tabs separate cells. A tab after a clause's number is only spacing."""
        if line.startswith("|") or " | " in line:
            return True
        return "\t" in line and not self.item.match(line)

    def _is_wrapped(self, line: str, following: str, following_is_wrapped: bool) -> bool:
        """Whether `line` ends only because the page was too narrow for the next word."""
        if self.line_ends_sentence(line, following) or line.startswith("#"):
            return False
        if self._is_table_row(line) or self._is_table_row(following):
            return False
        if self.item.match(following) and (line[-1] in ":;" or not self.reference.match(following)):
            return False
        if _UNSPACED.match(line[-1]) and len(line) >= SHORT_UNSPACED_LINE:
            # Such lines are wrapped at an even length, and a title is shorter than what follows.
            return len(line) >= min(len(following) - 2, SHORT_LINE)
        if len(line) >= SHORT_LINE:
            return True
        return self.short_line_continues(line, following, following_is_wrapped)

    def block_starts(self, text: str, raw: str) -> Iterator[int]:
        """Where each paragraph, list item or table row starts, from the last to the second."""
        if "\n" not in text:
            return
        is_wrapped = False
        for following, line in pairwise(reversed(list(_LINE.finditer(text)))):
            has_blank_line = text.count("\n", line.end(), following.start()) > 1
            is_wrapped = not has_blank_line and self._is_wrapped(
                raw[slice(*line.span())], raw[slice(*following.span())], is_wrapped
            )
            if not is_wrapped:
                yield following.start()

    def _numbering_style(self, piece: str) -> str | None:
        """The form of an item's number: "2." and "13." both give "0."."""
        match = self.numbered.match(piece)
        if match is None:
            return None
        return re.sub(r"[a-zA-Z]+", "a", re.sub(r"\d+", "0", match[0].strip()))

    def _is_heading(self, piece: str, previous: str, following: str) -> bool:
        if piece.startswith("#") and self.numbered.match(piece):
            return not self.item.match(following) and not self._is_table_row(following)
        if number := self.numbered.match(piece):
            style = self._numbering_style(piece)
            in_short_list = style == self._numbering_style(following) or (
                style == self._numbering_style(previous)
                and self.is_title(self.numbered.sub("", previous, 1))
            )
            return self.is_title(piece[number.end() :]) and not in_short_list
        if ends_sentence(piece) or not self.is_title(piece) or self._is_table_row(piece):
            return False
        return ends_sentence(following) and not self.item.match(following)

    def join_headings(self, text: str, raw: str, spans: list[Span]) -> list[Span]:
        """Joins a bare number, a bullet or a short heading to the sentence that follows it."""
        if len(spans) < 2:
            return spans
        joined: list[Span] = []
        pending_start = None  # Where the numbers and headings that are not yet joined start.
        after_number = False
        for i, span in enumerate(spans):
            start, end = span
            is_first = pending_start is None
            if is_first and text[end - 1] in ".!?" and _PLAIN_START.match(text, start, end):
                joined.append(span)
                continue
            piece = text[start:end]
            if is_first and joined and _CLOSING.fullmatch(piece):
                joined[-1] = (joined[-1][0], end)
                continue
            first = start if pending_start is None else pending_start
            is_marker = bool(self.only_markers.fullmatch(piece))
            joins_next = is_marker
            if not is_marker and i + 1 < len(spans) and len(piece) < 2 * SHORT_LINE:
                heading = text[spans[i - 1][0] : end] if after_number else raw[start:end]
                previous = text[slice(*joined[-1])] if joined else ""
                joins_next = self._is_heading(heading, previous, raw[slice(*spans[i + 1])])
            after_number = is_marker and bool(self.numbered.fullmatch(piece))
            pending_start = first if joins_next else None
            if not joins_next:
                joined.append((first, end))
        if pending_start is not None:  # Nothing follows, as after a last page number.
            joined.append((joined.pop()[0] if joined else pending_start, spans[-1][1]))
        return joined
