"""The forward pass of the n-gram model for questions, with or without a pretrained reader."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .engine import Outputs, Tokens, flat
from .ngram_engine import LinearArrays, LinearEngine
from .ngrams import sentence_features, word_ids
from .question_pairs import Pairs, question_key
from .ragged import SparseRows, maxima, owners_of, split, starts_of
from .selection import TopK, top

SHARED = 0  # The slot of the questions that have no weights of their own.
SCORE_FEATURES = 2
READER_SHARE = 0.5  # The reader's share of a shortlisted sentence's score and vote.


class PairFeatures(NamedTuple):
    """The features of each pair of a question and a sentence."""

    ngrams: SparseRows  # Normalised, and moved to the columns of the question's slot.
    overlap: np.ndarray  # [pairs, OVERLAP_FEATURES]
    slots: np.ndarray  # [pairs]
    lengths: np.ndarray  # Each row's number of pairs.


def score_features(scores: np.ndarray) -> list[np.ndarray]:
    """The features that a vote gets from its sentence's score. A low one means "not mentioned"."""
    return [scores / 3, scores / (1 + abs(scores))]


@dataclass(frozen=True)
class QuestionWeights(LinearArrays):
    """The arrays of an n-gram model for questions.

    Each question of a fixed list has its own slot of weights, and all others share one.

    `weights` is [n-grams * slots, 1 + labels], and `bias` is [slots, 1 + labels]. Output 0 is the
    sentence's score, and the other outputs are its vote.
    """

    word_weights: np.ndarray  # [words + 1]
    question_keys: np.ndarray  # [slots], sorted. The shared slot has the key 0.
    overlap_weights: np.ndarray  # [slots, OVERLAP_FEATURES, 1 + labels]
    score_weights: np.ndarray  # [slots, SCORE_FEATURES, labels]

    def rescaled(self, gain: float, offset: float = 0.0) -> "QuestionWeights":
        """The model that selects the same sentences, and whose votes are gain * votes + offset."""
        is_vote = np.arange(self.bias.shape[1]) > 0
        gains = np.where(is_vote, gain, 1).astype(np.float32)
        return replace(
            self,
            weights=self.weights * gains,
            overlap_weights=self.overlap_weights * gains,
            score_weights=self.score_weights * np.float32(gain),
            bias=self.bias * gains + is_vote * np.float32(offset),
        )

    def votes_and_scores(
        self, of_ngrams: np.ndarray, overlap: np.ndarray, slots: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's votes and score. The torch model calls this with tensors, for gradients."""
        outputs = of_ngrams + (overlap[:, :, None] * self.overlap_weights[slots]).sum(1)
        outputs = outputs + self.bias[slots]
        scores, votes = outputs[:, 0], outputs[:, 1:]
        for number, feature in enumerate(score_features(scores)):
            votes = votes + feature[:, None] * self.score_weights[slots, number]
        return votes, scores


def slots_of(questions: list[np.ndarray], question_keys: np.ndarray) -> np.ndarray:
    """The slot of weights that each question uses."""
    keys = np.array([question_key(question) for question in questions])
    places = np.searchsorted(question_keys, keys).clip(max=len(question_keys) - 1)
    return np.where(question_keys[places] == keys, places, SHARED)


def reader_inputs(documents: Sequence[Tokens], wanted: np.ndarray, before: int) -> list[np.ndarray]:
    """Each wanted sentence after its question, as [tokens, 2] of ids and token types.

    The sentence loses its first `before` tokens, which are special ones.
    """
    ids, sentence_lengths, lengths = flat(documents)
    sentences, rows, pairs = split(ids, sentence_lengths), owners_of(lengths), []
    for number in wanted:
        question = documents[rows[number]].query
        assert question is not None
        joined = np.concatenate([question, sentences[number][before:]])
        pairs.append(np.stack([joined, np.arange(len(joined)) >= len(question)], axis=1))
    return pairs


class QuestionEngine(LinearEngine):
    """Runs an n-gram model for questions. Its `network`, if it has one, is a cross-encoder."""

    model: QuestionWeights

    def _vote_columns(self, labels: np.ndarray, rows: Sequence[Tokens]) -> np.ndarray:
        asked = [row.query for row in rows if row.query is not None]
        questions = [word_ids(ids, [len(ids)], self.subwords) for ids in asked]
        outputs = self.model.bias.shape[1]
        return slots_of(questions, self.model.question_keys) * outputs + 1 + labels

    def features(self, documents: Sequence[Tokens]) -> PairFeatures:
        model, pairs = self.model, Pairs.of(documents, self.subwords)
        slots = slots_of(pairs.questions, model.question_keys)[pairs.asked][pairs.rows]
        sentences = sentence_features(pairs.ids, pairs.sentence_lengths, self.index)
        sentences = sentences.normalised(model.scales, model.norm_epsilon)
        ngrams = sentences.take(pairs.sentences, starts_of(sentences.lengths))
        columns = ngrams.columns * len(model.question_keys) + np.repeat(slots, ngrams.lengths)
        overlap = pairs.overlap(model.word_weights)
        return PairFeatures(ngrams._replace(columns=columns), overlap, slots, pairs.lengths)

    def _with_reader(
        self,
        documents: Sequence[Tokens],
        votes: np.ndarray,
        scores: np.ndarray,
        wanted: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Mixes in the reader's outputs. The n-grams' votes are already scaled to their share."""
        assert self.network is not None
        assert self.subwords is not None
        inputs = reader_inputs(documents, np.flatnonzero(wanted), self.subwords.before)
        read_votes, read_scores = self.network(inputs)
        votes[wanted] += READER_SHARE * read_votes
        mixed = np.full_like(scores, np.inf)
        mixed[wanted] = (1 - READER_SHARE) * scores[wanted] + READER_SHARE * read_scores
        # The other sentences keep their order, below the shortlist.
        lengths = np.array([len(document.lengths) for document in documents])
        drop = maxima(scores, lengths) + maxima(-mixed, lengths) + 1
        return votes, np.where(wanted, mixed, scores - np.repeat(drop, lengths))

    def run(
        self, documents: Sequence[Tokens], top_k: TopK = None, selection: np.ndarray | None = None
    ) -> Outputs:
        """Runs the model on a batch. The mask `selection` replaces its choice of sentences."""
        ngrams, overlap, slots, lengths = self.features(documents)
        votes, scores = self.model.votes_and_scores(
            ngrams.times(self.model.weights), overlap, slots
        )

        def select() -> np.ndarray:
            return self.select(votes, scores, lengths, top_k) if selection is None else selection

        if self.info.shortlist:
            wanted = top(scores, lengths, self.info.shortlist) | select()
            votes, scores = self._with_reader(documents, votes, scores, wanted)
        # The selected sentences are weighted by the softmax of their scores, so that one clear
        # clause is not outvoted by two that barely match.
        selected = np.where(select(), scores, -np.inf)
        amounts = np.exp(selected - np.repeat(maxima(selected, lengths), lengths))
        return self.pool(votes, scores, amounts, lengths)
