"""What leaves a project: the workbook, a corrections file for `train`, and a model folder."""

import json
from collections.abc import Iterator
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..runtime.examples import DocumentFile, Example, batches
from ..runtime.text.sentences import Document
from .answers import WHOLE_ANSWER, Answer
from .audit import run_audit
from .learner import Learner
from .project import Project
from .records import blank_record, model_records
from .rows import Row
from .snapshot import labels_at
from .workbook import ReviewedWorkbook, apply_answer

MODELS = "models"
_ANY_TARGET = 0.95  # A model's metrics include no certificate.


def _unreadable_examples(project: Project) -> Iterator[Example]:
    questions = list(dict.fromkeys(row.example.document.query for row in project.rows))
    for name, cause in project.unreadable:
        file = DocumentFile(name, name, error=cause)
        yield Example(name, Document([""], questions[0]), file=file)


def workbook(learner: Learner) -> bytes:
    """Every row is answered by one model, which has learnt from every decision so far."""
    learner.wait_for_refit()
    project, snapshot, file = learner.project, learner.snapshot, BytesIO()
    book = ReviewedWorkbook(file, project)
    for rows in batches(project.rows, lambda row: row.size):
        examples, places = [row.example for row in rows], project.places_of(rows)
        if snapshot:
            snapshot.read(project.rows, places)
            records = model_records(project, snapshot, examples, project.task.several_labels)
        else:
            records = [blank_record(project, example) for example in examples]
        for row, record, place in zip(rows, records, places, strict=True):
            apply_answer(project, row, record, labels_at(snapshot, place))
            if not row.in_data:
                record["warning"] = "The data no longer has this text."
        book.write(records)
    book.write([blank_record(project, example) for example in _unreadable_examples(project)])
    book.close()
    return file.getvalue()


def _correction(project: Project, row: Row, answer: Answer, predicted: list[Any] | None) -> str:
    task, example, labels = project.task, row.example, answer.labels_with(predicted)
    line = {"id": example.id, "text": example.document.text, "label": Answer(labels).values(task)}
    if example.document.query is not None:
        line["query"] = example.document.query
    if WHOLE_ANSWER in answer.evidence:
        line["rationales"] = answer.evidence[WHOLE_ANSWER]
    elif answer.evidence:
        marked = answer.evidence.items()
        line["rationales"] = [{"label": task.values[int(n)], "spans": own} for n, own in marked]
    if not answer.covers(task):
        line["model_labelled"] = [own for n, own in enumerate(task.values) if not answer.decides(n)]
    return json.dumps(line) + "\n"


def corrections(learner: Learner) -> bytes:
    """A line for each reviewed row, and for each row whose label in the data was renamed."""
    project, lines = learner.project, []
    renamed = {number for number, label in enumerate(project.labels) if label.former}
    for place, row in enumerate(project.rows):
        answer = project.answer_of(row)
        if answer is None or not (project.decision_of(row) or renamed & set(answer.label or [])):
            continue
        predicted = None
        if not answer.covers(project.task):
            learner.wait_for_refit()
            predicted = labels_at(learner.current(np.array([place])), place)
        lines.append(_correction(project, row, answer, predicted))
    return "".join(lines).encode()


def save_model(learner: Learner, project_folder: Path) -> Path:
    """Each model gets a new folder, so none is ever overwritten."""
    learner.wait_for_refit()
    snapshot = learner.snapshot
    if snapshot is None:
        raise InputError(f"There is no model yet. {learner.note}")
    if snapshot.save is None:
        raise InputError(f"The model is still {learner.project.settings.model}. {learner.note}")
    folders = (project_folder / MODELS / str(number) for number in count(1))
    folder = next(folder for folder in folders if not folder.exists())
    folder.mkdir(parents=True)
    snapshot.save(folder, run_audit(learner, snapshot, _ANY_TARGET).metrics())
    return folder
