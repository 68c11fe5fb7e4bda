"""One linear function, fitted by liblinear."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC, LinearSVR

from .features import with_values

_MAX_SOLVER_VALUES = 35_000_000  # The solver and its copies take about 32 bytes for each.


class Rows(NamedTuple):
    ngrams: sparse.csr_array
    dense: np.ndarray

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.ngrams[rows], self.dense[rows])

    def averaged(self, averager: sparse.csr_array) -> "Rows":
        return Rows(averager @ self.ngrams, averager @ self.dense)


class Line(NamedTuple):
    """One label's linear function."""

    weights: np.ndarray
    dense_weights: np.ndarray
    bias: float

    def at(self, rows: Rows) -> np.ndarray:
        return rows.ngrams @ self.weights + rows.dense @ self.dense_weights + self.bias

    def opposite(self) -> "Line":
        return Line(-self.weights, -self.dense_weights, -self.bias)


def make_solver(
    cost: float, seed: int, class_weights: tuple[float, float] | None
) -> LinearSVC | LinearSVR:
    """`class_weights` are the negative and the positive rows'. Without them, it fits values."""
    # Held-out accuracy settles long before the solver's own default tolerance is met.
    shared = {"C": cost, "dual": True, "tol": 0.03, "max_iter": 100, "random_state": seed}
    if class_weights is None:
        return LinearSVR(loss="squared_epsilon_insensitive", **shared)
    return LinearSVC(class_weight=dict(zip((False, True), class_weights, strict=True)), **shared)


def mean_line(lines: list[Line], shares: list[float] | None = None) -> Line:
    factors = np.array(shares or [1 / len(lines)] * len(lines), np.float32)
    weights, dense_weights, bias = (factors @ np.stack(part) for part in zip(*lines, strict=True))
    return Line(weights, dense_weights, float(bias))


def _solve_at_once(
    solver: LinearSVC | LinearSVR,
    rows: Rows,
    target: np.ndarray,
    emphasis: np.ndarray,
    dense_scale: float,
) -> Line:
    """Fits on features stretched by `emphasis`, which eases the penalty on their weights."""
    values = emphasis[rows.ngrams.indices]
    values *= rows.ngrams.data
    # Rows of about unit length give the cost the same meaning on every corpus.
    typical_length = np.sqrt(values @ values / len(target)) or 1.0
    values /= typical_length
    features = with_values(rows.ngrams, values)
    if np.count_nonzero(values) < len(values) / 2:
        features = features.copy()
        features.eliminate_zeros()
    if rows.dense.shape[1]:
        dense = sparse.csr_array(rows.dense * dense_scale)
        features = sparse.hstack([features, dense], format="csr")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        solver.fit(features, target)
    weights, dense_weights = np.split(solver.coef_.ravel(), [len(emphasis)])
    return Line(
        (weights * emphasis / typical_length).astype(np.float32),
        (dense_weights * dense_scale).astype(np.float32),
        float(solver.intercept_[0]),
    )


def solve(
    solver: LinearSVC | LinearSVR,
    rows: Rows,
    target: np.ndarray,
    emphasis: np.ndarray,
    dense_scale: float,
) -> Line:
    """A very large corpus is fitted in parts, whose lines are averaged, to bound the memory."""
    if (target == target[0]).all():
        constant = 2.0 * target[0] - 1 if target.dtype == bool else target[0]
        nothing = np.zeros(len(emphasis), np.float32), np.zeros(rows.dense.shape[1], np.float32)
        return Line(*nothing, float(constant))
    parts = 1 + rows.ngrams.nnz // _MAX_SOLVER_VALUES
    if target.dtype == bool:  # Every part needs a row from each side.
        parts = min(parts, target.sum(), (~target).sum())
    if parts == 1:
        return _solve_at_once(solver, rows, target, emphasis, dense_scale)
    solver = clone(solver).set_params(C=solver.C * parts)  # The penalty stays the whole's.
    by_target = np.argsort(target, kind="stable")
    lines = []
    for part in range(parts):
        dealt = by_target[part::parts]
        lines.append(_solve_at_once(solver, rows.take(dealt), target[dealt], emphasis, dense_scale))
    return mean_line(lines)
