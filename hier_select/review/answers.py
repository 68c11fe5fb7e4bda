"""What people have said about a row: a reviewer's decision, or the label in the data."""

from dataclasses import dataclass, field
from typing import Any

from ..data.tasks import Task
from ..errors import InputError
from ..runtime.examples import Example

WHOLE_ANSWER = "all"  # The key of evidence that is not for one of several labels.
_MAX_VALUE = 1e18  # Training squares a value in float32, where a larger one would overflow.


@dataclass(frozen=True)
class Answer:
    """Labels are given by their numbers and evidence by its offsets, so no model is involved."""

    label: list[Any] | None  # Label numbers, or a regression's one value. None: only evidence.
    evidence: dict[str, list[list[int]]] = field(default_factory=dict)  # By label number.
    # With several labels, those that got a yes or a no. The others are left to the model.
    answered: list[int] | None = None

    def covers(self, task: Task) -> bool:
        """Whether it is a complete answer for the labels that the project has now."""
        if self.label is None:
            return False
        return self.answered is None or len(self.answered) == len(task.values)

    def decides(self, label: int) -> bool:
        return self.label is not None and (self.answered is None or label in self.answered)

    def labels_with(self, predicted: list[Any] | None) -> list[Any]:
        """Its labels, and the model's among those that it leaves open."""
        assert self.label is not None
        if self.answered is None:
            return self.label
        return sorted([*self.label, *(n for n in predicted or [] if not self.decides(n))])

    def values(self, task: Task) -> Any:
        """The label in the form that a record has."""
        assert self.label is not None
        values = [task.values[number] for number in self.label] if task.has_classes else self.label
        return values if task.several_labels else values[0]

    def over(self, other: "Answer | None") -> "Answer":
        """This decision, with the evidence from the data that it has not replaced or outdated."""
        if other is None or self.label is None:
            return self
        keys = [*map(str, self.label), *[WHOLE_ANSWER] * (self.label == other.label)]
        kept = {key: other.evidence[key] for key in keys if key in other.evidence}
        return Answer(self.label, kept | self.evidence, self.answered)

    def applied_to(self, example: Example, task: Task) -> Example:
        """The example as training reads it."""
        spans = {key: [(start, end) for start, end in own] for key, own in self.evidence.items()}
        by_label = {
            task.names[int(key)]: own for key, own in spans.items() if own and key != WHOLE_ANSWER
        }
        gold = [span for own in spans.values() for span in own]
        answered = None if self.covers(task) else [task.values[n] for n in self.answered or []]
        return example._replace(
            label=self.values(task),
            gold=gold or None,
            label_gold=by_label or None,
            answered=answered,
        )


def _are_below(numbers: object, limit: int) -> bool:
    return isinstance(numbers, list) and all(type(n) is int and 0 <= n < limit for n in numbers)


def _is_label(label: Any, task: Task) -> bool:
    if not isinstance(label, list) or (len(label) != 1 and not task.several_labels):
        return False
    if task.has_classes:
        return _are_below(label, len(task.values))
    return type(label[0]) in (int, float) and abs(label[0]) <= _MAX_VALUE


def _is_evidence(evidence: object, keys: set[str], length: int) -> bool:
    if not isinstance(evidence, dict) or not evidence.keys() <= keys:
        return False
    return all(
        isinstance(spans, list)
        and all(_are_below(s, length + 1) and len(s) == 2 and s[0] < s[1] for s in spans)
        for spans in evidence.values()
    )


def parse_decision(sent: object, task: Task, example: Example) -> Answer | None:
    """A decision as the page sends it. None takes the row's decision back."""
    if sent is None:
        return None
    if not isinstance(sent, dict):
        raise InputError("A decision is an object, or null.")
    label, evidence, count = sent.get("label"), sent.get("evidence", {}), len(task.values)
    if (label is not None or task.several_labels) and not _is_label(label, task):
        raise InputError(f"{label!r:.60} is not a label of this project.")
    keys = {WHOLE_ANSWER, *(map(str, label or []) if task.several_labels else ())}
    if not _is_evidence(evidence, keys, len(example.document.text)):
        raise InputError("Evidence is [start, end] offsets within the text, for the row's labels.")
    if not task.several_labels:
        return Answer(label, evidence)
    answered = sent.get("answered", list(range(count)))
    if not _are_below(answered, count):
        raise InputError("`answered` is a list of label numbers.")
    answered = sorted(set(answered))
    # The page also lists the labels that only the model gives. They are nobody's decision.
    own = sorted(set(answered).intersection(label or []))
    evidence = {key: evidence[key] for key in evidence if key in {WHOLE_ANSWER, *map(str, own)}}
    return Answer(own, evidence, answered)
