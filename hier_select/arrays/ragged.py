"""Runs of rows that lie end to end. `lengths` says how many rows each run has."""

from collections.abc import Iterator

import numpy as np


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where each run starts, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners_of(lengths: np.ndarray) -> np.ndarray:
    """For each item, the number of the run that it is in."""
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)


def split(rows: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, starts_of(lengths)[1:-1])


def sums(rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """[N, ...] -> [runs, ...]. An empty run sums to 0."""
    filled = lengths > 0
    totals = np.zeros((len(lengths), *rows.shape[1:]), rows.dtype)
    totals[filled] = np.add.reduceat(rows, starts_of(lengths)[:-1][filled])
    return totals


def maxima(rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """[N, ...] -> [runs, ...]. No run may be empty."""
    return np.maximum.reduceat(rows, starts_of(lengths)[:-1])


def shares(amounts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each row's part of its run's total. From a mask, equal weights over its true rows."""
    amounts = amounts.astype(np.float32)
    return amounts / np.repeat(sums(amounts, lengths).clip(min=1e-30), lengths, axis=0)


def places_of(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers of all rows of the runs that start there and are so long."""
    return np.repeat(starts - starts_of(lengths)[:-1], lengths) + np.arange(lengths.sum())


def like_lengths(sizes: list[int], most: int, call_cost: int) -> Iterator[list[int]]:
    """The runs' numbers, longest first, in groups of at most `most` rows to pad together."""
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
