"""Ragged arrays: sequences of different lengths, concatenated along the first axis.

`lengths` always gives the number of rows in each sequence.
"""

from collections.abc import Iterator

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
    return [np.frombuffer(key, sequences[0].dtype) for key in numbers], places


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
