"""Fits the scorer, which ranks a document's sentences for a question."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...data.marks import GOLD, NOT_GOLD, UNKNOWN, has_gold
from ...runtime.question_engine import SHARED
from ...runtime.question_pairs import Pairs
from ...runtime.ragged import starts_of
from ..evidence import fit_marked, sample_of, with_guesses
from ..solver import Features, LinearWeights, make_solver, solve

_SCORE_SCALE = 3.0  # Converts margins to scores, whose softmax weights the selected sentences.
_OVERLAP_SCALE = 2.0  # The factor for the overlap features. For all n-grams together it is 1.
_NEGATIVE_SENTENCES = 100_000  # A sample of this size bounds the time of a fit.
_FEWEST_UNMARKED_ROWS = 5


@dataclass(frozen=True)
class PairMatrices:
    """The features of every training pair of a question and a sentence."""

    pairs: Pairs
    ngrams: sparse.csr_array  # [distinct sentences, n-grams], normalised
    scales: np.ndarray
    overlap: np.ndarray  # [pairs, features]
    slots: np.ndarray  # [rows]
    seed: int

    def of(self, pairs: np.ndarray) -> Features:
        return Features(self.ngrams[self.pairs.sentences[pairs]], self.overlap[pairs])

    def pairs_of(self, rows: np.ndarray) -> np.ndarray:
        """The numbers of the pairs of the rows where the mask `rows` is true."""
        return np.flatnonzero(rows[self.pairs.rows])

    def in_slot(self, slot: int) -> np.ndarray:
        """A mask of a slot's training rows. The shared slot trains on every row."""
        return (self.slots == slot) | (slot == SHARED)

    def scores(self, scorer: LinearWeights, pairs: np.ndarray) -> np.ndarray:
        of_sentences = (self.ngrams @ scorer.weights)[self.pairs.sentences[pairs]]
        return of_sentences + self.overlap[pairs] @ scorer.dense_weights + scorer.bias


def with_absent_evidence(
    marks: np.ndarray, lengths: np.ndarray, answers: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Marks as not gold the sentences of rows whose answer, such as "not mentioned", has none.

    Such an answer is recognised by having no marks even in documents where other answers do.
    """
    marked = has_gold(marks, lengths)
    is_reviewed = np.isin(groups, groups[marked])
    marks = marks.copy()
    for answer in np.unique(answers):
        seen = marked[is_reviewed & (answers == answer)]
        if len(seen) >= _FEWEST_UNMARKED_ROWS and seen.mean() < 0.1:
            marks[np.repeat((answers == answer) & ~marked, lengths)] = NOT_GOLD
    return marks


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def _guessed_marks(features: PairMatrices, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Pseudo-evidence: the sentence with the highest question overlap and absolute vote."""
    pairs, lengths = features.pairs_of(rows), features.pairs.lengths[rows]
    places = (np.ones(len(pairs), np.float32), features.pairs.sentences[pairs], starts_of(lengths))
    summing = sparse.csr_array(places, (len(lengths), features.ngrams.shape[0]))
    documents = sparse.diags_array(lengths**-0.5, dtype=np.float32) @ summing @ features.ngrams
    documents.indices, documents.indptr = sparse.safely_cast_index_arrays(documents)
    whole = Features(sparse.csr_array(documents), np.zeros((len(lengths), 0), np.float32))
    abs_votes = np.zeros(features.ngrams.shape[0])
    for target in targets[rows].T:
        solver = make_solver(1, features.seed, (1, 1) if target.dtype == bool else None)
        abs_votes += np.abs(
            features.ngrams @ solve(solver, whole, target, features.scales, 0).weights
        )
    guesses = _standardised(abs_votes[features.pairs.sentences[pairs]])
    guesses += _standardised(features.overlap[pairs, 0])
    marks = with_guesses(np.full(len(pairs), UNKNOWN), guesses, lengths)
    return np.where(marks == GOLD, GOLD, NOT_GOLD)


def _fit_slot(
    features: PairMatrices, rows: np.ndarray, marks: np.ndarray, targets: np.ndarray, C: float
) -> LinearWeights | None:
    pairs = features.pairs_of(rows)
    own = marks[pairs] if (marks[pairs] == GOLD).any() else _guessed_marks(features, rows, targets)
    # Hard negatives would have a high overlap, and would teach the scorer to avoid that.
    kept = sample_of(own, _NEGATIVE_SENTENCES, features.seed)
    sentences, gold = features.of(pairs[kept]), own[kept] == GOLD
    return fit_marked(sentences, gold, features.scales, C, features.seed, _OVERLAP_SCALE)


def fit_scorer(
    features: PairMatrices,
    slot: int,
    rows: np.ndarray,
    marks: np.ndarray,
    targets: np.ndarray,
    C: float,
) -> LinearWeights:
    """One slot's scorer, fitted to its training rows among the masked `rows`."""
    rows = rows & features.in_slot(slot)
    scorer = _fit_slot(features, rows, marks, targets, C) if rows.any() else None
    if scorer is None:  # There is nothing to learn from, so the overlap alone ranks.
        by_overlap = np.eye(features.overlap.shape[1], dtype=np.float32)[0]
        scorer = LinearWeights(np.zeros_like(features.scales), by_overlap, -1.0)
    return LinearWeights(
        _SCORE_SCALE * scorer.weights,
        _SCORE_SCALE * scorer.dense_weights,
        _SCORE_SCALE * scorer.bias,
    )
