"""A project's labels: adding, renaming, deleting and merging them.

Stored answers name a label by a number that it keeps for good. Deleting or merging only marks the
label, and changes how the answers are read, so undoing it brings every decision back.
"""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from ..data.tasks.base import label_name, refuse_near_duplicates
from ..data.tasks.column import as_classes
from ..output.escaping import printable
from ..runtime.decisions import Label
from ..utils.errors import MAX_LABELS, InputError
from .answers import WHOLE_ANSWER, Answer, Spans
from .store import Store

MAX_NAME, MAX_DESCRIPTION = 200, 1000  # characters


@dataclass(frozen=True)
class ProjectLabel:
    """One label, as it is stored."""

    value: Label
    description: str = ""
    # Its earlier values, by which the data and the command line may still name it.
    former: Sequence[Label] = ()
    removed_at: int | None = None  # The project's revision when it was deleted or merged.
    merged_into: int | None = None


class _YesOrNo(NamedTuple):
    """An answer for one of several labels."""

    is_yes: bool
    spans: Spans | None


def _split(answer: Answer | None) -> dict[int, _YesOrNo]:
    if answer is None:
        return {}
    given = answer.label or []
    return {n: _YesOrNo(n in given, answer.evidence.get(str(n))) for n in answer.answered or []}


def _joined(parts: dict[int, _YesOrNo], like: Answer | None) -> Answer | None:
    """Undo `_split`. Evidence for the whole answer is taken from `like`."""
    evidence = {str(n): part.spans for n, part in parts.items() if part.spans is not None}
    if like and WHOLE_ANSWER in like.evidence:
        evidence[WHOLE_ANSWER] = like.evidence[WHOLE_ANSWER]
    label = sorted(n for n, part in parts.items() if part.is_yes)
    return Answer(label, evidence, sorted(parts)) if parts else None


def _merged(parts: dict[int, _YesOrNo], group: Sequence[int]) -> _YesOrNo | None:
    """Merge a group's answers: a yes for any is a yes, and else the first label's stands."""
    agreeing = [parts[number] for number in group if number in parts and parts[number].is_yes]
    if len(agreeing) < 2:
        return agreeing[0] if agreeing else parts.get(group[0])
    spans = dict.fromkeys((start, end) for part in agreeing for start, end in part.spans or [])
    return _YesOrNo(True, [list(span) for span in spans])


def _renumbered(answer: Answer, numbers: dict[int, int]) -> Answer | None:
    """Return an answer of one class under other numbers, or None if its class has none."""
    if any(number not in numbers for number in answer.label or []):
        return None
    keys = {WHOLE_ANSWER: WHOLE_ANSWER} | {str(old): str(new) for old, new in numbers.items()}
    evidence = {keys[key]: spans for key, spans in answer.evidence.items() if key in keys}
    return Answer(answer.label and [numbers[answer.label[0]]], evidence)


def _typed(text: object, most: int, what: str) -> str:
    if not isinstance(text, str) or len(text) > most:
        raise InputError(f"A label's {what} is a text of at most {most:,} characters.")
    return printable(label_name(text))


@dataclass(frozen=True)
class LabelSet:
    """Every label that a project has had. The page and the model know only those in use.

    A label's *number* is its index in `labels`, and its *place* is its index in `in_use`.
    """

    labels: Sequence[ProjectLabel] = ()

    @classmethod
    def read(cls, store: Store) -> "LabelSet":
        found = store.read("SELECT json FROM labels ORDER BY number")
        return cls([ProjectLabel(**json.loads(label)) for (label,) in found])

    def write(self, db: sqlite3.Connection) -> None:
        stored = [(number, json.dumps(asdict(label))) for number, label in enumerate(self.labels)]
        db.executemany("REPLACE INTO labels VALUES (?, ?)", stored)

    @cached_property
    def numbers(self) -> list[int]:
        """The numbers of the labels in use."""
        return [number for number, label in enumerate(self.labels) if label.removed_at is None]

    @cached_property
    def removed(self) -> list[int]:
        """The numbers of the deleted and the merged labels."""
        return [number for number, label in enumerate(self.labels) if label.removed_at is not None]

    @cached_property
    def in_use(self) -> list[ProjectLabel]:
        return [self.labels[number] for number in self.numbers]

    @cached_property
    def places(self) -> dict[int, int]:
        """Each number's place. A merged label has its target's, and a deleted one has none."""
        places = {number: place for place, number in enumerate(self.numbers)}
        for number in self.removed:
            target = number
            while (following := self.labels[target].merged_into) is not None:
                target = following
            if target in places:
                places[number] = places[target]
        return places

    @cached_property
    def _groups(self) -> list[list[int]]:
        """For each place, its label's number and then those of the labels merged into it."""
        groups: list[list[int]] = [[] for _ in self.numbers]
        for number, place in self.places.items():
            groups[place].append(number)
        return groups

    @cached_property
    def by_name(self) -> dict[str, int]:
        """Numbers for the data's labels. A label's first name wins, as the data is not renamed."""
        histories = [(number, [*own.former, own.value]) for number, own in enumerate(self.labels)]
        numbers = {str(value): number for number, values in histories for value in values}
        return numbers | {str(values[0]): number for number, values in reversed(histories)}

    # Answers

    def current(self, stored: Answer | None) -> Answer | None:
        """Return a stored answer in terms of the labels in use."""
        if stored is None or not self.removed:
            return stored
        if stored.answered is None:
            return _renumbered(stored, self.places)
        parts = _split(stored)
        merged = {place: _merged(parts, group) for place, group in enumerate(self._groups)}
        return _joined({place: part for place, part in merged.items() if part}, stored)

    def to_store(
        self, answer: Answer | None, history: Sequence[Answer | None], several: bool
    ) -> Answer | None:
        """Return what to store, so that `current` gives `answer` and removed labels lose nothing.

        `history` has the row's stored answers since a label was removed, newest first. One that
        reads the same is used again, since it still tells the merged labels apart.
        """
        if not several:
            new = answer and _renumbered(answer, dict(enumerate(self.numbers)))
            return next((old for old in history if self.current(old) == answer), new)
        wanted, earlier = _split(answer), [_split(old) for old in history] or [{}]
        parts = {number: part for number, part in earlier[0].items() if number not in self.places}
        for place, group in enumerate(self._groups):
            own = {group[0]: wanted[place]} if place in wanted else {}
            own = next((old for old in earlier if _merged(old, group) == wanted.get(place)), own)
            parts |= {number: own[number] for number in group if number in own}
        return _joined(parts, answer)

    # Changes. Each returns a new set.

    def _with(self, number: int, **fields: Any) -> "LabelSet":
        labels = list(self.labels)
        labels[number] = replace(labels[number], **fields)
        return LabelSet(labels)

    def _check(self, number: int, among: Sequence[int]) -> None:
        if number not in among:
            raise InputError("That label has just been deleted, merged or brought back.")

    def _free_name(self, name: object, number: int) -> str:
        name = _typed(name, MAX_NAME, "name")
        if not name:
            raise InputError("A label needs a name.")
        others = [self.labels[other].value for other in self.numbers if other != number]
        if name.casefold() in (str(other).casefold() for other in others):
            raise InputError(f"There is already a label named {name!r}.")
        return name

    def with_values(self, values: Iterable[Any]) -> "LabelSet":
        """Add those of the data's or the command line's labels that are new."""
        new = {str(value): value for value in values if str(value) not in self.by_name}
        if len(self.labels) + len(new) > MAX_LABELS:
            raise InputError(
                f"There are more than {MAX_LABELS:,} labels. Check --data.label_column, or give "
                "--data.task regression."
            )
        refuse_near_duplicates([*(label.value for label in self.in_use), *new.values()])
        return LabelSet([*self.labels, *map(ProjectLabel, new.values())])

    def added(self, name: str) -> "LabelSet":
        """Add a label that was typed. The name of a deleted or merged one brings that back."""
        name = self._free_name(name, len(self.labels))
        for number in self.removed:
            if str(self.labels[number].value) == name:
                return self.restored(number)
        if len(self.labels) >= MAX_LABELS:
            raise InputError(f"A project has at most {MAX_LABELS:,} labels.")
        return LabelSet([*self.labels, ProjectLabel(as_classes([name])[0])])

    def renamed(self, number: int, name: str) -> "LabelSet":
        self._check(number, self.numbers)
        name, old = self._free_name(name, number), self.labels[number]
        if name == printable(old.value):
            return self
        return self._with(number, value=as_classes([name])[0], former=[*old.former, old.value])

    def described(self, number: int, description: str) -> "LabelSet":
        self._check(number, range(len(self.labels)))
        return self._with(number, description=_typed(description, MAX_DESCRIPTION, "description"))

    def without(self, number: int, into: int | None, revision: int) -> "LabelSet":
        """Delete a label, or merge it `into` another."""
        self._check(number, self.numbers)
        if into == number:
            raise InputError("A label cannot be merged into itself.")
        if into is not None:
            self._check(into, self.numbers)
        return self._with(number, removed_at=revision, merged_into=into)

    def restored(self, number: int) -> "LabelSet":
        self._check(number, self.removed)
        self._free_name(str(self.labels[number].value), number)
        return self._with(number, removed_at=None, merged_into=None)
