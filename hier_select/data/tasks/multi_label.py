"""Multi-label classification: each row has any number of labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...runtime.decisions import AnyLabels
from ...utils.errors import InputError
from .base import TASKS, Task, as_list, precision_recall_f1
from .numbers import as_number

if TYPE_CHECKING:
    from torch import Tensor

OWN_THRESHOLD_ROWS = 25  # With fewer held-out examples, a label's own threshold is mostly noise.


class Labels(list[Any]):
    """A cell that is known to list labels, so that `[0, 1]` is not read as a one-hot list."""


def are_marks(cells: Sequence[Any], expected: bool = False) -> bool:
    """Whether the cells are one-hot lists such as [1, 0, 1], as opposed to lists of labels.

    `[0, 1]` alone reads as the labels 0 and 1, unless marks are `expected`.
    """
    cells = [cell for cell in cells if not isinstance(cell, Labels)]
    if not cells or not all(isinstance(cell, list) for cell in cells):
        return False
    if not {as_number(mark) for cell in cells for mark in cell} <= {-1, 0, 1}:
        return False
    if expected:
        return any(len(cell) > 1 for cell in cells)
    if any(len(set(cell)) < len(cell) for cell in cells):
        return True  # No list of labels names one twice.
    pairs = all(len(cell) == 2 for cell in cells)
    return pairs and len({tuple(cell) for cell in cells}) > 1


def from_marks(cells: Sequence[Any], ids: Sequence[object]) -> list[Any]:
    """Converts lists of 0 and 1 to lists of labels: [1, 0, 1] becomes [0, 2]."""
    width = next(len(cell) for cell in cells if not isinstance(cell, Labels))
    lists = []
    for row, cell in zip(ids, cells, strict=True):
        if isinstance(cell, Labels):
            lists.append(cell)
        elif len(cell) == width:
            lists.append(Labels(place for place, mark in enumerate(cell) if as_number(mark) == 1))
        else:
            raise InputError(
                f"Row {row} has {len(cell)} marks for its labels, and the first row has {width}. "
                "Give every row a 0 or a 1 for every label."
            )
    return lists


@TASKS.register("multi_label")
class MultiLabel(AnyLabels, Task):
    """A sigmoid and a threshold for each label."""

    name = "multi_label"
    problem_type = "multi_label_classification"
    main_metric = "micro_f1"

    @classmethod
    def from_cells(
        cls, cells: Sequence[object], ids: Sequence[object], class_names: Sequence[str] = ()
    ) -> Self:
        task = super().from_cells(cells, ids)
        task.always_one_label = [] not in cells
        return task

    def read(self, cells: Sequence[object], ids: Sequence[object]) -> list[Any]:
        if are_marks(cells, expected=self.one_hot):
            cells = from_marks(cells, ids)
        return [Labels(self._own_value(label) for label in as_list(cell)) for cell in cells]

    def encode(self, cells: Sequence[object], ids: Sequence[object]) -> np.ndarray:
        lists = self.read(cells, ids)
        self._warn_of_unseen(label for labels in lists for label in labels)
        marks = np.zeros((len(lists), len(self.values)), dtype=np.float32)
        for row, labels in enumerate(lists):
            known = self.numbering.keys() & set(map(str, labels))
            marks[row, [self.numbering[name] for name in known]] = 1
        return marks

    def balanced_weights(self, targets: np.ndarray) -> np.ndarray:
        positive = targets.sum(0).clip(1)
        return np.asarray((len(targets) - positive).clip(1) / positive)

    @staticmethod
    def loss(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        from torch.nn import functional

        losses = functional.binary_cross_entropy_with_logits(
            logits.float(), targets.float(), pos_weight=weights, reduction="none"
        )
        return losses.sum(1)

    def choose_thresholds(self, logits: np.ndarray, targets: np.ndarray) -> list[float]:
        """The threshold with the best micro F1. A label with enough rows gets its own instead."""
        probabilities = self.probabilities(logits)
        grid = sorted(np.arange(1, 20) / 20, key=lambda threshold: abs(threshold - 0.5))
        # F1 = 2 * hits / (predicted + true). Both arrays are [grid, labels].
        hits = np.stack([((probabilities >= t) & (targets > 0)).sum(0) for t in grid])
        sizes = np.stack([(probabilities >= t).sum(0) + targets.sum(0) for t in grid])
        shared = (hits.sum(1) / np.maximum(sizes.sum(1), 1)).argmax()
        own = (hits / np.maximum(sizes, 1)).argmax(0)
        return [float(grid[i]) for i in np.where(targets.sum(0) >= OWN_THRESHOLD_ROWS, own, shared)]

    def row_scores(
        self, logits: np.ndarray, targets: np.ndarray, class_weights: list[float] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        predicted, gold = self.decide(logits), targets > 0
        weights = np.where(gold, class_weights or 1.0, 1.0)  # A class weight is for the positives.
        return 2 * (weights * (predicted & gold)).sum(1), (
            weights * predicted + weights * gold
        ).sum(1)

    def marks(self, targets: np.ndarray) -> np.ndarray:
        return targets.astype(np.int8)

    def metrics(
        self, logits: np.ndarray, targets: np.ndarray, cells: Sequence[object] = ()
    ) -> dict[str, float]:
        """Micro and macro F1, and as `accuracy` the share of rows that are wholly right."""
        predicted, gold = self.marks(self.decide(logits)), self.marks(targets)
        true_names = [set(map(str, labels)) for labels in self.read(cells, range(len(cells)))]
        if unseen := sorted(set().union(*true_names) - self.numbering.keys()):
            gold = np.hstack([gold, [[name in names for name in unseen] for names in true_names]])
            predicted = np.pad(predicted, ((0, 0), (0, len(unseen))))
        return {
            "micro_f1": precision_recall_f1(gold.reshape(-1, 1), predicted.reshape(-1, 1))[
                2
            ].item(),
            "macro_f1": float(precision_recall_f1(gold, predicted)[2].mean()),
            "accuracy": float((predicted == gold).all(1).mean()),
        }
