"""Pairs of a question and a sentence, and the features that measure their word overlap."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .engine import Tokens
from .ngrams import (
    NO_KEY,
    PADDING_KEY,
    KeyIndex,
    Subwords,
    chunks,
    ngram_keys,
    sentence_features,
    word_ids,
)
from .ragged import SparseRows, owners_of, split, starts_of

_CHANNELS = 6
OVERLAP_FEATURES = 2 * _CHANNELS


def question_key(ids: np.ndarray) -> int:
    """A hash of a question's tokens, so that case and spacing do not matter. It is never 0."""
    digest = hashlib.sha256(ids.astype("<i8").tobytes()).digest()
    return int.from_bytes(digest[:7], "little") + 1


@dataclass(frozen=True)
class Pairs:
    """Each row's question paired with each of its sentences. Shared documents are stored once."""

    ids: np.ndarray  # The distinct documents' tokens, concatenated.
    sentence_lengths: np.ndarray  # The token count of each of their sentences.
    questions: list[np.ndarray]  # The distinct questions' tokens.
    sentences: np.ndarray  # [pairs]: each one's sentence number
    lengths: np.ndarray  # [rows]: how many pairs each has
    asked: np.ndarray  # [rows]: each one's question number

    @classmethod
    def of(cls, rows: Iterable[Tokens], subwords: Subwords | None) -> "Pairs":
        documents: dict[tuple[bytes, ...], np.ndarray] = {}  # Each document's sentence numbers.
        numbers: dict[bytes, int] = {}
        questions: list[np.ndarray] = []
        all_ids, all_lengths, sentences, asked = [], [], [], []
        count = 0
        for row in rows:
            assert row.query is not None
            ids, lengths, question = row.ids, np.asarray(row.lengths, np.int32), row.query
            key = (ids.tobytes(), lengths.tobytes())
            if key not in documents:
                documents[key] = np.arange(count, count + len(lengths), dtype=np.int32)
                count += len(lengths)
                all_ids.append(word_ids(ids, lengths, subwords))
                all_lengths.append(lengths)
            if question.tobytes() not in numbers:
                numbers[question.tobytes()] = len(questions)
                questions.append(word_ids(question, [len(question)], subwords))
            sentences.append(documents[key])
            asked.append(numbers[question.tobytes()])
        return cls(
            np.concatenate(all_ids),
            np.concatenate(all_lengths),
            questions,
            np.concatenate(sentences),
            np.array([len(numbered) for numbered in sentences]),
            np.array(asked),
        )

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each pair."""
        return owners_of(self.lengths)

    def word_weights(self, vocabulary_size: int) -> np.ndarray:
        """The weight of a match of each word. The last entry is for unknown words.

        It is the word's IDF over sentences, reduced for words that many questions contain.
        """
        words = KeyIndex(np.arange(vocabulary_size))
        in_sentences = np.zeros(vocabulary_size + 1)
        for chunk in chunks(self.ids, self.sentence_lengths):
            np.add.at(in_sentences, sentence_features(*chunk, words).columns, 1)
        in_questions = np.zeros(vocabulary_size + 1)
        for question in self.questions:
            in_questions[np.unique(question.clip(max=vocabulary_size))] += 1
        in_questions[-1] = 0
        idf = np.log((2 + len(self.sentence_lengths)) / (1 + in_sentences))
        return (idf * (1 - in_questions / (len(self.questions) + 1)) ** 2).astype(np.float32)

    def overlap(self, word_weights: np.ndarray) -> np.ndarray:
        """The shares of its question's terms that each pair's sentence has."""
        terms = [_terms(question, word_weights) for question in self.questions]
        keys = np.unique(np.concatenate([[PADDING_KEY], *(keys for keys, _ in terms)]))
        index = KeyIndex(keys)
        parts = [
            sentence_features(*chunk, index) for chunk in chunks(self.ids, self.sentence_lengths)
        ]
        present = SparseRows(*map(np.concatenate, zip(*parts, strict=True)))
        starts = starts_of(present.lengths)
        shares = np.zeros((len(self.sentences), _CHANNELS), np.float32)
        table = np.zeros((len(keys), _CHANNELS), np.float32)
        asked = self.asked[self.rows]
        groups = split(np.argsort(asked, kind="stable"), np.bincount(asked))
        for pairs, (own_keys, values) in zip(groups, terms, strict=True):
            columns = np.searchsorted(keys, own_keys)
            np.add.at(table, columns, values)
            shares[pairs] = present.take(self.sentences[pairs], starts).times(table)
            table[columns] = 0
        return np.hstack([shares, np.sqrt(shares)])


def _position_weights(place: np.ndarray) -> tuple[np.ndarray, ...]:
    """Weights that favour a question's start, its middle and its end. `place` is from 0 to 1."""
    return (1 - place) ** 4, place * (1 - place), place**3


def _terms(question: np.ndarray, word_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A question's words and word pairs, and their values [terms, channels], which sum to 1.

    Questions often follow a template whose parts matter unequally, so some channels favour the
    question's start, its middle or its end.
    """
    words, phrases, _ = ngram_keys(question, np.array([len(question)]))
    weights = np.where(words == NO_KEY, 0, word_weights[question.clip(max=len(word_weights) - 1)])
    phrase_weights = np.sqrt(weights * np.append(weights[1:], 0))
    place = np.clip((weights.cumsum() - weights / 2) / (weights.sum() or 1), 0, 1)
    start, middle, end = _position_weights(place)
    values = np.zeros((2, len(question), _CHANNELS), np.float32)
    values[0, :, :4] = np.stack([weights, weights * start, weights * middle, weights * end], 1)
    values[1, :, 4:] = np.stack([phrase_weights, phrase_weights * start], 1)
    keys, by_term = np.concatenate([words, phrases]), values.reshape(-1, _CHANNELS)
    by_term /= by_term.sum(axis=0).clip(min=1e-9)
    return keys[keys != NO_KEY], by_term[keys != NO_KEY]
