"""A fitted model, and what it says of a training corpus."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from ..arrays.ragged import starts_of
from ..arrays.selection import best_rows, count_of
from .corpus import Corpus
from .features import damp_repeats, normalise
from .lookup import PADDING_KEY
from .ranking import document_vectors

Kind = Literal["classes", "values", "labels"]


@dataclass(frozen=True)
class NgramModel:
    kind: Kind
    strict: bool  # always true for "labels"
    k: float
    keys: np.ndarray  # [n-grams], int64, sorted
    scales: np.ndarray  # [n-grams]: how much each adds to the length of a sentence
    softening: float  # added to each squared length, so that a fragment cannot shout
    weights: np.ndarray  # [n-grams, labels]
    dense_centre: np.ndarray  # [d]
    dense_weights: np.ndarray  # [d, labels]
    bias: np.ndarray  # [labels]
    verdict_bias: np.ndarray  # [labels]; only for "classes" that are not strict
    repeat_weight: float  # in a verdict, of the log of how many sentences hold an n-gram
    threshold: float = 0.5  # the probability from which a label is given; only for "labels"

    def evidence(self, corpus: Corpus) -> np.ndarray:
        """[sentences, labels]: each sentence's vote, less the bias."""
        ngrams = normalise(corpus.sentences, self.scales, self.softening)
        return ngrams @ self.weights + (corpus.dense - self.dense_centre) @ self.dense_weights

    def verdicts(self, corpus: Corpus) -> np.ndarray:
        """[documents, labels]: the same weights applied to each document as a whole."""
        counts = damp_repeats(corpus.documents, self.repeat_weight)
        ngrams = normalise(counts, self.scales, self.softening)
        dense = document_vectors(corpus.dense - self.dense_centre, corpus.lengths)
        return ngrams @ self.weights + dense @ self.dense_weights + self.verdict_bias

    def without_unused_ngrams(self) -> "NgramModel":
        used = (self.scales > 0) | (self.keys == PADDING_KEY)
        return replace(
            self, keys=self.keys[used], scales=self.scales[used], weights=self.weights[used]
        )


def top_k_averager(scores: np.ndarray, lengths: np.ndarray, k: float) -> sparse.csr_array:
    """[documents, sentences]: averages each document's k best sentences. Ties go to the first."""
    counts = np.minimum(lengths, count_of(k, lengths))
    selected = best_rows(scores, lengths, counts).astype(np.int32)
    shares = np.repeat(1 / counts, counts).astype(np.float32)
    row_starts = starts_of(counts).astype(np.int32)
    return sparse.csr_array((shares, selected, row_starts), (len(lengths), len(scores)))


def mean_of_top(votes: np.ndarray, scores: np.ndarray, lengths: np.ndarray, k: float) -> np.ndarray:
    """[documents, labels]. With a column of scores for each label, each has its own sentences."""
    if scores.shape[1] == 1:
        return top_k_averager(scores[:, 0], lengths, k) @ votes
    columns = [
        top_k_averager(label_scores, lengths, k) @ label_votes
        for label_scores, label_votes in zip(scores.T, votes.T, strict=True)
    ]
    return np.stack(columns, axis=1)
