"""Adds a recipe's fields to a fitted model, and scores them on held-out rows."""

import logging
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..data.splits import Splits
from ..evaluation.fields import FieldResults
from ..evaluation.model_labels import as_agreement
from ..linear.fields.fit import FitCache, FittedFields, fit_fields, log_fit
from ..linear.fields.teacher import Teacher
from ..linear.model import NgramModel
from ..linear.preparation import Start, new_config
from ..model import Model
from ..recipe import Recipe
from ..runtime.examples import Example
from ..runtime.fields.reader import FieldReader
from ..runtime.fields.spec import parse_fields
from ..runtime.ngram_engine import NgramWeights
from ..runtime.text.encoder import TextEncoder
from ..utils.errors import InputError, listing
from ..utils.processes import choose_device
from .answer_model import load_answer_model

logger = logging.getLogger(__name__)


def without_labels(recipe: Recipe, splits: Splits) -> Model:
    """Return the model that a recipe with only fields starts from: it has no label and no word."""
    start = Start(TextEncoder.from_words([], recipe.data.text_options(), every_script=True))
    config = new_config(recipe, splits.task_class([]), splits.train, start)
    none, table = np.zeros(0, np.float32), np.zeros((0, 0), np.float32)
    weights = NgramWeights(
        keys=none.astype(np.int64),
        scales=none,
        norm_epsilon=1.0,
        weights=table,
        bias=none,
        dense_centre=none,
        dense_weights=table,
        document_bias=none,
        repeat_weight=1.0,
    )
    return Model(NgramModel(config, start.encoder, weights))


def _figures(split: str, results: FieldResults, model_labelled: int) -> dict[str, Any]:
    if not results.known.any():
        return {}
    found = results.metrics()
    logger.info(
        "%s field %s on %d rows: %.3f ± %.3f.",
        split.capitalize(),
        "agreement" if model_labelled else "F1",
        results.known.any(axis=1).sum(),
        *(found["field_f1"], found["field_f1_se"]),
    )
    return {f"{split}_{key}": value for key, value in as_agreement(found, model_labelled).items()}


def _teacher(recipe: Recipe) -> Teacher | None:
    """The model that answers the fields' questions, or None if there is none to be had."""
    name = recipe.model.field_teacher
    is_default = "field_teacher" not in recipe.model.model_fields_set
    if name is None or (is_default and recipe.data.language_code != "en"):
        return None
    try:
        return load_answer_model(name, choose_device(recipe.run.device_name))
    except InputError:
        if not is_default:
            raise
        logger.warning(
            "%s could not be downloaded, so a field with few filled rows has only its question's "
            "words to go by. Fill more rows, or set model.field_teacher to a folder that holds it.",
            name,
        )
        return None


def fit_rows(recipe: Recipe, rows: list[Example], cache: FitCache | None = None) -> FittedFields:
    """Fit the recipe's fields to these rows, and log what the user should know of their cells."""
    # The language keeps its region here, which settles dates such as 04/05/2022.
    options = replace(recipe.data.text_options(), language=recipe.data.language)
    specs, teacher = parse_fields(recipe.data.fields), lru_cache(lambda: _teacher(recipe))
    fitted = fit_fields(specs, rows, options, cache, teacher, recipe.run.folds)
    log_fit(fitted)
    return fitted


def fit_and_score(
    recipe: Recipe, splits: Splits, inherited: FieldReader | None, cache: FitCache | None
) -> tuple[FieldReader, dict[str, Any]]:
    """Return a reader of the recipe's fields and of the `inherited` ones, and its metrics."""
    rows = splits.field_rows
    assert rows is not None
    examples = list(rows)
    fitted = fit_rows(recipe, examples, cache)
    reader, metrics = fitted.reader, {}
    if "validation" not in splits.field_held_out:  # The folds stand in for that split.
        results = FieldResults.of(reader, [row.cells for row in examples], fitted.held_out)
        metrics = _figures("validation", results, rows.model_labelled)
    for split, others in splits.field_held_out.items():
        examples = list(others)
        found = [reading.fields for reading in reader.read(examples)]
        results = FieldResults.of(reader, [row.cells for row in examples], found)
        metrics |= _figures(split, results, others.model_labelled)
    if inherited:
        if again := [name for name in reader.scorers if name in inherited.scorers]:
            logger.warning("These fields are fitted afresh, on these rows: %s.", listing(again))
        reader = FieldReader(list((inherited.scorers | reader.scorers).values()), reader.options)
    return reader, metrics
