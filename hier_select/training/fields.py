"""Adds a recipe's fields to a fitted model, and scores them on held-out rows."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.splits import Splits
from ..errors import listing
from ..evaluation.fields import FieldResults
from ..evaluation.model_labels import as_agreement
from ..linear.fields.fit import FitCache, fit_fields, log_fit
from ..linear.model import NgramModel
from ..linear.preparation import Start, new_config
from ..model import Model
from ..recipe import Recipe
from ..runtime.fields.reader import FieldReader
from ..runtime.fields.spec import parse_fields
from ..runtime.ngram_engine import NgramWeights
from ..runtime.text.encoder import TextEncoder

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


def fit_and_score(
    recipe: Recipe, splits: Splits, inherited: FieldReader | None, cache: FitCache | None
) -> tuple[FieldReader, dict[str, Any]]:
    """Return a reader of the recipe's fields and of the `inherited` ones, and its metrics."""
    rows = splits.field_rows
    assert rows is not None
    # The language keeps its region here, which settles dates such as 04/05/2022.
    options = replace(recipe.data.text_options(), language=recipe.data.language)
    examples = list(rows)
    fitted = fit_fields(parse_fields(recipe.data.fields), examples, options, cache)
    log_fit(fitted)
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
        reader = FieldReader(list((inherited.scorers | reader.scorers).values()), options)
    return reader, metrics
