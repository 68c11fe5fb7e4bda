"""The n-gram model's forward pass. docs/models.md has its formulas.

Prediction, the folds of training, exports and the torch model all use this code.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .decisions import Decision
from .engine import Engine, ModelInfo, Network, Outputs, Tokens, flat
from .ngrams import (
    KeyIndex,
    Subwords,
    document_features,
    sentence_features,
    token_contributions,
    word_ids,
)
from .ragged import SparseRows, split, sums
from .selection import TopK, counts_of, guided_top

# The names that these arrays have in saved models.
_STORED_NAMES = {"norm_epsilon": "softening", "document_bias": "verdict_bias"}


@dataclass(frozen=True)
class LinearArrays:
    """The arrays that every n-gram model has."""

    keys: np.ndarray  # [n-grams], sorted int64
    scales: np.ndarray  # [n-grams]. Each n-gram's weight in the norm of a sentence.
    norm_epsilon: float  # Added to the squared norm, so that short sentences get smaller votes.
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        named: dict[str, Any] = {
            f.name: arrays[_STORED_NAMES.get(f.name, f.name)] for f in fields(cls)
        }
        return cls(**{name: a if a.ndim else a.item() for name, a in named.items()})

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays under their stored names, as int64 keys or float32 numbers."""
        return {
            _STORED_NAMES.get(name, name): np.asarray(
                value, np.int64 if name.endswith("keys") else np.float32, order="C"
            )
            for name, value in vars(self).items()
        }


class Sentences(NamedTuple):
    """The features of several documents' sentences."""

    ngrams: SparseRows  # [sentences, n-grams]: 1 where the sentence contains the n-gram
    embeddings: np.ndarray  # [sentences, d]. Without sentence embeddings, d is 0.
    lengths: np.ndarray  # Each document's sentence count.
    listed: np.ndarray | None = None  # With a shortlist, a mask of the encoded sentences.


class Ranking(NamedTuple):
    """What the selection of sentences is made from."""

    votes: np.ndarray  # [sentences, labels]
    scores: np.ndarray  # [sentences], or [sentences, labels] with several labels
    guide: np.ndarray | None  # [documents, labels]: the document margins, if they guide the choice


def document_embeddings(centred: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each document's embedding: the sum of its centred sentence embeddings, at unit norm."""
    totals = sums(centred, lengths)
    return totals / np.linalg.norm(totals, axis=1, keepdims=True).clip(min=1e-6)


@dataclass(frozen=True)
class NgramWeights(LinearArrays):
    """The arrays of an n-gram model that takes no questions.

    `weights` is [n-grams, labels], and `bias` is [labels].
    """

    dense_centre: np.ndarray  # [d]. The mean of the training sentences' embeddings.
    dense_weights: np.ndarray  # [d, labels]
    document_bias: np.ndarray  # [labels]
    repeat_weight: float  # Multiplies the log of an n-gram's count in a document.

    def rescaled(self, gain: float, offset: np.ndarray | float = 0.0) -> "NgramWeights":
        """The model that selects the same sentences, and whose votes are gain * votes + offset."""
        return replace(
            self,
            weights=self.weights * np.float32(gain),
            dense_weights=self.dense_weights * np.float32(gain),
            bias=(self.bias * gain + offset).astype(np.float32),
            document_bias=(self.document_bias * gain).astype(np.float32),
        )

    def _ngram_margins(self, ngrams: SparseRows) -> np.ndarray:
        return ngrams.times(self.weights) / ngrams.norms(self.scales, self.norm_epsilon)[:, None]

    def sentence_margins(self, sentences: Sentences) -> np.ndarray:
        """Each sentence's vote without the bias, as [sentences, labels]."""
        centred = sentences.embeddings - self.dense_centre
        return self._ngram_margins(sentences.ngrams) + centred @ self.dense_weights

    def document_margins(self, sentences: Sentences) -> np.ndarray:
        """Each document's logits if the same weights read it as a whole."""
        counts = document_features(sentences.ngrams, sentences.lengths, self.repeat_weight)
        dense = document_embeddings(sentences.embeddings - self.dense_centre, sentences.lengths)
        return self._ngram_margins(counts) + dense @ self.dense_weights + self.document_bias


def sentence_scores(
    task: Decision, margins: np.ndarray, document_margins: np.ndarray | None, lengths: np.ndarray
) -> np.ndarray:
    """The scores that rank the sentences, for a task with one answer for each document.

    Without `document_margins`, as in a strict model, a score is the size of the sentence's vote.
    With them, it is how well the sentence agrees with the prediction for its whole document.
    """
    if document_margins is None:
        return margins.max(axis=1) if task.has_classes else np.abs(margins[:, 0])
    if not task.has_classes:
        return -np.abs(margins[:, 0] - np.repeat(document_margins[:, 0], lengths))
    return margins[np.arange(len(margins)), np.repeat(document_margins.argmax(axis=1), lengths)]


class LinearEngine(Engine):
    """Base class of the n-gram engines. `network` is the model's pretrained part, if it has one."""

    def __init__(
        self,
        info: ModelInfo,
        task: Decision,
        model: LinearArrays,
        subwords: Subwords | None = None,
        network: Network | None = None,
    ) -> None:
        super().__init__(info, task)
        self.model = model
        self.index = KeyIndex(model.keys)
        self.subwords = subwords
        self.network = network

    def _vote_columns(self, labels: np.ndarray, rows: Sequence[Tokens]) -> np.ndarray:
        """Which of an n-gram's weights votes for each of `labels`."""
        return labels

    def token_votes(
        self, ids: np.ndarray, lengths: np.ndarray, labels: np.ndarray, rows: Sequence[Tokens]
    ) -> np.ndarray:
        model, words = self.model, word_ids(ids, lengths, self.subwords)
        weights = model.weights.reshape(len(model.keys), -1)
        columns = self._vote_columns(labels, rows)
        return token_contributions(
            words, lengths, columns, self.index, model.scales, weights, model.norm_epsilon
        )


class NgramEngine(LinearEngine):
    """Runs an n-gram model. Its `network`, if it has one, computes sentence embeddings."""

    model: NgramWeights

    def ngrams(self, ids: np.ndarray, sentence_lengths: np.ndarray) -> SparseRows:
        words = word_ids(ids, sentence_lengths, self.subwords)
        return sentence_features(words, sentence_lengths, self.index)

    def features(
        self, documents: Sequence[Tokens], top_k: TopK = None, selection: np.ndarray | None = None
    ) -> Sentences:
        """Computes the sentences' features.

        Only a shortlist depends on `top_k`, and on a mask of sentences that must be selected.
        """
        ids, sentence_lengths, lengths = flat(documents)
        embeddings = np.zeros((len(sentence_lengths), 0), np.float32)
        if self.network:
            (embeddings,) = self.network(split(ids, sentence_lengths))
        return Sentences(self.ngrams(ids, sentence_lengths), embeddings, lengths)

    def rank(self, sentences: Sentences) -> Ranking:
        """Computes the sentences' votes, and the scores that rank them."""
        margins = self.model.sentence_margins(sentences)
        votes = margins + self.model.bias
        if self.task.several_labels:
            return Ranking(votes, votes, None)
        whole = None if self.info.strict else self.model.document_margins(sentences)
        return Ranking(votes, sentence_scores(self.task, margins, whole, sentences.lengths), whole)

    def votes_and_scores(self, sentences: Sentences) -> tuple[np.ndarray, np.ndarray]:
        return self.rank(sentences)[:2]

    def run(self, documents: Sequence[Tokens], top_k: TopK = None) -> Outputs:
        return self.run_on_features(self.features(documents, top_k), top_k)

    def run_on_features(self, sentences: Sentences, top_k: TopK) -> Outputs:
        """Selects sentences and averages their votes."""
        (votes, scores, guide), lengths = self.rank(sentences), sentences.lengths
        if guide is None or self.info.guide_scale is None:
            return self.pool(votes, scores, self.select(votes, scores, lengths, top_k), lengths)
        counts = counts_of(top_k or self.info.k or 1, lengths)
        listed = np.ones(len(votes), bool) if sentences.listed is None else sentences.listed
        selected, sizes = np.zeros_like(listed), sums(listed.astype(int), lengths)
        guide, counts = self.info.guide_scale * guide, np.minimum(counts, sizes)
        selected[listed] = guided_top(votes[listed], guide, sizes, counts)
        return self.pool(votes, scores, selected, lengths)
