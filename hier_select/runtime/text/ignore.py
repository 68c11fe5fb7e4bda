"""Hides what the patterns of `data.ignore` match, before a model reads a text.

A rationale that is given back must give the same answer, and the patterns then see each of its
sentences alone. So a document is matched twice: cell by cell, and then sentence by sentence.
"""

import math
import re
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache

import regex

from ..errors import InputError
from .normalise import MappedText, Span

MAX_PATTERN_CHARACTERS = 10_000
_MAX_REPEATS = 20_000  # The regex library writes a counted repeat out in full, in memory.
_SECONDS = 2.0  # Of CPU time for one document, and as much again for each 200,000 characters.
_CHARACTERS_PER_ALLOWANCE = 200_000
_COUNTED_REPEAT = re.compile(r"(\)\s*)?\{\s*(\d{1,12})")
_ORDINARY_SENTENCE = "Quick zebras, 2 of them, vault over my fence."
_SPACES = " \t"


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str, flags: int = 0) -> regex.Pattern[str]:
    """Compiles a user's regular expression, and refuses one that is wrong or enormous."""
    repeats = _COUNTED_REPEAT.findall(pattern[:MAX_PATTERN_CHARACTERS])
    nested = math.prod(max(int(count), 1) for group, count in repeats if group)
    size = nested * max([1, *(int(count) for group, count in repeats if not group)])
    if len(pattern) > MAX_PATTERN_CHARACTERS or size > _MAX_REPEATS:
        raise InputError(
            f"The pattern {pattern!r:.80} is too long, or its counts in braces are too large. "
            "Give several shorter patterns, or repeat with + in place of a count."
        )
    try:
        return regex.compile(pattern, flags)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        raise InputError(
            f"{pattern!r:.80} is not a regular expression: {error}. To match a sign such as ( or * "
            "itself, put a backslash before it."
        ) from None


def check_pattern(pattern: str) -> None:
    """Refuses a pattern of `data.ignore` that is wrong, or that would leave nothing to read."""
    hidden = Hidden([_ORDINARY_SENTENCE], [pattern])
    if not hidden.settle([(0, len(_ORDINARY_SENTENCE))]):
        raise InputError(
            f"The pattern {pattern!r:.80} would hide every sentence. Note that ^ and $ match at "
            r"the ends of each line and of each sentence, and \A and \Z at those of the whole text."
        )


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _with_spaces(text: str, spans: list[Span]) -> list[Span]:
    """The spans with the spaces around them, whose number would show that something was hidden."""
    widened = []
    for start, end in _merged(spans):
        while start and text[start - 1] in _SPACES:
            start -= 1
        while end < len(text) and text[end] in _SPACES:
            end += 1
        widened.append((start, end))
    return _merged(widened)


class Hidden:
    """The parts of one document that the patterns hide.

    Args:
        cells: The document's cells, each a string or a list of sentences.
        patterns: Regular expressions, in which ^ and $ match at the ends of each line.
    """

    def __init__(self, cells: Sequence[str | Sequence[str]], patterns: Sequence[str]) -> None:
        parts = [
            (part, not isinstance(cell, str))
            for cell in cells
            for part in ([cell] if isinstance(cell, str) else cell or [""])
        ]
        self.text = "\n".join([part for part, _ in parts])
        self._patterns = [compile_pattern(pattern, regex.MULTILINE) for pattern in patterns]
        self._seconds_left = _SECONDS * (1 + len(self.text) / _CHARACTERS_PER_ALLOWANCE)
        self.spans: list[Span] = []  # They are in order, and apart.
        start = 0
        for part, is_sentence in parts:
            self.spans += self._matches(start, start + len(part), is_sentence)
            start += len(part) + 1

    def _search(self, pattern: regex.Pattern[str], text: str) -> list[Span]:
        began = time.thread_time()
        try:
            matches = pattern.finditer(text, timeout=max(self._seconds_left, 0.0))
            found = [match.span() for match in matches]
        except (TimeoutError, MemoryError):
            raise InputError(
                f"The data.ignore pattern {pattern.pattern!r:.80} takes too long on the text that "
                f"starts {self.text[:40]!r}. Simplify it: avoid a repeat inside a repeat, and "
                "start it with ^ or a fixed word in place of .*"
            ) from None
        self._seconds_left -= time.thread_time() - began
        return found

    def _matches(self, start: int, end: int, is_sentence: bool) -> list[Span]:
        """What the patterns match when they see only this span."""
        text = self.text[start:end]
        # A sentence is matched as a line within a text, so that \A and \Z do not match it.
        seen, shift = (f"\n{text}\n", 1) if is_sentence else (text, 0)
        found = [span for pattern in self._patterns for span in self._search(pattern, seen)]
        if not found:
            return []
        clipped = [(max(a - shift, 0), min(b - shift, len(text))) for a, b in found]
        widened = _with_spaces(text, [(a, b) for a, b in clipped if a < b])
        return [(start + a, start + b) for a, b in widened]

    def _within(self, start: int, end: int) -> list[Span]:
        """The hidden spans that start inside this one."""
        return self.spans[bisect_left(self.spans, (start,)) : bisect_left(self.spans, (end,))]

    def remove(self, start: int, end: int) -> MappedText:
        """The text from `start` to `end`, with one space for each hidden span."""
        changes = [(a - start, b - start, " ") for a, b in self._within(start, end)]
        return MappedText(self.text[start:end]).splice(changes)

    def _takes_a_line(self, start: int, end: int) -> bool:
        text = self.text
        is_whole_line = text[start - 1 : start] == "\n" and text[end : end + 1] in ("\r", "\n")
        return is_whole_line or text.find("\n", start, end) >= 0

    def _settled(self, sentence: Span, found: list[Span]) -> Iterator[Span]:
        """The sentence's pieces. Anything new that they hide is added to `found`."""
        pending = [(sentence, self._within(*sentence))]
        while pending:
            (start, end), before = pending.pop()
            own = self._matches(start, end, is_sentence=True)
            found += own
            hidden = _merged(own + before) if before else own
            stays_hidden = set(own)
            cuts = [
                (a, b)
                for a, b in hidden
                if a == start or b == end or (a, b) not in stays_hidden or self._takes_a_line(a, b)
            ]
            if not cuts:
                yield start, end
                continue
            edges = [start, *(edge for cut in cuts for edge in cut), end]
            for a, b in zip(edges[::2], edges[1::2], strict=True):
                if self.text[a:b].strip():
                    inner = hidden[bisect_left(hidden, (a,)) : bisect_left(hidden, (b,))]
                    pending.append(((a, b), inner))

    def settle(self, sentences: list[Span]) -> list[Span]:
        """Returns sentences in which the patterns hide the same, alone or in the document.

        What they match in a sentence alone is hidden too. A sentence is cut where a match depends
        on text outside it, and at a hidden line, which a rationale should not quote.
        """
        found: list[Span] = []
        settled = sorted(piece for span in sentences for piece in self._settled(span, found))
        self.spans = _merged(self.spans + found)
        return settled
