"""One model of a review, and its answers for the rows that it has read so far."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..linear.model import NOT_CALIBRATED
from ..model import Model
from ..output.records import Record
from ..runtime.examples import Example, example_batches
from ..runtime.text.sentences import split_sentences, visible
from .project import Project
from .rows import ProjectRow


@dataclass(frozen=True)
class Origin:
    """How a model was fitted in this project."""

    recipe: dict[str, Any]
    is_withheld: np.ndarray  # For each row, whether the audit kept it from the fit.
    answers: int  # How many of people's answers it learnt from.
    model_labelled: int  # And how many of an LLM's.


class Snapshot:
    """A model and its answers. Each array has an entry for every row, and fills as it reads.

    Args:
        model: The model.
        row_count: How many rows the project has.
        numbers: The stored number of the label of each of the model's outputs.
        origin: None for the model of `--model`.
    """

    def __init__(
        self, model: Model, row_count: int, numbers: list[int], origin: Origin | None = None
    ) -> None:
        self.model, self.task = model, model.task
        self.numbers, self.origin = numbers, origin
        labels = len(self.task.values)
        self.has_answer = np.zeros(row_count, bool)
        self.is_fresh = np.zeros(row_count, bool)  # The other answers are the previous model's.
        self.logits = np.zeros((row_count, labels), np.float32)
        self.marks = np.zeros((row_count, labels), bool)
        self.scores = np.zeros(row_count)

    def suits(self, project: Project) -> bool:
        """Return whether it has the project's task and labels. It may lack the newest labels."""
        has_labels = project.labels.numbers[: len(self.numbers)] == self.numbers
        return has_labels and type(self.task) is type(project.task)

    def inherit(self, previous: "Snapshot") -> None:
        """Take the previous model's answers, by which filters go until a row is read again."""
        if previous.numbers == self.numbers and type(previous.task) is type(self.task):
            for name in ("has_answer", "logits", "marks", "scores"):
                getattr(self, name)[:] = getattr(previous, name)

    def read(self, rows: Sequence[ProjectRow], places: np.ndarray) -> None:
        """Answer the rows at these places, unless it already has."""
        places = places[~self.is_fresh[places]]
        if not len(places):
            return
        task, model = self.task, self.model
        batches = example_batches(rows[place].example for place in places)
        logits = np.concatenate([model.engine.run(model.encode(b)).logits for b in batches])
        self.logits[places] = logits
        if task.has_classes:
            self.marks[places] = task.marks(task.decide(logits))
            self.scores[places] = task.scores(logits)
        self.has_answer[places] = self.is_fresh[places] = True

    def labels_at(self, place: int) -> list[Any] | None:
        """Return its answer for a row, in the form of `Answer.label`. None if it has none yet."""
        if not self.has_answer[place]:
            return None
        if self.task.has_classes:
            return list(np.flatnonzero(self.marks[place]).tolist())
        return list(self.logits[place].tolist())

    def named_as(self, project: Project) -> Model:
        """Return the model with the labels' present names."""
        model, values = copy(self.model), project.task.values[: len(self.task.values)]
        model.fields = None  # The project has a model of its own for them.
        model.engine = copy(self.model.engine)
        model.task = model.engine.task = replace(self.task, values=values)
        return model

    def records(
        self, project: Project, examples: Sequence[Example], unselected: bool
    ) -> list[Record]:
        records = self.named_as(project).explain(examples, unselected)
        for own in records:  # The page says this once, and not on every row.
            own["warning"] = (own["warning"] or "").replace(NOT_CALIBRATED, "").strip() or None
        return records


def blank_record(project: Project, example: Example) -> Record:
    """Return the record of a row that no model has answered. No sentence of it is selected."""
    document, options = example.document, project.text_options
    normalised, spans = split_sentences(document, options)
    sentences = [normalised.original_span(*span) for span in spans]
    record = Record(
        id=example.id,
        query=document.query,
        label=None,
        score=None,
        probabilities={},
        rationale=[],
        unselected=[{"index": n, "start": a, "end": b} for n, (a, b) in enumerate(sentences)],
        warning=example.error or " ".join(example.file.warnings if example.file else ()) or None,
    )
    record.text = visible(document.text, options.backslash_escapes and document.may_have_escapes)
    record.example = example
    return record
