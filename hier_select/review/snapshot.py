"""One model, and its answers for the rows that it has read so far."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data.tasks import Task
from ..model import Model
from ..runtime.examples import example_batches
from .ordering import doubts_of
from .rows import Content, Row


class Snapshot:
    """The arrays have an entry for each of the project's rows, and are filled in as it reads."""

    def __init__(
        self,
        explainer: Model,
        row_count: int,
        save: Callable[[Path, dict[str, Any]], object] | None = None,
        withheld: frozenset[Content] | None = None,
        trained_on: int = 0,
    ) -> None:
        self.explainer, self.task = explainer, explainer.task
        self.save = save  # It takes a folder and metrics. It is None for the model of `--model`.
        self.withheld = withheld  # The audit's rows at the fit. None: it trained on no row here.
        self.trained_on = trained_on  # How many of people's answers it learnt from.
        labels = len(self.task.values)
        self.has_answer = np.zeros(row_count, bool)
        self.is_fresh = np.zeros(row_count, bool)  # The other answers are the previous model's.
        self.logits = np.zeros((row_count, labels), np.float32)
        self.marks = np.zeros((row_count, labels), bool)
        self.scores = np.zeros(row_count)
        self.margins = np.zeros(row_count)
        self.doubted = np.zeros(row_count, int)  # The label that the margin is for.

    def inherit(self, previous: "Snapshot") -> None:
        """In a large project, filters go by the previous model until this one has read a row."""
        if previous.logits.shape == self.logits.shape and type(previous.task) is type(self.task):
            for name in ("has_answer", "logits", "marks", "scores", "margins", "doubted"):
                getattr(self, name)[:] = getattr(previous, name)

    def read(self, rows: Sequence[Row], places: np.ndarray) -> None:
        """Answers the rows at these places, unless it already has."""
        places = places[~self.is_fresh[places]]
        if not len(places):
            return
        task, explainer = self.task, self.explainer
        batches = example_batches(rows[place].example for place in places)
        logits = np.concatenate([explainer.engine.run(explainer.encode(b)).logits for b in batches])
        self.logits[places] = logits
        if task.has_classes:
            self.marks[places] = task.marks(task.decide(logits))
            self.scores[places] = task.scores(logits)
            self.margins[places], self.doubted[places] = doubts_of(task, logits)
        self.has_answer[places] = self.is_fresh[places] = True

    def named_as(self, task: Task) -> Model:
        """The explainer with the labels' present names. `task` may have more labels."""
        explainer = copy(self.explainer)
        explainer.task = replace(self.task, values=task.values[: len(self.task.values)])
        return explainer


def labels_at(snapshot: Snapshot | None, place: int) -> list[Any] | None:
    """A model's answer for a row, in the form of `Answer.label`. None if there is none yet."""
    if snapshot is None or not snapshot.has_answer[place]:
        return None
    if snapshot.task.has_classes:
        return list(np.flatnonzero(snapshot.marks[place]).tolist())
    return list(snapshot.logits[place].tolist())
