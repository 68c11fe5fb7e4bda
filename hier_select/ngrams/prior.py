"""Going on from a saved model: its votes are features of the new fit.

They are linear in the same n-grams, so the new model can absorb them. The solver decides how
far to trust them, and the labels need not be the same.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

_BARELY = 1e-3


@dataclass(frozen=True)
class Prior:
    keys: np.ndarray  # [n-grams], sorted
    weights: np.ndarray  # [n-grams, the saved model's labels]

    def with_keys(self, new_keys: np.ndarray) -> "Prior":
        """The same model over its own n-grams and these."""
        keys = np.union1d(self.keys, new_keys)
        weights = np.zeros((len(keys), self.weights.shape[1]), np.float32)
        weights[np.searchsorted(keys, self.keys)] = self.weights
        return Prior(keys, weights)

    def kept_in(self, scales: np.ndarray) -> np.ndarray:
        """`scales` in which no saved n-gram is 0, since that would drop it from the model."""
        return np.where((scales == 0) & self.weights.any(axis=1), np.float32(_BARELY), scales)

    def standardised(self, documents: sparse.csr_array) -> np.ndarray:
        """The weights at a size where these documents' votes weigh like all their n-grams."""
        size = np.linalg.norm(documents @ self.weights) / np.sqrt(documents.shape[0])
        return np.asarray(self.weights / (size or 1.0), np.float32)
