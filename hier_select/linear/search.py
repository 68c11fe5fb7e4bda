"""Chooses the weighting and the calibration by cross-validation, and then fits on every row."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ..data.marks import GOLD, top_hits
from ..runtime.ngram_engine import NgramWeights, sentence_scores
from ..runtime.ngrams import PADDING_KEY
from ..runtime.ragged import places_of, shares, starts_of, sums
from ..runtime.selection import CLEAR_EXCESS, LabelRule, ceil_div, mean_vote, top
from ..utils.processes import forked_map
from .calibration import (
    Calibration,
    best_threshold,
    calibrate,
    guide_scale_and_offset,
    guided_logits,
)
from .fit import LinearProblem, Variant, fit_weights, workers_for
from .matrices import ENOUGH_HELD_OUT_ROWS, Matrices, held_out_masks
from .progress import progress
from .weightings import Weighting, candidates

logger = logging.getLogger(__name__)

_HARMLESS_F1 = 0.005  # What leaving out filler may cost under the rule "several".
_WORTHWHILE_F1 = 0.01  # What the rule "several" must gain, since it quotes some filler.


@dataclass(frozen=True)
class CrossValidation:
    """The results on training rows, each from a model that was fitted without the row."""

    folds: np.ndarray  # Each row's fold. In a large corpus, it is -1 for rows never held out.
    logits: np.ndarray  # [held-out rows, labels], in the rows' order
    evidence_precision: float | None  # How often the top sentence is gold, if any row has gold.
    # Those of the held-out rows' sentences, if a pretrained encoder is to learn from them.
    sentence_scores: np.ndarray | None = None
    votes: np.ndarray | None = None
    guide_scale: float | None = None  # What was chosen for these three config keys.
    label_rule: LabelRule | None = None
    clear_excess: float = CLEAR_EXCESS

    def with_logits(self, is_scored: np.ndarray, logits: np.ndarray) -> "CrossValidation":
        """A later stage's results, for the held-out rows where `is_scored` is true."""
        folds = self.folds.copy()
        folds[np.flatnonzero(folds >= 0)[~is_scored]] = -1
        return CrossValidation(folds, logits, None)


class _HeldOut(NamedTuple):
    """The outputs of uncalibrated models on documents that they were not fitted to."""

    rows: np.ndarray
    lengths: np.ndarray
    margins: np.ndarray  # [sentences, labels]
    document_margins: np.ndarray  # [documents, labels]. A strict model has no columns.
    biases: np.ndarray  # [documents, labels], since each fold has its own
    marks: np.ndarray  # [sentences, labels]. Without gold it has no columns.
    is_learnable: np.ndarray  # [documents]: whether the fold's training rows had the row's class
    known: np.ndarray  # [documents, labels]: whether the label was answered

    def mean_votes(self, scores: np.ndarray, k: float) -> np.ndarray:
        """The mean vote of each document's `k` best sentences."""
        weights = shares(top(scores, self.lengths, k), self.lengths)
        return mean_vote(self.margins, weights, self.lengths) + self.biases


class _Trial(NamedTuple):
    """One candidate's calibrated results."""

    weighting: Weighting
    evidence_share: float
    harmful_hints: np.ndarray  # [labels]
    document_shift: np.ndarray
    guide_scale: float | None
    guide_offset: np.ndarray
    calibration: Calibration
    held_out: _HeldOut
    scores: np.ndarray
    logits: np.ndarray
    evidence_precision: float | None


def _learnable_rows(problem: LinearProblem, targets: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """For each row that `mask` holds out, whether the other rows include its class."""
    if not problem.has_one_class:
        return np.ones(mask.sum(), bool)
    return targets[mask][:, targets[~mask].any(axis=0)].any(axis=1)


def _fold_workers(corpus: Matrices, folds: int, fits: int) -> int:
    """How many folds to fit at once. With more cores than folds, the labels share them instead."""
    cores = workers_for(corpus, folds * fits)
    if not 1 < cores <= folds:
        return 1
    import sklearn.svm  # noqa: F401  (Otherwise each process would import it.)

    # Three folds on two cores end sooner if all start at once than if the last one runs alone.
    return ceil_div(folds, folds // cores)


def _cross_validate(
    problem: LinearProblem,
    weightings: Sequence[Weighting],
    corpus: Matrices,
    targets: np.ndarray,
    masks: Sequence[np.ndarray],
) -> dict[tuple[Weighting, Variant], _HeldOut]:
    hint_options = (True, False) if any(map(len, problem.name_words or [])) else (True,)

    def held_out(mask: np.ndarray) -> dict[tuple[Weighting, Variant], _HeldOut]:
        found = {}
        seen, unseen, rows = corpus.take(~mask), corpus.take(mask), np.flatnonzero(mask)
        sentences, is_learnable = unseen.for_runtime(), _learnable_rows(problem, targets, mask)
        for weighting in weightings:
            for variant, model in fit_weights(
                problem, weighting, seen, targets[~mask], hint_options
            ):
                margins, biases = (
                    model.sentence_margins(sentences),
                    np.tile(model.bias, (len(rows), 1)),
                )
                whole = biases[:, :0] if problem.strict else model.document_margins(sentences)
                marks = margins[:, :0] if unseen.marks is None else unseen.marks
                known = np.ones(biases.shape, bool) if unseen.known is None else unseen.known
                found[weighting, variant] = _HeldOut(
                    rows, unseen.lengths, margins, whole, biases, marks, is_learnable, known
                )
        return found

    workers = _fold_workers(corpus, len(masks), len(weightings) * targets.shape[1])
    results = forked_map(held_out, masks, workers, own_items=0)
    folds = list(progress(results, "Cross-validating", problem.is_quiet, len(masks)))
    return {
        setting: _HeldOut(*map(np.concatenate, zip(*(own[setting] for own in folds), strict=True)))
        for setting in folds[0]
    }


def _misordered_pairs(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """How often a negative row scores above a positive one. A tie counts half."""
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    below = (negatives.searchsorted(positives) + negatives.searchsorted(positives, "right")) / 2
    return float((len(negatives) - below).sum())


def _harmful_hints(hinted: _HeldOut, plain: _HeldOut, targets: np.ndarray, k: float) -> np.ndarray:
    """For each label, whether its name's hint more than doubles the wrongly ordered pairs of rows.

    The purpose of a hint is better evidence, so it is kept if it costs only a little accuracy.
    """
    votes = [held_out.mean_votes(held_out.margins, k) for held_out in (hinted, plain)]
    harmful = np.zeros(targets.shape[1], bool)
    for label in np.flatnonzero(targets.any(axis=0) & (plain.known & ~targets).any(axis=0)):
        rows = plain.known[:, label]
        errors = [_misordered_pairs(own[rows, label], targets[rows, label]) for own in votes]
        harmful[label] = errors[0] > 2 * errors[1]
    return harmful


def _evaluate(
    problem: LinearProblem,
    weighting: Weighting,
    evidence_share: float,
    results: dict[tuple[Weighting, Variant], _HeldOut],
    all_targets: np.ndarray,
) -> _Trial:
    """Selects sentences as the finished model would, and calibrates their mean vote."""
    task, held = problem.task, results[weighting, Variant(evidence_share, uses_hints=True)]
    targets, learnable = all_targets[held.rows], held.is_learnable
    harmful, shift = np.zeros(targets.shape[1], bool), np.zeros(targets.shape[1])
    if plain := results.get((weighting, Variant(evidence_share, uses_hints=False))):
        harmful = _harmful_hints(held, plain, targets, problem.deciding_k)
        held = held._replace(
            margins=np.where(harmful, plain.margins, held.margins),
            biases=np.where(harmful, plain.biases, held.biases),
        )
    if task.several_labels:
        scores = held.margins
    elif problem.strict:
        scores = sentence_scores(task, held.margins, None, held.lengths)
    else:
        if task.has_classes:
            whole = held.document_margins[learnable]
            shift = calibrate(task, whole, targets[learnable], problem.class_weights).shift
        scores = sentence_scores(task, held.margins, held.document_margins + shift, held.lengths)

    def calibrated(votes: np.ndarray) -> Calibration:
        # A row whose class its fold never saw is always wrong, and would only distort the result.
        known = held.known[learnable]
        return calibrate(task, votes[learnable], targets[learnable], problem.class_weights, known)

    scale, offset = None, np.zeros_like(shift)
    if problem.is_guided and not problem.strict:
        guide, lengths = held.document_margins + shift, held.lengths
        biases = held.biases + shift
        scale, offset = guide_scale_and_offset(held.margins, biases, guide, lengths, problem.k)
        held = held._replace(biases=scale * biases + offset)
        each, guide = held.margins + np.repeat(held.biases, lengths, axis=0), scale * guide
        calibration = calibrated(guided_logits(each, guide, lengths, problem.k))
        # Calibration changes a few selections.
        logits = guided_logits(
            calibration.apply(each), calibration.gain * guide, lengths, problem.k
        )
    else:
        votes = held.mean_votes(scores, problem.deciding_k)
        calibration = calibrated(votes)
        logits = calibration.apply(votes)
    precision = None
    if GOLD in held.marks:
        marks = held.marks if task.several_labels else held.marks.max(axis=1)
        precision = float(top_hits(scores, marks, held.lengths).mean())
    settings = (weighting, evidence_share, harmful, shift, scale, offset, calibration)
    return _Trial(*settings, held, scores, logits, precision)


def _best(problem: LinearProblem, trials: Sequence[_Trial], targets: np.ndarray) -> _Trial:
    """The trial with the lowest loss, which needs far fewer rows to compare than accuracy does.

    With gold, the loss as a share of a constant model's and the top sentences count equally.
    """
    if trials[0].evidence_precision is None:
        return min(trials, key=lambda trial: trial.calibration.loss)
    held = targets[trials[0].held_out.rows]
    constant, known = np.zeros(held.shape), trials[0].held_out.known
    constant_loss = calibrate(problem.task, constant, held, problem.class_weights, known).loss

    def cost(trial: _Trial) -> float:
        return trial.calibration.loss / (constant_loss or 1) - (trial.evidence_precision or 0)

    return min(trials, key=cost)


def _micro_f1(found: np.ndarray, targets: np.ndarray) -> float:
    return float(2 * (found & targets).sum() / max(found.sum() + targets.sum(), 1))


def _is_clearly_better(trial: _Trial, other: _Trial, all_targets: np.ndarray) -> bool:
    """Whether a trial's micro F1 is higher than the other's, by enough and not by chance."""
    known = trial.held_out.known
    targets, right, f1 = all_targets[trial.held_out.rows][known], [], []
    for logits in (trial.logits[known], other.logits[known]):
        found = expit(logits) >= best_threshold(logits, targets)
        right.append(found == targets)
        f1.append(_micro_f1(found, targets))
    gain, error = right[0].sum() - right[1].sum(), np.sqrt((right[0] != right[1]).sum())
    return bool(f1[0] - f1[1] >= _WORTHWHILE_F1 and gain > 2 * error)  # McNemar's test


def _clear_excess(trial: _Trial, k: float, all_targets: np.ndarray) -> float:
    """How far a label's sentences must pass its threshold before the others are left out.

    The folds scored the mean of all K. One strong sentence must not overrule that mean so often
    that F1 falls, as it would where the votes are large.
    """
    held = trial.held_out
    targets = all_targets[held.rows][held.known]
    cut = logit(best_threshold(trial.logits[held.known], targets))
    votes = trial.calibration.apply(held.margins + np.repeat(held.biases, held.lengths, axis=0))
    carried = np.where(top(trial.scores, held.lengths, k), votes - cut, 0).clip(min=0)
    excesses, by_mean = sums(carried, held.lengths)[held.known], trial.logits[held.known] >= cut
    excess, least_f1 = CLEAR_EXCESS, _micro_f1(by_mean, targets) - _HARMLESS_F1
    while _micro_f1(by_mean | (excesses >= excess), targets) < least_f1:
        excess *= 2
    return excess


def _in_row_order(trial: _Trial, folds: np.ndarray, with_sentences: bool) -> CrossValidation:
    held, order = trial.held_out, np.argsort(trial.held_out.rows)
    results = CrossValidation(
        folds, trial.logits[order], trial.evidence_precision, guide_scale=trial.guide_scale
    )
    if not with_sentences:
        return results
    sentences = places_of(starts_of(held.lengths)[order], held.lengths[order])
    votes = trial.calibration.apply(held.margins + np.repeat(held.biases, held.lengths, axis=0))
    votes = votes[sentences].astype(np.float32)
    return replace(results, sentence_scores=trial.scores[sentences], votes=votes)


def search(
    problem: LinearProblem,
    corpus: Matrices,
    targets: np.ndarray,
    folds: np.ndarray,
    second_stage_rows: int = 0,
) -> tuple[NgramWeights, CrossValidation]:
    """Chooses settings by cross-validation, fits on every row, and calibrates the result.

    `targets` is [documents, labels]: booleans, or one column of standardised values.

    If a second stage needs `second_stage_rows` rows, the result has their sentences' votes too.
    """
    masks = list(held_out_masks(folds, max(second_stage_rows, ENOUGH_HELD_OUT_ROWS)))
    can_validate = any(_learnable_rows(problem, targets, mask).any() for mask in masks)
    has_embeddings = corpus.embeddings.shape[1] > 0
    weightings = candidates(problem.task, has_embeddings, len(targets), can_validate)
    by_setting = _cross_validate(problem, weightings, corpus, targets, masks)
    trials = [
        _evaluate(problem, weighting, variant.evidence_share, by_setting, targets)
        for weighting, variant in by_setting
        if variant.uses_hints
    ]
    best = _best(problem, trials, targets)
    if problem.label_rule == "best":
        # One sentence makes a clause, but a topic may need several to agree.
        several = replace(problem, label_rule="several")
        trial = _evaluate(several, best.weighting, best.evidence_share, by_setting, targets)
        if _is_clearly_better(trial, best, targets):
            problem, best = several, trial
    logger.info("The n-grams' weighting is %r.", best.weighting.name)
    if problem.name_words:
        hints = zip(problem.name_words, best.harmful_hints, strict=True)
        problem = replace(problem, name_words=[own[:0] if drop else own for own, drop in hints])

    fits = fit_weights(problem, best.weighting, corpus, targets)
    model = next(model for variant, model in fits if variant.evidence_share == best.evidence_share)
    used = (model.scales > 0) | (model.keys == PADDING_KEY)
    model = replace(
        model,
        keys=model.keys[used],
        scales=model.scales[used],
        weights=model.weights[used],
        document_bias=model.document_bias + best.document_shift,
    )
    if best.guide_scale is not None:
        model = replace(model, bias=best.guide_scale * model.document_bias + best.guide_offset)
    gain, shift, _ = best.calibration
    held_out_folds = np.where(np.any(masks, axis=0), folds, -1)
    results = _in_row_order(best, held_out_folds, with_sentences=second_stage_rows > 0)
    if problem.label_rule == "several":
        results = replace(results, clear_excess=_clear_excess(best, problem.k, targets))
    return model.rescaled(gain, gain * shift), replace(results, label_rule=problem.label_rule)
