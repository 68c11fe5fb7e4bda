"""Repeated stratified cross-validation."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.metrics import roc_auc_score
from tqdm.auto import tqdm

from ..config.bags import Recipe, TrainingSettings
from ..errors import InputError, listing
from ..tasks import Task
from ..tasks.folds import assign_folds, repeat_seed, stratum
from .data.bagset import BagSet
from .modeling import BagModel
from .training import build_config, fit

logger = logging.getLogger(__name__)
STACK_INSTANCES = 400_000  # folds × instances in one step, past which a stack only costs memory


def fold_masks(bags: BagSet, settings: TrainingSettings) -> Iterator[np.ndarray]:
    """For each repeat, [folds, bags]: true where a bag is in that fold's training part."""
    counts = Counter(map(stratum, bags.labels))
    if max(counts.values()) < settings.folds:
        raise InputError(
            f"No label has {settings.folds} bags, one for each fold. Lower training.folds."
        )
    if rare := [name for name, count in counts.items() if count < settings.folds]:
        logger.warning("Labels with fewer bags than folds: %s.", listing(rare, 10))
    for repeat in range(settings.repeats):
        seed = repeat_seed(settings.seed, repeat)
        folds = assign_folds(bags.labels, [None] * len(bags), settings.folds, seed)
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


def key_precision(bags: BagSet, scores: Sequence[np.ndarray]) -> float:
    """Among bags that hold a key instance, the share whose top-scored instance is one."""
    pairs = zip(bags.keys or [], scores, strict=True)
    return float(np.mean([keys[score.argmax()] for keys, score in pairs if keys.any()]))


def bag_metrics(
    task: Task, bags: BagSet, logits: np.ndarray, scores: Sequence[np.ndarray]
) -> dict[str, float]:
    """The task's own metrics, the area under the ROC curve, and how well keys are found."""
    targets = task.encode(bags.labels, bags.ids)
    marks, probabilities = task.marks(targets), task.probabilities(logits)
    varied = np.flatnonzero(marks.min(0) != marks.max(0))
    areas = [roc_auc_score(marks[:, i], probabilities[:, i]) for i in varied]
    result = {**task.metrics(logits, targets), "auc": float(np.mean(areas))}
    if bags.keys:
        result["key_instance_precision"] = key_precision(bags, scores)
    return result


def standard_error(right: np.ndarray, masks: np.ndarray) -> float:
    """Of mean accuracy: over repeats if there are several, else over the one repeat's folds."""
    units = right.mean(1)
    if len(right) == 1:
        units = np.array([right[0, ~mask].mean() for mask in masks])
    return float(units.std(ddof=1) / np.sqrt(len(units)))


def cross_validate(recipe: Recipe, bags: BagSet) -> dict[str, float]:
    settings, config = recipe.training, build_config(recipe, bags)
    task = config.labels
    targets = task.encode(bags.labels, bags.ids)
    largest_batch = sorted(map(len, bags.instances))[-settings.per_device_train_batch_size :]
    stacked = sum(largest_batch) * settings.folds <= STACK_INSTANCES
    repeats, right = [], []
    hidden = settings.disable_tqdm or None  # None hides the bar where there is no terminal.
    progress = tqdm(fold_masks(bags, settings), "Repeats", settings.repeats, disable=hidden)
    for repeat, masks in enumerate(progress):
        seeded = settings.model_copy(update={"seed": settings.seed * 1000 + repeat})
        logits, scores = held_out(fit(config, bags, seeded, masks, stacked), bags, masks)
        repeats.append(bag_metrics(task, bags, logits, scores))
        right.append(task.is_right(logits, targets))
    means = {name: float(np.mean([found[name] for found in repeats])) for name in repeats[0]}
    sizes = {"bags": len(bags), "folds": settings.folds, "repeats": settings.repeats}
    return {**means, "accuracy_se": standard_error(np.array(right), masks), **sizes}
