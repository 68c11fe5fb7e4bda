"""Fits one linear function with liblinear, and picks the rows that a rare label's fit needs.

scikit-learn takes a second to import, and a fit from label names needs none of it. So the functions
import it.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from .features import with_values

if TYPE_CHECKING:
    from sklearn.svm import LinearSVC, LinearSVR

    Solver: TypeAlias = LinearSVC | LinearSVR

_MAX_SOLVER_VALUES = 35_000_000  # The solver and its copies take about 32 bytes for each.
_LIBLINEAR_LOCK = threading.Lock()
# A fit gets the positive rows, the highest-scored rows, and an even sample of the others.
HARD_ROWS = 500
_HARD_ROWS_A_POSITIVE = 4
_SAMPLED_ROWS = 200


@contextmanager
def using_liblinear() -> Iterator[None]:
    """Holds the lock that every fit needs, since liblinear has one random generator a process."""
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning

    with (
        _LIBLINEAR_LOCK,
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        yield


class Features(NamedTuple):
    """The rows to fit: sparse n-gram features, and perhaps dense ones."""

    ngrams: sparse.csr_array
    dense: np.ndarray

    def take(self, rows: np.ndarray) -> "Features":
        return Features(self.ngrams[rows], self.dense[rows])

    def averaged(self, averager: sparse.csr_array) -> "Features":
        return Features(averager @ self.ngrams, averager @ self.dense)


class LinearWeights(NamedTuple):
    """One label's linear function."""

    weights: np.ndarray
    dense_weights: np.ndarray
    bias: float

    def margins(self, rows: Features) -> np.ndarray:
        return rows.ngrams @ self.weights + rows.dense @ self.dense_weights + self.bias

    def negated(self) -> "LinearWeights":
        return LinearWeights(-self.weights, -self.dense_weights, -self.bias)


def make_solver(C: float, seed: int, class_weights: tuple[float, float] | None) -> "Solver":
    """A linear SVM, or without `class_weights` a regressor.

    `class_weights` are those of the negative and of the positive rows.
    """
    from sklearn.svm import LinearSVC, LinearSVR

    # Held-out accuracy settles long before the solver's own default tolerance is met.
    shared = {"C": C, "dual": True, "tol": 0.03, "max_iter": 100, "random_state": seed}
    if class_weights is None:
        return LinearSVR(loss="squared_epsilon_insensitive", **shared)
    return LinearSVC(class_weight=dict(zip((False, True), class_weights, strict=True)), **shared)


def average(parts: list[LinearWeights], shares: list[float] | None = None) -> LinearWeights:
    """The weighted mean of linear functions."""
    factors = np.array(shares or [1 / len(parts)] * len(parts), np.float32)
    weights, dense_weights, bias = (
        np.einsum("i,i...", factors, field) for field in zip(*parts, strict=True)
    )
    return LinearWeights(weights, dense_weights, float(bias))


def _solve_at_once(
    solver: "Solver",
    rows: Features,
    target: np.ndarray,
    feature_scales: np.ndarray,
    dense_scale: float,
) -> LinearWeights:
    """Fits on scaled features. A larger scale means a smaller penalty on that weight."""
    values = feature_scales.take(rows.ngrams.indices)
    values *= rows.ngrams.data
    # Rows of about unit norm give C the same meaning on every corpus.
    typical_norm = np.sqrt(np.square(values).sum() / len(target)) or 1.0
    values /= typical_norm
    # liblinear takes float64, and scipy's own conversion would also sort every row.
    features = with_values(rows.ngrams, values.astype(np.float64))
    if rows.dense.shape[1]:
        dense = sparse.csr_array(rows.dense * dense_scale)
        features = sparse.hstack([features, dense], format="csr")

    with using_liblinear():
        solver.fit(features, target)
    weights, dense_weights = np.split(solver.coef_.ravel(), [len(feature_scales)])
    return LinearWeights(
        (weights * feature_scales / typical_norm).astype(np.float32),
        (dense_weights * dense_scale).astype(np.float32),
        float(solver.intercept_[0]),
    )


def solve(
    solver: "Solver",
    rows: Features,
    target: np.ndarray,
    feature_scales: np.ndarray,
    dense_scale: float,
) -> LinearWeights:
    """Fits one linear function.

    A very large corpus is fitted in parts, whose weights are averaged, to bound the memory.
    """
    if (target == target[:1]).all():
        constant = 2.0 * target.any() - 1 if target.dtype == bool else target[0]
        zeros = np.zeros(len(feature_scales), np.float32), np.zeros(rows.dense.shape[1], np.float32)
        return LinearWeights(*zeros, float(constant))
    parts = 1 + rows.ngrams.nnz // _MAX_SOLVER_VALUES
    if target.dtype == bool:  # Every part needs a row of each class.
        parts = min(parts, target.sum(), (~target).sum())
    if parts == 1:
        return _solve_at_once(solver, rows, target, feature_scales, dense_scale)
    solver = copy(solver).set_params(C=solver.C * parts)  # This keeps the penalty per row.
    by_target = np.argsort(target, kind="stable")
    fitted = []
    for part in range(parts):
        own = by_target[part::parts]
        fitted.append(
            _solve_at_once(solver, rows.take(own), target[own], feature_scales, dense_scale)
        )
    return average(fitted)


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
    """The numbers of the rows that are worth fitting, given a first guess of their `scores`.

    This is hard negative mining. Most rows are far on the right side of a rare label's margin,
    where they do not affect an SVM.
    """
    if not is_rare(target):
        return np.arange(len(target))
    kept, count = target.copy(), _hard_count(target)
    kept[np.argpartition(-scores, count)[:count]] = True
    kept[:: len(target) // _SAMPLED_ROWS] = True
    return np.flatnonzero(kept)
