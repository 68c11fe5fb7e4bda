"""Trains an n-gram model on rows that have no question."""

import logging
from dataclasses import replace

import numpy as np

from ..data.corpus import Corpus
from ..data.tasks import Task
from ..data.token_rows import encoded_rows
from ..recipe import Recipe
from ..runtime.engine import flat
from ..runtime.examples import batches
from ..runtime.ngram_engine import NgramWeights
from ..runtime.question_engine import QuestionWeights
from ..runtime.selection import LabelRule, adaptive_threshold
from ..storage.config import NgramConfig
from .calibration import best_threshold
from .features import punctuation_keys
from .fit import LinearProblem, Prior
from .head import HEAD_ROWS, add_shortlist
from .label_names import words_like
from .matrices import fold_count, inner_folds
from .model import NgramModel, subwords_of
from .preparation import (
    Start,
    class_weights_of,
    fold_groups,
    new_config,
    solver_targets,
    usual_k,
)
from .search import CrossValidation, search
from .tokens import tokenise

logger = logging.getLogger(__name__)

_BUDGET_ROWS = 2000  # The sample on which the threshold of adaptive K is set.


def _second_stage_rows(recipe: Recipe, config: NgramConfig, rows: Corpus) -> int:
    """How many rows need an out-of-fold selection, for a pretrained encoder to learn from."""
    if recipe.needs_trainer:
        return len(rows)
    return HEAD_ROWS if config.reader or config.shortlist else 0


def known_labels(task: Task, rows: Corpus) -> np.ndarray:
    """Whether each label was answered for each row. One that was not trains nothing."""
    if not task.several_labels:
        return np.ones((len(rows), max(len(task.values), 1)), bool)
    return np.array([row.known(task.values) for row in rows], bool)


def label_rule_of(config: NgramConfig) -> LabelRule | None:
    """A new model's `label_rule`, unless the folds choose another. Adaptive K needs none."""
    return "best" if config.per_label and "k" in config.sentence_pooling else None


def is_guided(config: NgramConfig) -> bool:
    """Whether a new model gets a `guide_scale`."""
    task = config.labels
    has_one_class = task.has_classes and not task.several_labels and len(task.values) > 1
    is_plain = not (config.strict or config.is_cascade or config.query_column)
    return has_one_class and is_plain and "k" in config.sentence_pooling


def strata_of(task: Task, targets: np.ndarray) -> np.ndarray:
    """What the folds balance: the class, the rarest of several labels, or the value's quintile."""
    if not task.has_classes:
        return np.digitize(targets[:, 0], np.quantile(targets, [0.2, 0.4, 0.6, 0.8]))
    rarity = targets / targets.sum(axis=0).clip(min=1)
    return np.where(targets.any(axis=1), rarity.argmax(axis=1), -1)


def finish(
    config: NgramConfig,
    start: Start,
    weights: NgramWeights | QuestionWeights,
    rows: Corpus,
    held_out: CrossValidation | None,
) -> NgramModel:
    """Makes the model from its fitted weights, and sets its thresholds."""
    config.num_ngrams = len(weights.keys)
    if held_out and config.task_class.several_labels:
        is_held = held_out.folds >= 0
        targets, known = solver_targets(config, rows), known_labels(config.labels, rows)[is_held]
        threshold = best_threshold(held_out.logits[known], targets[is_held][known])
        config.thresholds = [threshold] * len(config.id2label)
    model = NgramModel(config, start.encoder, weights, embedder=start.embedder)
    pooling = config.sentence_pooling
    if pooling["name"] != "adaptive":
        return model
    sample = (
        document for _, document in encoded_rows(rows.shuffled(_BUDGET_ROWS, 0), start.encoder)
    )
    parts = []
    for batch in batches(sample, lambda document: len(document.text)):
        outputs = model.engine.run(batch)
        parts.append((outputs.votes, outputs.sentence_scores, flat(batch)[2]))
    votes, scores, lengths = map(np.concatenate, zip(*parts, strict=True))
    threshold = adaptive_threshold(votes, scores, lengths, pooling["budget"], pooling["max_k"])
    return replace(model, adaptive_threshold=float(np.float32(threshold)))


def train(
    recipe: Recipe, task: Task, rows: Corpus, start: Start
) -> tuple[NgramModel, CrossValidation]:
    """Trains an n-gram model, and returns it with its results on the held-out folds."""
    config, seed = new_config(recipe, task, rows, start), recipe.run.seed
    if start.saved and start.saved.config.data_fingerprint == config.data_fingerprint:
        logger.warning("model.init_from has seen these rows, so the held-out figures flatter.")
    targets, subwords = solver_targets(config, rows), subwords_of(config)
    folds = inner_folds(
        strata_of(task, targets), fold_groups(rows), seed, fold_count(task, targets)
    )
    tokens = tokenise(recipe, task, rows, start, targets)
    keys, prior = tokens.vocabulary(targets.shape[1]), None
    if start.saved:
        prior = Prior(start.saved.weights.keys, start.saved.weights.weights).with_keys(keys)
        keys = prior.keys
    name_words = None
    if task.several_labels:
        name_words = words_like(task.names, start.encoder.vocabulary, subwords)
    strict = config.strict or task.several_labels or bool(config.shortlist)
    punctuation = np.isin(keys, punctuation_keys(start.encoder.vocabulary, subwords))
    k, class_weights = usual_k(config), class_weights_of(config)
    problem = LinearProblem(
        task, strict, k, keys, class_weights, seed, prior, name_words, punctuation
    )
    problem = replace(
        problem,
        is_quiet=recipe.run.disable_tqdm,
        is_guided=is_guided(config),
        label_rule=label_rule_of(config),
    )

    # A shortlist's sentences are encoded later, once the n-grams have chosen them.
    no_embeddings = np.zeros((len(tokens.sentence_lengths), 0), np.float32)
    corpus = tokens.matrices(keys, no_embeddings if config.shortlist else tokens.embeddings())
    known = known_labels(task, rows)
    corpus = replace(corpus, known=None if known.all() else known)
    wanted = _second_stage_rows(recipe, config, rows)
    weights, held_out = search(problem, corpus, targets, folds, wanted)
    config.label_rule, config.clear_excess = held_out.label_rule, held_out.clear_excess
    if config.shortlist:
        problem = replace(problem, label_rule=config.label_rule)
        fitted = (weights, held_out, tokens.lengths, targets, known)
        weights, held_out = add_shortlist(problem, config.shortlist, *fitted, tokens.embeddings)

    config.guide_scale = held_out.guide_scale
    mean, scale = config.target_mean, config.target_scale  # They are 0 and 1 for classes.
    held_out = replace(held_out, logits=held_out.logits * scale + mean)
    return finish(config, start, weights.rescaled(scale, mean), rows, held_out), held_out


def untrained(recipe: Recipe, task: Task, rows: Corpus, start: Start) -> NgramModel:
    """A model that has the rows' n-grams and weights of 0, for training by gradient descent."""
    config, labels = new_config(recipe, task, rows, start), len(task.values)
    keys = tokenise(recipe, task, rows, start, solver_targets(config, rows)).vocabulary(labels)
    config.num_ngrams, config.label_rule = len(keys), label_rule_of(config)
    width = start.embedder.width if start.embedder else 0
    weights = NgramWeights(
        keys=keys,
        scales=np.ones(len(keys)),
        norm_epsilon=1.0,
        weights=np.zeros((len(keys), labels)),
        bias=np.full(labels, config.target_mean),
        dense_centre=np.zeros(width),
        dense_weights=np.zeros((width, labels)),
        document_bias=np.zeros(labels),
        repeat_weight=1.0,
    )
    return NgramModel(config, start.encoder, weights, embedder=start.embedder)
