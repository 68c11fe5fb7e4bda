"""Trains an n-gram model from `data.labels`, and calibrates it if enough rows have a label."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...data.corpus import Corpus
from ...data.tasks import Task
from ...recipe import Recipe
from ...runtime.ngram_engine import NgramEngine, NgramWeights
from ...storage.config import NgramConfig
from ..calibration import calibrate
from ..matrices import held_out_masks, inner_folds
from ..model import NgramModel, ngram_engine
from ..preparation import Start, new_config, solver_targets, usual_k
from ..search import CrossValidation
from ..tokens import tokenise
from ..training import finish, known_labels, strata_of
from .learners import Student, Teacher
from .solver import UNCALIBRATED_GAIN

logger = logging.getLogger(__name__)

# With fewer labelled rows, an accuracy's 95% interval can be wider than ±0.18.
FEWEST_SCORED_ROWS = 30


def _held_out_logits(
    learner: Teacher | Student, config: NgramConfig, targets: np.ndarray, folds: np.ndarray
) -> CrossValidation:
    """Only labelled rows are scored. A fold's fit sees neither their labels nor their texts."""
    logits, scored = np.zeros(targets.shape), np.zeros(len(targets), bool)
    for mask in held_out_masks(folds):
        held = np.pad(mask, (0, len(learner.corpus.lengths) - len(mask)))
        engine = ngram_engine(config, learner.fit(~held, targets[~mask]), 0.0, None)
        assert isinstance(engine, NgramEngine)
        sentences = learner.corpus.take(held).for_runtime()
        logits[mask] = engine.run_on_features(sentences, usual_k(config)).logits
        scored |= mask
    return CrossValidation(np.where(scored, folds, -1), logits[scored], None)


def _folds(task: Task, labelled: Corpus, targets: np.ndarray, seed: int) -> np.ndarray | None:
    """None if the labelled rows are too few, or too much alike, to measure anything."""
    if len(labelled) < FEWEST_SCORED_ROWS or len(np.unique(targets, axis=0)) < 2:
        return None
    # A held-out row that is its label's only one would be scored by the name alone, against
    # labels that still have rows. That says little about the finished model.
    is_repeated = targets[:, targets.sum(axis=0) > 1].any(axis=1) | ~targets.any(axis=1)
    groups = labelled.fold_groups(fewest=2)
    if is_repeated.sum() < FEWEST_SCORED_ROWS or groups.max() == 0:
        return None
    return inner_folds(strata_of(task, targets), groups, seed)


def _calibrated(
    task: Task, weights: NgramWeights, held_out: CrossValidation, targets: np.ndarray
) -> tuple[NgramWeights, CrossValidation]:
    margins = held_out.logits / UNCALIBRATED_GAIN
    found = calibrate(task, margins, targets[held_out.folds >= 0], np.ones(targets.shape[1]))
    if not task.several_labels:  # The labelled rows need not show how common each class is.
        found = found._replace(shift=np.zeros_like(found.shift))
    weights = weights.rescaled(found.gain / UNCALIBRATED_GAIN, found.gain * found.shift)
    return weights, replace(held_out, logits=found.apply(margins))


def _class_weight_shift(config: NgramConfig) -> np.ndarray:
    """Weighting a class by w multiplies its odds by w. The floor keeps a weight of 0 finite."""
    weights = np.array(config.class_weights or [1.0] * len(config.id2label), np.float32)
    return np.log(weights.clip(min=1e-6))


def train(
    recipe: Recipe,
    task: Task,
    descriptions: Sequence[str],
    labelled: Corpus,
    unlabelled: Corpus,
    teacher_start: Start,
    start: Start,
    known: np.ndarray | None = None,
    with_folds: bool = True,
) -> tuple[NgramModel, CrossValidation | None]:
    """`start` is the result's. It is `teacher_start` too, unless the result has no encoder.

    `known` is as in `Teacher`. Without folds, the scores are not calibrated.
    """
    rows, saved = labelled.followed_by(unlabelled), start.saved
    config = new_config(recipe, task, labelled, start)
    config.data_fingerprint = rows.fingerprint()
    targets = solver_targets(config, labelled)
    tokens = tokenise(recipe, task, rows, teacher_start, targets)
    teacher = Teacher.of(
        tokens, descriptions, config, known_labels(task, labelled).reshape(targets.shape)
    )
    learner: Teacher | Student = teacher
    if start is not teacher_start:
        learner = Student.of(teacher, tokenise(recipe, task, rows, start, targets))
    elif saved:
        learner = Student.of(teacher, tokens)
    weights = learner.fit(np.ones(len(rows), bool), targets)

    # The saved model may have trained on these rows, and calibration would change its old labels.
    can_validate = with_folds and not saved and known is None
    folds = _folds(task, labelled, targets, recipe.run.seed) if can_validate else None
    held_out, shift = None, _class_weight_shift(config)
    if folds is not None:
        held_out = _held_out_logits(learner, config, targets, folds)
        weights, held_out = _calibrated(task, weights, held_out, targets)
        held_out = replace(held_out, logits=held_out.logits + shift)
    else:
        config.calibrated = False
        logger.warning(
            "The scores are not calibrated, and the training rows give no validation figure. %s",
            "To measure the model, evaluate it on labelled rows that it has not seen."
            if saved
            else f"Both need {FEWEST_SCORED_ROWS} labelled rows or more, with two or more a label.",
        )
    weights = replace(
        weights, bias=weights.bias + shift, document_bias=weights.document_bias + shift
    )
    if task.several_labels:
        old = (saved.config.thresholds or []) if saved else []
        config.thresholds = [*old, *[0.5] * (len(task.values) - len(old))]
    if held_out:
        return finish(config, start, weights, labelled, held_out), held_out
    return finish(config, start, weights, rows, None), None
