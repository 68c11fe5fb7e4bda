"""The features of a few-shot fit, and the conversion of its weights into a model's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...runtime.engine import flat
from ...runtime.ngram_engine import NgramWeights, document_embeddings
from ...runtime.ngrams import NO_KEY, PADDING_KEY, is_word, ngram_keys, word_ids
from ...runtime.ragged import split
from ..features import damp_repeats, normalise, sentence_matrix, with_values
from ..label_names import words_like
from ..matrices import Matrices, count_columns
from ..tokens import TrainingTokens

# The weight of "governed" for the name "Governing law", where "law" has 1. On held-out training
# rows, it did better than 0 and than 1.
STEM_WEIGHT = 0.5
# A new word barely counts in a sentence's norm, so that a saved model's votes stay as they were.
_NEW_WORD_SCALE = 1e-3


class Linear(NamedTuple):
    """A linear function for each label."""

    weights: np.ndarray  # [features, labels]
    bias: np.ndarray  # [labels]

    def scaled(self, factor: float | np.ndarray, shift: float | np.ndarray = 0.0) -> "Linear":
        weights, bias = self.weights * factor, self.bias * factor + shift
        return Linear(weights.astype(np.float32), bias.astype(np.float32))

    def plus(self, other: "Linear") -> "Linear":
        return Linear(self.weights + other.weights, self.bias + other.bias)

    def centred(self) -> "Linear":
        """Remove what all classes share. A softmax ignores it, so the ranking of sentences must."""
        weights, bias = self
        return Linear(weights - weights.mean(axis=1, keepdims=True), bias - bias.mean())


@dataclass(frozen=True)
class FeatureRows:
    """A [rows, features] matrix, whose first columns are dense and whose others are sparse."""

    dense: np.ndarray
    ngrams: sparse.csr_array

    def __len__(self) -> int:
        return len(self.dense)

    def take(self, rows: np.ndarray) -> "FeatureRows":
        return FeatureRows(self.dense[rows], self.ngrams[rows])

    def followed_by(self, other: "FeatureRows") -> "FeatureRows":
        ngrams = sparse.vstack([self.ngrams, other.ngrams], format="csr")
        return FeatureRows(np.vstack([self.dense, other.dense]), ngrams)

    def averaged(self, averager: sparse.csr_array) -> "FeatureRows":
        return FeatureRows(averager @ self.dense, averager @ self.ngrams)

    def times(self, weights: np.ndarray) -> np.ndarray:
        width = self.dense.shape[1]
        return self.dense @ weights[:width] + self.ngrams @ weights[width:]

    def margins(self, linear: Linear) -> np.ndarray:
        return self.times(linear.weights) + linear.bias

    def weighted_sums(self, amounts: np.ndarray) -> np.ndarray:
        """The sum of the rows, weighted by each column of `amounts`: [features, columns]."""
        return np.vstack([self.dense.T @ amounts, self.ngrams.T @ amounts])

    @cached_property
    def mean(self) -> np.ndarray:
        """The mean of the rows: [features, 1]."""
        return self.weighted_sums(np.full((len(self), 1), 1 / len(self), np.float32))

    @cached_property
    def squared_norms(self) -> np.ndarray:
        """Each row's squared norm: [rows, 1]."""
        return (np.square(self.dense).sum(axis=1) + self.ngrams.power(2).sum(axis=1))[:, None]


def word_keys(tokens: TrainingTokens, labels: int) -> np.ndarray:
    """Return the sorted keys of the training rows' words."""
    keys = tokens.vocabulary(labels)
    return np.asarray(keys[is_word(keys)])


def word_idf(corpus: Matrices, keys: np.ndarray, per_label: bool) -> np.ndarray:
    """Return each word's IDF. Phrases get 0, since a few labels cannot say what each one means.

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

    def ngrams(self, counts: sparse.csr_array) -> sparse.csr_array:
        """Turn counts of n-grams into the sparse part of the features."""
        rows = normalise(counts, self.base.scales, self.base.norm_epsilon)
        rows = with_values(rows, rows.data * self.idf[rows.indices])
        return rows[:, np.flatnonzero(self.idf)]

    def documents(self, corpus: Matrices) -> FeatureRows:
        dense = document_embeddings(corpus.embeddings - self.base.dense_centre, corpus.lengths)
        counts = damp_repeats(corpus.documents, self.base.repeat_weight)
        return FeatureRows(dense, self.ngrams(counts))

    def sentences(self, corpus: Matrices) -> FeatureRows:
        return FeatureRows(
            corpus.embeddings - self.base.dense_centre, self.ngrams(corpus.sentences)
        )

    def weights(self, linear: Linear) -> NgramWeights:
        """Return the model whose votes are `linear` of a sentence's features."""
        dense, of_features = np.split(linear.weights, [len(self.base.dense_centre)])
        weights = np.zeros((len(self.idf), len(linear.bias)), np.float32)
        weights[self.idf > 0] = of_features * self.idf[self.idf > 0, None]
        bias = linear.bias
        return replace(
            self.base, weights=weights, dense_weights=dense, bias=bias, document_bias=bias
        )


def widened(saved: NgramWeights, new_keys: np.ndarray) -> NgramWeights:
    """Return the same model, over its own n-grams and these."""
    keys = np.union1d(saved.keys, new_keys)
    own = keys.searchsorted(saved.keys)
    scales = np.where(keys == PADDING_KEY, 0, _NEW_WORD_SCALE).astype(np.float32)
    weights = np.zeros((len(keys), len(saved.bias)), np.float32)
    scales[own], weights[own] = saved.scales, saved.weights
    return replace(saved, keys=keys, scales=scales, weights=weights)


def extension_space(saved: NgramWeights, corpus: Matrices, idf: np.ndarray) -> FeatureSpace:
    """Keep a saved model's normalisation, with features of about norm 1 for `corpus`'s words."""
    # A few rows say little about how rare a word is. The saved scales know more, and a word that
    # the saved model lacks is among the rarest.
    rarity = np.where(saved.scales > _NEW_WORD_SCALE, saved.scales, saved.scales.max())
    idf = idf * rarity * (corpus.document_counts > 0)
    ngrams = FeatureSpace(saved, idf).documents(corpus).ngrams
    size = np.sqrt(np.square(ngrams.data).sum() / ngrams.shape[0])
    return FeatureSpace(saved, idf / np.float32(size or 1))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-6), np.float32)


def _encoded(texts: Sequence[str], tokens: TrainingTokens) -> tuple[np.ndarray, ...]:
    """Return the texts' tokens, their words, and the lengths of their sentences and their own."""
    ids, sentence_lengths, lengths = flat(tokens.start.encoder.encode([[text] for text in texts]))
    return ids, word_ids(ids, sentence_lengths, tokens.subwords), sentence_lengths, lengths


def description_keys(texts: Sequence[str], tokens: TrainingTokens) -> np.ndarray:
    """Return the descriptions' words. The model must have them even if no training row does."""
    _, words, sentence_lengths, _ = _encoded(texts, tokens)
    keys = ngram_keys(words, sentence_lengths)[0]
    return np.union1d(keys[keys != NO_KEY], [PADDING_KEY])


@dataclass(frozen=True)
class Descriptions:
    """The features of the labels' names or descriptions: unit rows, or zeros for no text."""

    embeddings: np.ndarray  # [labels, d]
    words: np.ndarray  # [labels, word features]

    @classmethod
    def of(
        cls, texts: Sequence[str], tokens: TrainingTokens, space: FeatureSpace
    ) -> "Descriptions":
        start, keys = tokens.start, space.base.keys
        assert start.embedder is not None
        ids, words, sentence_lengths, lengths = _encoded(texts, tokens)
        (sentences,) = start.embedder.embed(split(ids, sentence_lengths))
        is_usable = np.array([bool(text) for text in texts])
        embeddings = document_embeddings(sentences, lengths) * is_usable[:, None]
        counts = Matrices(sentence_matrix(words, sentence_lengths, keys), sentences, lengths)
        similar = words_like(texts, start.encoder.vocabulary, tokens.subwords)
        stems = np.array([np.isin(keys, own) for own in similar])
        weights = np.maximum(counts.documents.toarray() > 0, STEM_WEIGHT * stems) * space.idf
        return cls(embeddings, unit_rows(weights[:, space.idf > 0] * is_usable[:, None]))

    @property
    def is_usable(self) -> np.ndarray:
        return np.asarray(self.embeddings.any(axis=1))

    def vectors(self, words_norm: float, centre: np.ndarray | float = 0.0) -> np.ndarray:
        """The labels' vectors: a centred embedding of norm 1, and words of `words_norm`.

        Short names resemble each other more than they resemble documents, so they are centred on
        their own mean. Only a single name needs another `centre`.
        """
        if self.is_usable.sum() > 1:
            centre = self.embeddings[self.is_usable].mean(axis=0)
        dense = unit_rows(self.embeddings - centre) * self.is_usable[:, None]
        return np.vstack([dense.T, np.float32(words_norm) * self.words.T])
