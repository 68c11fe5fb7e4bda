"""Learning from marked sentences, and scoring a ranking against them."""

import numpy as np

from ..arrays.ragged import owners_of, starts_of
from ..arrays.selection import best_rows
from .solver import Line, Rows, make_solver, solve

# A sentence's mark, for one label or one question.
GOLD, NOT_GOLD, UNKNOWN = 1, 0, -1

_GOLD_WEIGHT = 5.0
_NEAR_MISSES = 15  # in each document
_RANDOM_SENTENCES = 15_000


def best_of_each(scores: np.ndarray, lengths: np.ndarray, count: int = 1) -> np.ndarray:
    """The numbers of each document's best sentences."""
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


def sample_of(marks: np.ndarray, size: int, seed: int) -> np.ndarray:
    """A mask of the gold sentences, and of about `size` of those that are known not to be."""
    others = marks == NOT_GOLD
    drawn = np.random.default_rng(seed).random(len(marks)) * others.sum() < size
    return (marks == GOLD) | (others & drawn)


def fit_marked(
    sentences: Rows, gold: np.ndarray, scales: np.ndarray, cost: float, seed: int, dense: float = 1
) -> Line | None:
    """A line that is positive on gold sentences. None unless there are both kinds."""
    if gold.all() or not gold.any():
        return None
    return solve(make_solver(cost, seed, (1.0, _GOLD_WEIGHT)), sentences, gold, scales, dense)


def with_guesses(marks: np.ndarray, guesses: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Where a document has evidence that nobody marked, its best guess counts as gold."""
    unknown = marks == UNKNOWN
    best = best_of_each(np.where(unknown, guesses, guesses.min() - 1), lengths)
    best = best[unknown[best] & ~has_gold(marks, lengths)[owners_of(lengths)[best]]]
    marks = marks.copy()
    marks[best] = GOLD
    return marks


def evidence_line(
    sentences: Rows,
    lengths: np.ndarray,
    marks: np.ndarray,
    guesses: np.ndarray,
    scales: np.ndarray,
    cost: float,
    seed: int,
    dense_scale: float,
) -> Line | None:
    """One label's line from its marks. `guesses` rank the sentences by the labels alone."""
    marks = with_guesses(marks, guesses, lengths)
    kept = sample_of(marks, _RANDOM_SENTENCES, seed)
    kept[best_of_each(guesses, lengths, _NEAR_MISSES)] = True
    rows = np.flatnonzero(kept & (marks != UNKNOWN))
    return fit_marked(sentences.take(rows), marks[rows] == GOLD, scales, cost, seed, dense_scale)
