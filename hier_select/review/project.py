"""An open project: its rows, labels, decisions and audit sample, in memory and in the store.

Each change is written to the store first. If that fails, nothing in memory has changed either.
"""

import json
import random
import threading
from collections.abc import Iterable
from dataclasses import asdict
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from ..data.tasks import TASKS, Task
from ..data.tasks.numbers import is_number
from ..errors import InputError, unknown
from ..runtime.decisions import OrderedClass
from .answers import Answer, parse_decision
from .importing import stored_labels, stored_settings
from .labels import edited, put_labels
from .rows import Content, Row, load_rows
from .store import Store, put_settings


class Decision(NamedTuple):
    revision: int  # It rises with every decision in the project.
    answer: Answer | None


NO_DECISION = Decision(0, None)


class Project:
    """Hold `lock` to read several attributes as they were at one moment."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.lock = threading.RLock()
        self.changed = threading.Event()
        self.version = 0  # It rises with each change that a model should learn.
        self.settings, self.labels = stored_settings(store), stored_labels(store)
        self.text_options = self.settings.recipe().data.text_options(None)
        self.unreadable: list[list[str]] = store.settings().get("unreadable", [])
        self.decisions: dict[int, Decision] = {}  # By row number, from the oldest to the newest.
        for revision, number, stored in store.read("SELECT revision, row, json FROM decisions"):
            answer = json.loads(stored)
            self._remember(number, Decision(revision, answer and Answer(**answer)))
        self.rows = [row for row in load_rows(store) if row.in_data or self.decision_of(row)]
        self.places = {row.number: place for place, row in enumerate(self.rows)}
        drawn = store.read("SELECT row, last_row FROM audit ORDER BY place")
        self.audit = [self.row(number) for number, _ in drawn if number in self.places]
        self.last_drawable: int | None = drawn[0][1] if drawn else None
        self._set_task()

    def _remember(self, number: int, decision: Decision) -> None:
        self.decisions.pop(number, None)
        self.decisions[number] = decision

    def _set_task(self) -> None:
        kind = TASKS[self.settings.data_keys["task"]]
        self.task: Task = kind(
            [own.value for own in self.labels] if kind.has_classes else ["value"]
        )
        # For each row, whether people have answered it in full. A new label can undo that.
        self.is_answered = np.array([self._is_answered(row) for row in self.rows], bool)

    def _is_answered(self, row: Row) -> bool:
        answer = self.answer_of(row)
        return answer is not None and answer.covers(self.task)

    def _note_change(self) -> None:
        self.version += 1
        self.changed.set()

    def row(self, number: object) -> Row:
        if not isinstance(number, int) or number not in self.places:
            raise InputError(f"This project has no row {number!r:.40}.")
        return self.rows[self.places[number]]

    def places_of(self, rows: Iterable[Row]) -> np.ndarray:
        return np.array([self.places[row.number] for row in rows], int)

    def revision_of(self, row: Row) -> int:
        return self.decisions.get(row.number, NO_DECISION).revision

    def decision_for_page(self, number: int) -> dict[str, object]:
        return {"number": number, **self.decisions.get(number, NO_DECISION)._asdict()}

    def since(self, revision: int) -> list[int]:
        """The numbers of the rows whose decisions are newer."""
        newer = takewhile(
            lambda pair: pair[1].revision > revision, reversed(self.decisions.items())
        )
        return [number for number, _ in newer]

    def decision_of(self, row: Row) -> Answer | None:
        return self.decisions.get(row.number, NO_DECISION).answer

    def answer_of(self, row: Row) -> Answer | None:
        """People's label for the row: the reviewer's, or else the data's."""
        decision = self.decision_of(row)
        return decision.over(row.truth) if decision and decision.label is not None else row.truth

    def reviewed(self) -> list[Row]:
        """The rows to which the reviewer has given a label, from the oldest to the newest."""
        with self.lock:
            answers = [(number, decision.answer) for number, decision in self.decisions.items()]
        return [self.row(number) for number, own in answers if own and own.label is not None]

    @property
    def revision(self) -> int:
        with self.lock:
            return next(reversed(self.decisions.values()), NO_DECISION).revision

    def decide(self, number: object, sent: object, seen_revision: object) -> bool:
        """Stores a decision. Sending the same one again is harmless.

        It returns false, and stores nothing, if the row has one that the sender has not seen.
        """
        with self.lock:
            row = self.row(number)
            current = self.decisions.get(row.number, NO_DECISION)
            answer = parse_decision(sent, self.task, row.example)
            if answer == current.answer:
                return True
            if seen_revision != current.revision:
                return False
            values = (row.number, json.dumps(answer and asdict(answer)))
            with self.store.writing() as db:
                revision = db.execute(
                    "INSERT INTO decisions (row, json) VALUES (?, ?)", values
                ).lastrowid
            assert revision is not None
            self._remember(row.number, Decision(revision, answer))
            self.is_answered[self.places[row.number]] = self._is_answered(row)
            self._note_change()
            return True

    def edit_label(self, number: object, name: object, description: object) -> None:
        """With the `number` None, it adds a label."""
        with self.lock:
            if not self.task.has_classes:
                raise InputError("This project takes numbers, and no labels.")
            if number is None:
                number = len(self.labels)
            elif not isinstance(number, int) or not 0 <= number < len(self.labels):
                raise InputError(f"This project has no label {number!r:.40}.")
            labels = edited(self.labels, number, name, description)
            values = [label.value for label in labels]
            is_scale = isinstance(self.task, OrderedClass) and all(map(is_number, values))
            if is_scale and values != sorted(values):
                raise InputError("Ratings must stay in ascending order.")
            with self.store.writing() as db:
                put_labels(db, labels)
            self.labels = labels
            self._set_task()
            self._note_change()

    @property
    def can_change_task(self) -> bool:
        has_answers = self.decisions or self.is_answered.any()
        return not has_answers and not self.settings.model

    def change_task(self, name: object) -> None:
        with self.lock:
            if not isinstance(name, str) or name not in TASKS:
                raise unknown("task", str(name), TASKS)
            if not self.can_change_task or (self.labels and not TASKS[name].has_classes):
                raise InputError("The task cannot change any more. Start another project for it.")
            settings = self.settings.with_data_keys(task=name)
            with self.store.writing() as db:
                put_settings(db, settings=asdict(settings))
            self.settings = settings
            self._set_task()
            self._note_change()

    def withheld(self) -> frozenset[Content]:
        """No model may train on the audit's rows, or on their copies."""
        return frozenset(row.content for row in self.audit)

    def draw_audit(self, count: int) -> None:
        """Adds a random sample of the rows that nobody has labelled, not even as a copy."""
        with self.lock:
            drawn = {row.number for row in self.audit}
            touched = {row.content for row in self.rows if row.truth or self.decision_of(row)}
            touched -= self.withheld()
            free = [
                row
                for row in self.rows
                if row.in_data and row.content not in touched and row.number not in drawn
            ]
            if not free:
                raise InputError("Every document has a label already, so none is left to audit.")
            sample = random.SystemRandom().sample(free, min(count, len(free)))
            last = max(self.places)
            with self.store.writing() as db:
                values = [(row.number, last) for row in sample]
                db.executemany("INSERT INTO audit (row, last_row) VALUES (?, ?)", values)
            self.audit = [*self.audit, *sample]
            self.last_drawable = self.last_drawable or last
            self._note_change()
