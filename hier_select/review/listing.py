"""Chooses and orders the rows of a view. The page's view.js describes a view's keys."""

from collections.abc import Collection
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from ..utils.options import Options
from .learner import Learner
from .search import Search
from .snapshot import Snapshot

# Chance can move a row by this share of the list. The very least sure rows alone mislead a model.
_NOISE = 0.5
# A label's number; "!3" for the rows without label 3; "none" for those with an empty list.
_LabelChoice = Annotated[str, Field(pattern=r"^(none|!?[0-9]{1,5})$")]


def suggested_order(margins: np.ndarray, labels: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """Order rows for review: the labels take turns, and each offers its less sure rows first.

    `luck` is uniform noise. docs/review.md has a simulation of the rule.
    """
    keys = np.argsort(np.argsort(margins)) + _NOISE * len(margins) * luck
    by_label = np.lexsort((keys, labels))
    turns = np.empty(len(keys), int)
    turns[by_label] = np.arange(len(keys)) - labels[by_label].searchsorted(labels[by_label])
    return np.lexsort((keys, turns))


class View(Options):
    """The filters and the order that the page asks for."""

    layout: Literal["table", "list"] | None = None
    about: Annotated[int, Field(ge=0)] | None = None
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
        if self.about is not None:
            return self.about
        choices = [choice or "" for choice in (self.label, self.answer, self.truth)]
        numbers = [choice.lstrip("!") for choice in sorted(choices, key=lambda own: "!" in own)]
        return next((int(number) for number in numbers if number.isdigit()), None)

    @property
    def goes_by_model(self) -> bool:
        """Whether a row that the model has not read may be missing or out of place."""
        filters = (self.label, self.answer, self.low, self.high)
        is_filtered = self.show == "disputed" or any(own is not None for own in filters)
        return is_filtered or self.sort in ("unsure", "sure")


class Listed(NamedTuple):
    """One page of a view."""

    places: np.ndarray
    left: int  # How many rows follow them.
    matching: int
    unread: int  # The rows that the view cannot judge, since the model has yet to read them.


def _has(marks: np.ndarray, choice: str) -> np.ndarray:
    """Return which rows match a choice of label. `marks` is [rows, labels]."""
    if choice == "none":
        return np.asarray(~marks.any(axis=1))
    number = int(choice.lstrip("!"))
    return np.asarray(marks[:, number : number + 1].any(axis=1) != choice.startswith("!"))


class _Selection:
    """One view of a project at one moment. It never gives away an answer for an audited row."""

    def __init__(self, view: View, learner: Learner) -> None:
        self.view, self.luck = view, learner.luck
        self.project = project = learner.project
        self.snapshot: Snapshot | None = learner.snapshot
        self.marks = np.zeros(project.has_label.shape, bool)  # The model may lack a new label.
        self.has_answer = np.zeros(len(project.rows), bool)
        if self.snapshot:
            self.marks[:, : self.snapshot.marks.shape[1]] = self.snapshot.marks
            self.has_answer = self.snapshot.has_answer & ~project.sample.is_withheld
        self.is_known = np.where(
            project.sample.is_withheld[:, None], project.is_settled, project.is_known
        )
        is_about_one = project.task.several_labels and view.about is not None
        self.columns = slice(view.about, (view.about or 0) + 1) if is_about_one else slice(None)

    def shown(self) -> np.ndarray:
        project, show = self.project, self.view.show
        is_settled = project.is_settled[:, self.columns].all(axis=1)
        is_settled = project.is_answered if self.view.about is None else is_settled
        kept = np.zeros(len(project.rows), bool)
        if show == "open":
            kept[project.sample.places] = True  # Those are answered in the audit's own order.
            return np.asarray(~is_settled & ~kept)
        if show == "disputed":
            differs = self.is_known & (project.has_label != self.marks)
            return np.asarray(self.has_answer & differs[:, self.columns].any(axis=1))
        if show == "audit":
            kept[project.sample.places] = ~project.is_answered[project.sample.places]
        elif show == "reviewed":
            kept[project.reviewed()] = True
            kept &= is_settled | (self.view.about is None)
        return kept if show else ~kept

    def confidence(self) -> np.ndarray:
        """Return each row's score, or NaN. With several labels, a named one gives its own."""
        if self.snapshot is None:
            return np.full(len(self.project.rows), np.nan)
        scores, label, task = self.snapshot.scores, self.view.named_label, self.snapshot.task
        if task.several_labels and label is not None and label < len(task.values):
            scores = task.probabilities(self.snapshot.logits[:, [label]])[:, 0]
        return np.where(self.has_answer, scores, np.nan)

    def _has_truth(self, choice: str) -> np.ndarray:
        project = self.project
        marks, has_truth = np.zeros_like(self.marks), np.zeros_like(self.has_answer)
        for place, row in enumerate(project.rows):
            is_hidden = row.example.model_labelled and project.sample.is_withheld[place]
            if not is_hidden and (truth := project.truth_of(row)):
                marks[place, truth.label], has_truth[place] = True, True
        return has_truth & _has(marks, choice)

    def kept(self) -> np.ndarray:
        view, kept = self.view, self.shown()
        if view.label:
            marks = self.marks & self.has_answer[:, None]
            kept &= self.has_answer | self.is_known.any(axis=1)
            kept &= _has(np.where(self.is_known, self.project.has_label, marks), view.label)
        if view.answer:
            kept &= self.has_answer & _has(self.marks, view.answer)
        if view.truth and self.project.task.has_classes:
            kept &= self._has_truth(view.truth)
        if view.low is not None:
            kept &= self.confidence() >= view.low / 100
        if view.high is not None:
            kept &= self.confidence() <= view.high / 100
        return kept

    def doubts(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how far each row is from another answer, and the label that is in doubt."""
        assert self.snapshot is not None
        task, logits = self.snapshot.task, self.snapshot.logits[places]
        if not task.several_labels:
            second, best = np.partition(logits, -2, axis=1)[:, -2:].T
            return best - second, logits.argmax(axis=1)
        is_asked = np.zeros((len(places), self.marks.shape[1]), bool)
        is_asked[:, self.columns] = ~self.project.is_settled[places, self.columns]
        distances = np.abs(logits - task.logit_thresholds)
        distances[~is_asked[:, : logits.shape[1]]] = np.inf
        return distances.min(axis=1), distances.argmin(axis=1)

    def _suggested(self, places: np.ndarray) -> np.ndarray:
        places = places[np.argsort(self.luck[places])]
        is_ranked = self.has_answer[places] & self.project.task.has_classes
        is_reserved = self.project.sample.is_reserved[places]
        parts = []
        for group in (~is_reserved, is_reserved):
            ranked = places[group & is_ranked]
            if len(ranked):
                ranked = ranked[suggested_order(*self.doubts(ranked), self.luck[ranked])]
            parts += [ranked, places[group & ~is_ranked]]
        return np.concatenate(parts)

    def ordered(self, kept: np.ndarray) -> np.ndarray:
        view, places = self.view, np.flatnonzero(kept)
        if view.show == "audit":  # Any other order would let the model choose which rows count.
            drawn = self.project.sample.places
            return drawn[kept[drawn]]
        if view.sort == "suggested":
            return self._suggested(places)
        if view.sort == "recent":
            keys = -self.project.revisions(places)
        elif view.sort:
            keys = self.confidence()[places] * (1 if view.sort == "unsure" else -1)
        else:
            return places
        return places[np.argsort(keys, kind="stable")]


class Listing:
    """Lists a project's rows, a page at a time."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.project = learner, learner.project
        rows = self.project.rows
        queries = [row.example.document.query for row in rows]
        self.questions = list(dict.fromkeys(filter(None, queries)))
        numbers = {question: number for number, question in enumerate(self.questions)}
        self._question_numbers = np.array([numbers.get(query or "", -1) for query in queries])
        self._text_numbers = np.array([row.text_number for row in rows])
        self._search = Search(rows)

    def next_rows(self, view: View, listed: Collection[int], size: int) -> Listed:
        """Return the rows after those `listed`. For a table, `size` counts texts."""
        project, selection = self.project, _Selection(view, self.learner)
        # In an audit the search only marks its words, so that it makes no row go missing.
        kept = selection.kept() & self._search.matches("" if view.show == "audit" else view.search)
        if view.question is not None:
            kept &= self._question_numbers == view.question
        if view.text is not None:
            kept &= self._text_numbers == view.text
        matching = int(kept.sum())
        kept[[project.places[number] for number in listed if number in project.places]] = False
        rest = selection.ordered(kept) if size else np.flatnonzero(kept)
        places = rest[:size]
        if view.layout == "table" and self.questions:
            texts = list(dict.fromkeys(self._text_numbers[rest].tolist()))[:size]
            places = rest[np.isin(self._text_numbers[rest], texts)]
        is_unread = ~selection.has_answer & ~project.sample.is_withheld
        unread = int(is_unread.sum()) if view.goes_by_model else 0
        return Listed(places, len(rest) - len(places), matching, unread)
