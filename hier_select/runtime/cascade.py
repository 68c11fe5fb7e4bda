"""What a cascade's reader reads, and how its logits combine with the selector's."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from .engine import Network
from .ragged import owners_of, sums

Logits = TypeVar("Logits")  # An array or a tensor.


def reader_windows(
    sentences: list[np.ndarray],
    lengths: np.ndarray,
    selected: np.ndarray,
    before: int,
    after: int,
    room: int,
) -> tuple[list[np.ndarray], list[int]]:
    """Joins each document's selected sentences, and cuts them into windows of `room` tokens.

    Each sentence has `before` and `after` special tokens, and each window gets one such set.
    Returns all windows, and how many each document has.
    """
    opening, closing = sentences[0][:before], sentences[0][len(sentences[0]) - after :]
    by_document: list[list[np.ndarray]] = [[] for _ in lengths]
    for number, row in zip(np.flatnonzero(selected), owners_of(lengths)[selected], strict=True):
        by_document[row].append(sentences[number][before : len(sentences[number]) - after])
    windows, counts = [], []
    for text in map(np.concatenate, by_document):
        parts = np.split(text, range(room, len(text), room))
        windows += [np.concatenate([opening, part, closing]) for part in parts]
        counts.append(len(parts))
    return windows, counts


def read_together(
    reader: Network,
    sentences: list[np.ndarray],
    lengths: np.ndarray,
    selected: np.ndarray,
    windows: Sequence[int],
) -> np.ndarray:
    """The reader's output for each document: the mean over its windows, weighted by their sizes.

    `windows` are the last three arguments of `reader_windows`.
    """
    inputs, counts = reader_windows(sentences, lengths, selected, *windows)
    sizes = np.array([[len(window)] for window in inputs], np.float32)
    (outputs,) = reader(inputs)
    return sums(outputs * sizes, np.array(counts)) / sums(sizes, np.array(counts))


def cascade_logits(selector: Logits, reader: Logits) -> Logits:
    """Average the selector's logits and the reader's, since they make different errors."""
    return (selector + reader) / 2  # type: ignore[operator]
