"""People's spans as a mark on each sentence: gold, not gold, or unknown."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ngrams.evidence import NOT_GOLD, UNKNOWN
from .data.columns import Example
from .data.gold import spans_of
from .encoding import Encoded
from .lines import Span


def overlaps(sentences: Sequence[Span], gold: Sequence[Span]) -> np.ndarray:
    """[gold spans that are not empty, sentences]: whether they share a character."""
    starts, ends = np.array(sentences, dtype=np.int64).reshape(-1, 2).T
    found = [(starts < end) & (ends > start) for start, end in gold if start < end]
    return np.array(found, dtype=bool).reshape(len(found), len(starts))


def sentence_marks(document: Encoded, gold: Sequence[Span] | None) -> np.ndarray:
    """[sentences]. All are unknown if nothing was marked."""
    found = overlaps(document.spans, gold or [])
    if not found.size:
        return np.full(len(document.lengths), UNKNOWN, np.int8)
    return np.asarray(found.any(axis=0), np.int8)


def label_marks(
    example: Example, document: Encoded, values: Sequence[Any], has: np.ndarray
) -> np.ndarray:
    """[sentences, labels]. `has` says which of the labels' `values` the row has."""
    marks = np.full((len(document.lengths), len(values)), NOT_GOLD, np.int8)
    own = np.flatnonzero(has).tolist()
    if example.label_gold and len(own) > 1:
        for label in own:
            marks[:, label] = sentence_marks(document, spans_of(example.label_gold, values[label]))
        return marks
    pooled = sentence_marks(document, example.gold)
    if len(own) > 1:  # A marked sentence may be any of the labels'.
        pooled[pooled != NOT_GOLD] = UNKNOWN
    marks[:, own] = pooled[:, None]
    return marks
