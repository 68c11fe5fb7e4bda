"""A model's labels by index, and the interpretation of a sentence's vote for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from ...data.tasks import Task
from ...data.tasks.base import as_list
from ...errors import InputError

Logits = Mapping[str, float]


def rounded(value: float) -> float:
    """Rounds to four significant digits, or to an integer if that has more."""
    return round(value, 0) if abs(value) >= 1000 else float(f"{value:.4g}")


class Vote(NamedTuple):
    """One sentence's vote. `value` is its margin for the label asked about, or in regression its
    answer. With the stance "other", `label` is the one that the sentence favours.
    """

    stance: Literal["for", "other", "against", "none"]  # "other": for a label that lost
    label: int
    value: float


@dataclass
class Labels:
    names: list[str]
    numeric: bool  # the answer is a number
    several: bool  # the answer is a list
    task: Task | None = None

    @classmethod
    def of_task(cls, task: Task) -> Self:
        return cls(task.names, not task.has_classes, task.several_labels, task)

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> Self:
        names = list(record["probabilities"])
        return cls(names or ["value"], not names, isinstance(record["label"], list))

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    @cached_property
    def thresholds(self) -> list[float] | None:
        """With several labels, the logit that each must reach. None if the task is not known."""
        if self.task is None or not self.several:
            return None
        return self.task.logit_thresholds.tolist()

    def read(self, cell: object) -> tuple[list[Any] | None, list[str]]:
        """A row's true labels that the model knows, and the names of those that it does not.

        Known labels are indices, and in regression the value itself. None means that the row has
        no usable label.
        """
        if cell is None or self.task is None:
            return None, []
        try:
            values = as_list(self.task.read([cell], [None])[0])
        except InputError:  # such as a word where the model answers with a number
            return None, [str(cell)]
        if self.numeric:
            return values, []
        names = [str(value) for value in values]
        known = sorted({self.numbers[name] for name in names if name in self.numbers})
        unknown = [name for name in names if name not in self.numbers]
        return (None if unknown and not known else known), unknown

    def margin(self, logits: Logits, label: int) -> float:
        """The label's logit minus its threshold or, with one class, minus the best other logit."""
        name = self.names[label]
        if self.several:
            return logits[name] - (self.thresholds[label] if self.thresholds else 0)
        return logits[name] - max(value for rival, value in logits.items() if rival != name)

    def vote(self, logits: Logits | None, asked: Sequence[int]) -> Vote | None:
        """A sentence's vote on the label with the largest margin, among those in `asked`."""
        if not logits:
            return None
        if self.numeric:
            return Vote("none", 0, rounded(logits[self.names[0]]))
        label = max(asked, key=lambda number: self.margin(logits, number))
        margin = self.margin(logits, label)
        value = round(margin, 1)
        if margin == 0 or (self.several and self.thresholds is None):
            return Vote("none", label, value)
        if margin > 0:
            return Vote("for", label, value)
        if self.several:
            return Vote("against", label, value)
        favoured = max(logits, key=logits.__getitem__)
        return Vote("other", self.numbers[favoured], value)
