"""Splits off validation bags, and tracks the epoch with the lowest loss on them."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...data.folds import group_numbers, stratum
from ...data.tasks import Task
from ...errors import InputError
from ..data.bagset import BagSet
from ..modeling import BagModel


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
