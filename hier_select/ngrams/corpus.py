"""Documents as matrices, and their division into folds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.model_selection import GroupKFold

from .features import document_matrix, sentence_matrix

FOLDS = 5
ENOUGH_HELD_OUT_ROWS = 3000
_RUNS_A_STRATUM = 4 * FOLDS


@dataclass(frozen=True)
class Corpus:
    sentences: sparse.csr_array  # [sentences, n-grams]: whether the sentence holds the n-gram
    dense: np.ndarray  # [sentences, d]; d is 0 without sentence embeddings
    lengths: np.ndarray  # sentences a document, at least one
    marks: np.ndarray | None = None  # [sentences, labels], as in evidence.py

    @classmethod
    def of(
        cls,
        ids: np.ndarray,
        sentence_lengths: np.ndarray,
        document_lengths: np.ndarray,
        keys: np.ndarray,
        dense: np.ndarray | None = None,
        marks: np.ndarray | None = None,
    ) -> "Corpus":
        if dense is None:
            dense = np.zeros((len(sentence_lengths), 0))
        sentences = sentence_matrix(ids, sentence_lengths, keys)
        lengths = np.asarray(document_lengths, np.int64)
        return cls(sentences, np.asarray(dense, np.float32), lengths, marks)

    def take(self, wanted: np.ndarray) -> "Corpus":
        """The documents where the mask `wanted` is true."""
        sentences = np.repeat(wanted, self.lengths)
        marks = None if self.marks is None else self.marks[sentences]
        return Corpus(self.sentences[sentences], self.dense[sentences], self.lengths[wanted], marks)

    @cached_property
    def documents(self) -> sparse.csr_array:
        return document_matrix(self.sentences, self.lengths)

    @cached_property
    def document_counts(self) -> np.ndarray:
        """How many documents hold each n-gram."""
        return count_columns(self.documents)


def count_columns(matrix: sparse.csr_array) -> np.ndarray:
    """How many rows have a value in each column."""
    counts = np.zeros(matrix.shape[1], np.int64)
    np.add.at(counts, matrix.indices, 1)  # bincount would first copy the indices as int64
    return counts


def _rows_by_stratum(strata: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(strata, kind="stable")
    _, firsts = np.unique(strata[order], return_index=True)
    return np.split(order, firsts[1:])


def fold_numbers(strata: np.ndarray, groups: np.ndarray | None, seed: int) -> np.ndarray:
    units = len(strata) if groups is None else len(np.unique(groups))
    if units < 2:
        raise ValueError("Training needs at least two rows, and two groups if rows are grouped.")
    folds = np.empty(len(strata), np.int64)
    if groups is None:
        # Dealing out the sorted rows like cards gives every fold its share of each stratum.
        # Neighbours often share a source, which would flatter a model that learns its names,
        # so they are dealt in runs.
        dealt_runs = seed
        for rows in _rows_by_stratum(strata):
            runs = min(len(rows), _RUNS_A_STRATUM)
            run_numbers = np.arange(len(rows)) * runs // len(rows)
            folds[rows] = (dealt_runs + run_numbers) % FOLDS
            dealt_runs += runs
        return folds
    splitter = GroupKFold(min(FOLDS, len(np.unique(groups))))
    for number, (_, rows) in enumerate(splitter.split(strata, groups=groups)):
        folds[rows] = number
    return folds


def held_out_masks(
    strata: np.ndarray, groups: np.ndarray | None, seed: int
) -> Iterator[np.ndarray]:
    """Each fold's rows, until enough have been held out: a large corpus needs only one fold."""
    folds = fold_numbers(strata, groups, seed)
    for number in np.unique(folds):
        yield folds == number
        if (folds <= number).sum() >= ENOUGH_HELD_OUT_ROWS:
            return
