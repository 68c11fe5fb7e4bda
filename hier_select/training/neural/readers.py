"""Builds the models in which n-grams select sentences, and a pretrained encoder reads them."""

from dataclasses import replace

import numpy as np
import torch

from ...data.corpus import Corpus
from ...data.tasks import Task
from ...data.token_rows import TokenRow, token_rows
from ...linear import questions, training
from ...linear.calibration import best_threshold
from ...linear.head import Head, HeadRows, fit_head
from ...linear.preparation import Start, class_weights_of, solver_targets
from ...linear.progress import embed_with_progress
from ...linear.search import CrossValidation
from ...model import Model
from ...neural.encoders.loading import load_backbone, load_tokenizer, special_token_config
from ...neural.encoders.sentence_pooler import read_prefix
from ...neural.engine import TorchModel
from ...neural.modeling import HierSelectForSequenceClassification as Classifier
from ...neural.ngram_conversion import to_torch
from ...recipe import Recipe
from ...runtime.cascade import read_together, selector_outputs
from ...runtime.engine import flat
from ...runtime.ragged import split, sums
from ...utils.processes import choose_device
from ..starting_points import ngrams_of
from .factory import Built

MAX_SENTENCE_SUBWORDS = 128


def _start(recipe: Recipe, parent: Model | None) -> tuple[Start, dict[str, torch.Tensor]]:
    """Return the n-grams' start, which has the reader's tokens, and the reader's weights."""
    saved = None
    if parent:
        old, saved = parent.model, ngrams_of(parent)
        settings, weights = old.config.reader, old.reader.backbone.model.state_dict()
        encoder = saved.encoder.with_options(recipe.data.text_options(saved.encoder.options))
    else:
        name = str(recipe.model.reader)
        settings, weights = load_backbone(name)
        options = replace(recipe.data.text_options(), prefix=read_prefix(name))
        encoder = load_tokenizer(name, settings, options, MAX_SENTENCE_SUBWORDS)
    keys = {"reader": settings, **special_token_config(encoder)}
    return Start(encoder, keys, saved=saved), weights


@torch.no_grad()
def _set_head(model: Classifier, head: Head) -> None:
    """Put a fitted head in the model. The two stages are averaged, so each gets twice its part."""
    gain, layer = 2 * head.gain, model.reader.head
    model.encoder.rescale(gain, (1 - gain) * model.config.target_mean)
    layer.weight.copy_(torch.from_numpy(2 * head.weights.T))
    layer.bias.copy_(torch.from_numpy(2 * (head.bias - head.centre @ head.weights)))


def fit_frozen_reader(
    recipe: Recipe, task: Task, rows: Corpus, parent: Model | None
) -> tuple[TorchModel, CrossValidation, list[TokenRow]]:
    """Fit the n-grams, and a head on the frozen reader.

    It returns the model, its results on the folds, and the rows cut to those folds' selections.
    """
    start, weights = _start(recipe, parent)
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

    reader.to(choose_device(recipe.run.device_name))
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
    return TorchModel(model, tokenizer), held_out, tokens


def build_reader(recipe: Recipe, task: Task, rows: Corpus, parent: Model | None) -> Built:
    """Build a reader for fine-tuning, which starts from the frozen reader's head."""
    parts, _, selections = fit_frozen_reader(recipe, task, rows, parent)
    parts.model.cpu()  # The other ranks get a copy.
    return Built(parts.model, parts.tokenizer, reader_rows=selections)


def build_question_reader(recipe: Recipe, task: Task, rows: Corpus, parent: Model | None) -> Built:
    """Fit the n-grams for questions, and add the reader, which is not yet fine-tuned."""
    name = str(recipe.model.reader)
    reader, weights = load_backbone(name)
    # The question and the sentence share the reader's window.
    encoder = load_tokenizer(name, reader, recipe.data.text_options(), parts=2)
    keys = {"reader": reader, **special_token_config(encoder)}
    ngrams, folds = questions.train(recipe, task, rows, Start(encoder, keys))
    model, tokenizer = to_torch(ngrams)
    model.reader.backbone.model.load_state_dict(weights)
    assert folds.sentence_scores is not None
    tokens = token_rows(rows, task, tokenizer.text_encoder)
    shortlists = questions.shortlisted(tokens, folds.sentence_scores, recipe.model.shortlist)
    return Built(model, tokenizer, reader_rows=shortlists)
