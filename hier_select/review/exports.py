"""What leaves a project: the workbook, a corrections file for `train`, and a model folder.

Each waits for the full fit of every decision so far.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..output.evidence import Entry
from ..output.records import Record
from ..output.workbook import Sheets
from ..runtime.examples import DocumentFile, Example, batches
from ..runtime.fields.storage import to_config
from ..runtime.text.sentences import Document
from ..storage.folders import save_model as save_folder
from ..utils.errors import InputError
from .answers import WHOLE_ANSWER, Answer
from .audit import run_audit
from .learner import Learner
from .project import Project
from .rows import ProjectRow
from .snapshot import blank_record
from .values import FieldModel

MODELS = "models"
REVIEWER, DATA, LLM, MODEL = "reviewer", "data", "LLM", "model"
_ANY_TARGET = 0.95  # A model's metrics include no certificate.


def _with_answer(
    record: Record, project: Project, row: ProjectRow, predicted: list[Any] | None
) -> None:
    """Put the row's answer in place of the model's, and say whose each part is."""
    task, answer, file = project.task, project.answer_of(row), row.example.file
    if not row.in_data:
        record["warning"] = "The data no longer has this text."
    if answer is None:
        record["by"] = None if predicted is None else MODEL
        return
    decision = project.decision_of(row) or Answer(None)
    given_by = LLM if row.example.model_labelled else DATA

    def evidence(key: str, models: list[Entry]) -> list[Entry]:
        """Return the stored sentences. Only an answer that came without any gets the model's."""
        if key not in answer.quotes:
            return models
        by = REVIEWER if decision.label is not None and key in decision.quotes else given_by
        return [
            {"start": start, "end": end, "page": file and file.page_of(start), "by": by}
            for start, end in answer.quotes[key]
        ]

    labels = answer.labels_with(predicted)
    if task.several_labels and WHOLE_ANSWER not in answer.quotes:
        found = record.get("label_rationales", {})
        record["label_rationales"] = {
            task.names[n]: evidence(str(n), found.get(task.names[n], [])) for n in labels
        }
    else:
        record.pop("label_rationales", None)
        models = record["rationale"] if labels == predicted else []
        record["rationale"] = evidence(WHOLE_ANSWER, models)
    record["by_label"] = authors = {
        name: REVIEWER if decision.decides(number) else given_by
        for number, name in enumerate(task.names)
        if answer.decides(number)
    }
    everyone = [own for own in (REVIEWER, given_by) if own in authors.values()]
    record["by"] = " and ".join(
        everyone + [MODEL] * bool(predicted is not None and not answer.covers(task))
    )
    record["probabilities"] = {
        name: None if name in authors else value for name, value in record["probabilities"].items()
    }
    record.update(label=Answer(labels).values(task), score=None)


def _with_values(record: Record, project: Project, row: ProjectRow, fields: FieldModel) -> None:
    """Add the row's values to its record: the reviewer's, or else the data's or the model's."""
    values, chosen, authors = dict(fields.values(row)), project.chosen_cells(row), {}
    for name, typed in project.cells_of(row).items():
        if name in values:
            own: Sequence[Mapping[str, object]] = chosen.get(name) or [{"value": v} for v in typed]
            values[name] = [fields.quoted(row.example, name, value) for value in own]
            authors[name] = (
                REVIEWER if name in chosen else LLM if row.example.model_labelled else DATA
            )
    record.update(fields=values, by_field=authors)
    if project.has_only_fields:
        everyone = [*authors.values(), *[MODEL] * (len(authors) < len(values))]
        record["by"] = " and ".join(dict.fromkeys(everyone))


def _unreadable_examples(project: Project) -> Iterator[Example]:
    question = project.rows[0].example.document.query
    for name, cause in project.unreadable:
        yield Example(name, Document([""], question), file=DocumentFile(name, name, error=cause))


def workbook(learner: Learner) -> bytes:
    """Return the workbook, in which people's answers replace the model's."""
    (project, snapshot), file = learner.finished(), BytesIO()
    fields = learner.fields
    specs = fields.reader.specs if fields else []
    book = Sheets(file, project.task, project.settings.has_questions, specs)
    for rows in batches(project.rows, lambda row: row.size):
        examples, places = [row.example for row in rows], project.places_of(rows)
        if snapshot:
            snapshot.read(project.rows, places)
            records = snapshot.records(project, examples, unselected=False)
        else:
            records = [blank_record(project, example) for example in examples]
        for row, record, place in zip(rows, records, places, strict=True):
            _with_answer(record, project, row, snapshot.labels_at(place) if snapshot else None)
            if fields:
                _with_values(record, project, row, fields)
        book.write(records)
    book.write([blank_record(project, example) for example in _unreadable_examples(project)])
    book.close()
    return file.getvalue()


def _correction(
    project: Project, row: ProjectRow, answer: Answer, others: list[Any] | None
) -> dict[str, Any]:
    """Return the label's keys in a corrections file. `others` fill in the labels that are open."""
    task, truth = project.task, project.truth_of(row)
    line = {"label": Answer(answer.labels_with(others)).values(task)}
    # An empty list is needed only to remove the data's evidence.
    quotes = {
        k: sorted(own) for k, own in answer.quotes.items() if own or (truth and k in truth.quotes)
    }
    if WHOLE_ANSWER in quotes:
        line["rationales"] = quotes[WHOLE_ANSWER]
    elif quotes:
        line["rationales"] = [{"label": task.values[int(n)], "spans": quotes[n]} for n in quotes]
    if not answer.covers(task):
        line["answered"] = [own for n, own in enumerate(task.values) if answer.decides(n)]
        line["model_labelled"] = [own for n, own in enumerate(task.values) if not answer.decides(n)]
        if row.truth:  # The data may have labels under names that are gone.
            gone = project.labels.by_name.keys() - set(task.names)
            line["answered"] += sorted(gone)
    return line


def corrections(learner: Learner) -> bytes:
    """Return a line for each decided row, and each whose label in the data now has another name."""
    project, snapshot, lines = learner.project.frozen(), None, []
    if not project.is_answered[project.reviewed()].all():  # The model fills in the open labels.
        project, snapshot = learner.finished()
    labels = project.labels
    changed = {*labels.removed, *(n for n, label in enumerate(labels.labels) if label.former)}
    for place, row in enumerate(project.rows):
        decision = project.decision_of(row)
        is_decided = decision is not None and decision.label is not None
        answer = project.peoples_answer(row) if is_decided else None
        if not is_decided and row.truth and changed & set(row.truth.label or []):
            answer = project.truth_of(row)
        cells = {name: project.cells_of(row)[name] for name in project.chosen_cells(row)}
        if not (answer or cells):
            continue
        document = row.example.document
        line: dict[str, Any] = {"id": row.example.id, "text": document.text, "label": None}
        line |= {} if document.query is None else {"query": document.query}
        if answer:
            predicted = None
            if snapshot and not answer.covers(project.task):
                snapshot.read(project.rows, np.array([place]))
                predicted = snapshot.labels_at(place)
            line |= _correction(project, row, answer, predicted)
            if row.example.model_labelled and not is_decided:
                line["model_labelled"] = True
        lines.append(json.dumps(line | cells) + "\n")
    return "".join(lines).encode()


def save_model(learner: Learner, project_folder: Path) -> Path:
    """Save the model in a new folder, so that none is ever overwritten."""
    project, snapshot = learner.finished()
    fields, origin = learner.fields, snapshot and snapshot.origin
    if origin and snapshot:
        model, recipe = snapshot.model, origin.recipe
    elif fields and fields.fitted:
        model, recipe = snapshot.model if snapshot else fields.fitted.model, fields.fitted.recipe
    elif snapshot or fields:
        raise InputError(f"The model is still {project.settings.model}. {learner.note}")
    else:
        raise InputError(f"There is no model yet. {learner.note}")
    model.config.fields = to_config(fields.reader) if fields else None
    recipe = recipe | {
        "data": recipe["data"] | {"fields": project.settings.data_keys.get("fields")}
    }
    metrics = run_audit(project, snapshot, _ANY_TARGET, fields).metrics()
    if origin and origin.model_labelled:
        metrics["train_model_labelled_rows"] = origin.model_labelled
    (project_folder / MODELS).mkdir(0o700, exist_ok=True)  # A model holds the documents' words.
    folders = (project_folder / MODELS / str(number) for number in count(1))
    folder = next(folder for folder in folders if not folder.exists())
    folder.mkdir(0o700)
    save_folder(folder, model, recipe, metrics)
    for file in folder.iterdir():
        file.chmod(file.stat().st_mode & 0o700)
    return folder
