"""Converts character spans to ranges of whitespace tokens, in which ERASER counts."""

import re
from collections.abc import Sequence

import numpy as np

from ..runtime.text.normalise import Span


class WhitespaceTokens:
    """A text's whitespace tokens."""

    def __init__(self, text: str) -> None:
        spans = [match.span() for match in re.finditer(r"\S+", text)]
        self.starts, self.ends = np.array(spans, dtype=np.int64).reshape(-1, 2).T

    def ranges(self, spans: Sequence[Span]) -> np.ndarray:
        """The first token that each character span touches, and one past the last: [spans, 2]."""
        starts, ends = np.array(spans, dtype=np.int64).reshape(-1, 2).T
        first = self.ends.searchsorted(starts, "right")
        return np.stack([first, np.where(starts < ends, self.starts.searchsorted(ends), first)], 1)

    def token_values(
        self, ranges: np.ndarray, values: Sequence[float] | np.ndarray | None = None
    ) -> np.ndarray:
        """Each token's value: 1 inside a range by default. Outside them, the lowest."""
        painted = np.full(len(self.starts), 0.0 if values is None else min(values, default=0.0))
        for i, (first, last) in enumerate(ranges):
            painted[first:last] = 1.0 if values is None else values[i]
        return painted


def without_overlaps(ranges: np.ndarray) -> np.ndarray:
    """Give a token that two sentences share, as in "good.Then", to the earlier one."""
    apart = ranges.copy()
    apart[1:, 0] = np.maximum(ranges[1:, 0], ranges[:-1, 1])
    return apart[apart[:, 0] < apart[:, 1]]
