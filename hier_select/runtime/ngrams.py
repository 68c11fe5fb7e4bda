"""Finds the word n-grams of each sentence in a hash table, as sparse feature rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .ragged import SparseRows, owners_of, starts_of

MISSING = -1
_SLOTS_PER_KEY = 4  # With at least this many, most searches end at their first slot.
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing


def _slots(keys: np.ndarray, table: np.ndarray) -> np.ndarray:
    hashes = keys.view(np.uint64) * MULTIPLIER
    hashes >>= np.uint64(65 - len(table).bit_length())
    return hashes.view(np.int64)


class KeyIndex:
    """Finds keys in a sorted int64 array that is not empty. It is thread-safe.

    It uses binary search until that has cost as much as building a hash table, which is several
    times as fast. A single short request therefore does not wait for the table.
    """

    def __init__(self, keys: np.ndarray) -> None:
        self.keys = keys
        self._searched = 0
        self._table: np.ndarray | None = None

    def _new_table(self) -> np.ndarray:
        """Open addressing with linear probing. A slot holds the key's index."""
        table = np.full(1 << (_SLOTS_PER_KEY * len(self.keys) + 1).bit_length(), MISSING, np.int32)
        waiting, slots = np.arange(len(self.keys)), _slots(self.keys, table)
        while len(waiting):
            free = table[slots] == MISSING
            table[slots[free]] = waiting[free]
            lost = table[slots] != waiting
            waiting, slots = waiting[lost], (slots[lost] + 1) % len(table)
        return table

    def _probe(self, table: np.ndarray, keys: np.ndarray) -> np.ndarray:
        slots = _slots(keys, table)
        numbers = table.take(slots)
        waiting = np.flatnonzero((self.keys.take(numbers) != keys) & (numbers != MISSING))
        slots = slots[waiting]
        while len(waiting):
            slots += 1
            numbers[waiting] = found = table.take(slots, mode="wrap")
            unsettled = (self.keys.take(found) != keys[waiting]) & (found != MISSING)
            waiting, slots = waiting[unsettled], slots[unsettled]
        return numbers

    @cached_property
    def _word_numbers(self) -> np.ndarray:
        """Each word's number, at its key. The last place stands for NO_KEY and all larger keys."""
        words = self.keys[: self.keys.searchsorted(1 << ID_BITS)]
        numbers = np.full(words.max(initial=0) + 2, MISSING, np.int32)
        numbers[words] = np.arange(len(words))
        return numbers

    def find_words(self, keys: np.ndarray) -> np.ndarray:
        """`find` for the keys of single words, which are small enough to need no hashing."""
        return self._word_numbers.take(keys.clip(max=len(self._word_numbers) - 1))

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each int64 key's number in `self.keys`, or MISSING."""
        self._searched += len(keys)
        if self._table is None and self._searched > len(self.keys) // 4:
            self._table = self._new_table()
        if self._table is not None:
            return self._probe(self._table, keys)
        numbers = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[numbers] == keys, numbers, MISSING).astype(np.int32)


UNKNOWN_ID = 1  # 0 is padding. Neither is ever part of an n-gram.
MAX_ORDER = 3
ID_BITS = 21  # three ids fill an int64
NO_KEY = -1
PADDING_KEY = 0  # It matches nothing. Every vocabulary has it, so that none is empty.
_CHUNK_TOKENS = 1_000_000


class Subwords(NamedTuple):
    """The special tokens of a pretrained tokenizer."""

    before: int  # special tokens before each sentence
    after: int
    unknown_id: int


def word_ids(
    ids: np.ndarray, sentence_lengths: np.ndarray | Sequence[int], subwords: Subwords | None
) -> np.ndarray:
    """Renumbers a pretrained tokenizer's ids as this module expects. Special ones are unknown."""
    if subwords is None:
        return ids
    starts = starts_of(np.asarray(sentence_lengths))
    shifted = np.where(ids == subwords.unknown_id, UNKNOWN_ID, ids + UNKNOWN_ID + 1)
    for place in range(subwords.before):
        shifted[starts[:-1] + place] = UNKNOWN_ID
    for place in range(subwords.after):
        shifted[starts[1:] - 1 - place] = UNKNOWN_ID
    return shifted


def word_count(vocabulary_size: int, subwords: Subwords | None) -> int:
    """The number of ids that `word_ids` can give."""
    return vocabulary_size + (UNKNOWN_ID + 1 if subwords else 0)


def ngram_keys(ids: np.ndarray, sentence_lengths: np.ndarray) -> np.ndarray:
    """The keys of the 1-, 2- and 3-gram that start at each token: [MAX_ORDER, tokens].

    A key is the words' ids as digits in base 2**ID_BITS. It is NO_KEY where the n-gram would
    leave its sentence or hold an unknown word.
    """
    known = (ids > UNKNOWN_ID) & (ids < 1 << ID_BITS)
    continues = np.append(known, False)
    continues[starts_of(np.asarray(sentence_lengths))] = False
    continues = continues[1:-1]
    keys = np.full((MAX_ORDER, len(ids)), NO_KEY, np.int64)
    keys[0] = np.where(known, ids, NO_KEY)
    for extra in range(1, MAX_ORDER):
        shorter = keys[extra - 1, :-extra]
        valid = (shorter != NO_KEY) & continues[extra - 1 :]
        np.copyto(keys[extra, :-extra], (shorter << ID_BITS) | ids[extra:], where=valid)
    return keys


def is_word(keys: np.ndarray) -> np.ndarray:
    """Which keys are of one word."""
    return keys < 1 << ID_BITS


def chunks(
    ids: np.ndarray, sentence_lengths: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Cuts the input between sentences, into parts whose keys take little memory."""
    starts = starts_of(sentence_lengths)
    first = 0
    while first < len(sentence_lengths):
        stop = int(np.searchsorted(starts, starts[first] + _CHUNK_TOKENS))
        stop = min(stop, len(sentence_lengths))
        yield ids[starts[first] : starts[stop]], sentence_lengths[first:stop]
        first = stop


def _found_ngrams(
    ids: np.ndarray, sentence_lengths: np.ndarray, vocabulary: KeyIndex
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sentence, position and vocabulary index of each known n-gram, in text order.

    A position is MAX_ORDER times the first token's index, plus the number of further tokens.
    """
    words, *phrases = ngram_keys(ids, sentence_lengths)
    columns = np.stack([vocabulary.find_words(words), *map(vocabulary.find, phrases)], 1).ravel()
    places = np.flatnonzero(columns != MISSING)
    sentences = owners_of(MAX_ORDER * np.asarray(sentence_lengths)).take(places)
    return sentences, places, columns.take(places)


def _pairs(rows: np.ndarray, columns: np.ndarray, row_count: int) -> tuple[np.ndarray, int]:
    """Each row and column as one number, and how many of its low bits the column takes."""
    bits = int(columns.max(initial=0)).bit_length()
    # 32 bits sort twice as fast.
    kind: type = np.uint32 if row_count << bits < 1 << 32 else np.int64
    return rows.astype(kind) << bits | columns.astype(kind), bits


def _counted(rows: np.ndarray, columns: np.ndarray, row_count: int) -> SparseRows:
    """How often each pair of a row and a column occurs. Each row's columns are sorted."""
    pairs, bits = _pairs(rows, columns, row_count)
    pairs.sort()
    is_edge = np.ones(len(pairs) + 1, bool)  # True at both ends of each run of equal pairs.
    np.not_equal(pairs[1:], pairs[:-1], out=is_edge[1:-1])
    edges = np.flatnonzero(is_edge)
    distinct, counts = pairs.take(edges[:-1]), np.diff(edges).astype(np.float32)
    row_starts = distinct.searchsorted(np.arange(row_count + 1, dtype=pairs.dtype) << bits)
    return SparseRows(np.diff(row_starts), (distinct & (1 << bits) - 1).astype(np.int64), counts)


def sentence_features(
    ids: np.ndarray, sentence_lengths: np.ndarray, vocabulary: KeyIndex
) -> SparseRows:
    """Whether each sentence contains each n-gram: [sentences, n-grams]."""
    sentences, _, columns = _found_ngrams(ids, sentence_lengths, vocabulary)
    counts = _counted(sentences, columns, len(sentence_lengths))
    return counts._replace(values=np.ones_like(counts.values))


def document_features(
    sentences: SparseRows, lengths: np.ndarray, repeat_weight: float
) -> SparseRows:
    """Each document's n-grams, valued 1 + repeat_weight * log(the sentences that hold it)."""
    rows = np.repeat(owners_of(lengths), sentences.lengths)
    counts = _counted(rows, sentences.columns, len(lengths))
    return counts._replace(values=1 + np.float32(repeat_weight) * np.log(counts.values))


def token_contributions(
    ids: np.ndarray,
    sentence_lengths: np.ndarray,
    labels: np.ndarray,
    vocabulary: KeyIndex,
    scales: np.ndarray,
    weights: np.ndarray,
    norm_epsilon: float,
) -> np.ndarray:
    """Each token's part of its sentence's vote for that sentence's entry of `labels`: [tokens].

    An n-gram's part is shared equally among its occurrences, and then among their tokens.
    """
    parts = np.zeros(len(ids))
    sentences, places, columns = _found_ngrams(ids, sentence_lengths, vocabulary)
    pairs, _ = _pairs(sentences, columns, len(labels))
    _, kinds, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    repeats = counts.take(kinds)
    squared_norms = np.bincount(sentences, scales.take(columns) ** 2 / repeats, len(labels))
    norms = np.sqrt(squared_norms + norm_epsilon).take(sentences)
    own_weights = weights.take(columns * weights.shape[1] + labels.take(sentences))
    by_first_token = np.zeros((len(ids), MAX_ORDER))
    by_first_token.ravel()[places] = own_weights / (norms * repeats)
    for extra in range(MAX_ORDER):
        each = by_first_token[:, extra] / (extra + 1)
        for offset in range(extra + 1):
            parts[offset:] += each[: max(0, len(ids) - offset)]
    return parts
