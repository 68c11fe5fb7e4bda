"""A run whose model a solver fits: n-grams, with or without questions."""

from typing import Any

import numpy as np

from ...config.encoder_choice import NGRAM_MODEL_KEYS
from ...config.training import Arguments, Recipe
from ...nn.pooling import resolve_pooling
from . import linear, questions
from .report import Fitted, HeldOut
from .sets import input_rows, logits_and_precision
from .splits import Splits

# Naming one of these changes what is trained, even at its default.
_ONLY_IF_GIVEN = {"validation_share", "rationale_column"}


def fit(recipe: Recipe, splits: Splits, arguments: Arguments) -> Fitted:
    """Every training row trains. Without a validation split, cross-validation stands in for one."""
    if "validation_share" in recipe.data.model_fields_set:
        splits.cut_validation(recipe.data.validation_share)
    # In the file's order, so that the folds can keep neighbours together.
    splits.train = splits.train.take(np.argsort(splits.train.places))
    task, rows = splits.task(), splits.train
    splits.log_sizes()
    solve = questions.solve if recipe.data.query_column else linear.solve
    built, solved = solve(recipe, task, rows, arguments)
    held_out = {}
    if "validation" not in splits.held_out:
        targets = task.encode(rows.labels, rows.ids)[solved.folds >= 0]
        held_out["validation"] = HeldOut(
            solved.held_out_logits, targets, solved.folds, solved.evidence_precision
        )
    model = built.model.to(arguments.device)
    for name, others in splits.held_out.items():
        by_label = task.several_labels and others.has_gold_by_label()
        inputs = input_rows(others, task, built.tokenizer, by_label)
        logits, precision = logits_and_precision(model, inputs)
        held_out[name] = HeldOut(logits, task.encode(others.labels, others.ids), None, precision)
    return Fitted(model, built.tokenizer, _resolved(recipe, arguments), held_out)


def _resolved(recipe: Recipe, arguments: Arguments) -> dict[str, Any]:
    """The keys that an n-gram model uses. What cross-validation chose, it will choose again."""
    data = recipe.data.model_dump(exclude=_ONLY_IF_GIVEN - recipe.data.model_fields_set)
    used = {*NGRAM_MODEL_KEYS, "rationale_loss"}
    model = {key: value for key, value in recipe.model.given().items() if key in used}
    if "sentence_pooling" in recipe.model.model_fields_set:
        given = linear.given_pooling(recipe, None)
        typed = resolve_pooling(given)
        model["sentence_pooling"] = {key: typed[key] for key in given}
    training = {"output_dir": arguments.output_dir, "seed": arguments.seed}
    return {"data": data, "model": model, "training": training}
