"""Regression: each row has one number."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...runtime.decisions import OneValue
from ...utils.errors import InputError
from .base import TASKS, Array, Task
from .numbers import as_number

if TYPE_CHECKING:
    from torch import Tensor


@TASKS.register("regression")
class Regression(OneValue, Task):
    """One output, trained by squared error. The head works in standard deviations."""

    name = "regression"
    problem_type = "regression"
    main_metric = "mse"
    lower_is_better = True

    @classmethod
    def from_cells(
        cls, cells: Sequence[object], ids: Sequence[object], class_names: Sequence[str] = ()
    ) -> Self:
        return cls(["value"])

    def read(self, cells: Sequence[object], ids: Sequence[object]) -> list[Any]:
        numbers = [as_number(cell) for cell in cells]
        if None in numbers:
            place = numbers.index(None)
            raise InputError(
                f"Row {ids[place]} has the label {cells[place]!r:.60}, and regression needs plain "
                "numbers such as 1234.5. If the labels are classes, set data.task to "
                "classification."
            )
        return numbers

    def encode(self, cells: Sequence[object], ids: Sequence[object]) -> np.ndarray:
        return np.array(self.read(cells, ids), dtype=np.float32)

    def target_scaling(self, targets: np.ndarray) -> tuple[float, float]:
        return float(targets.mean()), float(targets.std()) or 1.0

    @staticmethod
    def to_logits(outputs: Array, mean: float, scale: float) -> Array:
        return outputs * scale + mean

    @staticmethod
    def loss(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        return (logits.float().squeeze(1) - targets.view(-1)).square()

    def metrics(
        self, logits: np.ndarray, targets: np.ndarray, cells: Sequence[object] = ()
    ) -> dict[str, float]:
        errors = self.decide(logits).astype(np.float64) - targets
        return {"mse": float(np.mean(errors**2)), "mae": float(np.mean(np.abs(errors)))}

    def row_scores(
        self, logits: np.ndarray, targets: np.ndarray, class_weights: list[float] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return np.square(self.decide(logits).astype(np.float64) - targets), np.ones(len(targets))

    def tables(self, logits: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        return {}
