"""Fits a linear head on a frozen encoder's vectors, beside the logits of the n-grams.

The n-grams' selections and logits must be out of fold. On its own training rows an n-gram model is
nearly always right, so a head that was fitted there would learn to add nothing.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ..data.tasks import Task
from ..runtime.linear_engines import shortlist_ranking
from ..runtime.ngram_engine import NgramWeights
from ..runtime.ragged import shares, sums
from ..runtime.selection import in_any, mean_vote, top
from .calibration import USUAL_GAIN, calibrate, guide_scale, guided_logits, loss_function
from .fit import LinearProblem
from .matrices import FEW_ROWS, held_out_masks
from .search import CrossValidation

HEAD_ROWS = 10_000  # More rows would cost the encoder's time, and barely improve the head.
# The prior variances of a weight that are tried, for vectors whose mean squared norm is 1.
_VARIANCES = (0.3, 1.0, 3.0, 10.0, 30.0)
_FEW_ROWS_VARIANCE = 3.0
_MAX_ITERATIONS = 60


class HeadRows(NamedTuple):
    """A head's training rows. Each has one vector or several, which are averaged by `shares`."""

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
    """A linear layer whose output is added to the n-grams' scaled logits.

    logits = gain * the n-grams' logits + the mean of (vectors - centre) @ weights + bias
    """

    gain: float
    centre: np.ndarray  # [d]
    weights: np.ndarray  # [d, labels]
    bias: np.ndarray  # [labels]

    def logits(self, rows: HeadRows) -> np.ndarray:
        outputs = rows.vectors @ self.weights - self.centre @ self.weights
        return self.gain * rows.ngram_logits + sums(outputs * rows.shares, rows.lengths) + self.bias


def _fit(task: Task, rows: HeadRows, class_weights: np.ndarray, variance: float) -> Head:
    """Fits a head by L-BFGS, with Gaussian priors on the gain's logarithm, bias and weights."""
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
    """Fits a head to all rows, with the penalty that cross-validation chooses.

    It also returns some folds' rows, each with the head that was fitted to the others.
    """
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


def add_shortlist(
    problem: LinearProblem,
    size: int,
    ngrams: NgramWeights,
    held_out: CrossValidation,
    all_lengths: np.ndarray,
    all_targets: np.ndarray,
    all_known: np.ndarray,
    embed: Callable[[np.ndarray], np.ndarray],
) -> tuple[NgramWeights, CrossValidation]:
    """Adds the embeddings of shortlisted sentences to a fitted n-gram model, and calibrates it.

    `embed` gives the vectors of the training sentences that have these numbers.
    """
    assert held_out.votes is not None
    assert held_out.sentence_scores is not None
    task, is_held = problem.task, held_out.folds >= 0
    targets, scores = all_targets[is_held], held_out.sentence_scores
    known = all_known[is_held]
    listed = in_any(top(scores, all_lengths[is_held], size))
    vectors = embed(np.flatnonzero(np.repeat(is_held, all_lengths))[listed])
    votes, lengths = held_out.votes[listed], sums(listed.astype(int), all_lengths[is_held])

    # The head learns from what decides the answer: a label's own sentences, or the whole shortlist.
    deciding = top(scores[listed], lengths, problem.deciding_k if task.several_labels else size)
    weights = shares(deciding, lengths).reshape(len(votes), -1)
    rows = HeadRows(mean_vote(votes, weights, lengths), targets, vectors, weights, lengths, known)
    head, fold_heads = fit_head(task, rows, problem.class_weights, held_out.folds[is_held])

    # The embeddings change which sentences are selected, so the logits are calibrated again.
    mixed, is_scored = np.zeros_like(votes), np.zeros(len(targets), bool)
    for mask, own in fold_heads:
        rows_of_fold = np.repeat(mask, lengths)
        of_vectors = (vectors[rows_of_fold] - own.centre) @ own.weights + own.bias
        mixed[rows_of_fold] = own.gain * votes[rows_of_fold] + of_vectors
        is_scored |= mask
    mixed, sizes = mixed[np.repeat(is_scored, lengths)], lengths[is_scored]
    no_bias, everything = np.zeros(mixed.shape[1]), np.ones(len(mixed), bool)
    _, ranking, guide = shortlist_ranking(task, mixed, no_bias, no_bias, everything, sizes)
    scale = None
    if problem.is_guided and guide is not None:
        scale = guide_scale(mixed, guide, sizes, problem.k)
        logits = guided_logits(mixed, scale * guide, sizes, problem.k)
    else:
        logits = mean_vote(mixed, shares(top(ranking, sizes, problem.deciding_k), sizes), sizes)
    unit = USUAL_GAIN if task.has_classes else 1.0  # `calibrate` expects an SVM's margins.
    margins = logits / unit
    found = calibrate(task, margins, targets[is_scored], problem.class_weights, known[is_scored])

    model = ngrams.rescaled(head.gain, head.bias)
    guide_bias = model.bias if task.has_classes else np.zeros_like(model.bias)
    model = replace(
        model, dense_centre=head.centre, dense_weights=head.weights, document_bias=guide_bias
    )
    model = model.rescaled(found.gain / unit, found.gain * found.shift)
    if scale is not None:  # The guide is shifted with the votes, so that the selection stays.
        shift = found.gain * found.shift / scale
        model = replace(model, document_bias=(model.document_bias + shift).astype(np.float32))
    return model, replace(held_out.with_logits(is_scored, found.apply(margins)), guide_scale=scale)
