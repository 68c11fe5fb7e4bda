"""Finds a quoted span again after a new release reads its document slightly differently."""

from bisect import bisect_left, bisect_right
from collections import Counter
from difflib import SequenceMatcher
from functools import cached_property

import regex

# Scripts without spaces have no long runs to match, so each of their characters is a token.
_TOKEN = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{N}]+|\S")
_SAME_QUOTE = 0.6  # The similarity of a quote's old and new characters, at least.


class Alignment:
    """The tokens of two readings of one document, matched in order."""

    def __init__(self, old: str, new: str) -> None:
        self.texts = old, new
        self.tokens = [list(_TOKEN.finditer(text)) for text in self.texts]
        self.words = [[token[0] for token in own] for own in self.tokens]

    @property
    def similarity(self) -> float:
        """The share of the tokens that both readings have, in any order."""
        old, new = map(Counter, self.words)
        return 2 * (old & new).total() / max(old.total() + new.total(), 1)

    @cached_property
    def _blocks(self) -> list[tuple[int, int, int, int]]:
        old, new = self.words
        return [block[1:] for block in SequenceMatcher(None, old, new).get_opcodes()]

    def _new_tokens(self, token: int) -> range:
        """Return the new tokens that an old one became: itself, or all that replaced its block."""
        start, end, new_start, new_end = next(block for block in self._blocks if token < block[1])
        if self.words[0][start:end] == self.words[1][new_start:new_end]:
            return range(new_start + token - start, new_start + token - start + 1)
        return range(new_start, new_end)

    def _aligned(self, start: int, end: int) -> range:
        first = bisect_right(self.tokens[0], start, key=lambda token: token.end())
        last = bisect_left(self.tokens[0], end, key=lambda token: token.start()) - 1
        if first > last:
            return range(0)
        return range(self._new_tokens(first).start, self._new_tokens(last).stop)

    def span(self, start: int, end: int) -> list[int] | None:
        """Return where the old span is in the new text, or None if it is not there."""
        old, new = self.texts
        quote = old[start:end]
        pattern = r"\s*".join(map(regex.escape, _TOKEN.findall(quote)))
        copies = [list(match.span()) for match in regex.finditer(pattern, new)] if pattern else []
        if len(copies) == 1:
            return copies[0]
        if not (tokens := self._aligned(start, end)):
            return copies[0] if copies else None
        span = [self.tokens[1][tokens[0]].start(), self.tokens[1][tokens[-1]].end()]
        if copies:
            return min(copies, key=lambda copy: abs(copy[0] - span[0]))
        matcher = SequenceMatcher(None, quote, new[span[0] : span[1]], autojunk=False)
        is_same = matcher.real_quick_ratio() >= _SAME_QUOTE and matcher.ratio() >= _SAME_QUOTE
        return span if is_same else None
