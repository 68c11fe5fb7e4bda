"""Streams examples from a file, a folder, a Hub data set or Python objects. Nothing is cached."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError, listing, unknown
from ..runtime.examples import Example
from ..runtime.tables.rows import Request, Row, column_key
from .columns import LabelledColumns, as_names
from .folders import SPLIT_NAMES, folder_splits
from .public_sets import load_from_hub
from .rows import class_names_of, data_rows, file_rows

if TYPE_CHECKING:
    from ..config.documents import DataSettings
    from ..hub.config import DocumentConfig

logger = logging.getLogger(__name__)

HUB_KEYS = ("name", "revision", "data_dir")  # arguments of `datasets.load_dataset`


class Files(list[Path]):
    """The files of one split, as opposed to a user's list of texts."""


@dataclass
class Source:
    """`data` is a file, a folder, a Hub id, `-` for standard input, or data in memory."""

    data: Any
    columns: LabelledColumns = field(default_factory=LabelledColumns)
    encoding: str = "utf-8"
    hub: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def for_training(cls, settings: "DataSettings", dataset: Any, with_gold: bool) -> "Source":
        columns = LabelledColumns(
            as_names(settings.text_column),
            settings.query_column,
            label=settings.label_column,
            label_separator=settings.label_separator,
            rationale=settings.rationale_column if with_gold else None,
            group=settings.group_column,
        )
        hub = {key: getattr(settings, key) for key in HUB_KEYS if getattr(settings, key)}
        return cls(settings.path if dataset is None else dataset, columns, settings.encoding, hub)

    @classmethod
    def for_model(
        cls,
        config: "DocumentConfig",
        data: Any,
        text_column: str | Sequence[str] | None = None,
        label_column: str | Sequence[str] | None = None,
        encoding: str = "utf-8",
        query_column: str | None = None,
        **hub: str | None,
    ) -> "Source":
        """Columns that are not named, and a Hub data set's version, are those of training."""
        for key in hub:
            if key not in HUB_KEYS:
                names = ("text_column", "label_column", "query_column", "encoding")
                raise unknown("option", key, (*names, *HUB_KEYS))
        if query_column and not config.query_column:
            raise InputError("This model takes no questions. Train one with data.query_column.")
        columns = LabelledColumns(
            as_names(text_column or config.text_column),
            query_column or config.query_column,
            refuses_query=not text_column,  # Naming the text's column says to ignore the others.
            label=label_column or config.label_column,
            label_separator=config.label_separator,
        )
        remembered = dict(config.hub_data or {})
        same_set = isinstance(data, str) and remembered.pop("path", None) == data
        named = {key: value for key, value in hub.items() if value}
        return cls(data, columns, encoding, {**remembered, **named} if same_set else named)

    @property
    def name(self) -> str:
        return os.fspath(self.data) if isinstance(self.data, str | os.PathLike) else "the data"

    @cached_property
    def splits(self) -> dict[str, Any]:
        """Each split's files or rows. Data without splits is the one split `all`."""
        data = self.data
        if data is None or (isinstance(data, str) and not data):
            raise InputError("Say where the data is with data.path: a file, a folder or a Hub id.")
        if isinstance(data, str | os.PathLike):
            if data == "-" or os.path.isfile(data):
                return {"all": Files([Path(data)])}
            if not os.path.isdir(data):
                data = load_from_hub(self.name, self.hub)
            elif any(Path(data, name).is_file() for name in ("dataset_dict.json", "state.json")):
                import datasets  # slow to import, and other files do without it

                data = datasets.load_from_disk(self.name)
            else:
                return {name: Files(paths) for name, paths in folder_splits(Path(data)).items()}
        if not isinstance(data, Mapping):
            return {"all": data}
        if column_key(self.columns.text[0]) in map(column_key, data):
            raise InputError("A dict of columns is no table. Give a list of dicts, or a DataFrame.")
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
        part = self.part(split)
        names = class_names_of(part[0] if isinstance(part, Files) else part)
        return names.get(column_key(self.columns.labels[0]), [])

    def _rows(self, part: Any, request: Request) -> Iterable[Row]:
        if isinstance(part, Files):
            return (row for path in part for row in file_rows(path, self.columns, request))
        return data_rows(part, self.columns, request)

    def examples(
        self,
        split: str,
        labelled: bool = False,
        quiet: bool = False,
        amend: Callable[[Example], Example] | None = None,
        label_column_optional: bool = False,
    ) -> Iterator[Example]:
        """With `labelled`, the label column must exist, and rows without a label are left out.

        `amend` may change each row first. If it can supply all the labels, pass
        `label_column_optional`. Unless `quiet`, the rows read and skipped are logged at the end.
        """
        needs_labels = labelled and not label_column_optional
        required = [*self.columns.text, *(self.columns.labels if needs_labels else [])]
        request = Request([*required, *filter(None, [self.columns.group])], self.encoding)
        unlabelled: list[str] = []
        ambiguous: list[str] = []
        kept = without_text = with_gold = 0
        for number, (where, row) in enumerate(self._rows(self.part(split), request)):
            example = self.columns.labelled_example(row, number, where, ambiguous, labelled)
            if amend:
                example = amend(example)
            if labelled and example.label is None:
                unlabelled.append(where)
                continue
            kept += 1
            without_text += not any(example.document.cells)
            with_gold += bool(example.gold)
            yield example
        if needs_labels and not kept:
            raise InputError(f"{self.name} has no labelled rows in {split}.")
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
                "Ambiguous gold quotations, which stand more than once in their text: %d. The "
                "first place is taken; give [start, end] offsets to choose another. They are: %s.",
                len(ambiguous),
                listing(ambiguous, 3),
            )
        if with_gold and len(self.columns.text) > 1:
            logger.warning(
                "Gold offsets are read against the columns %s joined by one newline, not against "
                "one of them.",
                listing(self.columns.text),
            )
