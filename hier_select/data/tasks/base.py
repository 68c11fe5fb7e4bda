"""The base class of tasks, which reads labels, encodes them as targets and scores predictions."""

from __future__ import annotations

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar

import numpy as np

from ...runtime.decisions import Decision, Label, as_list
from ...utils.errors import MAX_LABELS, InputError, listing, unknown
from ...utils.registry import Registry
from .numbers import as_number, is_number

if TYPE_CHECKING:  # An n-gram model needs no torch, so the losses import it when they are called.
    from torch import Tensor

logger = logging.getLogger(__name__)

Array = TypeVar("Array", np.ndarray, "Tensor")
TASKS: Registry[Task] = Registry("task")
CALIBRATION_BINS = 10
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))  # They come with pasted text.


def label_name(text: str) -> str:
    """A label's usual spelling: with composed accents, single spaces, and none at the ends."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def refuse_near_duplicates(values: Iterable[object]) -> None:
    """Refuses labels that differ only in case, since they may be one label or two."""
    seen: dict[str, object] = {}
    for value in values:
        twin = seen.setdefault(label_name(str(value)).casefold(), value)
        if label_name(str(twin)) != label_name(str(value)):
            raise InputError(
                f"The labels {twin!r} and {value!r} differ only in case. "
                "Spell them alike, or rename one."
            )


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def precision_recall_f1(gold: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Each label's precision, recall and F1, from 0/1 matrices. An undefined figure is 0."""
    hits = ((gold > 0) & (predicted > 0)).sum(0)
    true, given = gold.sum(0), predicted.sum(0)
    return np.stack([hits / given.clip(1), hits / true.clip(1), 2 * hits / (true + given).clip(1)])


@dataclass
class Task(Decision):
    """What a model predicts: its labels, their loss and their metrics.

    A *cell* is one row's label as read from a file. A *target* is its encoding for the loss.
    """

    name: ClassVar[str]
    problem_type: ClassVar[str]  # The task's name in transformers.
    main_metric: ClassVar[str]  # It chooses between checkpoints or settings.
    lower_is_better: ClassVar[bool] = False

    one_hot: bool = False  # Whether the training labels were lists of 0 and 1.

    # From cells to targets

    @classmethod
    def from_cells(
        cls, cells: Sequence[object], ids: Sequence[object], class_names: Sequence[str] = ()
    ) -> Self:
        """The training rows' task. `class_names` are declared labels, as in a `ClassLabel`."""
        counts: Counter[Label] = Counter()
        for row, cell in zip(ids, cells, strict=True):
            counts.update(as_list(cell))
            if len(counts) > MAX_LABELS:
                raise InputError(
                    f"Row {row} takes the label count past the limit of {MAX_LABELS:,}. "
                    "Check data.label_column, or set data.task to regression."
                )
        values = sorted(counts, key=None if all(map(is_number, counts)) else str)
        if not class_names:
            refuse_near_duplicates(values)
        # One label is enough if some rows have it and others do not.
        if len(values) < (1 if cls.several_labels and [] in cells else 2):
            raise InputError(f"Training needs two labels or more, and found: {listing(values)}.")
        if singles := [value for value in values if counts[value] == 1]:
            logger.warning("Labels with a single training row: %s.", listing(singles, 10))
        return cls(values)

    @cached_property
    def numbering(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    @cached_property
    def _by_usual_name(self) -> dict[str, Label]:
        """The values by `label_name`. A saved model's may have stray spaces or loose accents."""
        return dict(zip(map(label_name, self.names), self.values, strict=True))

    def _own_value(self, label: object) -> object:
        """The model's value that is spelt like `label`, or else that is the same number."""
        for spelling in (label, as_number(label)):
            if spelling is not None and str(spelling) in self.numbering:
                return self.values[self.numbering[str(spelling)]]
        return (
            self._by_usual_name.get(label_name(label), label) if isinstance(label, str) else label
        )

    def read(self, cells: Sequence[object], ids: Sequence[object]) -> list[Any]:
        """Converts cells to this model's label values. An unknown label stays as it is."""
        raise NotImplementedError

    def _warn_of_unseen(self, labels: Iterable[object]) -> None:
        found = set(map(str, labels))
        unseen = sorted(found - self.numbering.keys())
        if not unseen:
            return
        refuse_near_duplicates([*self.names, *unseen])
        detail = f"{listing(unseen, 10)}. The model knows: {listing(self.names, 10)}."
        if len(unseen) == len(found):
            raise InputError(f"None of these labels was seen in training: {detail}")
        logger.warning("Labels unseen in training count as errors: %s", detail)

    def encode(self, cells: Sequence[object], ids: Sequence[object]) -> np.ndarray:
        """Targets: class numbers [rows], values [rows], or marks [rows, labels]."""
        raise NotImplementedError

    # Training

    def config(self) -> dict[str, Any]:
        """The config keys from which this task can be rebuilt."""
        return {
            "task": self.name,
            "label_values": self.values,
            "thresholds": self.thresholds,
            "always_one_label": self.always_one_label,
            "one_hot": self.one_hot,
        }

    def target_scaling(self, targets: np.ndarray) -> tuple[float, float]:
        """The mean and the scale by which the head's outputs become logits."""
        return 0.0, 1.0

    def balanced_weights(self, targets: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def class_weights(
        self, wanted: Literal["balanced"] | Mapping[Any, float] | None, targets: np.ndarray
    ) -> list[float] | None:
        """One weight for each label, from `model.class_weights`."""
        if wanted is None:
            return None
        if not self.has_classes:
            raise InputError(f"model.class_weights needs classes, and this task is {self.name}.")
        if isinstance(wanted, str):
            return [float(weight) for weight in self.balanced_weights(targets)]
        weights = {str(self._own_value(name)): weight for name, weight in wanted.items()}
        for name in weights:
            if name not in self.numbering:
                raise unknown("label", name, self.names)
        return [weights.get(name, 1.0) for name in self.names]

    @staticmethod
    def to_logits(outputs: Array, mean: float, scale: float) -> Array:
        """A linear head's outputs [rows, labels] in the task's units."""
        return outputs

    @staticmethod
    def loss(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        """One loss for each row."""
        raise NotImplementedError

    def choose_thresholds(self, logits: np.ndarray, targets: np.ndarray) -> list[float] | None:
        """Decision thresholds from held-out rows, for a task that has them."""
        return None

    # Scoring

    def metrics(
        self, logits: np.ndarray, targets: np.ndarray, cells: Sequence[object] = ()
    ) -> dict[str, float]:
        """The task's metrics. With `cells`, labels that the model has no output for count too."""
        raise NotImplementedError

    def row_scores(
        self, logits: np.ndarray, targets: np.ndarray, class_weights: list[float] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Two numbers for each row. The main metric is the ratio of their sums."""
        raise NotImplementedError

    def main_score(
        self, logits: np.ndarray, targets: np.ndarray, class_weights: list[float] | None = None
    ) -> tuple[float, float]:
        """The main metric, and its standard error from the sampling of rows."""
        above, below = self.row_scores(logits, targets, class_weights)
        total = below.sum() or 1
        score = above.sum() / total
        return float(score), float(np.sqrt(np.square(above - score * below).sum()) / total)

    def marks(self, targets: np.ndarray) -> np.ndarray:
        """Targets or decisions as a [rows, labels] matrix of 0 and 1."""
        raise NotImplementedError

    def is_right(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """For each row, whether its whole answer is right."""
        agrees = self.decide(logits) == targets
        return np.asarray(agrees.reshape(len(targets), -1).all(1))

    def tables(self, logits: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        """The figures for each label, and the accuracy at several values of `min_score`."""
        gold = self.marks(targets)
        columns = (*precision_recall_f1(gold, self.marks(self.decide(logits))), gold.sum(0))
        per_label = {
            name: {"precision": float(p), "recall": float(r), "f1": float(f), "rows": int(n)}
            for name, p, r, f, n in zip(self.names, *columns, strict=True)
        }
        coverage = [
            {"min_score": min_score, **self.at_min_score(logits, targets, min_score)}
            for min_score in (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
        ]
        return {"per_label": per_label, "accuracy_by_coverage": coverage}

    def at_min_score(
        self, logits: np.ndarray, targets: np.ndarray, min_score: float
    ) -> dict[str, Any]:
        """The share of rows whose score reaches `min_score`, and the accuracy on those."""
        answered = self.scores(logits) >= min_score
        right = self.is_right(logits, targets)[answered]
        accuracy = float(right.mean()) if answered.any() else None
        return {"coverage": float(answered.mean()), "answered_accuracy": accuracy}
