"""Fits a correction to given margins, with an L2 penalty, for all labels at once.

It minimises `C * sum(loss(offsets + rows @ weights + bias)) + |weights, bias|² / 2` by Newton's
method with conjugate gradients. liblinear cannot do this, since it takes no offsets.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .features import FeatureRows, Linear

SVM_C = 1.0  # scikit-learn's default, for features of about the same norm.
UNCALIBRATED_GAIN = 3.0  # From an SVM's margins to logits. Calibration starts from this too.
# The fit stops short of the optimum, since accuracy settles long before the weights do.
_NEWTON_STEPS = 6
_CONJUGATE_GRADIENT_STEPS = 6
_MAX_HALVINGS = 8  # A step is then below 1% of its first size.
_TINY = np.float32(1e-20)  # It avoids 0 / 0 for a label that is already at its optimum.


class LossTerms(NamedTuple):
    """A loss and its first two derivatives by the margins. Each is [rows, labels]."""

    value: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray


Loss = Callable[[np.ndarray], LossTerms]


def squared_hinge(signs: np.ndarray) -> Loss:
    """An SVM's loss. A sign is 1 for a positive, -1 for a negative, and 0 where it is not known."""
    signs = signs.astype(np.float32)
    known = np.abs(signs)

    def loss(margins: np.ndarray) -> LossTerms:
        gaps = np.maximum(known - signs * margins, 0)
        return LossTerms(gaps**2 / 2, -signs * gaps, np.sign(gaps))

    return loss


def squared_error(targets: np.ndarray) -> Loss:
    def loss(values: np.ndarray) -> LossTerms:
        errors = values - targets.astype(np.float32)
        return LossTerms(errors**2 / 2, errors, np.ones_like(errors))

    return loss


def logistic(targets: np.ndarray) -> Loss:
    """Binary cross-entropy. `targets` are probabilities."""
    targets = targets.astype(np.float32)

    def loss(logits: np.ndarray) -> LossTerms:
        predicted = expit(logits)
        values = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))) - targets * logits
        return LossTerms(values, predicted - targets, predicted * (1 - predicted))

    return loss


def _newton_step(rows: FeatureRows, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    step, residual = np.zeros_like(gradient), -gradient
    direction, size = residual, np.square(residual).sum(axis=0)
    for _ in range(_CONJUGATE_GRADIENT_STEPS):
        product = direction + rows.weighted_sums(curvature * rows.times(direction))
        length = size / ((direction * product).sum(axis=0) + _TINY)
        step += length * direction
        residual = residual - length * product
        size, last_size = np.square(residual).sum(axis=0), size
        direction = residual + size / (last_size + _TINY) * direction
    return step


def fit_correction(
    rows: FeatureRows, offsets: np.ndarray, loss: Loss, C: float, bias_scale: float = 0.0
) -> Linear:
    """Fit what to add to `offsets`. `bias_scale` is the constant feature, and 0 fits no bias."""
    constant = np.full((len(rows), 1), bias_scale, np.float32)
    rows = FeatureRows(np.hstack([constant, rows.dense]), rows.ngrams)
    margins = offsets.astype(np.float32)
    weights = np.zeros((len(rows.mean), margins.shape[1]), np.float32)

    def objective(terms: LossTerms, weights: np.ndarray) -> np.ndarray:
        return C * terms.value.sum(axis=0) + np.square(weights).sum(axis=0) / 2

    terms = loss(margins)
    for _ in range(_NEWTON_STEPS):
        gradient = weights + C * rows.weighted_sums(terms.slope)
        step = _newton_step(rows, gradient, C * terms.curvature)
        change, before = rows.times(step), objective(terms, weights)
        for _ in range(_MAX_HALVINGS):
            terms = loss(margins + change)
            # The tolerance keeps rounding errors from counting as a rise.
            is_worse = objective(terms, weights + step) > before * 1.0001
            if not is_worse.any():
                break
            step[:, is_worse] /= 2
            change[:, is_worse] /= 2
        weights, margins = weights + step, margins + change
    return Linear(weights[1:], weights[0] * np.float32(bias_scale))


def svm_correction(rows: FeatureRows, prior: Linear, signs: np.ndarray) -> Linear:
    """The smallest change to `prior` that separates the rows. It grows as rows are added."""
    return fit_correction(rows, rows.margins(prior), squared_hinge(signs), SVM_C)
