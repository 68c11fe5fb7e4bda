"""`cross_validate` scores a recipe on folds of its training rows."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..data.folds import assign_folds, repeat_seed
from ..data.splits import Splits
from ..data.tasks import Task
from ..errors import InputError, memory_errors
from ..evaluation.library_metrics import check_metrics, with_library_metrics
from ..evaluation.report import Comparison, HeldOut
from ..processes import world_size
from ..recipe import Recipe, RecipeSource, read_sections
from ..runtime.decisions import NEVER
from .label_names import task_of
from .specs import FitOptions, Spec, choose_spec, fit
from .train import MEMORY_ADVICE, splits_of

_FOR_A_FOLD = {"disable_tqdm": True, "push_to_hub": False, "resume_from_checkpoint": None}


@contextmanager
def _without_logs() -> Iterator[None]:
    """Hides warnings, which each fold would otherwise repeat."""
    logger = logging.getLogger("hier_select")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _fold_logits(spec: Spec, splits: Splits, task: Task, held: np.ndarray) -> np.ndarray:
    """The held-out rows' logits for `task`, from a model trained on the other rows."""
    others = {"test": splits.train.take(np.flatnonzero(held))}
    fold = replace(splits, train=splits.train.take(np.flatnonzero(~held)), held_out=others)
    with tempfile.TemporaryDirectory() as folder, _without_logs():
        training = {**spec.recipe.training, **_FOR_A_FOLD, "output_dir": folder}
        spec = replace(spec, recipe=replace(spec.recipe, training=training))
        trained = fit(spec, fold, options=FitOptions(scratch=Path(folder)))
    own, found = trained.model.config.labels, trained.held_out["test"].logits
    if own.several_labels:  # Each fold chose its own thresholds, so this moves them all to 0.
        found = found - own.logit_thresholds
    logits = np.full((len(found), len(task.values)), NEVER)
    logits[:, [task.numbering[name] for name in own.names]] = found
    return logits


def cross_validate(recipe: RecipeSource = None, dataset: Any = None) -> dict[str, Any]:
    """Trains a recipe on each fold of the training rows, and scores the rows held out.

    No model is saved. Validation and test splits are not used.

    Args:
        recipe: As for `train`. `training.folds` is 5 and `training.repeats` is 1 by default.
        dataset: As for `train`.

    Example:
        result = hier_select.cross_validate({"data": {"group_column": "author"}}, frame)
        print(result["accuracy"], result["accuracy_se"], result["svm_accuracy"])
    """
    spec = choose_spec(Recipe.parse(read_sections(recipe)))
    parsed = spec.recipe
    settings = parsed.run
    check_metrics(settings.metrics)
    if world_size() > 1:
        raise InputError("Cross-validation runs in one process. Start it without a launcher.")
    total = settings.folds * settings.repeats
    with (
        tempfile.TemporaryDirectory() as scratch,
        memory_errors(MEMORY_ADVICE),
    ):
        splits = splits_of(parsed, dataset, settings.seed, Path(scratch))
        if parsed.data.labels and parsed.model.init_from:
            raise InputError("To measure added labels, train the model and use evaluate.")
        rows, task = splits.train, task_of(parsed, splits) if parsed.data.labels else splits.task()
        if not len(rows):
            raise InputError("Cross-validation needs labelled rows, and no row has a label.")
        targets, groups = task.encode(rows.labels, rows.ids), rows.fold_groups(settings.folds)
        class_weights = task.class_weights(parsed.model.class_weights, targets)
        comparison = Comparison(task, rows, {}, class_weights)
        repeats = []
        with tqdm(desc="Folds", total=total, disable=settings.disable_tqdm or None) as bar:
            for repeat in range(settings.repeats):
                seed = repeat_seed(settings.seed, repeat)
                folds = assign_folds(rows.labels, groups.tolist(), settings.folds, seed)
                logits = np.zeros((len(rows), len(task.values)))
                for fold in np.unique(folds):
                    logits[folds == fold] = _fold_logits(spec, splits, task, folds == fold)
                    bar.update()
                repeats.append(HeldOut(logits, targets, folds))
    figures = []
    for held_out in repeats:
        own = task.metrics(held_out.logits, targets) | comparison.figures("held-out", held_out)
        figures.append(with_library_metrics(own, settings.metrics, task, held_out.logits, targets))
    means = {name: np.mean([found[name] for found in figures], 0).tolist() for name in figures[0]}
    sizes = {"rows": len(rows), "folds": settings.folds, "repeats": settings.repeats}
    return {**means, **sizes, **task.tables(repeats[0].logits, targets)}
