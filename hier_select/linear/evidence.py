"""Fits a label's weights to the sentences that people marked as its evidence."""

import numpy as np

from ..data.marks import GOLD, NOT_GOLD, UNKNOWN, best_of_each, has_gold
from ..runtime.ragged import owners_of
from .solver import Features, LinearWeights, make_solver, solve

# The negative examples are each document's highest-scored sentences, and a random sample.
_HARD_NEGATIVES = 15
_RANDOM_NEGATIVES = 15_000


def sample_of(marks: np.ndarray, size: int, seed: int) -> np.ndarray:
    """A mask of the gold sentences, and of about `size` of those that are known not to be."""
    others = marks == NOT_GOLD
    drawn = np.random.default_rng(seed).random(len(marks)) * others.sum() < size
    return (marks == GOLD) | (others & drawn)


def fit_marked(
    sentences: Features, gold: np.ndarray, scales: np.ndarray, C: float, seed: int, dense: float = 1
) -> LinearWeights | None:
    """Weights that are positive on gold sentences. Returns None if all or none are gold."""
    if gold.all() or not gold.any():
        return None
    return solve(make_solver(C, seed, (1, 1)), sentences, gold, scales, dense)


def with_guesses(marks: np.ndarray, guesses: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Marks with pseudo-evidence: where none is marked, a document's best guess counts as gold."""
    unknown = marks == UNKNOWN
    best = best_of_each(np.where(unknown, guesses, guesses.min() - 1), lengths)
    best = best[unknown[best] & ~has_gold(marks, lengths)[owners_of(lengths)[best]]]
    marks = marks.copy()
    marks[best] = GOLD
    return marks


def fit_evidence(
    sentences: Features,
    lengths: np.ndarray,
    marks: np.ndarray,
    answered: np.ndarray,
    guesses: np.ndarray,
    scales: np.ndarray,
    C: float,
    seed: int,
    dense_scale: float,
) -> LinearWeights | None:
    """One label's weights, from its marks. `guesses` are scores learnt from the labels alone."""
    marks = np.where(answered, with_guesses(marks, guesses, lengths), UNKNOWN)
    kept = sample_of(marks, _RANDOM_NEGATIVES, seed)
    kept[best_of_each(guesses, lengths, _HARD_NEGATIVES)] = True
    rows = np.flatnonzero(kept & (marks != UNKNOWN))
    return fit_marked(sentences.take(rows), marks[rows] == GOLD, scales, C, seed, dense_scale)
