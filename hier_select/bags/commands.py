"""Training, cross-validation, evaluation and prediction, from Python or the command line."""

from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..output.predictions import Predictions
from ..output.writers import choose_format, open_writer
from ..recipe import RecipeSource, read_sections
from ..storage.folders import locked, save_model
from ..utils.atomic import refuse_same_file
from ..utils.errors import memory_errors
from ..utils.processes import on_main_rank
from . import cross_validation
from .bagset import BagSet
from .checkpoints import Checkpoint, claim_folder
from .fitting import build_config, fit
from .loop import Ranks
from .modeling import BagModel
from .reading import read_bags
from .recipe import BagDataSettings, BagRecipe
from .validation import bag_metrics, cut_validation

MEMORY_ADVICE = "Lower training.per_device_train_batch_size or training.max_instances_per_step."


def _score_and_save(
    model: BagModel, recipe: BagRecipe, bags: BagSet, validation: np.ndarray
) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for split, mask in (("train", ~validation), ("validation", validation)):
        if mask.any():
            part = bags.take(np.flatnonzero(mask))
            logits, _, scores = zip(*model.outputs(part), strict=True)
            found = bag_metrics(model.config.labels, part, np.stack(logits), scores)
            metrics |= {f"{split}_{name}": value for name, value in found.items()}
    save_model(Path(recipe.training.output_dir), model, recipe.resolved(), metrics)
    return metrics


def train(recipe: RecipeSource = None, dataset: Any = None) -> dict[str, Any]:
    """Trains and saves a model, and returns its metrics on the training and validation bags.

    Args:
        recipe: A YAML file, or a dict with the sections `data`, `model` and `training`.
        dataset: Replaces `data.path`: a path, or what `load_bags` returned.

    Example:
        hier_select.bags.train({"training": {"output_dir": "out/bags"}}, load_bags(arrays, labels))
    """
    parsed = BagRecipe.parse(read_sections(recipe))
    settings, folder = parsed.training, Path(parsed.training.output_dir)
    ranks = Ranks.join(settings.use_cpu)
    with ExitStack() as locks, memory_errors(MEMORY_ADVICE):
        on_main_rank(lambda: locks.enter_context(locked(folder)))
        on_main_rank(lambda: claim_folder(parsed))
        bags = read_bags(parsed.data, labelled=True, given=dataset)
        config, all_bags = build_config(parsed, bags), np.ones(len(bags), dtype=bool)
        share = parsed.data.validation_share
        validation = cut_validation(bags, config.labels, all_bags, share, settings.seed)
        checkpoint = on_main_rank(lambda: Checkpoint(parsed, bags, ranks.count))
        (model,) = fit(config, bags, settings, validation=validation[None], checkpoint=checkpoint)
        metrics = on_main_rank(lambda: _score_and_save(model, parsed, bags, validation))
        on_main_rank(lambda: checkpoint.path.unlink(missing_ok=True))
    return {"output_dir": str(folder), **metrics}


def cross_validate(recipe: RecipeSource = None, dataset: Any = None) -> dict[str, Any]:
    """Estimates a recipe's metrics on new bags by repeated stratified cross-validation.

    Args:
        recipe: As for `train`. `training.folds` is 10 and `training.repeats` is 1 by default.
        dataset: As for `train`.

    Example:
        result = hier_select.bags.cross_validate({"data": {"path": "musk1"}})
        print(result["accuracy"], result["accuracy_se"])
    """
    parsed = BagRecipe.parse(read_sections(recipe))
    with memory_errors(MEMORY_ADVICE):
        bags = read_bags(parsed.data, labelled=True, given=dataset)
        return cross_validation.cross_validate(parsed, bags)


def _read_for_model(
    model: BagModel, data: Any, labelled: bool, data_options: dict[str, Any]
) -> BagSet:
    """Reads bags for a model. Columns default to those that the model was trained on."""
    config = model.config
    named = {key: value for key, value in data_options.items() if value}
    keys: dict[str, Any] = {"bag_column": config.bag_column, "label_column": config.label_column}
    if "features_dir" not in named:
        keys["feature_columns"] = config.feature_names
    keys = read_sections({"data": keys | named})["data"]
    return read_bags(BagDataSettings.parse(keys, "data"), labelled, data)


def predict_bags(model: BagModel, data: Any, top_k: Any = None, **data_options: Any) -> Predictions:
    return model.predict(_read_for_model(model, data, False, data_options), top_k)


def evaluate_bags(
    model: BagModel, data: Any, top_k: Any = None, **data_options: Any
) -> dict[str, Any]:
    bags, task = _read_for_model(model, data, True, data_options), model.config.labels
    by_bag, _, scores = zip(*model.outputs(bags, top_k), strict=True)
    logits = np.stack(by_bag)
    tables = task.tables(logits, task.encode(bags.labels, bags.ids))
    return {**bag_metrics(task, bags, logits, scores), "bags": len(bags), **tables}


def evaluate_command(model: str, data: str, **data_options: Any) -> dict[str, Any]:
    return evaluate_bags(BagModel.load(model), data, **data_options)


def predict_command(
    model: str,
    data: str,
    output: str | None,
    format: str | None,
    stdout: IO[str],
    **data_options: Any,
) -> dict[str, Any] | None:
    refuse_same_file(data, output)
    kind = choose_format(output, format, for_bags=True)
    loaded = BagModel.load(model)
    records = predict_bags(loaded, data, **data_options)
    with open_writer(kind, output or stdout, loaded) as writer:
        writer.write(records)
    return {"rows": len(records), "output": output} if output else None
