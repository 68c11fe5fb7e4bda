"""Builds a cascade of n-grams and a reader. The n-grams and the reader's head are fitted here."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ...data.corpus import Corpus
from ...data.tasks import Task
from ...data.token_rows import TokenRow, token_rows
from ...linear import training
from ...linear.calibration import best_threshold
from ...linear.head import Head, HeadRows, fit_head
from ...linear.preparation import Start, class_weights_of, solver_targets
from ...linear.progress import embed_with_progress
from ...linear.search import CrossValidation
from ...nn.arguments import build_arguments, training_values
from ...recipe import Recipe
from ...runtime.cascade import read_together
from ...runtime.cascade_engine import selector_outputs
from ...runtime.engine import flat
from ...runtime.ragged import split, sums
from ..cascade import MAX_SENTENCE_SUBWORDS
from ..encoders.loading import load_backbone, load_tokenizer, special_token_config
from ..encoders.sentence_pooler import read_sentence_pooler
from ..loading import load
from ..modeling import HierSelectForSequenceClassification as Classifier
from ..ngram_conversion import from_torch, to_torch
from .factory import Built


class NgramCascade(NamedTuple):
    built: Built
    held_out: CrossValidation
    selections: list[TokenRow]  # The training rows, cut to their out-of-fold selections.


def _start(recipe: Recipe) -> tuple[Start, dict[str, torch.Tensor]]:
    """The n-grams are made of the reader's tokens. This also returns the reader's weights."""
    saved = None
    if recipe.model.init_from:
        old, tokenizer = load(recipe.model.init_from)
        saved = from_torch(old.float(), tokenizer)
        settings, weights = old.config.reader, old.reader.backbone.model.state_dict()
        encoder = saved.encoder.with_options(recipe.data.text_options(saved.encoder.options))
    else:
        name = str(recipe.model.reader)
        settings, weights = load_backbone(name)
        options = replace(recipe.data.text_options(), prefix=read_sentence_pooler(name)[1])
        encoder = load_tokenizer(name, settings, options, MAX_SENTENCE_SUBWORDS)
    keys = {"reader": settings, **special_token_config(encoder)}
    return Start(encoder, keys, saved=saved), weights


@torch.no_grad()
def _set_head(model: Classifier, head: Head) -> None:
    """A cascade averages its two stages, so each gets twice its part of the head's logits."""
    gain, layer = 2 * head.gain, model.reader.head
    model.encoder.rescale(gain, (1 - gain) * model.config.target_mean)
    layer.weight.copy_(torch.from_numpy(2 * head.weights.T))
    layer.bias.copy_(torch.from_numpy(2 * (head.bias - head.centre @ head.weights)))


def build_cascade(recipe: Recipe, task: Task, rows: Corpus) -> NgramCascade:
    """The result is a finished model with a frozen reader. Fine-tuning starts from it too."""
    start, weights = _start(recipe)
    selector, held_out = training.train(recipe, task, rows, start)
    assert held_out.votes is not None
    assert held_out.sentence_scores is not None
    model, tokenizer = to_torch(selector, freeze_encoder=recipe.model.freeze_encoder)
    config, reader, is_held = model.config, model.reader, held_out.folds >= 0
    reader.backbone.model.load_state_dict(weights)

    tokens = list(token_rows(rows.take(np.flatnonzero(is_held)), task, start.encoder))
    lengths = np.array([len(row.lengths) for row in tokens])
    k = config.sentence_pooling["k"]
    outputs = selector_outputs(held_out.votes, held_out.sentence_scores, lengths, k)
    selected = outputs.sentence_weights > 0
    masks = split(selected, lengths)
    tokens = [row.keeping(np.flatnonzero(own)) for row, own in zip(tokens, masks, strict=True)]

    def embed(windows: list[np.ndarray]) -> list[np.ndarray]:
        return [embed_with_progress(reader.embed, windows, recipe.run.disable_tqdm)]

    reader.to(build_arguments(training_values(recipe.training)).device)
    ids, sentence_lengths, _ = flat(tokens)
    sentences, counts = split(ids, sentence_lengths), sums(selected.astype(int), lengths)
    vectors = read_together(embed, sentences, counts, selected[selected], reader.windows)

    targets, ones = solver_targets(selector.config, rows)[is_held], np.ones(len(tokens), int)
    shares = ones[:, None].astype(np.float32)
    examples = HeadRows(outputs.logits, targets, vectors, shares, ones)
    class_weights = class_weights_of(selector.config)
    head, fold_heads = fit_head(task, examples, class_weights, held_out.folds[is_held])
    _set_head(model, head)

    logits, is_scored = np.zeros(targets.shape), np.zeros(len(targets), bool)
    for mask, own in fold_heads:
        logits[mask] = own.logits(examples.take(mask)) * config.target_scale + config.target_mean
        is_scored |= mask
    if task.several_labels:
        threshold = best_threshold(logits[is_scored], targets[is_scored])
        config.thresholds = [threshold] * config.num_labels
    held_out = held_out.with_logits(is_scored, logits[is_scored])
    return NgramCascade(Built(model, tokenizer), held_out, tokens)
