"""`model.init_from`: a saved model's votes become features of the new fit.

They are linear in the same n-grams, so they can be added to the new weights afterwards. The solver
decides how much they count, and the labels do not have to be the same.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

_SMALLEST_SCALE = 1e-3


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

    def nonzero_scales(self, scales: np.ndarray) -> np.ndarray:
        """Raises the scale of each saved n-gram above 0, so that the new model keeps it."""
        return np.where(
            (scales == 0) & self.weights.any(axis=1), np.float32(_SMALLEST_SCALE), scales
        )

    def standardised(self, documents: sparse.csr_array) -> np.ndarray:
        """The weights, scaled so that these documents' votes have a norm of about 1."""
        size = np.linalg.norm(documents @ self.weights) / np.sqrt(documents.shape[0])
        return np.asarray(self.weights / (size or 1.0), np.float32)
