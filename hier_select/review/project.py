"""An open project: its rows, labels, decisions and audit sample, in memory and in the store.

Each change is written to the store first. If that fails, nothing in memory has changed either.
"""

import json
import threading
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import asdict
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from ..data.tasks import TASKS, Task
from ..data.tasks.numbers import is_number
from ..runtime.decisions import OrderedClass
from ..runtime.fields.reader import FieldReader
from ..utils.errors import InputError, unknown
from .answers import Answer, parse_decision
from .labels import LabelSet
from .rows import ProjectRow, load_rows
from .sample import Sample
from .settings import Settings
from .store import Store, put_settings
from .values import CellReader, Cells


class SavedDecision(NamedTuple):
    """A row's last decision, with its labels under their stored numbers."""

    revision: int  # It rises with every decision in the project.
    answer: Answer | None
    cells: Cells

    @classmethod
    def parse(cls, revision: int, stored: str) -> "SavedDecision":
        keys = json.loads(stored) or {}
        cells = keys.pop("cells", {})
        answer = Answer(**keys) if keys else None
        return cls(revision, None if answer is None or answer.is_blank else answer, cells)


NO_DECISION = SavedDecision(0, None, {})


def _as_json(answer: Answer | None, cells: Cells, task: Task) -> dict[str, Any] | None:
    """Return a decision in the form that is stored, and that the page has."""
    if not cells:
        return asdict(answer) if answer else None
    blank = Answer([], {}, []) if task.several_labels else Answer(None)
    return asdict(answer or blank) | {"cells": cells}


class Project:
    """The state of a review. Hold `lock` to read several attributes as they were at one moment."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.lock = threading.RLock()
        self.changed = threading.Event()
        self.version = 0  # It rises with each change that a model should learn.
        self.settings, self.labels = Settings.read(store), LabelSet.read(store)
        self.text_options = self.settings.recipe().data.text_options(None)
        self.unreadable: list[list[str]] = store.settings().get("unreadable", [])
        self.rows = load_rows(store, (name for name, _ in self.unreadable))
        self.places = {row.number: place for place, row in enumerate(self.rows)}
        self.decisions: dict[int, SavedDecision] = {}  # By row number, from oldest to newest.
        for revision, number, stored in store.read("SELECT revision, row, json FROM decisions"):
            self._remember(number, SavedDecision.parse(revision, stored))
        self.sample = Sample(store, self.rows)
        self._index()

    def _remember(self, number: int, decision: SavedDecision) -> None:
        self.decisions.pop(number, None)
        self.decisions[number] = decision

    def _set_task(self) -> None:
        kind, values = TASKS[self.settings.data_keys["task"]], self.labels.in_use
        self.task: Task = kind([own.value for own in values] if kind.has_classes else ["value"])

    def _index(self) -> None:
        """Build the arrays by which rows are filtered. Each but the last is [rows, labels]."""
        self._set_task()
        shape = len(self.rows), len(self.task.values)
        self.has_label = np.zeros(shape, bool)  # By `answer_of`.
        self.is_known = np.zeros(shape, bool)  # `answer_of` says yes or no.
        self.is_settled = np.zeros(shape, bool)  # People have said yes or no.
        self.is_answered = np.zeros(len(self.rows), bool)  # And every label and field.
        for place, row in enumerate(self.rows):
            if row.truth or row.example.cells or row.number in self.decisions:
                self._index_row(place)

    def _index_row(self, place: int) -> None:
        row = self.rows[place]
        answer, peoples = self.answer_of(row), self.peoples_answer(row)
        for marks, own in ((self.is_known, answer), (self.is_settled, peoples)):
            marks[place] = own is not None and own.answered is None
            marks[place, (own and own.answered) or []] = True
        self.has_label[place] = False
        if answer and self.task.has_classes:
            self.has_label[place, answer.label] = True
        has_labels = (peoples is not None and peoples.covers(self.task)) or self.has_only_fields
        cells = self.cells_of(row, by_people=True)
        self.is_answered[place] = has_labels and len(cells) == len(self.settings.fields)

    @property
    def has_only_fields(self) -> bool:
        return bool(self.settings.fields) and not self.task.values

    def _note_change(self) -> None:
        self.version += 1
        self.changed.set()

    def frozen(self) -> "Project":
        """Return a copy whose labels and answers stay as they are now, for a fit or an export."""
        with self.lock:
            project = copy(self)
            project.decisions, project.sample = dict(self.decisions), copy(self.sample)
            project.is_answered = self.is_answered.copy()
            return project

    # Rows and their answers

    def row(self, number: object) -> ProjectRow:
        if not isinstance(number, int) or number not in self.places:
            raise InputError(f"This project has no row {number!r:.40}. Reload the page.")
        return self.rows[self.places[number]]

    def places_of(self, rows: Iterable[ProjectRow]) -> np.ndarray:
        return np.array([self.places[row.number] for row in rows], int)

    def revisions(self, places: np.ndarray) -> np.ndarray:
        """Return the revision of each row's decision, or 0 if it has none."""
        decisions = (self.decisions.get(self.rows[place].number, NO_DECISION) for place in places)
        return np.array([own.revision if own.answer or own.cells else 0 for own in decisions], int)

    def decision_of(self, row: ProjectRow) -> Answer | None:
        return self.labels.current(self.decisions.get(row.number, NO_DECISION).answer)

    def truth_of(self, row: ProjectRow) -> Answer | None:
        return self.labels.current(row.truth)

    def answer_of(self, row: ProjectRow) -> Answer | None:
        """Return the answer that a fit learns: the reviewer's, completed by the data's."""
        decision, truth = self.decision_of(row), self.truth_of(row)
        return decision.over(truth) if decision else truth

    def peoples_answer(self, row: ProjectRow) -> Answer | None:
        """Return `answer_of`, without what an LLM labelled."""
        if not row.example.model_labelled:
            return self.answer_of(row)
        decision = self.decision_of(row)
        return decision and decision.over(None)

    def chosen_cells(self, row: ProjectRow) -> Cells:
        """Return the reviewer's values, for those of the project's fields that they answered."""
        cells = self.decisions.get(row.number, NO_DECISION).cells
        return {spec.name: cells[spec.name] for spec in self.settings.fields if spec.name in cells}

    def cells_of(self, row: ProjectRow, by_people: bool = False) -> dict[str, list[str]]:
        """Return the cells that a fit learns: the reviewer's, and else the data's."""
        typed = {} if by_people and row.example.model_labelled else row.example.cells or {}
        cells = {spec.name: typed[spec.name] for spec in self.settings.fields if spec.name in typed}
        chosen = self.chosen_cells(row).items()
        return cells | {name: [own["value"] for own in values] for name, values in chosen}

    def reviewed(self) -> np.ndarray:
        """Return the places of the rows that have a decision, from the oldest to the newest."""
        with self.lock:
            places = [self.places[number] for number in self.decisions if number in self.places]
            rows = [self.rows[place] for place in places]
            return self.places_of(r for r in rows if self.decision_of(r) or self.chosen_cells(r))

    @property
    def revision(self) -> int:
        with self.lock:
            return next(reversed(self.decisions.values()), NO_DECISION).revision

    def decision_for_page(self, number: int) -> dict[str, object]:
        revision, stored, cells = self.decisions.get(number, NO_DECISION)
        answer = _as_json(self.labels.current(stored), cells, self.task)
        return {"number": number, "revision": revision, "answer": answer}

    def since(self, revision: int) -> list[int]:
        """Return the numbers of the rows whose decisions are newer."""
        newer = takewhile(
            lambda pair: pair[1].revision > revision, reversed(self.decisions.items())
        )
        return [number for number, _ in newer]

    # Changes

    def _history(self, row: ProjectRow) -> list[Answer | None]:
        """Return the row's stored answers since a label was first removed, the newest first."""
        since = min(self.labels.labels[number].removed_at or 0 for number in self.labels.removed)
        query = "SELECT revision, json FROM decisions WHERE row = ? ORDER BY revision DESC"
        found = self.store.read(query, row.number)
        newer = sum(revision > since for revision, _ in found)
        return [SavedDecision.parse(*own).answer for own in found[: newer + 1]]

    def decide(
        self, number: object, sent: object, seen_revision: object, reader: FieldReader | None = None
    ) -> bool:
        """Store a decision. Sending it again is harmless. `reader` is the fields' last fit.

        It returns false, and stores nothing, if the row has one that the sender has not seen.
        """
        with self.lock:
            row, task = self.row(number), self.task
            old = self.decisions.get(row.number, NO_DECISION)
            answer = parse_decision(sent, task, row.example)
            sent_cells = sent.get("cells", {}) if isinstance(sent, dict) else {}
            cell_reader = CellReader(self.settings.fields, self.settings.language, reader)
            cells = cell_reader.parse(sent_cells, old.cells, row.example.document.text)
            if (answer, cells) == (self.decision_of(row), old.cells):
                return True
            if seen_revision != old.revision:
                return False
            if self.labels.removed:
                answer = self.labels.to_store(answer, self._history(row), task.several_labels)
            values = (row.number, json.dumps(_as_json(answer, cells, task)))
            with self.store.writing() as db:
                added = db.execute("INSERT INTO decisions (row, json) VALUES (?, ?)", values)
            assert added.lastrowid is not None
            self._remember(row.number, SavedDecision(added.lastrowid, answer, cells))
            self._index_row(self.places[row.number])
            if not self.sample.is_withheld[self.places[row.number]]:
                self._note_change()
            return True

    def change_settings(self, change: Callable[[Settings], Settings]) -> None:
        with self.lock:
            settings = change(self.settings)
            with self.store.writing() as db:
                put_settings(db, settings=asdict(settings))
            self.settings = settings
            self._index()
            self._note_change()

    def change_labels(self, change: Callable[[LabelSet], LabelSet]) -> None:
        with self.lock:
            if not self.task.has_classes:
                raise InputError("This project takes numbers, and no labels.")
            before, labels = self.labels, change(self.labels)
            values = [label.value for label in labels.in_use]
            is_scale = isinstance(self.task, OrderedClass) and all(map(is_number, values))
            if is_scale and values != sorted(values):
                raise InputError("Ratings must stay in ascending order.")
            with self.store.writing() as db:
                labels.write(db)
            self.labels = labels
            if labels.numbers == before.numbers and labels.places == before.places:
                self._set_task()
            else:
                self._index()
            self._note_change()

    @property
    def can_change_task(self) -> bool:
        """Whether no stored answer depends on the task yet."""
        is_decided = any(decision.answer for decision in self.decisions.values())
        return not (is_decided or self.settings.model or self.has_truth)

    @cached_property
    def has_truth(self) -> bool:
        return any(row.truth for row in self.rows)

    def change_task(self, name: object) -> None:
        with self.lock:
            if not isinstance(name, str) or name not in TASKS:
                raise unknown("task", str(name), TASKS)
            if not self.can_change_task or (self.labels.labels and not TASKS[name].has_classes):
                raise InputError("The task cannot change any more. Start another project for it.")
            self.change_settings(lambda settings: settings.with_data_keys(task=name))

    @property
    def audit_is_open(self) -> bool:
        """Whether the last draw still has rows to answer."""
        return bool(self.sample.draws) and not self.is_answered[self.sample.places].all()

    def draw_audit(self, count: int) -> None:
        """Extend the audit's sample. While it has open rows, as after a double click, it stays."""
        with self.lock:
            if not self.audit_is_open:
                self.sample.draw(count, self.revision)
                self._note_change()

    def take_back_audit(self) -> None:
        with self.lock:
            self.sample.take_back(self.revisions(self.sample.places))
            self._note_change()
