"""A fitted model, and the numpy reference for its forward pass."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from ..nn.ragged import count_of
from .corpus import Corpus
from .features import PADDING_KEY, damp_repeats, normalise, owners_of, starts_of

Kind = Literal["classes", "values", "labels"]
_FEW_SENTENCES = 8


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

    def votes(self, corpus: Corpus) -> np.ndarray:
        return self.evidence(corpus) + self.bias

    def verdicts(self, corpus: Corpus) -> np.ndarray:
        """[documents, labels]: the same weights applied to each document as a whole."""
        counts = damp_repeats(corpus.documents, self.repeat_weight)
        ngrams = normalise(counts, self.scales, self.softening)
        dense = document_vectors(corpus, self.dense_centre)
        return ngrams @ self.weights + dense @ self.dense_weights + self.verdict_bias

    def scores(self, corpus: Corpus) -> np.ndarray:
        """What ranks the sentences: [sentences, labels] for "labels", else [sentences, 1]."""
        evidence = self.evidence(corpus)
        if self.kind == "labels":
            return evidence
        if self.strict:
            return strict_scores(self.kind, evidence)
        return context_scores(self.kind, evidence, self.verdicts(corpus), corpus.lengths)

    def logits(self, corpus: Corpus) -> np.ndarray:
        return mean_of_top(self.votes(corpus), self.scores(corpus), corpus.lengths, self.k)

    def without_unused_ngrams(self) -> "NgramModel":
        used = (self.scales > 0) | (self.keys == PADDING_KEY)
        return replace(
            self, keys=self.keys[used], scales=self.scales[used], weights=self.weights[used]
        )


def document_vectors(corpus: Corpus, centre: np.ndarray) -> np.ndarray:
    """[documents, d]: the sum of each document's centred sentence vectors, at unit length."""
    sums = np.add.reduceat(corpus.dense - centre, starts_of(corpus.lengths)[:-1])
    return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-6)


def strict_scores(kind: Kind, evidence: np.ndarray) -> np.ndarray:
    """How strongly each sentence speaks, whatever it says."""
    if kind == "values":
        return np.abs(evidence)
    return evidence.max(axis=1, keepdims=True)


def context_scores(
    kind: Kind, evidence: np.ndarray, verdicts: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """How well each sentence agrees with the verdict on its document."""
    if kind == "values":
        return -np.abs(evidence - np.repeat(verdicts, lengths, axis=0))
    winners = np.repeat(verdicts.argmax(axis=1), lengths)
    return np.take_along_axis(evidence, winners[:, None], axis=1)


def best_rows(scores: np.ndarray, lengths: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The sorted numbers of each document's best sentences, as many as `counts` says."""
    starts = starts_of(lengths)[:-1]
    if counts.max() > _FEW_SENTENCES:
        owners = owners_of(lengths)
        order = np.lexsort((-scores, owners))
        return np.sort(order[np.arange(len(order)) - starts[owners] < counts[owners]])
    # Taking the best a few times over is much faster than sorting.
    remaining = scores.copy()
    rounds = []
    for rank in range(counts.max()):
        best_scores = np.maximum.reduceat(remaining, starts)
        best = np.flatnonzero(remaining == np.repeat(best_scores, lengths))
        first_best = best[np.searchsorted(best, starts[counts > rank])]
        remaining[first_best] = -np.inf
        rounds.append(first_best)
    return np.sort(np.concatenate(rounds))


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
