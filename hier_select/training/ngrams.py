"""Trains an n-gram model, and scores it on the held-out rows with the runtime."""

import logging
from typing import Any

import numpy as np

from ..config.training import Recipe
from ..data.corpus import Corpus
from ..data.splits import Splits
from ..data.token_rows import logits_and_precision, token_rows
from ..errors import InputError
from ..evaluation.report import HeldOut, TrainedModel
from ..hub.loading import saved_config
from ..linear import training
from ..linear.model import NgramModel, load_without_torch
from ..linear.preparation import Start, pooling_of, word_encoder
from ..linear.questions import training as questions
from .encoder_choice import NGRAM_MODEL_KEYS

logger = logging.getLogger(__name__)

# Naming one of these changes what is trained, even at its default.
_ONLY_IF_GIVEN = {"validation_share", "rationale_column"}
_PRETRAINED_KEYS = ("backbone", "sentence_pooler", "wrapping", "unknown_id")


def _saved_model(name: str) -> NgramModel:
    if model := load_without_torch(name, saved_config(name)):
        return model
    from ..neural.loading import load
    from ..neural.ngram_conversion import from_torch

    model_in_torch, tokenizer = load(name)
    return from_torch(model_in_torch.float(), tokenizer)


def starting_model(recipe: Recipe, rows: Corpus) -> Start:
    """Only a pretrained encoder, or a saved model that has one, imports torch."""
    settings = recipe.model
    if not settings.init_from:
        if not settings.sentence_embeddings:
            return Start(word_encoder(recipe, rows))
        from ..neural.ngram_conversion import start_with_embeddings

        return start_with_embeddings(recipe, settings.sentence_embeddings)
    saved = _saved_model(settings.init_from)
    if settings.sentence_embeddings:
        if not saved.embedder:
            raise InputError("model.sentence_embeddings cannot be added to model.init_from.")
        logger.warning("Not used, since model.init_from brings its own: model.sentence_embeddings.")
    if not saved.embedder:
        return Start(word_encoder(recipe, rows, saved.encoder), saved=saved)
    encoder = saved.encoder.with_options(recipe.data.text_options(saved.encoder.options))
    pretrained = {key: getattr(saved.config, key) for key in _PRETRAINED_KEYS}
    return Start(encoder, pretrained, saved.embedder, saved)


def _resolved(recipe: Recipe) -> dict[str, Any]:
    """The keys that an n-gram model uses. Cross-validation will make the same choices again."""
    data = recipe.data.model_dump(exclude=_ONLY_IF_GIVEN - recipe.data.model_fields_set)
    used = {*NGRAM_MODEL_KEYS, "rationale_loss"}
    model = {key: value for key, value in recipe.model.given().items() if key in used}
    if "sentence_pooling" in recipe.model.model_fields_set:
        model["sentence_pooling"] = pooling_of(recipe)
    run = {"output_dir": recipe.run.output_dir, "seed": recipe.run.seed}
    return {"data": data, "model": model, "training": run}


def fit(recipe: Recipe, splits: Splits) -> TrainedModel:
    """Trains on every training row. Without a validation split, its folds stand in for one."""
    if "validation_share" in recipe.data.model_fields_set:
        splits.cut_validation(recipe.data.validation_share)
    # The rows go back to the file's order, so that the folds can keep neighbours together.
    splits.train = splits.train.take(np.argsort(splits.train.places))
    task, rows = splits.task(), splits.train
    splits.log_sizes()
    start = starting_model(recipe, rows)
    if start.embedder:
        from ..config.arguments import build_arguments, training_values

        start.embedder.to(build_arguments(training_values(recipe.training)).device)
    train = questions.train if recipe.data.query_column else training.train
    model, folds = train(recipe, task, rows, start)
    held_out = {}
    if "validation" not in splits.held_out:
        targets = task.encode(rows.labels, rows.ids)[folds.folds >= 0]
        held_out["validation"] = HeldOut(
            folds.logits, targets, folds.folds, folds.evidence_precision
        )
    for name, others in splits.held_out.items():
        tokens = token_rows(others, task, model.encoder, task.several_labels)
        logits, precision = logits_and_precision(model.engine, tokens)
        held_out[name] = HeldOut(logits, task.encode(others.labels, others.ids), None, precision)
    return TrainedModel(model, None, _resolved(recipe), held_out)
