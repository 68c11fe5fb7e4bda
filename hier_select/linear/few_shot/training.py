"""Trains an n-gram model from `data.labels`, or corrects a saved one by a few labelled rows."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...data.corpus import Corpus
from ...data.tasks import Task
from ...recipe import Recipe
from ...runtime.ngram_engine import NgramEngine, NgramWeights
from ...storage.config import NgramConfig
from ..calibration import calibrate, guide_scale
from ..matrices import Matrices, held_out_masks, inner_folds
from ..model import NgramModel, ngram_engine
from ..preparation import Start, new_config, solver_targets, usual_k
from ..search import CrossValidation
from ..tokens import tokenise
from ..training import finish, is_guided, known_labels, label_rule_of, strata_of
from .features import extension_space, widened, word_idf, word_keys
from .learners import Student, Teacher, deciding_k, with_guide_scale
from .one_class import class_correction
from .several_labels import label_corrections
from .shortlist import with_shortlist
from .solver import UNCALIBRATED_GAIN

logger = logging.getLogger(__name__)

# With fewer labelled rows, an accuracy's 95% interval can be wider than ±0.18.
FEWEST_SCORED_ROWS = 30
_GUIDE_SCALE_ROWS = 1000  # The sample on which `guide_scale` is measured.


def _config(recipe: Recipe, task: Task, labelled: Corpus, start: Start) -> NgramConfig:
    """Make the model's config. A saved model keeps its rules of selection and its thresholds."""
    config = new_config(recipe, task, labelled, start)
    config.label_rule, thresholds = label_rule_of(config), []
    if start.saved:
        saved = start.saved.config
        config.label_rule = saved.label_rule if config.label_rule else None
        config.clear_excess = saved.clear_excess
        config.guide_scale = saved.guide_scale if is_guided(config) else None
        thresholds = saved.thresholds or []
        if saved.shortlist:
            config = replace(config, shortlist=saved.shortlist, strict=False)
    if task.several_labels:
        config.thresholds = [*thresholds, *[0.5] * (len(task.values) - len(thresholds))]
    return config


def _guided(
    config: NgramConfig, weights: NgramWeights, corpus: Matrices
) -> tuple[NgramConfig, NgramWeights]:
    """Make the selected sentences' mean vote follow the document margins, which were fitted."""
    if not is_guided(config):
        return config, weights
    count = len(corpus.lengths)
    sample = corpus.take(np.arange(count) % (count // _GUIDE_SCALE_ROWS + 1) == 0).for_runtime()
    votes = weights.sentence_margins(sample) + weights.bias
    scale = guide_scale(votes, weights.document_margins(sample), sample.lengths, usual_k(config))
    return replace(config, guide_scale=scale), with_guide_scale(weights, scale)


def _held_out_logits(
    learner: Teacher | Student, config: NgramConfig, targets: np.ndarray, folds: np.ndarray
) -> CrossValidation:
    """Score each labelled row by a fit that has seen neither its label nor its text."""
    corpus, logits, scored = learner.corpus, np.zeros(targets.shape), np.zeros(len(targets), bool)
    for mask in held_out_masks(folds):
        held = np.pad(mask, (0, len(corpus.lengths) - len(mask)))
        fitted = _guided(config, learner.fit(~held, targets[~mask]), corpus.take(~held))
        engine = ngram_engine(*fitted, 0.0, None)
        assert isinstance(engine, NgramEngine)
        sentences = corpus.take(held).for_runtime()
        logits[mask] = engine.run_on_features(sentences, deciding_k(config)).logits
        scored |= mask
    return CrossValidation(np.where(scored, folds, -1), logits[scored], None)


def _folds(task: Task, labelled: Corpus, targets: np.ndarray, seed: int) -> np.ndarray | None:
    """Return each labelled row's fold, or None if they are too few or too alike to measure with."""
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
    """Return what the class weights add to the logits: a weight of w multiplies the odds by w."""
    weights = np.array(config.class_weights or [1.0] * len(config.id2label), np.float32)
    return np.log(weights.clip(min=1e-6))  # The floor keeps a weight of 0 finite.


def train(
    recipe: Recipe,
    task: Task,
    descriptions: Sequence[str],
    labelled: Corpus,
    unlabelled: Corpus,
    teacher_start: Start,
    start: Start,
    validate: bool = True,
    may_shortlist: bool = True,
) -> tuple[NgramModel, CrossValidation | None]:
    """Fit a model from label descriptions, unlabelled rows and any labelled ones.

    Args:
        recipe: The model's settings.
        task: The labels, of which those of `start.saved` come first.
        descriptions: Each label's text, or "" if it has none.
        labelled: Rows of which at least one label was answered.
        unlabelled: The other rows.
        teacher_start: The sentence encoder that reads the descriptions.
        start: What the result is built on. It is `teacher_start` itself if they share the encoder.
        validate: Whether folds of the labelled rows, if there are enough, calibrate the scores.
        may_shortlist: Whether a fit from names alone may encode only a part of long documents.

    Returns:
        The model, and the held-out logits of those folds.
    """
    rows, saved = labelled.followed_by(unlabelled), start.saved
    config = _config(recipe, task, labelled, start)
    config.data_fingerprint = rows.fingerprint()
    targets = solver_targets(config, labelled)
    known = known_labels(task, labelled).reshape(targets.shape)
    tokens = tokenise(recipe, task, rows, teacher_start, targets)
    given = recipe.model.given()
    is_plain = start is teacher_start and not (saved or len(labelled) or given.get("strict"))
    if may_shortlist and is_plain:
        config = with_shortlist(config, tokens.lengths, keeps_k="sentence_pooling" in given)
    teacher = Teacher.of(tokens, descriptions, config, known)
    learner: Teacher | Student = teacher
    if start is not teacher_start:
        learner = Student.of(teacher, tokenise(recipe, task, rows, start, targets), config)
    elif saved:
        learner = Student.of(teacher, tokens, config)
    weights = learner.fit(np.ones(len(rows), bool), targets)

    # The saved model may have trained on these rows, and calibration would change its old labels.
    can_validate = validate and not saved and known.all()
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
    if not saved:
        config, weights = _guided(config, weights, learner.corpus)
    return finish(config, start, weights, labelled if held_out else rows, held_out), held_out


def correct(recipe: Recipe, task: Task, rows: Corpus, start: Start) -> NgramModel:
    """Correct `start.saved` by labelled rows, without its own training rows.

    The change is the smallest that suits these rows, so the model keeps what it knew.
    """
    saved = start.saved
    assert saved is not None
    assert isinstance(saved.weights, NgramWeights)
    config = _config(recipe, task, rows, start)
    targets, known = solver_targets(config, rows), known_labels(task, rows)
    has_label = bool(targets[known.all(axis=1)].any(axis=1).all())
    config.always_one_label = saved.config.always_one_label and has_label
    tokens = tokenise(recipe, task, rows, start, targets)
    base = widened(saved.weights, word_keys(tokens, len(task.values)))
    corpus = tokens.matrices(base.keys, tokens.embeddings())
    space = extension_space(base, corpus, word_idf(corpus, base.keys, task.several_labels))
    if task.several_labels:
        votes = base.sentence_margins(corpus.for_runtime()) + base.bias
        margins = (votes - saved.config.labels.logit_thresholds) / UNCALIBRATED_GAIN
        signs, k = np.where(targets, 1, -1) * known, deciding_k(config)
        linear = label_corrections(space.sentences(corpus), corpus, margins, signs, k)
        change = space.weights(linear.scaled(UNCALIBRATED_GAIN))
    else:
        change = space.weights(class_correction(space, corpus, targets, config.guide_scale or 1.0))
    weights = replace(
        base,
        weights=base.weights + change.weights,
        dense_weights=base.dense_weights + change.dense_weights,
    )
    return finish(config, start, weights, rows, None)
