"""One class a row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import f1_score
from torch import Tensor
from torch.nn import functional

from ..errors import InputError
from .base import TASKS, Task, calibration_error
from .decisions import OneClass
from .multi_label import are_marks, from_marks

UNSEEN = -100  # a label that training never saw: left out of losses, wrong in metrics


@TASKS.register("classification")
class Classification(OneClass, Task):
    """A softmax over the classes, trained by cross-entropy."""

    name = "classification"
    problem_type = "single_label_classification"
    main_metric = "accuracy"

    def read(self, cells: Sequence[Any], ids: Sequence[Any]) -> list[Any]:
        if self.one_hot and are_marks(cells, expected=True):
            cells = from_marks(cells, ids)
        labels = []
        for row, cell in zip(ids, cells, strict=True):
            if isinstance(cell, list) and len(cell) != 1:
                raise InputError(
                    f"Row {row} has a list of labels, and {self.name} takes one. "
                    "Train with data.task multi_label."
                )
            labels.append(self._own_value(cell[0] if isinstance(cell, list) else cell))
        return labels

    def encode(self, cells: Sequence[Any], ids: Sequence[Any]) -> np.ndarray:
        labels = self.read(cells, ids)
        self._warn_of_unseen(labels)
        numbers = [self.numbering.get(str(label), UNSEEN) for label in labels]
        return np.array(numbers, dtype=np.int64)

    def balanced_weights(self, targets: np.ndarray) -> np.ndarray:
        counts = np.bincount(targets, minlength=len(self.values)).clip(1)
        return len(targets) / (len(counts) * counts)

    @staticmethod
    def to_logits(outputs: Tensor, mean: float, scale: float) -> Tensor:
        return outputs - outputs.mean(1, keepdim=True)  # Then a vote's sign says for or against.

    @staticmethod
    def loss(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        return functional.cross_entropy(logits.float(), targets.long(), weights, reduction="none")

    def marks(self, targets: np.ndarray) -> np.ndarray:
        return np.asarray(targets[:, None] == np.arange(len(self.values))).astype(np.int8)

    def metrics(
        self, logits: np.ndarray, targets: np.ndarray, cells: Sequence[Any] = ()
    ) -> dict[str, float]:
        predicted = self.decide(logits)
        right = predicted == targets
        return {
            "accuracy": float(right.mean()),
            "macro_f1": float(f1_score(targets, predicted, average="macro", zero_division=0)),
            "calibration_error": calibration_error(self.scores(logits), right),
        }

    def tables(self, logits: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        """Adds `confusion`: for each true label, how often each label was predicted."""
        seen = targets != UNSEEN
        pairs, counts = np.unique(
            np.stack([targets, self.decide(logits)], 1)[seen], axis=0, return_counts=True
        )
        confusion: dict[str, dict[str, int]] = {}
        for (true, predicted), count in zip(pairs, counts, strict=True):
            confusion.setdefault(self.names[true], {})[self.names[predicted]] = int(count)
        return {**super().tables(logits, targets), "confusion": confusion}
