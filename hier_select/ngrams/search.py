"""Chooses the settings and the calibration on held-out rows, then fits on every row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .calibration import Calibration, best_threshold, calibrate, fair_shift
from .corpus import ENOUGH_HELD_OUT_ROWS, Corpus
from .evidence import top_hits
from .linear import Problem, Weighting, fit_linear
from .model import NgramModel, mean_of_top
from .ranking import context_scores, strict_scores


@dataclass(frozen=True)
class Fitted:
    model: NgramModel
    weighting: Weighting
    folds: np.ndarray  # the fold that held out each row; -1 for some, where there are thousands
    held_out_logits: np.ndarray  # each row's, from a model that was fitted without it
    evidence_precision: float | None  # at 1, of the held-out rows that have gold


_Setting = tuple[Weighting, int]  # and which of `fit_linear`'s models


class _HeldOut(NamedTuple):
    """What uncalibrated models said of documents that they had not seen."""

    rows: np.ndarray
    lengths: np.ndarray
    evidence: np.ndarray  # [sentences, labels]
    verdicts: np.ndarray  # [documents, labels]
    biases: np.ndarray  # [documents, labels], as each fold has its own
    marks: np.ndarray  # [sentences, labels], or no columns


class _Trial(NamedTuple):
    setting: _Setting
    verdict_shift: np.ndarray
    calibration: Calibration
    rows: np.ndarray
    logits: np.ndarray
    evidence_precision: float | None


def _predict_fold(
    problem: Problem,
    weightings: Sequence[Weighting],
    corpus: Corpus,
    targets: np.ndarray,
    mask: np.ndarray,
) -> dict[_Setting, _HeldOut]:
    seen, unseen = corpus.take(~mask), corpus.take(mask)
    rows = np.flatnonzero(mask)
    results = {}
    for weighting in weightings:
        for number, model in enumerate(fit_linear(problem, weighting, seen, targets[~mask])):
            biases = np.tile(model.bias, (len(rows), 1))
            evidence, verdicts = model.evidence(unseen), model.verdicts(unseen)
            marks = evidence[:, :0] if unseen.marks is None else unseen.marks
            held = _HeldOut(rows, unseen.lengths, evidence, verdicts, biases, marks)
            results[weighting, number] = held
    return results


def _join(folds: Sequence[_HeldOut]) -> _HeldOut:
    return _HeldOut(*[np.concatenate(field) for field in zip(*folds, strict=True)])


def _try(problem: Problem, setting: _Setting, held: _HeldOut, targets: np.ndarray) -> _Trial:
    """Selects sentences as the finished model would, and calibrates their mean vote."""
    verdict_shift = np.zeros(targets.shape[1])
    if problem.kind == "labels":
        scores = held.evidence
    elif problem.strict:
        scores = strict_scores(problem.kind == "classes", held.evidence)
    else:
        if problem.kind == "classes":
            verdict_shift = fair_shift(held.verdicts, targets, problem.class_weights)
        verdicts = held.verdicts + verdict_shift
        scores = context_scores(problem.kind == "classes", held.evidence, verdicts, held.lengths)
    margins = mean_of_top(held.evidence, scores, held.lengths, problem.k) + held.biases

    calibration = calibrate(problem.kind, margins, targets, problem.class_weights)
    logits, precision = calibration.apply(margins), None
    if (held.marks > 0).any():
        marks = held.marks if problem.kind == "labels" else held.marks.max(axis=1)
        precision = float(top_hits(scores, marks, held.lengths).mean())
    return _Trial(setting, verdict_shift, calibration, held.rows, logits, precision)


def _handicapped_loss(trial: _Trial) -> float:
    # The loss tells weightings apart on far fewer rows than accuracy does.
    loss = trial.calibration.loss / len(trial.rows)
    if len(trial.rows) >= ENOUGH_HELD_OUT_ROWS:
        loss -= trial.setting[0].head_start
    return loss


def _best(problem: Problem, trials: Sequence[_Trial], targets: np.ndarray) -> _Trial:
    """With gold, the share of the loss that is explained and the top sentences count alike."""
    if trials[0].evidence_precision is None:
        return min(trials, key=_handicapped_loss)
    held = targets[trials[0].rows]
    blind_loss = calibrate(problem.kind, np.zeros(held.shape), held, problem.class_weights).loss

    def shortfall(trial: _Trial) -> float:
        return trial.calibration.loss / (blind_loss or 1) - (trial.evidence_precision or 0)

    return min(trials, key=shortfall)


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
    for setting in folds[0]:
        held = _join([fold[setting] for fold in folds])
        trials.append(_try(problem, setting, held, targets[held.rows]))
    best = _best(problem, trials, targets)

    weighting, number = best.setting
    model = fit_linear(problem, weighting, corpus, targets)[number].without_unused_ngrams()
    model = replace(model, verdict_bias=model.verdict_bias + best.verdict_shift)
    gain, shift, _ = best.calibration
    model = rescale(model, gain, gain * shift)
    if problem.kind == "labels":
        model = replace(model, threshold=best_threshold(best.logits, targets[best.rows]))
    fold_numbers = np.select(list(masks), range(len(masks)), default=-1)
    logits = best.logits[np.argsort(best.rows)]
    return Fitted(model, weighting, fold_numbers, logits, best.evidence_precision)
