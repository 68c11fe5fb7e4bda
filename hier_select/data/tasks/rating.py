"""Ratings: classes that have an order, such as stars."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ...errors import InputError
from ...runtime.decisions import OrderedClass
from .base import TASKS, label_name
from .classification import UNSEEN, Classification
from .numbers import as_number, is_number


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
