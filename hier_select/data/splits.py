"""Reads a source's train, validation and test rows, and decides the task from their labels."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from ..runtime.examples import Example
from ..runtime.fields.spec import parse_fields
from ..runtime.tables.rows import column_key
from ..utils.errors import InputError, listing
from .columns import as_names
from .corpus import Corpus
from .corrections import Corrections
from .folders import warn_of_unused
from .folds import group_numbers, merge_groups
from .named_labels import BlankIsUnlabelled
from .settings import DataSettings
from .source import Source
from .tasks import TASKS, Task
from .tasks.base import as_list
from .tasks.column import read_column

logger = logging.getLogger(__name__)

MAX_VALIDATION_ROWS = 5000
SPLITS = ("train", "validation", "test")
_NO_LABEL = object()  # It carries a row past the reader, which drops rows whose label is None.


@dataclass
class Splits:
    """A recipe's rows. Only `train`'s labels are the task's values; the others' are as written."""

    train: Corpus
    held_out: dict[str, Corpus]  # validation and test, where they exist
    task_class: type[Task]
    one_hot: bool = False
    class_names: tuple[str, ...] = ()
    # Only with `data.labels` are rows without a label kept. `train` may then be empty.
    unlabelled: Corpus | None = None
    # With `data.fields`: all training rows, and the held-out rows that have cells.
    field_rows: Corpus | None = None
    field_held_out: dict[str, Corpus] = field(default_factory=dict)
    has_labels: bool = True  # If it is false, the model has only fields, and `train` is empty.

    def task(self) -> Task:
        """The task whose labels are the training rows'."""
        task = self.task_class.from_cells(self.train.labels, self.train.ids, self.class_names)
        task.one_hot = self.one_hot
        return task

    def log_sizes(self) -> None:
        parts = {"train": self.train, "unlabelled": self.unlabelled, **self.held_out}
        sizes = (f"{len(rows):,} {name}" for name, rows in parts.items() if rows is not None)
        logger.info("Task: %s. Rows: %s.", self.task_class.name, listing(sizes))

    def cut_validation(self, share: float, keeps_copies_together: bool = True) -> None:
        """Holds out a share of the training rows, unless there is a validation split."""
        if "validation" in self.held_out:
            return
        groupings = [group_numbers(self.train.groups)]
        if keeps_copies_together:  # The plain groups are the fallback, for very few distinct texts.
            groupings.insert(0, self.train.fold_groups(fewest=2))
        cuts = (
            _validation_rows(self.train, groups, share, spare_last)
            for groups in groupings
            for spare_last in (True, self.task_class.has_classes)
        )
        rows = next(filter(None, cuts), None)
        if not rows:
            raise InputError(
                "No row can be held out for validation, since no label occurs twice, or in two "
                "groups. Add rows, check data.label_column, or set data.task to regression."
            )
        held = set(rows)
        self.held_out = {"validation": self.train.take(rows), **self.held_out}
        self.train = self.train.take([row for row in range(len(self.train)) if row not in held])


def _validation_rows(
    corpus: Corpus, groups: np.ndarray, share: float, spare_last: bool
) -> list[int]:
    """Choose whole groups to hold out. With `spare_last`, never a class's last training row."""

    def classes(label: object) -> set[str]:
        names = {str(name) for name in as_list(label) if not isinstance(name, float)}
        return names if spare_last else set()

    members = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        members[group].append(row)
    left = Counter(name for label in corpus.labels for name in classes(label))
    wanted = min(MAX_VALIDATION_ROWS, max(1, round(share * len(corpus))))
    taken: list[int] = []
    # A group far larger than the cut is taken only if no other will do.
    for rows in sorted(members.values(), key=lambda rows: max(len(rows), 2 * wanted)):
        if len(taken) >= wanted or (taken and len(rows) > 2 * wanted):
            break
        needed = Counter(name for row in rows for name in classes(corpus.labels[row]))
        leaves_some = len(taken) + len(rows) < len(corpus)
        if leaves_some and all(left[name] > count for name, count in needed.items()):
            left.subtract(needed)
            taken += rows
    return taken


def _warn_of_leaks(splits: Splits) -> None:
    """Warn of groups that are both held out and trained on, since they inflate every figure."""
    groups = set(splits.train.groups) - {None}
    for name, rows in splits.held_out.items():
        if shared := sorted(str(group) for group in groups.intersection(rows.groups)):
            logger.warning("Groups in both train and %s: %s.", name, listing(shared, 5))


def _every_row(
    source: Source,
    split: str,
    corrections: Corrections,
    file: Path,
    needs_column: bool = False,
) -> Corpus:
    """A split's readable rows, with or without a label."""

    def kept(row: Example) -> Example:
        row = corrections.amend(row)
        return row._replace(label=_NO_LABEL) if row.label is None else row

    def rows() -> Iterable[Example]:
        for row in source.examples(split, True, amend=kept, label_column_optional=not needs_column):
            yield row._replace(label=None) if row.label is _NO_LABEL else row
        yield from corrections.others() if split == "train" else ()

    return Corpus.store(rows(), file)


def _labelled(rows: Corpus, wanted: bool = True) -> Corpus:
    return rows.take([n for n, label in enumerate(rows.labels) if (label is not None) == wanted])


def _held_out(
    source: Source, corrections: Corrections, data: DataSettings, seed: int, scratch: Path
) -> tuple[dict[str, Corpus], dict[str, Corpus]]:
    """The validation and test rows that have a label, and those that have cells."""
    splits: dict[str, Corpus] = {}
    filled: dict[str, Corpus] = {}
    for name in filter(source.splits.__contains__, SPLITS[1:]):
        file, is_test = scratch / f"{name}.rows", name == "test"
        if source.columns.fields:
            rows = _every_row(source, name, corrections, file)
        else:  # A test split without labels is there to be predicted, not scored.
            rows = Corpus.store(source.examples(name, not is_test, amend=corrections.amend), file)
        labelled = _labelled(rows)
        with_cells = rows.take(
            [n for n, row in enumerate(rows if source.columns.fields else ()) if row.cells]
        )
        if is_test and (unscored := len(rows) - len({*labelled.places, *with_cells.places})):
            logger.warning("Test rows without a label are not scored: %d.", unscored)
        for found, own in ((splits, labelled), (filled, with_cells)):
            if own:
                found[name] = own.shuffled(data.max_test_samples, seed) if is_test else own
    if corrections.used:
        logger.warning(
            "Corrections to validation or test rows: %d. Those rows stay held out, and teach "
            "nothing.",
            len(corrections.used),
        )
    return splits, filled


def _shuffled(train: Corpus, corrections: Corrections, size: int | None, seed: int) -> Corpus:
    """Shuffle. Corrected rows go last, so that no subset or validation cut drops them."""
    if not corrections.by_content:
        return train.shuffled(size, seed)
    train = train.shuffled(None, seed)
    corrected = np.array([corrections.has_text_of(row) for row in train])
    return train.take([*np.flatnonzero(~corrected)[:size], *np.flatnonzero(corrected)])


def _training_rows(
    source: Source, corrections: Corrections, data: DataSettings, file: Path
) -> Corpus:
    """Store the rows. Unlabelled ones are kept only for `data.labels` or `data.fields`."""
    if not (data.labels or source.columns.fields):
        optional = bool(corrections.by_content)
        rows = source.examples(
            "train", True, amend=corrections.amend, label_column_optional=optional
        )
        return Corpus.store(chain(rows, corrections.others()), file)
    if data.labels:
        source = replace(source, columns=BlankIsUnlabelled(**vars(source.columns)))
    is_named = data.label_column != DataSettings().label_column  # A misspelt name is an error.
    stored = _every_row(source, "train", corrections, file, needs_column=is_named)
    if not len(stored):
        key = "data.labels" if data.labels else "data.fields"
        raise InputError(f"{source.name} has no rows in train. {key} needs some documents.")
    return stored


def _field_names(data: DataSettings, source: Source) -> list[str]:
    names = [spec.name for spec in parse_fields(data.fields)] if data.fields else []
    columns = source.columns
    taken = {*map(column_key, ["id", *columns.text, *columns.labels, columns.file or "id"])}
    if clashes := [name for name in names if column_key(name) in taken]:
        raise InputError(
            f"The field {clashes[0]!r} has the name of the column for ids, texts, files or labels. "
            "Give the field another name."
        )
    return names


def _has_labels(rows: Corpus, data: DataSettings) -> bool:
    """Whether a recipe with fields has labels too. Files that share one subfolder have none."""
    is_asked = data.labels or data.task or data.label_column != DataSettings().label_column
    return bool(is_asked) or len({str(label) for label in rows.labels if label is not None}) > 1


def _field_rows(rows: Corpus, size: int | None, seed: int) -> Corpus:
    """Shuffle and cut the rows. Filled ones are worth more, so they come first."""
    rows = rows.shuffled(None, seed)
    return rows.take(np.argsort([not row.cells for row in rows], kind="stable")[:size])


def read_splits(source: Source, data: DataSettings, seed: int, scratch: Path) -> Splits:
    """Read every split into the folder `scratch`, and shuffle the training rows."""
    warn_of_unused(source.name, (name for name in source.splits if name not in (*SPLITS, "all")))
    source.part("train")  # If it is missing, say so before reading the others.
    fields = _field_names(data, source)
    source = replace(source, columns=replace(source.columns, fields=fields))
    corrections = Corrections(as_names(data.corrections or []), source.columns)
    held_out, field_held_out = _held_out(source, corrections, data, seed, scratch)
    rows = _training_rows(source, corrections, data, scratch / "train.rows")
    field_rows = _field_rows(rows, data.max_train_samples, seed) if fields else None
    if fields and not _has_labels(rows, data):
        if any(rows.labels):
            logger.info("The rows have only one label, so the model has fields alone.")
        empty = Splits(rows.take([]), {}, TASKS["classification"], has_labels=False)
        return replace(empty, field_rows=field_rows, field_held_out=field_held_out)
    train, unlabelled = _labelled(rows), _labelled(rows, False) if data.labels else None
    if not (train or data.labels):
        raise InputError(f"{source.name} has no labelled rows in train.")
    if not (data.task and TASKS[data.task].several_labels):
        corrections.refuse_lists()
    task_class, train.labels, one_hot = read_column(train.labels, train.ids, data.task)
    train = _shuffled(train, corrections, data.max_train_samples, seed)
    if unlabelled is not None:  # Labelled rows are worth more, so they fill the limit first.
        room = data.max_train_samples and max(0, data.max_train_samples - len(train))
        unlabelled = unlabelled.shuffled(room, seed)
    class_names = tuple(source.class_names("train"))
    splits = Splits(
        train, held_out, task_class, one_hot, class_names, unlabelled, field_rows, field_held_out
    )
    _warn_of_leaks(splits)
    if data.query_column:  # A document's questions must all be on one side of a cut.
        documents = [hash(row.document.text) for row in train]
        train.groups = list(map(str, merge_groups(train.groups, documents)))
    return splits
