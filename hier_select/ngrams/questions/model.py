"""A fitted model for questions, and the features that its weights apply to."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..features import normalise, sentence_matrix
from .pairs import Pairs, question_key

SHARED = 0  # the slot of every question that has no weights of its own
SCORE_FEATURES = 2


@dataclass(frozen=True)
class QuestionModel:
    """Each question of a fixed list has a slot of weights. Output 0 is the score; the rest vote."""

    keys: np.ndarray  # [n-grams], int64, sorted
    scales: np.ndarray  # [n-grams]
    softening: float
    word_weights: np.ndarray  # [words + 1]
    question_keys: np.ndarray  # [slots], sorted; 0 for the shared slot
    weights: np.ndarray  # [n-grams * slots, 1 + labels]
    overlap_weights: np.ndarray  # [slots, OVERLAP_FEATURES, 1 + labels]
    score_weights: np.ndarray  # [slots, SCORE_FEATURES, labels]
    bias: np.ndarray  # [slots, 1 + labels]
    threshold: float = 0.5  # the probability from which a label is given, if a row has several

    def rescaled(self, gain: float, offset: float = 0.0) -> "QuestionModel":
        """The model that selects the same sentences, and whose votes are gain * votes + offset."""
        votes = np.arange(self.bias.shape[1]) > 0
        gains = np.where(votes, gain, 1).astype(np.float32)
        return replace(
            self,
            weights=self.weights * gains,
            overlap_weights=self.overlap_weights * gains,
            score_weights=self.score_weights * np.float32(gain),
            bias=self.bias * gains + votes * np.float32(offset),
        )


def slots_of(questions: list[np.ndarray], question_keys: np.ndarray) -> np.ndarray:
    """Each question's slot."""
    keys = np.array([question_key(question) for question in questions])
    places = np.searchsorted(question_keys, keys).clip(max=len(question_keys) - 1)
    return np.where(question_keys[places] == keys, places, SHARED)


def slotted_ngrams(
    pairs: Pairs,
    slots: np.ndarray,
    keys: np.ndarray,
    scales: np.ndarray,
    softening: float,
    most: int,
) -> sparse.csr_array:
    """[pairs, n-grams * `most` slots]: each pair's n-grams, in the columns of its slot."""
    sentences = sentence_matrix(pairs.ids, pairs.sentence_lengths, keys)
    ngrams = normalise(sentences, scales, softening)[pairs.sentences]
    columns = ngrams.indices * most + np.repeat(slots, np.diff(ngrams.indptr))
    return sparse.csr_array((ngrams.data, columns, ngrams.indptr), (len(slots), len(keys) * most))


def score_features(scores: Any) -> list[Any]:
    """What the reader sees of a score, for arrays or tensors. A low one says "not mentioned"."""
    return [scores / 3, scores / (1 + abs(scores))]
