"""The features of a few-shot fit, and the conversion of its weights into a model's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...runtime.ngram_engine import NgramWeights, document_embeddings
from ...runtime.ngrams import PADDING_KEY, is_word
from ..features import damp_repeats, normalise, with_values
from ..matrices import Matrices, count_columns


class Linear(NamedTuple):
    """A linear function for each label."""

    weights: np.ndarray  # [features, labels]
    bias: np.ndarray  # [labels]

    def scaled(self, factor: float | np.ndarray, shift: float | np.ndarray = 0.0) -> "Linear":
        weights, bias = self.weights * factor, self.bias * factor + shift
        return Linear(weights.astype(np.float32), bias.astype(np.float32))

    def plus(self, other: "Linear") -> "Linear":
        return Linear(self.weights + other.weights, self.bias + other.bias)


@dataclass(frozen=True)
class Rows:
    """A [rows, features] matrix, whose first columns are dense and whose others are sparse."""

    dense: np.ndarray
    ngrams: sparse.csr_array

    def __len__(self) -> int:
        return len(self.dense)

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.dense[rows], self.ngrams[rows])

    def followed_by(self, other: "Rows") -> "Rows":
        ngrams = sparse.vstack([self.ngrams, other.ngrams], format="csr")
        return Rows(np.vstack([self.dense, other.dense]), ngrams)

    def averaged(self, averager: sparse.csr_array) -> "Rows":
        return Rows(averager @ self.dense, averager @ self.ngrams)

    def times(self, weights: np.ndarray) -> np.ndarray:
        width = self.dense.shape[1]
        return self.dense @ weights[:width] + self.ngrams @ weights[width:]

    def margins(self, linear: Linear) -> np.ndarray:
        return self.times(linear.weights) + linear.bias

    def weighted_sums(self, amounts: np.ndarray) -> np.ndarray:
        """[features, columns]: the sum of the rows, weighted by each column of `amounts`."""
        return np.vstack([self.dense.T @ amounts, self.ngrams.T @ amounts])

    @cached_property
    def mean(self) -> np.ndarray:
        """[features, 1]"""
        return self.weighted_sums(np.full((len(self), 1), 1 / len(self), np.float32))

    @cached_property
    def squared_norms(self) -> np.ndarray:
        """[rows, 1]"""
        return (np.square(self.dense).sum(axis=1) + self.ngrams.power(2).sum(axis=1))[:, None]


def word_idf(corpus: Matrices, keys: np.ndarray, per_label: bool) -> np.ndarray:
    """Each word's IDF. Phrases get 0, since a few labels cannot say what each one means.

    Where each label selects its own sentences, it counts sentences instead of documents.
    """
    units = corpus.sentences if per_label else corpus.documents
    idf = 1 + np.log((1 + units.shape[0]) / (1 + count_columns(units)))
    return np.where(is_word(keys) & (keys != PADDING_KEY), idf, 0).astype(np.float32)


@dataclass(frozen=True)
class FeatureSpace:
    """Centred sentence embeddings, and n-grams that are normalised as the runtime does it."""

    base: NgramWeights  # It supplies everything but the weights and the biases.
    idf: np.ndarray  # [n-grams]. An n-gram is a feature if this is positive.

    @classmethod
    def of(cls, corpus: Matrices, keys: np.ndarray, per_label: bool) -> "FeatureSpace":
        idf, centre = word_idf(corpus, keys, per_label), corpus.embeddings.mean(axis=0)
        # As in the default model, a sentence of less than median length gets smaller votes.
        epsilon = max(float(np.median(corpus.sentences @ idf**2)), 1.0)
        empty = np.zeros(0, np.float32)
        return cls(NgramWeights(keys, idf, epsilon, empty, empty, centre, empty, empty, 1.0), idf)

    def _ngrams(self, counts: sparse.csr_array) -> sparse.csr_array:
        rows = normalise(counts, self.base.scales, self.base.norm_epsilon)
        rows = with_values(rows, rows.data * self.idf[rows.indices])
        return rows[:, np.flatnonzero(self.idf)]

    def documents(self, corpus: Matrices) -> Rows:
        dense = document_embeddings(corpus.embeddings - self.base.dense_centre, corpus.lengths)
        counts = damp_repeats(corpus.documents, self.base.repeat_weight)
        return Rows(dense, self._ngrams(counts))

    def sentences(self, corpus: Matrices) -> Rows:
        return Rows(corpus.embeddings - self.base.dense_centre, self._ngrams(corpus.sentences))

    def weights(self, linear: Linear) -> NgramWeights:
        """The model whose votes are `linear` of a sentence's features."""
        dense, of_features = np.split(linear.weights, [len(self.base.dense_centre)])
        weights = np.zeros((len(self.idf), len(linear.bias)), np.float32)
        weights[self.idf > 0] = of_features * self.idf[self.idf > 0, None]
        bias = linear.bias
        return replace(
            self.base, weights=weights, dense_weights=dense, bias=bias, document_bias=bias
        )
