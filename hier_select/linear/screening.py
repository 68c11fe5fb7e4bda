"""Hard negative mining, which makes the fit of a rare label smaller.

Most rows are far on the right side of such a label's margin, where they do not affect an SVM.
"""

import numpy as np
from scipy import sparse

# A fit gets the positive rows, the highest-scored rows, and an even sample of the others.
HARD_ROWS = 500
_HARD_ROWS_A_POSITIVE = 4
_SAMPLED_ROWS = 200


def _hard_count(target: np.ndarray) -> int:
    return HARD_ROWS + _HARD_ROWS_A_POSITIVE * int(target.sum())


def is_rare(target: np.ndarray) -> bool:
    """Whether a fit of this label can leave out any rows."""
    return _hard_count(target) < len(target)


def centroid_scores(rows: sparse.csr_array, target: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """A first guess: each row's similarity to the positive rows' mean, less the mean of all."""
    contrast = (target / max(target.sum(), 1) - 1 / len(target)).astype(np.float32)
    return np.asarray(rows @ ((contrast @ rows) * scales**2))


def hard_rows(target: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The numbers of the rows that are worth fitting, given a first guess of their `scores`."""
    if not is_rare(target):
        return np.arange(len(target))
    kept, count = target.copy(), _hard_count(target)
    kept[np.argpartition(-scores, count)[:count]] = True
    kept[:: len(target) // _SAMPLED_ROWS] = True
    return np.flatnonzero(kept)
