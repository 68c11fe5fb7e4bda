"""Training, cross-validation and prediction for bags, from Python or the command line."""

from pathlib import Path
from typing import IO, Any

import numpy as np

from ..config.bags import DataSettings, Recipe
from ..config.recipe import RecipeSource, read_sections
from ..errors import memory_errors
from ..hub.folders import locked, refuse_overwrite, save_model
from ..io.atomic import refuse_same_file
from ..io.predictions import Predictions
from ..io.writers import choose_format, open_writer
from . import cross_validation
from .data.files import read_bags
from .modeling import BagModel
from .training import build_config, fit

MEMORY_ADVICE = "Lower training.per_device_train_batch_size."


def train(recipe: RecipeSource = None, dataset: Any = None) -> dict[str, Any]:
    """Trains on every bag, saves the model, and returns its metrics on those same bags.

    Args:
        recipe: A YAML file, or a dict with the sections `data`, `model` and `training`.
        dataset: Stands in for `data.path`: a path, or what `load_bags` returned.

    Example:
        hier_select.bags.train({"training": {"output_dir": "out/bags"}}, load_bags(arrays, labels))
    """
    parsed = Recipe.parse(read_sections(recipe))
    folder = Path(parsed.training.output_dir)
    with locked(folder), memory_errors(MEMORY_ADVICE):
        refuse_overwrite(folder, parsed.training.overwrite_output_dir)
        bags = read_bags(parsed.data, labelled=True, given=dataset)
        (model,) = fit(build_config(parsed, bags), bags, parsed.training)
        logits, _, scores = zip(*model.outputs(bags), strict=True)
        found = cross_validation.bag_metrics(model.config.labels, bags, np.stack(logits), scores)
        metrics = {f"train_{name}": value for name, value in found.items()}
        save_model(folder, model, None, parsed.resolved(), metrics)
    return {"output_dir": str(folder), **metrics}


def cross_validate(recipe: RecipeSource = None, dataset: Any = None) -> dict[str, Any]:
    """Repeated stratified cross-validation: how well a recipe does on new bags.

    Args:
        recipe: As for `train`. `training.folds` is 10 and `training.repeats` is 1 by default.
        dataset: As for `train`.

    Example:
        result = hier_select.bags.cross_validate({"data": {"path": "musk1"}})
        print(result["accuracy"], result["accuracy_se"])
    """
    parsed = Recipe.parse(read_sections(recipe))
    with memory_errors(MEMORY_ADVICE):
        bags = read_bags(parsed.data, labelled=True, given=dataset)
        return cross_validation.cross_validate(parsed, bags)


def predict_bags(model: BagModel, data: Any, top_k: Any = None, **reading: Any) -> Predictions:
    """Columns that `reading` does not name are those that the model was trained on."""
    config = model.config
    trained = {"bag_column": config.bag_column, "label_column": config.label_column}
    named = {key: value for key, value in reading.items() if value}
    keys = {**trained, "feature_columns": config.feature_names, **named}
    return model.predict(read_bags(DataSettings.parse(keys, "data"), False, data), top_k)


def predict_command(
    model: str, data: str, output: str | None, format: str | None, stdout: IO[str], **reading: Any
) -> dict[str, Any] | None:
    refuse_same_file(data, output)
    kind = choose_format(output, format, for_bags=True)
    loaded = BagModel.load(model)
    records = predict_bags(loaded, data, **reading)
    with open_writer(kind, output or stdout, loaded) as writer:
        writer.write(records)
    return {"rows": len(records), "output": output} if output else None
