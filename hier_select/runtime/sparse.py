"""A sparse matrix in compressed rows, with the few operations that prediction needs."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .ragged import places_of, starts_of, sums

_BLOCK_NUMBERS = 1 << 20  # A product is computed in blocks of about this size, to bound memory.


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
        blocks = []
        for first, last in pairwise(edges):
            own = slice(starts[first], starts[last])
            taken = weights.take(self.columns[own], axis=0)
            # numpy is much faster when it runs along the long axis, as it does in this order.
            products = np.multiply(taken, self.values[own, None], order="F")
            blocks.append(sums(products, self.lengths[first:last]))
        return np.concatenate(blocks)

    def normalised(self, scales: np.ndarray, epsilon: float) -> "SparseRows":
        """Divides each row x by sqrt(|x * scales|² + epsilon)."""
        squared_norms = sums(np.square(self.values * scales.take(self.columns)), self.lengths)
        factors = 1 / np.sqrt(squared_norms + np.float32(epsilon))
        return self._replace(values=self.values * np.repeat(factors, self.lengths))
