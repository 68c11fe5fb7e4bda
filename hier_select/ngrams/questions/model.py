"""A fitted model for questions, and the features that its weights apply to."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays.keys import KeyIndex
from ...arrays.ragged import starts_of
from ...arrays.sparse import SparseRows
from ..lookup import held_ngrams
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


def pair_features(
    pairs: Pairs, model: Any, index: KeyIndex | None = None
) -> tuple[SparseRows, np.ndarray, np.ndarray]:
    """Each pair's n-grams in the columns of its slot, its overlap, and its slot.

    `model` has `QuestionModel`'s arrays. A caller in a loop keeps an `index` of its keys.
    """
    slots = slots_of(pairs.questions, model.question_keys)[pairs.asked][pairs.rows]
    held = held_ngrams(pairs.ids, pairs.sentence_lengths, index or KeyIndex(model.keys))
    sentences = held.normalised(model.scales, model.softening)
    ngrams = sentences.take(pairs.sentences, starts_of(sentences.lengths))
    columns = ngrams.columns * len(model.question_keys) + np.repeat(slots, ngrams.lengths)
    return ngrams._replace(columns=columns), pairs.overlap(model.word_weights), slots


def votes_and_scores(of_ngrams: Any, overlap: Any, slots: Any, model: Any) -> tuple[Any, Any]:
    """[pairs, labels] and [pairs], from arrays or from tensors."""
    outputs = of_ngrams + (overlap[:, :, None] * model.overlap_weights[slots]).sum(1)
    outputs = outputs + model.bias[slots]
    scores, votes = outputs[:, 0], outputs[:, 1:]
    for number, feature in enumerate(score_features(scores)):
        votes = votes + feature[:, None] * model.score_weights[slots, number]
    return votes, scores


def score_features(scores: Any) -> list[Any]:
    """What the reader sees of a score, for arrays or tensors. A low one says "not mentioned"."""
    return [scores / 3, scores / (1 + abs(scores))]
