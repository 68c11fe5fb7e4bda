"""Streams examples from a file, a folder, a Hub data set or Python objects."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ..runtime.examples import DocumentFile, Example
from ..runtime.tables.rows import Request, Row, column_key, missing_column, plain
from ..utils.errors import InputError, listing, unknown
from .annotation_tools import has_marked_spans
from .columns import LabelledColumns, as_names
from .document_files import FileCell, FileReader
from .folders import SPLIT_NAMES, folder_splits
from .public_sets import load_from_hub
from .rows import class_names_of, data_rows, file_rows, has_column
from .tables import SUFFIXES

if TYPE_CHECKING:
    from .settings import DataSettings

logger = logging.getLogger(__name__)

HUB_KEYS = ("name", "revision", "data_dir")  # arguments of `datasets.load_dataset`
_UNREADABLE = "whose file cannot be read"
# A kept column with one of these names would replace part of the answer, so it gets a prefix.
_ANSWER_KEYS = {
    *("id", "query", "label", "score", "probabilities", "fields", "abstained", "warning"),
    *("rationale", "label_rationales", "unselected", "spans", "evidence", "ocr_pages"),
    *("faithful", "strict", "additive", "model_labelled", "llm", "shortlisted", "by", "by_label"),
}


class SavedColumns(Protocol):
    """The keys of a model's config that say how its training data was read."""

    text_column: list[str]
    file_column: str | None
    label_column: str | list[str]
    label_separator: str | None
    query_column: str | None
    questions: list[str] | None
    hub_data: dict[str, str] | None
    language: str


class Files(list[Path]):
    """The files of one split, as opposed to a user's list of texts."""


class Paths(list[str]):
    """Several files, folders or Hub ids, whose rows are read one after another."""


class Parts(list[Any]):
    """One split of several `Paths`: the `Files` or the rows that each of them has."""


def _parts(part: object) -> list[Any]:
    return part if isinstance(part, Parts) else [part]


def _json_value(cell: object) -> object:
    """A cell as JSON can hold it. Dates and other objects become text."""
    value = cell if isinstance(cell, float) and isfinite(cell) else plain(cell)
    if isinstance(value, list):
        return [_json_value(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, float):
        return float(value) if isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _refuse_text_and_file(has_text_column: object, file_column: str | None) -> None:
    if has_text_column and file_column:
        raise InputError("A column of files replaces the text. Name only one of the two columns.")


@dataclass
class Source:
    """Reads examples from a file, a folder, a Hub id, `Paths`, `-` or data in memory."""

    data: Any
    columns: LabelledColumns = field(default_factory=LabelledColumns)
    encoding: str = "utf-8"
    hub: Mapping[str, str] = field(default_factory=dict)
    # They are asked of each file whose row has no question.
    questions: Sequence[str] = field(default=(), kw_only=True)
    language: str = field(default="en", kw_only=True)  # Of scans, for OCR.
    keep: Sequence[str] = field(default=(), kw_only=True)  # The columns for `Example.kept`.

    @classmethod
    def for_training(cls, settings: "DataSettings", dataset: Any, with_gold: bool) -> "Source":
        _refuse_text_and_file(as_names(settings.text_column) != ["text"], settings.file_column)
        columns = LabelledColumns(
            as_names(settings.text_column),
            settings.query_column,
            label=settings.label_column,
            label_separator=settings.label_separator,
            rationale=settings.rationale_column if with_gold else None,
            group=settings.group_column,
            file=settings.file_column,
        )
        hub = {key: getattr(settings, key) for key in HUB_KEYS if getattr(settings, key)}
        path = Paths(settings.path) if isinstance(settings.path, list) else settings.path
        data = path if dataset is None else dataset
        return cls(data, columns, settings.encoding, hub, language=settings.language)

    @classmethod
    def for_model(
        cls,
        config: SavedColumns,
        data: Any,
        text_column: str | Sequence[str] | None = None,
        label_column: str | Sequence[str] | None = None,
        encoding: str = "utf-8",
        query_column: str | None = None,
        file_column: str | None = None,
        keep: str | Sequence[str] | None = None,
        **hub: str | None,
    ) -> "Source":
        """Columns that are not named, and a Hub data set's version, are those of training."""
        for key in hub:
            if key not in HUB_KEYS:
                names = ("text_column", "file_column", "label_column", "query_column", "encoding")
                raise unknown("option", key, (*names, "keep", *HUB_KEYS))
        if query_column and not config.query_column:
            raise InputError("This model takes no questions. Train one with data.query_column.")
        _refuse_text_and_file(text_column, file_column)
        columns = LabelledColumns(
            as_names(text_column or config.text_column),
            query_column or config.query_column,
            refuses_query=not text_column,  # With a named text column, the others are ignored.
            label=label_column or config.label_column,
            label_separator=config.label_separator,
            file=None if text_column else file_column or config.file_column,
            file_is_optional=not file_column,
        )
        remembered = dict(config.hub_data or {})
        same_set = isinstance(data, str) and remembered.pop("path", None) == data
        named = {key: value for key, value in hub.items() if value}
        options = {**remembered, **named} if same_set else named
        questions = [] if query_column else config.questions or []
        source = cls(data, columns, encoding, options, questions=questions)
        source.keep, source.language = as_names(keep or []), config.language
        return source

    @property
    def name(self) -> str:
        if isinstance(self.data, Paths):
            return listing(self.data, 5)
        return os.fspath(self.data) if isinstance(self.data, str | os.PathLike) else "the data"

    def _joined_splits(self, paths: Paths) -> dict[str, Any]:
        """The splits of several paths. If any has splits, those without are for training."""
        places = [os.path.realpath(path) for path in paths]
        if len(set(places)) < len(places):
            raise InputError(f"data.path names one place twice: {self.name}. Keep one.")
        found = [replace(self, data=path).splits for path in paths]
        whole = "all" if all(list(own) == ["all"] for own in found) else "train"
        joined: dict[str, Parts] = {}
        for own in found:
            for name, part in own.items():
                joined.setdefault(whole if name == "all" else name, Parts()).append(part)
        return joined

    @cached_property
    def splits(self) -> dict[str, Any]:
        """Each split's files or rows. Data without splits is the one split `all`."""
        data = self.data
        if data is None or (isinstance(data, str | Paths) and not data):
            raise InputError("Say where the data is with data.path: a file, a folder or a Hub id.")
        if isinstance(data, Paths):
            return self._joined_splits(data)
        if isinstance(data, str | os.PathLike):
            if data == "-" or os.path.isfile(data):
                return {"all": Files([Path(data)])}
            if not os.path.isdir(data):
                data = load_from_hub(self.name, self.hub)
            elif any(Path(data, name).is_file() for name in ("dataset_dict.json", "state.json")):
                import datasets  # It is slow to import, and other files do not need it.

                data = datasets.load_from_disk(self.name)
            else:
                found = folder_splits(Path(data), bool(self.columns.file))
                return {name: Files(paths) for name, paths in found.items()}
        if not isinstance(data, Mapping):
            return {"all": data}
        names = filter(None, [self.columns.text[0], self.columns.file])
        if {*map(column_key, names)} & {*map(column_key, data)}:
            raise InputError(
                "A dict of columns is not a table. Give a list of dicts, or a DataFrame."
            )
        splits = {SPLIT_NAMES.get(str(name).lower(), str(name)): data[name] for name in data}
        if len(splits) < len(data):
            raise InputError(f"{self.name} has two names for one split: {listing(data)}. Keep one.")
        return splits

    def part(self, split: str) -> Any:
        """The files or rows of a split."""
        for name in (SPLIT_NAMES.get(split.lower(), split), "all"):
            if name in self.splits:
                return self.splits[name]
        raise InputError(f"{self.name}: {unknown('split', split, self.splits)}")

    def class_names(self, split: str) -> list[str]:
        """The label column's names in their own order, if it is a `ClassLabel`."""
        part = _parts(self.part(split))[0]
        names = class_names_of(part[0] if isinstance(part, Files) else part)
        return names.get(column_key(self.columns.labels[0]), [])

    def has_marked_spans(self) -> bool:
        """Whether the training rows are an annotation tool's export with spans."""
        files = [part[0] for part in _parts(self.part("train")) if isinstance(part, Files)]
        return any(has_marked_spans(path, self.columns, self.encoding) for path in files)

    def _table_rows(self, path: Path, request: Request) -> Iterator[Row]:
        columns = self.columns
        if columns.file and columns.file_is_optional:
            if not has_column(path, columns.file, self.encoding):
                columns = replace(columns, file=None)
        elif columns.file and not (path.is_file() and path.suffix.lower() in (*SUFFIXES, ".txt")):
            raise InputError(f"{path} is not a table, so it has no column {columns.file!r}.")
        own = [columns.file] if columns.file else columns.text
        rows = file_rows(path, columns, replace(request, required=[*own, *request.required]))
        for where, row in rows:
            yield where, self._with_file(row, path.parent, where) if columns.file else row

    def _object_rows(self, data: object, request: Request) -> Iterator[Row]:
        columns, text_key = self.columns, column_key(self.columns.text[0])
        if not columns.file:
            request = replace(request, required=[*columns.text, *request.required])
        for where, row in data_rows(data, columns, request):
            if columns.file and column_key(columns.file) in row:
                row = self._with_file(row, Path(), where)
            elif columns.file and not (columns.file_is_optional and text_key in row):
                raise missing_column(where, columns.file, row)
            elif isinstance(row[text_key], os.PathLike):
                row[text_key] = FileCell.parse(row[text_key], Path(), where)
            yield where, row

    def _with_file(self, row: dict[str, Any], folder: Path, where: str) -> dict[str, Any]:
        cell = FileCell.parse(row[column_key(self.columns.file)], folder, where)
        text_keys = list(map(column_key, self.columns.text))
        return {key: row[key] for key in row if key not in text_keys} | {text_keys[0]: cell}

    def _part_rows(self, part: object, request: Request) -> Iterator[Row]:
        if isinstance(part, Files):
            return (row for path in part for row in self._table_rows(path, request))
        return self._object_rows(part, request)

    def _kept(self, row: Mapping[str, object], where: str) -> dict[str, object]:
        kept = {}
        for name in self.keep:
            if column_key(name) not in row:
                raise missing_column(where, name, row)
            key = f"input_{name}" if column_key(name) in _ANSWER_KEYS else name
            kept[key] = _json_value(row[column_key(name)])
        return kept

    def _rows(
        self, split: str, request: Request, quiet: bool, questions: Sequence[str]
    ) -> Iterator[tuple[str, dict[str, Any], DocumentFile | None]]:
        """Each row's location, its cells and, if its text was read from a file, that file."""
        parts, reader = _parts(self.part(split)), FileReader(self.encoding, quiet, self.language)
        text_key, query_key = column_key(self.columns.text[0]), column_key(self.columns.query)
        rows = (row for part in parts for row in self._part_rows(part, request))
        for where, row, file in reader.with_texts(rows, text_key):
            if file and questions and not {query_key, "query"} & row.keys():
                yield from ((where, {**row, query_key: query}, file) for query in questions)
            else:
                yield where, row, file

    def main_split(self, use: str) -> str:
        """Return the only split, or else `train`. `use` says what is done to it, for the log."""
        if len(self.splits) == 1:
            return next(iter(self.splits))
        logger.warning("Only the train split of %s is %s.", self.name, use)
        return "train"

    def examples(
        self,
        split: str,
        labelled: bool = False,
        quiet: bool = False,
        amend: Callable[[Example], Example] | None = None,
        label_column_optional: bool = False,
    ) -> Iterator[Example]:
        """Yield a split's rows as examples.

        With `labelled`, the label column must exist, and rows without a label or a field's cell
        are left out.
        A file that cannot be read is logged, and its example has an `error` and no label.
        `amend` may change each row first. If it can supply all the labels, pass
        `label_column_optional`. Unless `quiet`, the rows read and skipped are logged at the end.
        """
        needs_labels = labelled and not label_column_optional
        required = self.columns.labels if needs_labels else []
        request = Request([*required, *filter(None, [self.columns.group])], self.encoding)
        unlabelled: list[str] = []
        ambiguous: list[str] = []
        kept = without_text = with_gold = 0
        rows = self._rows(split, request, quiet, () if labelled else self.questions)
        for number, (where, row, file) in enumerate(rows):
            example = self.columns.labelled_example(row, number, where, ambiguous, labelled, file)
            if self.keep:
                example = example._replace(kept=self._kept(row, where))
            if example.error:
                request.skipped[_UNREADABLE] += 1
                if not labelled:
                    yield example
                continue
            if amend:
                example = amend(example)
            if labelled and example.label is None and not example.cells:
                unlabelled.append(where)
                continue
            kept += 1
            without_text += not any(example.document.cells)
            with_gold += bool(example.gold)
            yield example
        if needs_labels and not kept:
            readable = " whose file can be read" * (_UNREADABLE in request.skipped)
            raise InputError(f"{self.name} has no labelled rows in {split}{readable}.")
        if quiet:
            return
        if unlabelled:
            request.skipped["without a label"] = len(unlabelled)
            logger.warning(
                "Rows whose label is empty, or marked missing as in NaN, NULL or #N/A, are left "
                "out: %s.",
                listing(unlabelled, 3),
            )
        if without_text:
            logger.warning("Rows with a missing or empty text, read as empty: %d.", without_text)
        self._warn_about_gold(ambiguous, with_gold)
        request.report(self.name if "all" in self.splits else f"{self.name} ({split})", kept)

    def _warn_about_gold(self, ambiguous: list[str], with_gold: int) -> None:
        if ambiguous:
            logger.warning(
                "Ambiguous gold quotations, which occur more than once in their text: %d. The "
                "first occurrence is used; give [start, end] offsets to choose another. They "
                "are: %s.",
                len(ambiguous),
                listing(ambiguous, 3),
            )
        if with_gold and len(self.columns.text) > 1:
            logger.warning(
                "Gold offsets are read against the columns %s joined by one newline, not against "
                "one of them.",
                listing(self.columns.text),
            )
