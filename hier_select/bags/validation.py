"""Validation bags, the epoch with the lowest loss on them, and the metrics of bags."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from ..data.folds import group_numbers, stratum
from ..data.tasks import Task
from ..utils.errors import InputError
from .bagset import BagSet
from .modeling import BagModel


def strata_of(bags: BagSet, has_classes: bool) -> list[str]:
    """Each bag's stratum for splitting. In regression all bags share one."""
    return [stratum(label) if has_classes else "" for label in bags.labels]


def cut_validation(
    bags: BagSet, task: Task, mask: np.ndarray, share: float | None, seed: int
) -> np.ndarray:
    """Returns a mask of about `share` of each class among the bags in `mask`.

    Groups stay whole, and every class keeps at least one training bag.
    """
    held = np.zeros_like(mask)
    if share is None:
        return held
    strata = strata_of(bags, task.has_classes)
    numbers = group_numbers(bags.groups or [None] * len(bags))
    members = defaultdict(list)
    for row in np.random.default_rng(seed).permutation(np.flatnonzero(mask)):
        members[numbers[row]].append(row)
    total = Counter(strata[row] for row in np.flatnonzero(mask))
    taken: Counter[str] = Counter()
    # A group far larger than the validation set is tried last.
    for rows in sorted(members.values(), key=lambda rows: max(len(rows), 2 * share * mask.sum())):
        needed = Counter(strata[row] for row in rows)
        is_wanted = all(taken[name] < max(1, round(share * total[name])) for name in needed)
        leaves_some = all(taken[name] + count < total[name] for name, count in needed.items())
        if is_wanted and leaves_some:
            taken += needed
            held[rows] = True
    if not held.any():
        raise InputError(
            "No bag can be held out for validation, since no label occurs twice, or in two "
            "groups. Add bags, or remove data.validation_share and "
            "training.early_stopping_patience."
        )
    return held


def validation_loss(model: BagModel, bags: BagSet, class_weights: Tensor | None) -> float:
    task = model.config.labels
    logits = torch.from_numpy(np.stack([output[0] for output in model.outputs(bags)]))
    targets = torch.from_numpy(task.encode(bags.labels, bags.ids))
    weights = None if class_weights is None else class_weights.cpu()
    return task.loss(logits, targets, weights).mean().item()


@dataclass
class BestEpoch:
    """One model's lowest validation loss so far, and its weights then."""

    loss: float = math.inf
    epoch: int = -1
    weights: dict[str, Tensor] | None = None
    stopped: bool = False

    def update(self, model: BagModel, epoch: int, loss: float, patience: int | None) -> None:
        if self.stopped:  # The stack continues until every model has stopped.
            return
        if loss < self.loss:
            self.loss, self.epoch = loss, epoch
            self.weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        self.stopped = patience is not None and epoch - self.epoch >= patience


def key_precision(bags: BagSet, scores: Sequence[np.ndarray]) -> float:
    """Among bags that hold a key instance, the share whose top-scored instance is one."""
    pairs = zip(bags.keys or [], scores, strict=True)
    return float(np.mean([keys[score.argmax()] for keys, score in pairs if keys.any()]))


def bag_metrics(
    task: Task, bags: BagSet, logits: np.ndarray, scores: Sequence[np.ndarray]
) -> dict[str, float]:
    """The task's own metrics and, where these bags define them, `auc` and the keys' precision."""
    targets = task.encode(bags.labels, bags.ids)
    result = task.metrics(logits, targets, bags.labels)
    if task.has_classes:
        marks, probabilities = task.marks(targets), task.probabilities(logits)
        varied = np.flatnonzero(marks.min(0) != marks.max(0))
        if areas := [roc_auc_score(marks[:, i], probabilities[:, i]) for i in varied]:
            result["auc"] = float(np.mean(areas))
    if any(keys.any() for keys in bags.keys or []):
        result["key_instance_precision"] = key_precision(bags, scores)
    return result
