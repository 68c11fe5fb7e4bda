"""A project's labels. They are only ever added to, so that each keeps its number."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from ..data.tasks.base import refuse_near_duplicates
from ..data.tasks.column import as_classes
from ..errors import MAX_LABELS, InputError
from ..output.escaping import printable
from ..runtime.decisions import Label

MAX_NAME, MAX_DESCRIPTION = 200, 1000  # characters


@dataclass(frozen=True)
class ProjectLabel:
    value: Label
    description: str = ""
    # Its earlier values, by which the data and the command line may still name it.
    former: Sequence[Label] = ()


def _typed(text: object, most: int, what: str) -> str:
    if not isinstance(text, str) or len(text) > most:
        raise InputError(f"A label's {what} is a text of at most {most:,} characters.")
    return printable(" ".join(text.split()))


def edited(
    labels: Sequence[ProjectLabel], number: int, name: object, description: object
) -> list[ProjectLabel]:
    """The labels after one is renamed or described. The next unused `number` adds one."""
    name, description = _typed(name, MAX_NAME, "name"), _typed(description, MAX_DESCRIPTION, "text")
    if not name:
        raise InputError("A label needs a name.")
    if number >= MAX_LABELS:
        raise InputError(f"A project has at most {MAX_LABELS:,} labels.")
    others = [*labels[:number], *labels[number + 1 :]]
    if any(name.casefold() == str(other.value).casefold() for other in others):
        raise InputError(f"There is already a label named {name!r}.")
    label = ProjectLabel(as_classes([name])[0], description)
    if number < len(labels):
        old = labels[number]
        if name == printable(old.value):
            label = replace(old, description=description)
        else:
            label = replace(label, former=[*old.former, old.value])
    return [*labels[:number], label, *labels[number + 1 :]]


def numbers_by_name(labels: Sequence[ProjectLabel]) -> dict[str, int]:
    """For the data's labels. A name that a label first had wins, since the data was not renamed."""
    histories = [(number, [*own.former, own.value]) for number, own in enumerate(labels)]
    numbers = {str(value): number for number, values in histories for value in values}
    return numbers | {str(values[0]): number for number, values in reversed(histories)}


def with_values(labels: Sequence[ProjectLabel], values: Iterable[Any]) -> list[ProjectLabel]:
    """The labels, and then those of `values` that are new."""
    known = numbers_by_name(labels)
    new = {str(value): value for value in values if str(value) not in known}
    if len(labels) + len(new) > MAX_LABELS:
        raise InputError(
            f"There are more than {MAX_LABELS:,} labels. Check --data.label_column, or give "
            "--data.task regression."
        )
    refuse_near_duplicates([*(label.value for label in labels), *new.values()])
    return [*labels, *map(ProjectLabel, new.values())]


def put_labels(db: sqlite3.Connection, labels: Sequence[ProjectLabel]) -> None:
    stored = [(number, json.dumps(asdict(label))) for number, label in enumerate(labels)]
    db.executemany("REPLACE INTO labels VALUES (?, ?)", stored)
