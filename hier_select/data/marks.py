"""Converts gold spans to sentence-level targets, and scores sentence rankings against them."""

from collections.abc import Sequence

import numpy as np

from ..runtime.examples import Example
from ..runtime.ragged import starts_of
from ..runtime.selection import best_rows
from ..runtime.text.encoder import Encoded
from ..runtime.text.normalise import Span
from .gold import spans_of

# A sentence's target, for one label or one question.
GOLD, NOT_GOLD, UNKNOWN = 1, 0, -1


def overlaps(sentences: Sequence[Span], gold: Sequence[Span]) -> np.ndarray:
    """Whether each gold span shares a character with each sentence, as [spans, sentences].

    Empty spans are left out.
    """
    starts, ends = np.array(sentences, dtype=np.int64).reshape(-1, 2).T
    found = [(starts < end) & (ends > start) for start, end in gold if start < end]
    return np.array(found, dtype=bool).reshape(len(found), len(starts))


def sentence_marks(document: Encoded, gold: Sequence[Span] | None) -> np.ndarray:
    """Each sentence's mark. All are unknown if nothing was marked."""
    found = overlaps(document.spans, gold or [])
    if not found.size:
        return np.full(len(document.lengths), UNKNOWN, np.int8)
    return np.asarray(found.any(axis=0), np.int8)


def label_marks(
    example: Example, document: Encoded, values: Sequence[object], has: np.ndarray
) -> np.ndarray:
    """Each sentence's mark for each label, as [sentences, labels].

    `has` says which of the labels' `values` the row has. A label that nobody answered is unknown.
    """
    marks = np.full((len(document.lengths), len(values)), NOT_GOLD, np.int8)
    marks[:, ~np.array(example.known(values))] = UNKNOWN
    own = np.flatnonzero(has).tolist()
    if example.label_gold and len(own) > 1:
        for label in own:
            marks[:, label] = sentence_marks(document, spans_of(example.label_gold, values[label]))
        return marks
    pooled = sentence_marks(document, example.gold)
    if len(own) > 1:  # A gold sentence could be evidence for any of the row's labels.
        pooled[pooled != NOT_GOLD] = UNKNOWN
    marks[:, own] = pooled[:, None]
    return marks


def best_of_each(scores: np.ndarray, lengths: np.ndarray, count: int = 1) -> np.ndarray:
    """The indices of each document's highest-scoring sentences."""
    return best_rows(scores, lengths, np.minimum(lengths, count))


def has_gold(marks: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """For each document, whether one of its sentences is gold."""
    return np.logical_or.reduceat(marks == GOLD, starts_of(lengths)[:-1])


def top_hits(scores: np.ndarray, marks: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """For each document and label that has gold, whether its top sentence is gold.

    `scores` and `marks` have one column, or one for each label.
    """
    scores, marks = np.broadcast_arrays(
        scores.reshape(len(scores), -1), marks.reshape(len(marks), -1)
    )
    hits = []
    for label_scores, label_marks in zip(scores.T, marks.T, strict=True):
        tops = best_of_each(label_scores, lengths)
        hits.append((label_marks[tops] == GOLD)[has_gold(label_marks, lengths)])
    return np.concatenate(hits)
