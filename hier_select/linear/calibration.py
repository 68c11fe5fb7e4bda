"""Calibrates held-out margins by Platt scaling: logits = gain * (margins + shift)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax

from ..data.tasks import Task
from ..runtime.ragged import owners_of, shares
from ..runtime.selection import counts_of, guided_top, lead, mean_vote, top
from .matrices import FEW_ROWS

# Gaussian priors, so that a handful of rows cannot undo or reverse what the solver learnt.
USUAL_GAIN = 3.0
_LOG_GAIN_DEVIATION = 1.0
_SHIFT_DEVIATION = 0.1
_COMMON_SHIFT_DEVIATION = 0.3

_GUIDE_QUANTILE = 0.4  # Most documents can then reach their guide, and few need to dilute much.
_GUIDE_SCALE_RANGE = (0.2, 3.0)

_FEW_POSITIVES = 30  # With fewer held-out positives, the threshold stays at 0.5.
_F1_TOLERANCE = 0.005
_THRESHOLD_RANGE = (0.05, 0.5)

# From logits to their summed loss and its gradient.
_Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Calibration(NamedTuple):
    """A fitted gain and shifts, which turn margins into logits."""

    gain: float
    shift: np.ndarray  # [labels]
    loss: float  # on the rows that it was fitted to

    def apply(self, margins: np.ndarray) -> np.ndarray:
        return self.gain * (margins + self.shift)


def _calibrate(margins: np.ndarray, loss_of: _Loss, freedom: float = 1) -> Calibration:
    """Fits a calibration by L-BFGS, with Gaussian priors.

    The parameters are the gain's logarithm, a shift common to all labels, and one for each.

    `freedom` multiplies the prior deviation of each label's own shift.
    """
    labels = margins.shape[1]
    means = np.array([np.log(USUAL_GAIN), 0.0] + [0.0] * labels)
    own_deviations = [_SHIFT_DEVIATION * freedom] * labels
    deviations = np.array([_LOG_GAIN_DEVIATION, _COMMON_SHIFT_DEVIATION, *own_deviations])

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        gain = np.exp(parameters[0])
        logits = gain * (margins + parameters[1] + parameters[2:])
        loss, gradients = loss_of(logits)
        shift_gradients = gain * gradients.sum(axis=0)
        gradient = np.concatenate(
            [[(gradients * logits).sum(), shift_gradients.sum()], shift_gradients]
        )
        z_scores = (parameters - means) / deviations
        return loss + z_scores @ z_scores / 2, gradient + z_scores / deviations

    bounds = [(-3, 5)] + [(None, None)] * (labels + 1)
    found = minimize(objective, means, jac=True, method="L-BFGS-B", bounds=bounds)
    return Calibration(float(np.exp(found.x[0])), found.x[1] + found.x[2:], float(found.fun))


def _class_loss(targets: np.ndarray, class_weights: np.ndarray) -> _Loss:
    """The weighted cross-entropy of a softmax. `targets` is one-hot."""
    row_weights = (targets @ class_weights)[:, None]

    def cross_entropy(logits: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax(logits, axis=1)
        loss = -(row_weights * targets * log_probabilities).sum()
        return loss, row_weights * (np.exp(log_probabilities) - targets)

    return cross_entropy


def _label_loss(targets: np.ndarray, class_weights: np.ndarray, known: np.ndarray | None) -> _Loss:
    cell_weights = np.where(targets, class_weights, 1.0) * (True if known is None else known)

    def cross_entropy(logits: np.ndarray) -> tuple[float, np.ndarray]:
        losses = np.logaddexp(0, logits) - targets * logits
        return (cell_weights * losses).sum(), cell_weights * (expit(logits) - targets)

    return cross_entropy


def loss_function(
    task: Task, targets: np.ndarray, class_weights: np.ndarray, known: np.ndarray | None = None
) -> _Loss:
    """The task's loss, as a function from logits to its value and gradient.

    `targets` is [rows, labels]: marks, or one column of standardised values.
    """
    if task.several_labels:
        return _label_loss(targets, class_weights, known)
    if task.has_classes:
        return _class_loss(targets, class_weights)
    return lambda values: (np.square(values - targets).sum(), 2 * (values - targets))


def calibrate_classes(
    margins: np.ndarray, targets: np.ndarray, class_weights: np.ndarray
) -> Calibration:
    """Calibrates margins for one class a document."""
    # With few rows, the shifts of classes of equal size and weight would only be noise.
    is_even = len(targets) < FEW_ROWS and np.ptp(targets.sum(axis=0) * class_weights) == 0
    return _calibrate(margins, _class_loss(targets, class_weights), 0.01 if is_even else 1)


def calibrate_labels(
    margins: np.ndarray,
    targets: np.ndarray,
    class_weights: np.ndarray,
    known: np.ndarray | None = None,
) -> Calibration:
    """Calibrates margins for several labels a document."""
    return _calibrate(margins, _label_loss(targets, class_weights, known))


def calibrate_values(margins: np.ndarray, targets: np.ndarray) -> Calibration:
    """Calibrates predicted values by least squares, with a prior of no change.

    `targets` are standardised.
    """
    spread = margins - margins.mean()
    gain = float(((spread * targets).sum() + 1) / ((spread**2).sum() + 1))
    gain = max(gain, 0.1)
    shift = (targets / gain - margins).sum(axis=0) / (len(targets) + 1)
    loss = ((gain * (margins + shift) - targets) ** 2).sum()
    return Calibration(gain, shift, float(loss))


def calibrate(
    task: Task,
    margins: np.ndarray,
    targets: np.ndarray,
    class_weights: np.ndarray,
    known: np.ndarray | None = None,
) -> Calibration:
    """Fits the gain and the shifts. With several labels, only the `known` cells count."""
    if task.several_labels:
        return calibrate_labels(margins, targets, class_weights, known)
    if task.has_classes:
        return calibrate_classes(margins, targets, class_weights)
    return calibrate_values(margins, targets)


def _best_mean(votes: np.ndarray, guide: np.ndarray, lengths: np.ndarray, k: float) -> np.ndarray:
    """The mean of each document's `k` best votes for the answer of its `guide`."""
    answers = guide.argmax(axis=1)[owners_of(lengths)]
    best = top(votes[np.arange(len(votes)), answers], lengths, k)
    return mean_vote(votes, shares(best, lengths), lengths)


def _usual_ratio(logits: np.ndarray, guide: np.ndarray) -> float:
    answers = guide.argmax(axis=1)
    ratios = lead(logits, answers) / lead(guide, answers).clip(min=1e-6)
    return float(np.float32(np.clip(np.quantile(ratios, _GUIDE_QUANTILE), *_GUIDE_SCALE_RANGE)))


def guide_scale(votes: np.ndarray, guide: np.ndarray, lengths: np.ndarray, k: float) -> float:
    """How sure a document's `k` best votes usually are, as a multiple of its margins `guide`."""
    return _usual_ratio(_best_mean(votes, guide, lengths, k), guide)


def guide_scale_and_offset(
    margins: np.ndarray, biases: np.ndarray, guide: np.ndarray, lengths: np.ndarray, k: float
) -> tuple[float, np.ndarray]:
    """The settings with which `margins + scale * biases + offset` best follow `scale * guide`.

    One class may show in single sentences, and another only in whole documents. The offset evens
    that out, so that the sentences can reach the guide whichever class is the answer.
    """
    best, answers = _best_mean(margins, guide, lengths, k), guide.argmax(axis=1)
    row_weights = 1 / np.bincount(answers)[answers].clip(min=_FEW_POSITIVES)
    scale = _usual_ratio(best + biases, guide)
    for _ in range(3):
        offset = np.average(scale * (guide - biases) - best, axis=0, weights=row_weights)
        scale = _usual_ratio(best + scale * biases + offset, guide)
    return scale, offset


def guided_logits(
    votes: np.ndarray, guide: np.ndarray, lengths: np.ndarray, k: float
) -> np.ndarray:
    """The mean of the votes that `guided_top` selects. `guide` has been multiplied by its scale."""
    selected = guided_top(votes, guide, lengths, counts_of(k, lengths))
    return mean_vote(votes, shares(selected, lengths), lengths)


def best_gain(
    task: Task,
    logits_at: Callable[[float], np.ndarray],
    targets: np.ndarray,
    class_weights: np.ndarray,
) -> float:
    """The factor for a neural model's votes that gives the lowest loss. Its prior is around 1."""
    loss_of = loss_function(task, targets, class_weights)

    def objective(log_gain: float) -> float:
        loss, _ = loss_of(logits_at(np.exp(log_gain)))
        return loss + (log_gain / _LOG_GAIN_DEVIATION) ** 2 / 2

    return float(np.exp(minimize_scalar(objective, bounds=(-5, 5)).x))


def best_threshold(logits: np.ndarray, targets: np.ndarray) -> float:
    """The probability threshold, shared by all labels, that gives the best micro F1."""
    if targets.sum() < _FEW_POSITIVES:
        return 0.5
    order = np.argsort(-logits, axis=None)
    true_positives = np.cumsum(targets.ravel()[order])
    given = np.arange(1, len(order) + 1)
    f1 = 2 * true_positives / (given + targets.sum())
    # The middle of the plateau is steadier than the place where these rows happen to peak.
    plateau = logits.ravel()[order][f1 >= f1.max() - _F1_TOLERANCE]
    return float(np.clip(expit(np.median(plateau)), *_THRESHOLD_RANGE))
