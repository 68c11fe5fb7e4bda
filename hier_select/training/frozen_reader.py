"""Fits n-grams that select sentences, and a head on a frozen encoder that reads them together."""

from dataclasses import replace

import numpy as np

from ..data.corpus import Corpus
from ..data.tasks import Task
from ..data.token_rows import TokenRow, token_rows
from ..linear import training
from ..linear.calibration import best_threshold
from ..linear.head import Head, HeadRows, fit_head
from ..linear.model import Embedder, NgramModel, ReaderParts
from ..linear.preparation import class_weights_of, solver_targets
from ..linear.progress import embed_with_progress
from ..linear.search import CrossValidation
from ..model import Model
from ..recipe import Recipe
from ..runtime.cascade import read_together, selector_outputs
from ..runtime.engine import flat
from ..runtime.ragged import split, sums
from .starting_points import reader_start


def _with_head(selector: NgramModel, reader: Embedder, head: Head) -> NgramModel:
    """Put a fitted head in the model. The two stages are averaged, so each gets twice its part."""
    gain = 2 * head.gain
    weights = selector.weights.rescaled(gain, (1 - gain) * selector.config.target_mean)
    layer = {"head.weight": head.weights.T, "head.bias": head.bias - head.centre @ head.weights}
    layer = {name: np.ascontiguousarray(2 * array, np.float32) for name, array in layer.items()}
    return replace(selector, weights=weights, reader=ReaderParts(reader, layer))


def fit_frozen_reader(
    recipe: Recipe, task: Task, rows: Corpus, parent: Model | None
) -> tuple[NgramModel, CrossValidation, list[TokenRow]]:
    """Return the model, its results on the folds, and the rows cut to those folds' selections."""
    start, reader = reader_start(recipe, parent)
    selector, held_out = training.train(recipe, task, rows, start)
    assert held_out.votes is not None
    assert held_out.sentence_scores is not None
    config, is_held = selector.config, held_out.folds >= 0
    config.freeze_encoder = recipe.model.freeze_encoder

    tokens = list(token_rows(rows.take(np.flatnonzero(is_held)), task, start.encoder))
    lengths = np.array([len(row.lengths) for row in tokens])
    k = config.sentence_pooling["k"]
    outputs = selector_outputs(held_out.votes, held_out.sentence_scores, lengths, k)
    selected = outputs.sentence_weights > 0
    masks = split(selected, lengths)
    tokens = [row.keeping(np.flatnonzero(own)) for row, own in zip(tokens, masks, strict=True)]

    def embed(windows: list[np.ndarray]) -> list[np.ndarray]:
        return [embed_with_progress(reader.embed, windows, recipe.run.disable_tqdm)]

    ids, sentence_lengths, _ = flat(tokens)
    sentences, counts = split(ids, sentence_lengths), sums(selected.astype(int), lengths)
    vectors = read_together(embed, sentences, counts, selected[selected], config.reader_windows)
    targets, ones = solver_targets(config, rows)[is_held], np.ones(len(tokens), int)
    examples = HeadRows(outputs.logits, targets, vectors, ones[:, None].astype(np.float32), ones)
    head, fold_heads = fit_head(task, examples, class_weights_of(config), held_out.folds[is_held])

    logits, is_scored = np.zeros(targets.shape), np.zeros(len(targets), bool)
    for mask, own in fold_heads:
        logits[mask] = own.logits(examples.take(mask)) * config.target_scale + config.target_mean
        is_scored |= mask
    if task.several_labels:
        threshold = best_threshold(logits[is_scored], targets[is_scored])
        config.thresholds = [threshold] * len(config.id2label)
    held_out = held_out.with_logits(is_scored, logits[is_scored])
    return _with_head(selector, reader, head), held_out, tokens
