"""Chooses the settings and the calibration on held-out rows, then fits on every row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .calibration import (
    Calibration,
    best_threshold,
    calibrate_classes,
    calibrate_labels,
    calibrate_values,
    fair_shift,
)
from .corpus import ENOUGH_HELD_OUT_ROWS, Corpus
from .linear import Problem, Weighting, fit_linear
from .model import NgramModel, context_scores, mean_of_top, strict_scores


@dataclass(frozen=True)
class Fitted:
    model: NgramModel
    weighting: Weighting
    folds: np.ndarray  # the fold that held out each row; -1 for some, where there are thousands
    held_out_logits: np.ndarray  # each row's, from a model that was fitted without it


class _HeldOut(NamedTuple):
    """What uncalibrated models said of documents that they had not seen."""

    rows: np.ndarray
    lengths: np.ndarray
    evidence: np.ndarray  # [sentences, labels]
    verdicts: np.ndarray  # [documents, labels]
    biases: np.ndarray  # [documents, labels], as each fold has its own


class _Trial(NamedTuple):
    weighting: Weighting
    verdict_shift: np.ndarray
    calibration: Calibration
    rows: np.ndarray
    logits: np.ndarray


def _predict_fold(
    problem: Problem,
    weightings: Sequence[Weighting],
    corpus: Corpus,
    targets: np.ndarray,
    mask: np.ndarray,
) -> list[_HeldOut]:
    seen, unseen = corpus.take(~mask), corpus.take(mask)
    rows = np.flatnonzero(mask)
    results = []
    for weighting in weightings:
        model = fit_linear(problem, weighting, seen, targets[~mask])
        biases = np.tile(model.bias, (len(rows), 1))
        results.append(
            _HeldOut(rows, unseen.lengths, model.evidence(unseen), model.verdicts(unseen), biases)
        )
    return results


def _join(folds: Sequence[_HeldOut]) -> _HeldOut:
    return _HeldOut(*[np.concatenate(field) for field in zip(*folds, strict=True)])


def _try(problem: Problem, weighting: Weighting, held: _HeldOut, targets: np.ndarray) -> _Trial:
    """Selects sentences as the finished model would, and calibrates their mean vote."""
    verdict_shift = np.zeros(targets.shape[1])
    if problem.kind == "labels":
        scores = held.evidence
    elif problem.strict:
        scores = strict_scores(problem.kind, held.evidence)
    else:
        if problem.kind == "classes":
            verdict_shift = fair_shift(held.verdicts, targets, problem.class_weights)
        verdicts = held.verdicts + verdict_shift
        scores = context_scores(problem.kind, held.evidence, verdicts, held.lengths)
    margins = mean_of_top(held.evidence, scores, held.lengths, problem.k) + held.biases

    if problem.kind == "classes":
        calibration = calibrate_classes(margins, targets, problem.class_weights)
    elif problem.kind == "labels":
        calibration = calibrate_labels(margins, targets, problem.class_weights)
    else:
        calibration = calibrate_values(margins, targets)
    return _Trial(weighting, verdict_shift, calibration, held.rows, calibration.apply(margins))


def _handicapped_loss(trial: _Trial) -> float:
    # The loss tells weightings apart on far fewer rows than accuracy does.
    loss = trial.calibration.loss / len(trial.rows)
    if len(trial.rows) < ENOUGH_HELD_OUT_ROWS:
        return loss
    return loss - trial.weighting.head_start


def rescale(model: NgramModel, gain: float, offset: np.ndarray | float) -> NgramModel:
    """The model that selects the same sentences, and whose votes are gain * votes + offset."""
    return replace(
        model,
        weights=model.weights * np.float32(gain),
        dense_weights=model.dense_weights * np.float32(gain),
        bias=(model.bias * gain + offset).astype(np.float32),
        verdict_bias=(model.verdict_bias * gain).astype(np.float32),
    )


def search(
    problem: Problem,
    weightings: Sequence[Weighting],
    corpus: Corpus,
    targets: np.ndarray,
    masks: Sequence[np.ndarray],
) -> Fitted:
    """Fits with the best of `weightings`. `masks` mark the rows that each fold holds out."""
    folds = [_predict_fold(problem, weightings, corpus, targets, mask) for mask in masks]
    trials = []
    for number, weighting in enumerate(weightings):
        held = _join([fold[number] for fold in folds])
        trials.append(_try(problem, weighting, held, targets[held.rows]))
    best = min(trials, key=_handicapped_loss)

    model = fit_linear(problem, best.weighting, corpus, targets).without_unused_ngrams()
    model = replace(model, verdict_bias=model.verdict_bias + best.verdict_shift)
    gain, shift, _ = best.calibration
    model = rescale(model, gain, gain * shift)
    if problem.kind == "labels":
        model = replace(model, threshold=best_threshold(best.logits, targets[best.rows]))
    fold_numbers = np.select(list(masks), range(len(masks)), default=-1)
    return Fitted(model, best.weighting, fold_numbers, best.logits[np.argsort(best.rows)])
