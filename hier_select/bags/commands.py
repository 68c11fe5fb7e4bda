"""`bags train`, `bags cross-validate` and `bags predict`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..card import save_description
from ..storage import refuse_overwrite, refuse_same_file, whole_file, whole_model
from . import validation
from .files import read_bags
from .fitting import build_config, fit
from .modeling import HierSelectForBagClassification as BagModel
from .settings import DataSettings, Recipe


def train(sections: dict[str, Any]) -> dict[str, Any]:
    """Trains on every bag. `cross_validate` tells how well the recipe does on new ones."""
    recipe = Recipe.parse(sections)
    folder = Path(recipe.training.output_dir)
    refuse_overwrite(folder, recipe.training.overwrite_output_dir)
    bags = read_bags(recipe.data, labelled=True)
    (model,) = fit(build_config(recipe, bags), bags, recipe.training)
    logits, _, scores = zip(*model.outputs(bags), strict=True)
    found = validation.bag_metrics(model.config.labels, bags, np.stack(logits), scores)
    metrics = {f"train_{name}": value for name, value in found.items()}
    resolved = asdict(recipe)
    del resolved["training"]["overwrite_output_dir"]
    with whole_model(folder) as staging:
        model.save_pretrained(staging)
        save_description(staging, model.config, resolved, metrics)
    return {"output_dir": str(folder), **metrics}


def cross_validate(sections: dict[str, Any]) -> dict[str, Any]:
    recipe = Recipe.parse(sections)
    return validation.cross_validate(recipe, read_bags(recipe.data, labelled=True))


def predict(
    model: str,
    data: str,
    encoding: str,
    label_column: str | None,
    bag_column: str | None,
    output: str | None,
    stdout: IO[str],
) -> dict[str, Any] | None:
    refuse_same_file(data, output)
    loaded = BagModel.load(model)
    config = loaded.config
    columns = (bag_column or config.bag_column, label_column or config.label_column)
    settings = DataSettings(data, *columns, feature_columns=config.feature_names, encoding=encoding)
    records = loaded.predict(read_bags(settings, labelled=False))
    lines = (json.dumps(record) + "\n" for record in records)
    if output is None:
        stdout.writelines(lines)
        return None
    with whole_file(Path(output)) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(lines)
    return {"rows": len(records), "output": output}
