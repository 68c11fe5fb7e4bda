"""Brings the command line's settings, labels and data into a project's store, in one step."""

import hashlib
import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..data.corrections import Corrections
from ..data.document_files import all_files
from ..data.files import ocr
from ..data.gold import spans_of
from ..data.named_labels import BlankIsUnlabelled
from ..data.source import Source
from ..data.tasks import TASKS, Task
from ..data.tasks.classification import Classification
from ..data.tasks.column import as_classes, read_column
from ..data.tasks.numbers import is_number
from ..model import Model
from ..runtime.decisions import as_list
from ..runtime.examples import Example
from ..storage.config import DocumentConfig
from ..utils.errors import InputError, listing
from .answers import WHOLE_ANSWER, Answer
from .labels import LabelSet
from .rows import put_rows
from .settings import COLUMN_KEYS, Settings
from .store import Store, put_settings

logger = logging.getLogger(__name__)


def _signature(settings: Settings, files: Sequence[str]) -> str:
    """Hash all that the rows depend on: the settings, the readers, the data and its `files`."""
    path, files = Path(settings.data or ""), [*files, *settings.corrections]
    paths = [*(all_files(path) if path.is_dir() else [path]), *map(Path, files)]
    stats = {str(p): (p.stat().st_size, p.stat().st_mtime_ns) for p in paths if p.is_file()}
    readers = [version("hier_select"), ocr.is_installed()]
    return hashlib.sha256(json.dumps([asdict(settings), readers, stats]).encode()).hexdigest()


def _read(settings: Settings, model: DocumentConfig | None) -> list[Example]:
    data = settings.recipe().data
    source = Source.for_training(data, None, with_gold=True)
    columns = BlankIsUnlabelled(**vars(source.columns))
    columns.file_is_optional = bool(model and model.file_column == data.file_column)
    columns.fields = [spec.name for spec in settings.fields]
    if settings.questions:
        columns.query = None
    source = replace(source, columns=columns, questions=(model and model.questions) or ())
    split = source.main_split("reviewed")
    corrections = Corrections(settings.corrections, columns)
    examples = [*source.examples(split, amend=corrections.amend), *corrections.others()]
    if not settings.questions:
        return examples
    # A label in the data does not say which question it answers.
    return [
        Example(row.id, row.document._replace(query=question), has_id=row.has_id, file=row.file)
        for row in examples
        for question in settings.questions
    ]


def _with_model(settings: Settings, model: Model) -> Settings:
    """Take the model's task, columns and language, unless others were named."""
    config, ignored = model.config, model.encoder.options.ignore
    keys = {key: getattr(config, key) for key in (*COLUMN_KEYS, "language") if getattr(config, key)}
    keys |= {"ignore": list(ignored)} if ignored else {}
    if "text_column" in settings.data_keys:
        keys.pop("file_column", None)
    if settings.data_keys.get("task", config.labels.name) != config.labels.name:
        raise InputError(
            f"--model has the task {config.labels.name}, and this project has another."
        )
    if model.fields:
        specs = {spec.name: spec for spec in (*settings.fields, *model.fields.specs)}
        settings = settings.with_fields(list(specs.values()))
    if settings.has_questions and not config.query_column:
        raise InputError("--model takes no questions, and this project has them.")
    return replace(settings, data_keys={**keys, **settings.data_keys, "task": config.labels.name})


def _with_models_labels(labels: LabelSet, task: Task) -> LabelSet:
    """Add the model's labels. Its outputs are matched to the project's labels by their order."""
    if not task.has_classes:
        return labels
    labels = labels.with_values(task.values)
    if [labels.by_name[name] for name in task.names] != list(range(len(task.names))):
        raise InputError(
            f"The labels of --model are {listing(task.names, 10)}, and this project's do not "
            "start with those, in that order. Choose another --project."
        )
    return labels


def _with_named(labels: LabelSet, named: Sequence[Any]) -> LabelSet:
    """Add those of `data.labels`. A description that was written in the page stays."""
    labels = labels.with_values(as_classes(list(named)))
    for name, text in named.items() if isinstance(named, Mapping) else ():
        number = labels.by_name[str(name)]
        labels = labels.described(number, labels.labels[number].description or text or "")
    return labels


def _truths(
    examples: Sequence[Example], cells: Sequence[Any], kind: type[Task], labels: LabelSet
) -> list[Answer | None]:
    """Return each row's answer in the data, which answers only the labels that it uses.

    `cells` are the labelled examples' values.
    """
    numbers = labels.by_name
    answered = None
    if kind.several_labels:
        answered = sorted({numbers[str(value)] for cell in cells for value in cell})

    def truth(example: Example, cell: Any) -> Answer:
        evidence: dict[str, Any] = {WHOLE_ANSWER: example.gold} if example.gold else {}
        if not kind.has_classes:
            return Answer([cell], evidence)
        own = {numbers[str(value)]: value for value in as_list(cell)}
        if example.label_gold and kind.several_labels:
            marked = {str(n): spans_of(example.label_gold, value) for n, value in own.items()}
            evidence = {key: spans for key, spans in marked.items() if spans}
        if example.answered is None or answered is None:
            return Answer(sorted(own), evidence, answered)
        names = numbers.keys() & map(str, example.answered)
        return Answer(sorted(own), evidence, sorted({numbers[name] for name in names}))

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
    store: Store, settings: Settings, names: Sequence[str], model: Model | None
) -> None:
    """Read the data again if it changed. If it or a flag is wrong, the store stays as it was."""
    stored, old, labels = store.settings(), Settings.read(store), LabelSet.read(store)
    if not settings.data:
        raise InputError("This project is new. Say which data to review: a table or a folder.")
    data = settings.data
    if model:
        settings = _with_model(settings, model)
        labels = _with_models_labels(labels, model.task)
    if settings.fields:
        settings = settings.with_fields(settings.fields)  # It checks them.
    labels = _with_named(_with_named(labels, settings.data_keys.get("labels") or []), names)
    is_gone = data == old.data and os.path.isabs(data) and not os.path.exists(data)
    is_same = stored.get("signature") == _signature(settings, stored.get("files", []))
    if is_gone:
        logger.warning("%s is gone, so the project goes on with its own copy.", settings.data)
    examples = None if is_gone or is_same else _read(settings, model.config if model else None)

    readable = [row for row in examples or [] if not row.error]
    if examples is not None and not readable:
        raise InputError(f"{settings.data} has no document that can be read.")
    labelled = [row for row in readable if row.label is not None]
    task_name = settings.data_keys.get("task")
    kind, cells, _ = read_column([r.label for r in labelled], [r.id for r in labelled], task_name)
    if labels.labels and not kind.has_classes:
        if task_name:
            raise InputError(f"The task {task_name} takes numbers, and no --labels.")
        kind, cells, _ = read_column(
            [r.label for r in labelled], range(len(labelled)), Classification.name
        )
    if kind.has_classes:
        values = {value for cell in cells for value in as_list(cell)}
        labels = labels.with_values(
            sorted(values, key=None if all(map(is_number, values)) else str)
        )
    settings = settings.with_data_keys(task=TASKS[task_name or kind.name].name)
    _refuse_other_kind(store, old, settings)
    if examples is None and (settings, labels) == (old, LabelSet.read(store)):
        return  # Without a write, a project opens even on a full disk.
    with store.writing() as db:
        labels.write(db)
        put_settings(db, settings=asdict(settings))
        if examples is not None:
            truths = _truths(readable, cells, kind, labels)
            put_rows(db, readable, truths, data, stored.get("last_row", 0))
            files = list(dict.fromkeys(row.file.path for row in examples if row.file))
            unreadable = list(dict.fromkeys((str(r.id), r.error) for r in examples if r.error))
            signature = _signature(settings, files)
            put_settings(db, signature=signature, files=files, unreadable=unreadable)
