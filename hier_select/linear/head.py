"""Fits a linear head on a frozen encoder's vectors, beside the logits of the n-grams.

The n-grams' selections and logits must be out of fold. On its own training rows an n-gram model is
nearly always right, so a head that was fitted there would learn to add nothing.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ..data.tasks import Task
from ..runtime.ragged import sums
from .calibration import loss_function
from .matrices import FEW_ROWS, held_out_masks

HEAD_ROWS = 10_000  # More rows would cost the encoder's time, and barely improve the head.
# The prior variances of a weight that are tried, for vectors whose mean squared norm is 1.
_VARIANCES = (0.3, 1.0, 3.0, 10.0, 30.0)
_FEW_ROWS_VARIANCE = 3.0
_MAX_ITERATIONS = 60


class HeadRows(NamedTuple):
    """Each row has one vector or several, whose outputs are averaged by `shares`."""

    ngram_logits: np.ndarray  # [rows, labels]
    targets: np.ndarray  # [rows, labels]: booleans, or one column of standardised values
    vectors: np.ndarray  # [vectors, d]
    shares: np.ndarray  # [vectors, 1], or [vectors, labels]
    lengths: np.ndarray  # Each row's number of vectors.
    known: np.ndarray | None = None  # [rows, labels]: which were answered. None means all.

    def take(self, wanted: np.ndarray) -> "HeadRows":
        own = np.repeat(wanted, self.lengths)
        parts = (self.vectors[own], self.shares[own], self.lengths[wanted])
        known = None if self.known is None else self.known[wanted]
        return HeadRows(self.ngram_logits[wanted], self.targets[wanted], *parts, known)


class Head(NamedTuple):
    """logits = gain * the n-grams' logits + the mean of (vectors - centre) @ weights + bias"""

    gain: float
    centre: np.ndarray  # [d]
    weights: np.ndarray  # [d, labels]
    bias: np.ndarray  # [labels]

    def logits(self, rows: HeadRows) -> np.ndarray:
        outputs = rows.vectors @ self.weights - self.centre @ self.weights
        return self.gain * rows.ngram_logits + sums(outputs * rows.shares, rows.lengths) + self.bias


def _fit(task: Task, rows: HeadRows, class_weights: np.ndarray, variance: float) -> Head:
    """L-BFGS, with Gaussian priors on the gain's logarithm, the bias and the weights."""
    loss_of, labels = (
        loss_function(task, rows.targets, class_weights, rows.known),
        rows.targets.shape[1],
    )
    centre = rows.vectors.mean(axis=0)
    centred = rows.vectors - centre
    deviation = np.sqrt(variance / max(np.square(centred).sum(axis=1).mean(), 1e-12))

    def head_of(parameters: np.ndarray) -> Head:
        bias, weights = np.split(parameters[1:].astype(np.float32), [labels])
        weights = weights.reshape(-1, labels) * np.float32(deviation)
        return Head(float(np.exp(parameters[0])), centre, weights, bias)

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        head = head_of(parameters)
        loss, by_logit = loss_of(head.logits(rows).astype(np.float64))
        by_output = np.repeat(by_logit.astype(np.float32), rows.lengths, axis=0) * rows.shares
        by_gain = head.gain * (by_logit * rows.ngram_logits).sum()
        by_weight = deviation * (centred.T @ by_output).ravel()
        gradient = np.concatenate([[by_gain], by_logit.sum(axis=0), by_weight])
        return loss + parameters @ parameters / 2, gradient + parameters

    start = np.zeros(1 + labels + len(centre) * labels)
    options = {"maxiter": _MAX_ITERATIONS}
    return head_of(minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)


def fit_head(
    task: Task, rows: HeadRows, class_weights: np.ndarray, folds: np.ndarray
) -> tuple[Head, list[tuple[np.ndarray, Head]]]:
    """The head of all rows. It also returns some folds' rows, each with the head of the others."""
    masks, best_loss, best = list(held_out_masks(folds)), np.inf, None
    for variance in _VARIANCES if len(folds) >= FEW_ROWS else [_FEW_ROWS_VARIANCE]:
        heads, loss = [], 0.0
        for mask in masks:
            heads.append(_fit(task, rows.take(~mask), class_weights, variance))
            held = rows.take(mask)
            loss += loss_function(task, held.targets, class_weights, held.known)(
                heads[-1].logits(held)
            )[0]
        if loss >= best_loss:
            break
        best_loss, best = loss, (variance, heads)
    assert best is not None
    return _fit(task, rows, class_weights, best[0]), list(zip(masks, best[1], strict=True))
