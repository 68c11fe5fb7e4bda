"""Ragged arrays and sparse matrices: sequences of different lengths, concatenated.

`lengths` always gives the number of rows in each sequence.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """The offset of each sequence, followed by the total length."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def owners_of(lengths: np.ndarray) -> np.ndarray:
    """Return the number of each row's sequence."""
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)


def split(rows: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, starts_of(lengths)[1:-1])


def sums(rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Sum each sequence's rows: [N, ...] -> [sequences, ...]. An empty one sums to 0."""
    filled = lengths > 0
    totals = np.zeros((len(lengths), *rows.shape[1:]), rows.dtype)
    totals[filled] = np.add.reduceat(rows, starts_of(lengths)[:-1][filled])
    return totals


def maxima(rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Take each sequence's maximum: [N, ...] -> [sequences, ...]. None may be empty."""
    return np.maximum.reduceat(rows, starts_of(lengths)[:-1])


def shares(amounts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Divides each row by its sequence's total. A mask gives its true rows equal weights."""
    amounts = amounts.astype(np.float32)
    return amounts / np.repeat(sums(amounts, lengths).clip(min=1e-30), lengths, axis=0)


def places_of(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The concatenated ranges `start, ..., start + length - 1`."""
    return np.repeat(starts - starts_of(lengths)[:-1], lengths) + np.arange(lengths.sum())


def distinct(sequences: list[np.ndarray]) -> tuple[list[np.ndarray], list[int]]:
    """Each different sequence once, and the place among those of every given sequence."""
    numbers: dict[bytes, int] = {}
    places = [numbers.setdefault(sequence.tobytes(), len(numbers)) for sequence in sequences]
    return list(dict(zip(places, sequences, strict=True)).values()), places


def groups_by_length(sizes: list[int], most: int, call_cost: int) -> Iterator[list[int]]:
    """Groups sequences of similar length, so that a padded group has at most `most` rows."""
    group: list[int] = []
    for number in sorted(range(len(sizes)), key=lambda i: -sizes[i]):
        longest = sizes[group[0]] if group else 0
        is_full = (len(group) + 1) * longest > most
        wastes_padding = sizes[number] <= 0.75 * longest and len(group) * longest >= call_cost
        if is_full or wastes_padding:
            yield group
            group = []
        group.append(number)
    if group:
        yield group


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis."""
    raised = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return raised / raised.sum(axis=-1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


_BLOCK_NUMBERS = 1 << 17  # A product is computed in blocks of this size, which fit a CPU's cache.


class SparseRows(NamedTuple):
    """A sparse matrix, stored by rows, that needs no scipy."""

    lengths: np.ndarray  # The number of values in each row.
    columns: np.ndarray
    values: np.ndarray

    def take(self, rows: np.ndarray, starts: np.ndarray) -> "SparseRows":
        """Return some of the rows.

        `starts` is `starts_of(self.lengths)`, which a caller in a loop computes once.
        """
        lengths = self.lengths[rows]
        places = places_of(starts[rows], lengths)
        return SparseRows(lengths, self.columns[places], self.values[places])

    def times(self, weights: np.ndarray) -> np.ndarray:
        """The product with a dense [columns, outputs] matrix."""
        starts = starts_of(self.lengths)
        step = max(1, _BLOCK_NUMBERS // weights.shape[1])
        edges = [0, *starts.searchsorted(range(step, starts[-1], step)), len(self.lengths)]
        blocks, is_binary = [], (self.values == 1).all()
        for first, last in pairwise(edges):
            own = slice(starts[first], starts[last])
            taken = weights.take(self.columns[own], axis=0)
            if not is_binary:
                taken *= self.values[own, None]
            blocks.append(sums(taken, self.lengths[first:last]))
        return np.concatenate(blocks)

    def norms(self, scales: np.ndarray, epsilon: float) -> np.ndarray:
        """For each row x, sqrt(|x * scales|² + epsilon)."""
        squares = sums(np.square(self.values * scales.take(self.columns)), self.lengths)
        return np.sqrt(squares + np.float32(epsilon))

    def normalised(self, scales: np.ndarray, epsilon: float) -> "SparseRows":
        """Divides each row by its norm."""
        norms = np.repeat(self.norms(scales, epsilon), self.lengths)
        return self._replace(values=self.values / norms)
