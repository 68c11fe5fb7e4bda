"""Repeated stratified cross-validation."""

import logging
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from tqdm.auto import tqdm

from ..errors import InputError, listing
from ..labels import Labels
from .bagset import BagSet
from .fitting import build_config, fit
from .modeling import HierSelectForBagClassification as BagModel
from .settings import Recipe, TrainingSettings

logger = logging.getLogger(__name__)
STACK_INSTANCES = 400_000  # folds × instances in one step, past which a stack only costs memory


def fold_masks(bags: BagSet, settings: TrainingSettings) -> Iterator[np.ndarray]:
    """For each repeat, [folds, bags]: true where a bag is in that fold's training part."""
    strata = [
        str(sorted(map(str, label))) if isinstance(label, list) else str(label)
        for label in bags.labels
    ]
    counts = Counter(strata)
    if max(counts.values()) < settings.folds:
        raise InputError(
            f"No label has {settings.folds} bags, one for each fold. Lower training.folds."
        )
    if rare := [name for name, count in counts.items() if count < settings.folds]:
        logger.warning("Labels with fewer bags than folds: %s.", listing(rare, 10))
    for repeat in range(settings.repeats):
        seed = int(np.random.SeedSequence([settings.seed, repeat]).generate_state(1)[0])
        splitter = StratifiedKFold(settings.folds, shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # reported above
            splits = list(splitter.split(strata, strata))
        yield np.stack([np.isin(np.arange(len(bags)), train) for train, _ in splits])


def held_out(
    models: Sequence[BagModel], bags: BagSet, masks: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Every bag's logits and instance scores, from the model that did not train on it."""
    found: dict[int, tuple[np.ndarray, ...]] = {}
    for model, mask in zip(models, masks, strict=True):
        rows = np.flatnonzero(~mask)
        found.update(zip(rows, model.outputs(bags.take(rows)), strict=True))
    return np.stack([found[i][0] for i in range(len(bags))]), [
        found[i][2] for i in range(len(bags))
    ]


def key_precision(bags: BagSet, scores: Sequence[np.ndarray]) -> float:
    """Among bags that hold a key instance, the share whose top-scored instance is one."""
    pairs = zip(bags.keys or [], scores, strict=True)
    return float(np.mean([keys[score.argmax()] for keys, score in pairs if keys.any()]))


def bag_metrics(
    labels: Labels, bags: BagSet, logits: np.ndarray, scores: Sequence[np.ndarray]
) -> dict[str, float]:
    targets, decided = labels.encode(bags.labels, bags.ids), labels.decide(logits)
    marks = targets if targets.ndim == 2 else np.eye(len(labels.values))[targets]
    varied = np.flatnonzero(marks.min(0) != marks.max(0))
    probabilities = labels.probabilities(logits)
    result = {
        "accuracy": float((decided == targets).reshape(len(bags), -1).all(1).mean()),
        "auc": float(np.mean([roc_auc_score(marks[:, i], probabilities[:, i]) for i in varied])),
    }
    if labels.task == "multi_label":
        result["micro_f1"] = float(f1_score(targets, decided, average="micro", zero_division=0))
    if bags.keys:
        result["key_instance_precision"] = key_precision(bags, scores)
    return result


def standard_error(right: np.ndarray, masks: np.ndarray) -> float:
    """Of mean accuracy: over repeats if there are several, else over the one repeat's folds."""
    units = (
        right.mean(1) if len(right) > 1 else np.array([right[0, ~mask].mean() for mask in masks])
    )
    return float(units.std(ddof=1) / np.sqrt(len(units)))


def cross_validate(recipe: Recipe, bags: BagSet) -> dict[str, float]:
    settings, config = recipe.training, build_config(recipe, bags)
    labels, largest = (
        config.labels,
        sorted(map(len, bags.instances))[-settings.per_device_train_batch_size :],
    )
    stacked = sum(largest) * settings.folds <= STACK_INSTANCES
    repeats, right = [], []
    progress = tqdm(
        fold_masks(bags, settings), "Repeats", settings.repeats, disable=settings.disable_tqdm
    )
    for repeat, masks in enumerate(progress):
        models = fit(
            config, bags, replace(settings, seed=settings.seed * 1000 + repeat), masks, stacked
        )
        logits, scores = held_out(models, bags, masks)
        repeats.append(bag_metrics(labels, bags, logits, scores))
        hits = labels.decide(logits) == labels.encode(bags.labels, bags.ids)
        right.append(hits.reshape(len(bags), -1).all(1))
    means = {name: float(np.mean([found[name] for found in repeats])) for name in repeats[0]}
    sizes = {"bags": len(bags), "folds": settings.folds, "repeats": settings.repeats}
    return {**means, "accuracy_se": standard_error(np.array(right), masks), **sizes}
