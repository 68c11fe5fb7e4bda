"""What someone has answered for a row: a reviewer's decision, or the label in the data.

A decision holds exactly the labels that were answered, and the sentences that were shown for them.
The page's decisions.js makes it. Refits and exports read it here, and add nothing to it.
"""

from dataclasses import dataclass, field
from typing import Any

from ..data.tasks import Task
from ..runtime.examples import Example
from ..utils.errors import InputError

Spans = list[list[int]]

WHOLE_ANSWER = "all"  # The key of evidence that is not for one of several labels.
_MAX_VALUE = 1e18  # Training squares a value in float32, where a larger one would overflow.


@dataclass(frozen=True)
class Answer:
    """A row's labels by their numbers, and its evidence by offsets, so no model is involved."""

    label: list[Any] | None  # Label numbers, or a regression's one value. None: only evidence.
    # By label number, the best first. A label that was taken off keeps its own, in case it returns.
    evidence: dict[str, Spans] = field(default_factory=dict)
    answered: list[int] | None = None  # With several labels, those that got a yes or a no.

    @property
    def quotes(self) -> dict[str, Spans]:
        """The evidence for the labels that the row has."""
        keys = [*map(str, self.label or [])] if self.answered is not None else []
        return {key: self.evidence[key] for key in (WHOLE_ANSWER, *keys) if key in self.evidence}

    @property
    def is_blank(self) -> bool:
        return self.answered == [] or (self.label is None and not self.evidence)

    def covers(self, task: Task) -> bool:
        """Return whether it answers all labels that the project has now."""
        if self.label is None:
            return False
        return self.answered is None or len(self.answered) == len(task.values)

    def decides(self, label: int) -> bool:
        return self.label is not None and (self.answered is None or label in self.answered)

    def labels_with(self, others: list[Any] | None) -> list[Any]:
        """Return its labels, and those of `others` that it leaves open."""
        assert self.label is not None
        if self.answered is None:
            return self.label
        return sorted([*self.label, *(n for n in others or [] if not self.decides(n))])

    def values(self, task: Task) -> Any:
        """Return the label in the form that a record has."""
        assert self.label is not None
        values = [task.values[number] for number in self.label] if task.has_classes else self.label
        return values if task.several_labels else values[0]

    def over(self, other: "Answer | None") -> "Answer | None":
        """Return this decision, completed by what it leaves open of the data's answer."""
        if self.label is None:
            return other
        if other is None:
            return self
        answered = None
        if self.answered is not None:
            answered = sorted({*self.answered, *(other.answered or [])})
        label = self.labels_with(other.label)
        kept = {
            key: spans
            for key, spans in other.quotes.items()
            if key != WHOLE_ANSWER or label == other.label
        }
        return Answer(label, kept | self.evidence, answered)

    def applied_to(self, example: Example, task: Task) -> Example:
        """Return the example as training reads it."""
        spans = {key: [(start, end) for start, end in own] for key, own in self.quotes.items()}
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
    """Check a decision that the page sent. None takes the row's decision back."""
    if sent is None:
        return None
    if not isinstance(sent, dict):
        raise InputError("A decision is an object, or null.")
    label, evidence, count = sent.get("label"), sent.get("evidence", {}), len(task.values)
    if (label is not None or task.several_labels) and not _is_label(label, task):
        raise InputError(f"{label!r:.60} is not a label of this project.")
    answered = sent.get("answered", list(range(count))) if task.several_labels else range(count)
    if task.several_labels and not _are_below(answered, count):
        raise InputError("`answered` is a list of label numbers.")
    if not _is_evidence(evidence, {WHOLE_ANSWER, *map(str, answered)}, len(example.document.text)):
        raise InputError("Evidence is [start, end] offsets within the text, for answered labels.")
    if not task.several_labels:
        return Answer(label, evidence) if label or evidence else None
    if not set(label or []) <= set(answered):
        raise InputError("A decision gives only labels that it lists as `answered`.")
    return Answer(sorted(set(label or [])), evidence, sorted(set(answered))) if answered else None
