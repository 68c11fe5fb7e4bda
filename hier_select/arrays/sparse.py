"""A sparse matrix by rows, with the little that prediction needs of one."""

from typing import NamedTuple

import numpy as np

from .ragged import places_of, sums


class SparseRows(NamedTuple):
    lengths: np.ndarray  # values in each row
    columns: np.ndarray
    values: np.ndarray

    def take(self, rows: np.ndarray, starts: np.ndarray) -> "SparseRows":
        """`starts` are `starts_of(self.lengths)`, which a caller in a loop computes once."""
        lengths = self.lengths[rows]
        places = places_of(starts[rows], lengths)
        return SparseRows(lengths, self.columns[places], self.values[places])

    def times(self, weights: np.ndarray) -> np.ndarray:
        """The product with a dense [columns, outputs] matrix."""
        return sums(weights.take(self.columns, axis=0) * self.values[:, None], self.lengths)

    def normalised(self, scales: np.ndarray, softening: float) -> "SparseRows":
        """Each row over sqrt(softening + the squared length of the row times `scales`)."""
        squared_lengths = sums(np.square(self.values * scales.take(self.columns)), self.lengths)
        factors = 1 / np.sqrt(squared_lengths + np.float32(softening))
        return self._replace(values=self.values * np.repeat(factors, self.lengths))
