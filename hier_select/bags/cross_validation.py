"""Repeated stratified cross-validation."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from tqdm.auto import tqdm

from ..data.folds import assign_folds, repeat_seed
from ..utils.errors import InputError, listing
from .bagset import BagSet
from .fitting import build_config, fit
from .modeling import BagModel
from .recipe import BagRecipe, BagTrainingSettings
from .validation import bag_metrics, cut_validation, strata_of

logger = logging.getLogger(__name__)


def fold_masks(
    bags: BagSet, settings: BagTrainingSettings, has_classes: bool = True
) -> Iterator[np.ndarray]:
    """Yield each repeat's masks [folds, bags] of the bags that a fold trains on."""
    strata, groups = strata_of(bags, has_classes), bags.groups or [None] * len(bags)
    counts = Counter(strata)
    if has_classes and max(counts.values()) < settings.folds:
        raise InputError(
            f"No label has {settings.folds} bags, one for each fold. Lower training.folds, or set "
            "data.task to regression if the labels are amounts."
        )
    if has_classes and (rare := [name for name, count in counts.items() if count < settings.folds]):
        logger.warning("Labels with fewer bags than folds: %s.", listing(rare, 10))
    for repeat in range(settings.repeats):
        folds = assign_folds(strata, groups, settings.folds, repeat_seed(settings.seed, repeat))
        # Uneven groups can leave a fold empty.
        if len(set(folds)) < settings.folds:
            raise InputError("The groups are too uneven to fill every fold. Lower training.folds.")
        yield folds != np.arange(settings.folds)[:, None]


def held_out(
    models: Sequence[BagModel], bags: BagSet, masks: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Every bag's logits and instance scores, from the model that did not train on it."""
    found: dict[int, tuple[np.ndarray, ...]] = {}
    for model, mask in zip(models, masks, strict=True):
        rows = np.flatnonzero(~mask)
        found.update(zip(rows, model.outputs(bags.take(rows)), strict=True))
    logits, _, scores = zip(*(found[i] for i in range(len(bags))), strict=True)
    return np.stack(logits), list(scores)


def standard_error(scores: np.ndarray, masks: np.ndarray) -> float:
    """The standard error of `scores` [repeats, bags]: over repeats, or over one repeat's folds."""
    units = scores.mean(1)
    if len(scores) == 1:
        units = np.array([scores[0, ~mask].mean() for mask in masks])
    return float(units.std(ddof=1) / np.sqrt(len(units)))


def cross_validate(recipe: BagRecipe, bags: BagSet) -> dict[str, float]:
    settings, config = recipe.training, build_config(recipe, bags)
    if settings.resume_from_checkpoint:
        raise InputError("Cross-validation saves nothing, so it cannot resume_from_checkpoint.")
    task, share = config.labels, recipe.data.validation_share
    targets = task.encode(bags.labels, bags.ids)
    repeats, by_bag = [], []
    hidden = settings.disable_tqdm or None  # None hides the bar where there is no terminal.
    splits = fold_masks(bags, settings, task.has_classes)
    for repeat, masks in enumerate(tqdm(splits, "Repeats", settings.repeats, disable=hidden)):
        seeded = settings.model_copy(update={"seed": settings.seed * 1000 + repeat})
        validation = np.stack([cut_validation(bags, task, m, share, seeded.seed) for m in masks])
        models = fit(config, bags, seeded, masks, validation=validation)
        logits, scores = held_out(models, bags, masks)
        repeats.append(bag_metrics(task, bags, logits, scores))
        if task.has_classes:
            by_bag.append(task.is_right(logits, targets))
        else:
            by_bag.append(task.row_scores(logits, targets)[0])
    means = {name: float(np.mean([found[name] for found in repeats])) for name in repeats[0]}
    metric = "accuracy" if task.has_classes else task.main_metric
    sizes = {"bags": len(bags), "folds": settings.folds, "repeats": settings.repeats}
    return {**means, f"{metric}_se": standard_error(np.array(by_bag), masks), **sizes}
