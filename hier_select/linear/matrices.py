"""Training documents as sparse matrices, and their division into folds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..data.folds import assign_folds, with_neighbours
from ..data.tasks import Task
from ..runtime.ngram_engine import Sentences
from ..runtime.ragged import SparseRows, starts_of
from .features import document_matrix

FOLDS = 5
_MANY_POSITIVES = 1000
FEW_ROWS = 50  # With fewer, what cross-validation chooses is mostly noise.
ENOUGH_HELD_OUT_ROWS = 3000  # The standard error of an accuracy is then below 0.01.


class _ScipyRows(SparseRows):
    """The runtime's sparse rows with scipy's product, which is far faster for many labels."""

    def times(self, weights: np.ndarray) -> np.ndarray:
        places = self.columns, starts_of(self.lengths).astype(self.columns.dtype)
        return sparse.csr_array((self.values, *places), (len(self.lengths), len(weights))) @ weights


@dataclass(frozen=True)
class Matrices:
    """Training documents, as their sentences' features and marks."""

    sentences: sparse.csr_array  # [sentences, n-grams]: whether the sentence contains the n-gram
    embeddings: np.ndarray  # [sentences, d]. Without sentence embeddings, d is 0.
    lengths: np.ndarray  # Each document's sentence count, which is at least 1.
    marks: np.ndarray | None = None  # [sentences, labels], as in data/marks.py
    taken_from: "tuple[Matrices, np.ndarray] | None" = None  # The folds share its `documents`.
    known: np.ndarray | None = None  # [documents, labels]: which were answered. None means all.

    def take(self, wanted: np.ndarray) -> "Matrices":
        """The documents where the mask `wanted` is true."""
        rows = np.repeat(wanted, self.lengths)
        marks = None if self.marks is None else self.marks[rows]
        parts = (self.sentences[rows], self.embeddings[rows], self.lengths[wanted], marks)
        return Matrices(*parts, (self, wanted), None if self.known is None else self.known[wanted])

    def answered(self, label: int) -> np.ndarray:
        """A mask of the documents for which this label was answered."""
        return np.ones(len(self.lengths), bool) if self.known is None else self.known[:, label]

    def for_runtime(self) -> Sentences:
        """The same features, in the form that an engine takes."""
        matrix = self.sentences
        ngrams = _ScipyRows(np.diff(matrix.indptr), matrix.indices, matrix.data.astype(np.float32))
        return Sentences(ngrams, self.embeddings, self.lengths)

    @cached_property
    def documents(self) -> sparse.csr_array:
        """How many of a document's sentences contain each n-gram: [documents, n-grams]."""
        if self.taken_from:
            whole, wanted = self.taken_from
            return whole.documents[wanted]
        return document_matrix(self.sentences, self.lengths)

    @cached_property
    def document_counts(self) -> np.ndarray:
        """How many documents contain each n-gram."""
        return count_columns(self.documents)


def count_columns(matrix: sparse.csr_array) -> np.ndarray:
    """How many rows have a value in each column."""
    counts = np.zeros(matrix.shape[1], np.int64)
    np.add.at(counts, matrix.indices, 1)  # bincount would first copy the indices as int64.
    return counts


def inner_folds(strata: np.ndarray, groups: np.ndarray, seed: int, most: int = FOLDS) -> np.ndarray:
    """Each row's fold, for choosing settings. There must be two groups or more."""
    runs = with_neighbours(strata, groups)
    return assign_folds(strata.tolist(), runs.tolist(), min(most, len(set(runs))), seed)


def fold_count(task: Task, targets: np.ndarray) -> int:
    """How many folds to make.

    With several labels they do little but calibrate, so three do where the positives are many.
    """
    return 3 if task.several_labels and targets.sum() >= _MANY_POSITIVES else FOLDS


def held_out_masks(folds: np.ndarray, enough: float = ENOUGH_HELD_OUT_ROWS) -> Iterator[np.ndarray]:
    """Each fold's rows, until enough have been held out. A large corpus needs only one fold."""
    for number in np.unique(folds):
        yield folds == number
        if (folds <= number).sum() >= enough:
            return
