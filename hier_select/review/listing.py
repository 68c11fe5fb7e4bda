"""Chooses and orders the rows of a view. The page's view.js describes a view's keys."""

from collections.abc import Collection
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from ..options import Options
from .learner import Learner
from .ordering import suggested_order
from .search import Search
from .snapshot import Snapshot, labels_at

# A label's number; "!3" for the rows without label 3; "none" for those with an empty list.
_LabelChoice = Annotated[str, Field(pattern=r"^(none|!?[0-9]{1,5})$")]


class View(Options):
    layout: Literal["table", "list"] | None = None
    search: str = ""
    show: Literal["open", "reviewed", "audit", "disputed"] | None = None
    label: _LabelChoice | None = None
    truth: _LabelChoice | None = None
    answer: _LabelChoice | None = None
    question: int | None = None
    low: float | None = None
    high: float | None = None
    text: int | None = None
    sort: Literal["suggested", "unsure", "sure", "recent"] | None = None

    @property
    def named_label(self) -> int | None:
        choices = [choice or "" for choice in (self.label, self.answer, self.truth)]
        numbers = [choice.lstrip("!") for choice in sorted(choices, key=lambda own: "!" in own)]
        return next((int(number) for number in numbers if number.isdigit()), None)


class Listed(NamedTuple):
    places: np.ndarray  # The next rows of the view.
    left: int  # How many follow them.
    matching: int


def _has(labels: Collection[int], choice: str) -> bool:
    if choice == "none":
        return not labels
    return (int(choice.lstrip("!")) in labels) != choice.startswith("!")


class Listing:
    def __init__(self, learner: Learner) -> None:
        self.learner, self.project = learner, learner.project
        rows = self.project.rows
        queries = [row.example.document.query for row in rows]
        self.questions = list(dict.fromkeys(filter(None, queries)))
        numbers = {question: number for number, question in enumerate(self.questions)}
        self._question_numbers = np.array([numbers.get(query or "", -1) for query in queries])
        self._text_numbers = np.array([row.text_number for row in rows])
        self._search = Search(rows)

    def _model_has(self, snapshot: Snapshot | None, choice: str) -> np.ndarray:
        if snapshot is None:
            return np.zeros(len(self.project.rows), bool)
        if choice == "none":
            return snapshot.has_answer & ~snapshot.marks.any(axis=1)
        number = int(choice.lstrip("!"))
        has = snapshot.marks[:, number : number + 1].any(axis=1)  # The model may lack a new label.
        return snapshot.has_answer & (has != choice.startswith("!"))

    def _now_has(self, snapshot: Snapshot | None, choice: str) -> np.ndarray:
        """By people's answer where there is one, and otherwise by the model's."""
        has = self._model_has(snapshot, choice)
        for place, row in enumerate(self.project.rows):
            if answer := self.project.answer_of(row):
                has[place] = _has(answer.labels_with(labels_at(snapshot, place)), choice)
        return has

    def _is_disputed(self, snapshot: Snapshot | None, place: int) -> bool:
        answer = self.project.answer_of(self.project.rows[place])
        predicted = labels_at(snapshot, place)
        if answer is None or predicted is None:
            return False
        return answer.labels_with(predicted) != predicted

    def _shown(self, view: View, snapshot: Snapshot | None) -> np.ndarray:
        project = self.project
        is_audited = np.zeros(len(project.rows), bool)
        is_audited[project.places_of(project.audit)] = True
        if view.show == "open":
            return ~project.is_answered & ~is_audited
        if view.show == "audit":
            return is_audited & ~project.is_answered
        if view.show == "reviewed":
            return np.array([project.decision_of(row) is not None for row in project.rows], bool)
        if view.show == "disputed":
            return np.array(
                [self._is_disputed(snapshot, p) for p in range(len(project.rows))], bool
            )
        return np.ones(len(project.rows), bool)

    def _confidence(self, view: View, snapshot: Snapshot | None) -> np.ndarray:
        """NaN without an answer. With several labels, a view that names one goes by that one."""
        if snapshot is None:
            return np.full(len(self.project.rows), np.nan)
        scores, label, task = snapshot.scores, view.named_label, snapshot.task
        if task.several_labels and label is not None and label < len(task.values):
            scores = task.probabilities(snapshot.logits[:, [label]])[:, 0]
        return np.where(snapshot.has_answer, scores, np.nan)

    def _kept(self, view: View, snapshot: Snapshot | None) -> np.ndarray:
        kept = self._shown(view, snapshot) & self._search.matches(view.search)
        if view.label:
            kept &= self._now_has(snapshot, view.label)
        if view.answer:
            kept &= self._model_has(snapshot, view.answer)
        if view.truth:
            truths = [row.truth.label if row.truth else None for row in self.project.rows]
            kept &= np.array([own is not None and _has(own, view.truth) for own in truths], bool)
        if view.question is not None:
            kept &= self._question_numbers == view.question
        if view.text is not None:
            kept &= self._text_numbers == view.text
        if view.low is not None:
            kept &= self._confidence(view, snapshot) >= view.low / 100
        if view.high is not None:
            kept &= self._confidence(view, snapshot) <= view.high / 100
        return kept

    def _ordered(self, view: View, snapshot: Snapshot | None, kept: np.ndarray) -> np.ndarray:
        project, places = self.project, np.flatnonzero(kept)
        if view.show == "audit":  # Any other order would let the model choose which rows count.
            drawn = project.places_of(project.audit)
            return drawn[kept[drawn]]
        if view.sort == "suggested":
            luck = self.learner.luck
            if snapshot is None or not snapshot.task.has_classes:
                return places[np.argsort(luck[places])]
            read, unread = places[snapshot.has_answer[places]], places[~snapshot.has_answer[places]]
            order = suggested_order(snapshot.margins[read], snapshot.doubted[read], luck[read])
            return np.concatenate([read[order], unread])
        if view.sort == "recent":
            keys = np.array([-project.revision_of(project.rows[place]) for place in places])
        elif view.sort:
            keys = self._confidence(view, snapshot)[places] * (1 if view.sort == "unsure" else -1)
        else:
            return places
        return places[np.argsort(keys, kind="stable")]

    def next_rows(self, view: View, listed: Collection[int], size: int) -> Listed:
        """`listed` are the rows that the page has. For a table, `size` counts texts."""
        snapshot = self.learner.snapshot
        kept = self._kept(view, snapshot)
        matching = int(kept.sum())
        kept[
            [self.project.places[number] for number in listed if number in self.project.places]
        ] = False
        rest = self._ordered(view, snapshot, kept)
        places = rest[:size]
        if view.layout == "table" and self.questions:
            texts = list(dict.fromkeys(self._text_numbers[rest].tolist()))[:size]
            places = rest[np.isin(self._text_numbers[rest], texts)]
        return Listed(places, len(rest) - len(places), matching)
