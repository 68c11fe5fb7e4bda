"""Trains an n-gram model, and scores it on the held-out rows with the runtime."""

from typing import Any

import numpy as np

from ..data.splits import Splits
from ..data.token_rows import logits_and_precision, token_rows
from ..evaluation.report import HeldOut, TrainedModel
from ..linear import training
from ..linear.model import NgramModel
from ..linear.preparation import pooling_of
from ..linear.progress import progress
from ..linear.questions import training as questions
from ..linear.search import CrossValidation
from ..recipe import Recipe
from ..storage.folders import SaveableModel
from . import label_names
from .encoder_choice import NGRAM_MODEL_KEYS
from .starting_models import move_embedder, starting_model

# Naming one of these changes what is trained, even at its default.
_ONLY_IF_GIVEN = {"validation_share", "rationale_column"}


def resolved_recipe(recipe: Recipe) -> dict[str, Any]:
    """The keys that an n-gram model uses. Cross-validation will make the same choices again."""
    data = recipe.data.model_dump(exclude=_ONLY_IF_GIVEN - recipe.data.model_fields_set)
    used = {*NGRAM_MODEL_KEYS, "rationale_loss", "shortlist", "reader", "freeze_encoder"}
    model = {key: value for key, value in recipe.model.given().items() if key in used}
    if "sentence_pooling" in recipe.model.model_fields_set:
        model["sentence_pooling"] = pooling_of(recipe)
    run: dict[str, Any] = {"output_dir": recipe.run.output_dir, "seed": recipe.run.seed}
    if recipe.run.metrics:
        run["metrics"] = recipe.run.metrics
    return {"data": data, "model": model, "training": run}


def _from_rows(recipe: Recipe, splits: Splits) -> tuple[NgramModel, CrossValidation | None]:
    task, rows = splits.task(), splits.train
    splits.log_sizes()
    start = starting_model(recipe, rows)
    move_embedder(recipe, start)
    train = questions.train if recipe.data.query_column else training.train
    return train(recipe, task, rows, start)


def fit(recipe: Recipe, splits: Splits) -> TrainedModel:
    """Trains on every training row. Without a validation split, its folds stand in for one."""
    if "validation_share" in recipe.data.model_fields_set:
        splits.cut_validation(recipe.data.validation_share)
    # The rows go back to the file's order, so that the folds can keep neighbours together.
    splits.train = splits.train.take(np.argsort(splits.train.places))
    model: SaveableModel
    tokenizer = None
    folds: CrossValidation | None
    if recipe.model.reader:
        from ..neural.engine import engine_of
        from ..neural.training.ngram_cascade import build_cascade

        task = splits.task()
        splits.log_sizes()
        built, folds, _ = build_cascade(recipe, task, splits.train)
        model, tokenizer = built.model, built.tokenizer
        engine, encoder = engine_of(built.model), tokenizer.text_encoder
    else:
        ngrams, folds = (label_names.train if recipe.data.labels else _from_rows)(recipe, splits)
        model, engine, encoder = ngrams, ngrams.engine, ngrams.encoder
    task, rows, held_out = model.config.labels, splits.train, {}
    if folds and "validation" not in splits.held_out:
        targets = task.encode(rows.labels, rows.ids)[folds.folds >= 0]
        held_out["validation"] = HeldOut(
            folds.logits, targets, folds.folds, folds.evidence_precision
        )
    for name, others in splits.held_out.items():
        tokens = token_rows(others, task, encoder, task.several_labels and engine.info.has_votes)
        shown = progress(tokens, f"Scoring {name}", recipe.run.disable_tqdm, len(others))
        logits, precision = logits_and_precision(engine, shown)
        held_out[name] = HeldOut(logits, task.encode(others.labels, others.ids), None, precision)
    return TrainedModel(model, tokenizer, resolved_recipe(recipe), held_out)
