"""Fits what ranks a document's sentences for a question."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...arrays.ragged import starts_of
from ..evidence import (
    GOLD,
    NOT_GOLD,
    UNKNOWN,
    fit_marked,
    has_gold,
    sample_of,
    with_guesses,
)
from ..solver import Line, Rows, make_solver, solve
from .model import SHARED
from .pairs import Pairs

SHARPNESS = 3.0  # from the solver's margins to scores, whose softmax weighs the selection
_OVERLAP_SCALE = 2.0
_NEGATIVE_SENTENCES = 100_000
_FEWEST_UNMARKED_ROWS = 5


@dataclass(frozen=True)
class Features:
    pairs: Pairs
    ngrams: sparse.csr_array  # [distinct sentences, n-grams], normalised
    scales: np.ndarray
    overlap: np.ndarray  # [pairs, features]
    slots: np.ndarray  # [rows]
    seed: int

    def of(self, pairs: np.ndarray) -> Rows:
        return Rows(self.ngrams[self.pairs.sentences[pairs]], self.overlap[pairs])

    def pairs_of(self, rows: np.ndarray) -> np.ndarray:
        """The numbers of the pairs of the rows where the mask `rows` is true."""
        return np.flatnonzero(rows[self.pairs.rows])

    def in_slot(self, slot: int) -> np.ndarray:
        """A mask of the rows that teach a slot. Every row teaches the shared one."""
        return (self.slots == slot) | (slot == SHARED)

    def scores(self, line: Line, pairs: np.ndarray) -> np.ndarray:
        of_sentences = (self.ngrams @ line.weights)[self.pairs.sentences[pairs]]
        return of_sentences + self.overlap[pairs] @ line.dense_weights + line.bias


def with_absent_evidence(
    marks: np.ndarray, lengths: np.ndarray, answers: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """An answer such as "not mentioned" has no evidence, so none of its sentences is gold.

    It shows as an answer that goes unmarked even in documents where people marked evidence.
    """
    marked = has_gold(marks, lengths)
    looked_at = np.isin(groups, groups[marked])
    marks = marks.copy()
    for answer in np.unique(answers):
        seen = marked[looked_at & (answers == answer)]
        if len(seen) >= _FEWEST_UNMARKED_ROWS and seen.mean() < 0.1:
            marks[np.repeat((answers == answer) & ~marked, lengths)] = NOT_GOLD
    return marks


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def _guessed_marks(features: Features, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Without any gold: the sentence that best echoes the question and sways the answer."""
    pairs, lengths = features.pairs_of(rows), features.pairs.lengths[rows]
    places = (np.ones(len(pairs), np.float32), features.pairs.sentences[pairs], starts_of(lengths))
    summing = sparse.csr_array(places, (len(lengths), features.ngrams.shape[0]))
    documents = sparse.diags_array(lengths**-0.5, dtype=np.float32) @ summing @ features.ngrams
    documents.indices, documents.indptr = sparse.safely_cast_index_arrays(documents)
    whole = Rows(sparse.csr_array(documents), np.zeros((len(lengths), 0), np.float32))
    sway = np.zeros(features.ngrams.shape[0])
    for target in targets[rows].T:
        solver = make_solver(1, features.seed, (1, 1) if target.dtype == bool else None)
        sway += np.abs(features.ngrams @ solve(solver, whole, target, features.scales, 0).weights)
    guesses = _standardised(sway[features.pairs.sentences[pairs]])
    guesses += _standardised(features.overlap[pairs, 0])
    marks = with_guesses(np.full(len(pairs), UNKNOWN), guesses, lengths)
    return np.where(marks == GOLD, GOLD, NOT_GOLD)


def _fit_slot(
    features: Features, rows: np.ndarray, marks: np.ndarray, targets: np.ndarray, cost: float
) -> Line | None:
    pairs = features.pairs_of(rows)
    own = marks[pairs] if (marks[pairs] == GOLD).any() else _guessed_marks(features, rows, targets)
    # Favouring near misses would favour high overlap among the negatives, and mislead the fit.
    kept = sample_of(own, _NEGATIVE_SENTENCES, features.seed)
    sentences, gold = features.of(pairs[kept]), own[kept] == GOLD
    return fit_marked(sentences, gold, features.scales, cost, features.seed, _OVERLAP_SCALE)


def fit_scorer(
    features: Features,
    slot: int,
    rows: np.ndarray,
    marks: np.ndarray,
    targets: np.ndarray,
    cost: float,
) -> Line:
    """One slot's scorer, from those of the masked `rows` that teach it."""
    rows = rows & features.in_slot(slot)
    line = _fit_slot(features, rows, marks, targets, cost) if rows.any() else None
    if line is None:  # There is nothing to learn from, so the overlap alone ranks.
        by_overlap = np.eye(features.overlap.shape[1], dtype=np.float32)[0]
        line = Line(np.zeros_like(features.scales), by_overlap, -1.0)
    return Line(SHARPNESS * line.weights, SHARPNESS * line.dense_weights, SHARPNESS * line.bias)
