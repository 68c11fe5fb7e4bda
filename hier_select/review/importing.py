"""Brings the command line's settings, labels and data into a project's store, in one step."""

import hashlib
import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..data.document_files import all_files
from ..data.gold import spans_of
from ..data.named_labels import BlankIsUnlabelled
from ..data.source import Source
from ..data.tasks import TASKS, Task
from ..data.tasks.classification import Classification
from ..data.tasks.column import as_classes, read_column
from ..data.tasks.numbers import is_number
from ..errors import InputError, listing
from ..runtime.decisions import as_list
from ..runtime.examples import Example
from ..storage.config import DocumentConfig
from .answers import WHOLE_ANSWER, Answer
from .labels import ProjectLabel, numbers_by_name, put_labels, with_values
from .rows import put_rows
from .settings import COLUMN_KEYS, Settings
from .store import Store, put_settings

logger = logging.getLogger(__name__)


def stored_settings(store: Store) -> Settings:
    return Settings(**store.settings().get("settings", {}))


def stored_labels(store: Store) -> list[ProjectLabel]:
    found = store.read("SELECT json FROM labels ORDER BY number")
    return [ProjectLabel(**json.loads(label)) for (label,) in found]


def _signature(settings: Settings, files: Sequence[str]) -> str:
    """It changes with the settings, the data's files, or the `files` that its rows name."""
    path = Path(settings.data or "")
    paths = [*(all_files(path) if path.is_dir() else [path]), *map(Path, files)]
    stats = {str(p): (p.stat().st_size, p.stat().st_mtime_ns) for p in paths if p.is_file()}
    return hashlib.sha256(json.dumps([asdict(settings), stats]).encode()).hexdigest()


def _read(settings: Settings, model: DocumentConfig | None) -> list[Example]:
    data = settings.recipe().data
    source = Source.for_training(data, None, with_gold=True)
    columns = BlankIsUnlabelled(**vars(source.columns))
    columns.file_is_optional = bool(model and model.file_column == data.file_column)
    if settings.questions:
        columns.query = None
    source = replace(source, columns=columns, questions=(model and model.questions) or ())
    if len(source.splits) > 1:
        logger.warning("Only the train split of %s is reviewed.", source.name)
    examples = list(
        source.examples("train" if len(source.splits) > 1 else next(iter(source.splits)))
    )
    if not settings.questions:
        return examples
    # A label in the data does not say which question it answers.
    return [
        Example(row.id, row.document._replace(query=question), has_id=row.has_id, file=row.file)
        for row in examples
        for question in settings.questions
    ]


def _with_model(settings: Settings, model: DocumentConfig) -> Settings:
    """The model's task and columns, unless others were named."""
    keys = {key: getattr(model, key) for key in COLUMN_KEYS if getattr(model, key)}
    if "text_column" in settings.data_keys:
        keys.pop("file_column", None)
    if settings.data_keys.get("task", model.labels.name) != model.labels.name:
        raise InputError(f"--model has the task {model.labels.name}, and this project has another.")
    if settings.has_questions and not model.query_column:
        raise InputError("--model takes no questions, and this project has them.")
    return replace(settings, data_keys={**keys, **settings.data_keys, "task": model.labels.name})


def _with_models_labels(labels: list[ProjectLabel], task: Task) -> list[ProjectLabel]:
    """The model's outputs are matched to the project's labels by their order."""
    if not task.has_classes:
        return labels
    labels = with_values(labels, task.values)
    numbers = numbers_by_name(labels)
    if [numbers[name] for name in task.names] != list(range(len(task.names))):
        raise InputError(
            f"The labels of --model are {listing(task.names, 10)}, and this project's do not "
            "start with those, in that order. Choose another --project."
        )
    return labels


def _with_named(labels: list[ProjectLabel], named: Sequence[Any]) -> list[ProjectLabel]:
    """`named` is `data.labels`. A description that was written in the page stays."""
    labels = with_values(labels, as_classes(list(named)))
    numbers = numbers_by_name(labels)
    for name, text in named.items() if isinstance(named, Mapping) else ():
        number = numbers[str(name)]
        labels[number] = replace(
            labels[number], description=labels[number].description or text or ""
        )
    return labels


def _truths(
    examples: Sequence[Example], cells: Sequence[Any], kind: type[Task], labels: list[ProjectLabel]
) -> list[Answer | None]:
    """`cells` are the labelled examples' values. The data answers only the labels that it uses."""
    numbers = numbers_by_name(labels)
    answered = None
    if kind.several_labels:
        answered = sorted({numbers[str(value)] for cell in cells for value in cell})

    def truth(example: Example, cell: Any) -> Answer:
        evidence: dict[str, Any] = {WHOLE_ANSWER: example.gold} if example.gold else {}
        if not kind.has_classes:
            return Answer([cell], evidence)
        own = {numbers[str(value)]: value for value in as_list(cell)}
        if example.label_gold and kind.several_labels:
            evidence = {str(n): spans_of(example.label_gold, value) for n, value in own.items()}
        return Answer(sorted(own), evidence, answered)

    values = iter(cells)
    return [None if row.label is None else truth(row, next(values)) for row in examples]


def _refuse_other_kind(store: Store, old: Settings, new: Settings) -> None:
    kinds = [(own.data_keys.get("task"), own.has_questions) for own in (old, new)]
    if kinds[0] != kinds[1] and store.read("SELECT 1 FROM decisions LIMIT 1"):
        raise InputError(
            f"This project has decisions for the task {kinds[0][0]}, "
            f"{'with' if old.has_questions else 'without'} questions. For another task, choose "
            "another --project."
        )


def import_data(
    store: Store, settings: Settings, names: Sequence[str], model: DocumentConfig | None
) -> None:
    """If anything is wrong with the data or the flags, the store stays as it was."""
    stored, old, labels = store.settings(), stored_settings(store), stored_labels(store)
    if not settings.data:
        raise InputError("This project is new. Say which data to review: a table or a folder.")
    data = settings.data
    if model:
        settings = _with_model(settings, model)
        labels = _with_models_labels(labels, model.labels)
    labels = _with_named(_with_named(labels, settings.data_keys.get("labels") or []), names)
    is_gone = data == old.data and os.path.isabs(data) and not os.path.exists(data)
    is_same = stored.get("signature") == _signature(settings, stored.get("files", []))
    if is_gone:
        logger.warning("%s is gone, so the project goes on with its own copy.", settings.data)
    examples = None if is_gone or is_same else _read(settings, model)

    readable = [row for row in examples or [] if not row.error]
    if examples is not None and not readable:
        raise InputError(f"{settings.data} has no document that can be read.")
    labelled = [row for row in readable if row.label is not None]
    task_name = settings.data_keys.get("task")
    kind, cells, _ = read_column([r.label for r in labelled], [r.id for r in labelled], task_name)
    if labels and not kind.has_classes:
        if task_name:
            raise InputError(f"The task {task_name} takes numbers, and no --labels.")
        kind, cells, _ = read_column(
            [r.label for r in labelled], range(len(labelled)), Classification.name
        )
    if kind.has_classes:
        values = {value for cell in cells for value in as_list(cell)}
        labels = with_values(
            labels, sorted(values, key=None if all(map(is_number, values)) else str)
        )
    settings = settings.with_data_keys(task=TASKS[task_name or kind.name].name)
    _refuse_other_kind(store, old, settings)
    if examples is None and (settings, labels) == (old, stored_labels(store)):
        return  # Without a write, a project opens even on a full disk.
    with store.writing() as db:
        put_labels(db, labels)
        put_settings(db, settings=asdict(settings))
        if examples is not None:
            put_rows(db, readable, _truths(readable, cells, kind, labels))
            files = list(dict.fromkeys(row.file.path for row in examples if row.file))
            unreadable = list(dict.fromkeys((str(r.id), r.error) for r in examples if r.error))
            signature = _signature(settings, files)
            put_settings(db, signature=signature, files=files, unreadable=unreadable)
