"""Corrects a saved n-gram model by a few labelled rows, without its own training rows.

The change is the smallest that suits those rows, so the model keeps what it knew.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from ...data.corpus import Corpus
from ...data.tasks import Task
from ...recipe import Recipe
from ...runtime.ngram_engine import NgramWeights
from ..matrices import Matrices
from ..model import NgramModel
from ..preparation import Start, new_config, solver_targets, usual_k
from ..tokens import tokenise
from ..training import finish
from .features import FeatureSpace, extension_space, widened, word_idf, word_keys
from .one_class import examples_of
from .several_labels import label_corrections
from .solver import SVM_C, UNCALIBRATED_GAIN, fit_correction, squared_hinge


def _one_class(space: FeatureSpace, corpus: Matrices, targets: np.ndarray) -> NgramWeights:
    saved, sentences = space.base, corpus.for_runtime()
    rows, signs, gold = examples_of(space, corpus, space.documents(corpus), targets)
    votes = saved.sentence_margins(sentences)[gold] + saved.bias
    logits = np.vstack([saved.document_margins(sentences), votes])
    log_probabilities = logits - logsumexp(logits, axis=1, keepdims=True)
    log_odds = log_probabilities - np.log(-np.expm1(log_probabilities.clip(max=-1e-6)))
    change = fit_correction(rows, log_odds / UNCALIBRATED_GAIN, squared_hinge(signs), SVM_C)
    # The true label rises and its rival falls, so each needs only half of the change.
    return space.weights(change.centred().scaled(UNCALIBRATED_GAIN / 2))


def correct(
    recipe: Recipe, task: Task, rows: Corpus, start: Start, known: np.ndarray | None
) -> NgramModel:
    """`start.saved` has the labels of `task`. `known` is as in `Teacher`."""
    saved = start.saved
    assert saved is not None
    assert isinstance(saved.weights, NgramWeights)
    config = new_config(recipe, task, rows, start)
    config.thresholds = saved.config.thresholds
    targets = solver_targets(config, rows)
    is_whole = np.ones(len(rows), bool) if known is None else known.all(axis=1)
    has_label = bool(targets[is_whole].any(axis=1).all())
    config.always_one_label = saved.config.always_one_label and has_label
    tokens = tokenise(recipe, task, rows, start, targets)
    base = widened(saved.weights, word_keys(tokens, len(task.values)))
    corpus = tokens.matrices(base.keys, tokens.embeddings())
    space = extension_space(base, corpus, word_idf(corpus, base.keys, task.several_labels))
    if task.several_labels:
        votes = base.sentence_margins(corpus.for_runtime()) + base.bias
        margins = (votes - saved.config.labels.logit_thresholds) / UNCALIBRATED_GAIN
        signs = np.where(targets, 1, -1) * (True if known is None else known)
        linear = label_corrections(space.sentences(corpus), corpus, margins, signs, usual_k(config))
        change = space.weights(linear.scaled(UNCALIBRATED_GAIN))
    else:
        change = _one_class(space, corpus, targets)
    weights = replace(
        base,
        weights=base.weights + change.weights,
        dense_weights=base.dense_weights + change.dense_weights,
    )
    return finish(config, start, weights, rows, None)
