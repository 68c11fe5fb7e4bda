"""Turns logits into answers. This is the part of each task that prediction needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from .ragged import sigmoid, softmax
from .record_columns import ByName, Table, rows_of

Label = str | int | float  # One of the user's label values.
NEVER = -1e4  # The logit of a label that a model has no output for.


def as_list(cell: object) -> list[Any]:
    """A row's labels, whether it has one or several."""
    return cell if isinstance(cell, list) else [cell]


@dataclass
class Decision:
    """Base class of the rules that turn a task's logits into answers."""

    has_classes: ClassVar[bool] = True
    several_labels: ClassVar[bool] = False

    values: list[Label]  # The user's label values, one for each output.
    thresholds: list[float] | None = None
    always_one_label: bool = False

    @cached_property
    def names(self) -> list[str]:
        return [str(value) for value in self.values]

    @property
    def logit_thresholds(self) -> np.ndarray:
        """With several labels, the logit from which each is predicted."""
        thresholds = np.clip(self.thresholds or [0.5] * len(self.values), 1e-12, 1 - 1e-12)
        return np.log(thresholds / (1 - thresholds))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Each label's probability, as [rows, labels]. For regression, the values themselves."""
        raise NotImplementedError

    def decide(self, logits: np.ndarray) -> np.ndarray:
        """Predictions, in the form of targets."""
        raise NotImplementedError

    def labels_of(self, logits: np.ndarray) -> list[Any]:
        """Predictions, as the user's own values."""
        raise NotImplementedError

    def answer_columns(self, logits: np.ndarray) -> Table:
        """The columns `label`, `score` and `probabilities` of a batch of records."""
        return {
            "label": self.labels_of(logits),
            "score": self.scores(logits),
            "probabilities": ByName(self.names, self.probabilities(logits)),
        }

    def answers(self, logits: np.ndarray) -> list[dict[str, Any]]:
        """Each row's `label`, `score` and `probabilities`, as records hold them."""
        return rows_of(self.answer_columns(logits))

    @property
    def polarity_scale(self) -> np.ndarray | None:
        """Each label's place between -1 and 1, where the labels have an order."""
        return None

    def scores(self, logits: np.ndarray) -> np.ndarray:
        """Each answer's `score`: how sure the model is of it."""
        return np.asarray(self.probabilities(logits).max(1))


class OneClass(Decision):
    """One class a document, by a softmax."""

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits.astype(np.float64))

    def decide(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(logits.argmax(1))

    def labels_of(self, logits: np.ndarray) -> list[Any]:
        return [self.values[choice] for choice in self.decide(logits).tolist()]

    @property
    def polarity_scale(self) -> np.ndarray | None:
        return np.array([-1.0, 1.0]) if len(self.values) == 2 else None


class OrderedClass(OneClass):
    """One class of an ordered scale, such as a rating."""

    @property
    def polarity_scale(self) -> np.ndarray:
        return np.linspace(-1, 1, len(self.values))


class AnyLabels(Decision):
    """Any number of labels a document, each by its own sigmoid and threshold."""

    several_labels = True

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return sigmoid(logits.astype(np.float64))

    def decide(self, logits: np.ndarray) -> np.ndarray:
        marks = self.probabilities(logits) >= np.asarray(self.thresholds or 0.5)
        if self.always_one_label:
            empty = np.flatnonzero(~marks.any(1))
            marks[empty, logits[empty].argmax(1)] = True
        return marks

    def scores(self, logits: np.ndarray) -> np.ndarray:
        """The least likely predicted label's probability, or how unlikely the likeliest one is."""
        probabilities, marks = self.probabilities(logits), self.decide(logits)
        weakest = np.where(marks, probabilities, 1).min(1)
        return np.where(marks.any(1), weakest, 1 - probabilities.max(1))

    def labels_of(self, logits: np.ndarray) -> list[Any]:
        return [[self.values[i] for i in np.flatnonzero(marks)] for marks in self.decide(logits)]


class OneValue(Decision):
    """Regression, in which the one logit is the answer."""

    has_classes = False

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return logits.astype(np.float64)

    def decide(self, logits: np.ndarray) -> np.ndarray:
        return logits[:, 0]

    def answer_columns(self, logits: np.ndarray) -> Table:
        scores, probabilities = [None] * len(logits), ByName([], logits[:, :0])
        return {
            "label": self.decide(logits).tolist(),
            "score": scores,
            "probabilities": probabilities,
        }


DECISIONS = {kind.__name__: kind for kind in (OneClass, OrderedClass, AnyLabels, OneValue)}
