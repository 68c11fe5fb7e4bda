"""Classification, where each row has exactly one class, and ratings, which are ordered classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...runtime.decisions import OneClass, OrderedClass
from ...utils.errors import InputError
from .base import TASKS, Array, Task, calibration_error, label_name, precision_recall_f1
from .multi_label import are_marks, from_marks
from .numbers import as_number, is_number

if TYPE_CHECKING:
    from torch import Tensor

UNSEEN = -100  # The target of a label that training never saw. Metrics count it as an error.


@TASKS.register("classification")
class Classification(OneClass, Task):
    """A softmax over the classes, trained by cross-entropy."""

    name = "classification"
    problem_type = "single_label_classification"
    main_metric = "accuracy"

    def read(self, cells: Sequence[object], ids: Sequence[object]) -> list[Any]:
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

    def encode(self, cells: Sequence[object], ids: Sequence[object]) -> np.ndarray:
        labels = self.read(cells, ids)
        self._warn_of_unseen(labels)
        numbers = [self.numbering.get(str(label), UNSEEN) for label in labels]
        return np.array(numbers, dtype=np.int64)

    def balanced_weights(self, targets: np.ndarray) -> np.ndarray:
        counts = np.bincount(targets, minlength=len(self.values)).clip(1)
        return len(targets) / (len(counts) * counts)

    @staticmethod
    def to_logits(outputs: Array, mean: float, scale: float) -> Array:
        return outputs - outputs.mean(1)[:, None]  # A positive vote is then for its class.

    @staticmethod
    def loss(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        from torch.nn import functional

        return functional.cross_entropy(logits.float(), targets.long(), weights, reduction="none")

    def row_scores(
        self, logits: np.ndarray, targets: np.ndarray, class_weights: list[float] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        weights = self.marks(targets) @ class_weights if class_weights else np.ones(len(targets))
        return self.is_right(logits, targets) * weights, weights

    def marks(self, targets: np.ndarray) -> np.ndarray:
        return np.asarray(targets[:, None] == np.arange(len(self.values))).astype(np.int8)

    def metrics(
        self, logits: np.ndarray, targets: np.ndarray, cells: Sequence[object] = ()
    ) -> dict[str, float]:
        predicted = self.decide(logits)
        right = predicted == targets
        classes = np.union1d(targets, predicted)
        f1 = precision_recall_f1(targets[:, None] == classes, predicted[:, None] == classes)[2]
        return {
            "accuracy": float(right.mean()),
            "macro_f1": float(f1.mean()),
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


@TASKS.register("rating")
class Rating(OrderedClass, Classification):
    """Classification of ordered classes. The order adds a sentence's polarity, and an error."""

    name = "rating"

    @classmethod
    def from_cells(
        cls, cells: Sequence[object], ids: Sequence[object], class_names: Sequence[str] = ()
    ) -> Self:
        ratings = [as_number(cell) for cell in cells]
        if None not in ratings:
            return super().from_cells(ratings, ids)
        if not class_names:
            place = ratings.index(None)
            raise InputError(
                f"A rating must be a number, and row {ids[place]} has {cells[place]!r}. Names "
                "can be ratings only in a ClassLabel column, which gives their order."
            )
        super().from_cells(cells, ids)  # This only checks the labels.
        return cls([label_name(name) for name in class_names])

    def metrics(
        self, logits: np.ndarray, targets: np.ndarray, cells: Sequence[object] = ()
    ) -> dict[str, float]:
        numeric = all(map(is_number, self.values))
        scale = np.array(self.values if numeric else range(len(self.values)), dtype=float)
        seen = targets != UNSEEN
        errors = scale[self.decide(logits)[seen]] - scale[targets[seen]]
        return {**super().metrics(logits, targets), "mse": float(np.mean(errors**2))}
