"""Rows of text from wherever users keep them, streamed, and never from a cache of ours."""

import json
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError, listing, unknown
from ..labels import clean_label
from ..recipe import missing_file
from ..tables import SUFFIXES, Row, column_key, keyed, open_text, read_table, with_class_names
from . import layouts
from .sentences import Cell, Document, Span

logger = logging.getLogger(__name__)

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
    "test": "test",
}
# One recipe then serves both the Hub's copy and ERASER's own layout.
HUB_COLUMNS = {"eraser-benchmark/movie_rationales": {"review": "text", "evidences": "rationales"}}


class Example(NamedTuple):
    id: Any
    document: Document
    label: Any = None
    gold: list[Span] | None = None  # people's rationale


@dataclass
class Source:
    """A Hub id, a file, a folder, `-` for standard input, or a `DatasetDict`."""

    path: str | None = None
    text_column: Sequence[str] = ("text",)
    label_column: str = "label"
    label_separator: str | None = None
    rationale_column: str | None = None
    encoding: str = "utf-8"
    hub: Mapping[str, Any] = field(default_factory=dict)  # further arguments of load_dataset
    dataset: Any = None

    @classmethod
    def for_model(
        cls,
        config: Any,
        data: Any,
        text_column: str | Sequence[str] | None,
        label_column: str | None,
        encoding: str,
        revision: str | None,
        data_dir: str | None,
    ) -> "Source":
        """Columns that are not named are those that the model was trained on."""
        path, dataset = (
            (os.fspath(data), None) if isinstance(data, str | os.PathLike) else (None, data)
        )
        columns = (
            [text_column] if isinstance(text_column, str) else text_column or config.text_column
        )
        hub = {"revision": revision, "data_dir": data_dir}
        label = label_column or config.label_column
        return cls(path, columns, label, config.label_separator, None, encoding, hub, dataset)

    def splits(self) -> dict[str, Any]:
        """Each split's files or `Dataset`. One file, or one folder of texts, is the split `all`."""
        if self.dataset is None:
            if not self.path:
                raise InputError(
                    "Say where the data is with data.path: a file, a folder or a Hub id."
                )
            path = Path(self.path)
            if self.path == "-" or path.is_file():
                return {"all": [path]}
            if path.is_dir():
                return _folder_splits(path)
            self.dataset = _from_hub(self.path, self.hub)
        if not isinstance(self.dataset, Mapping):
            return {"all": self.dataset}
        return {SPLIT_NAMES.get(str(name), str(name)): rows for name, rows in self.dataset.items()}

    def examples(self, split: str, labelled: bool = False) -> Iterator[Example]:
        """With `labelled`, the label column must exist, and rows without a label are left out."""
        splits = self.splits()
        if split not in splits and "all" not in splits:
            raise InputError(f"{self.path or 'dataset'}: {unknown('split', split, splits)}")
        required = [*self.text_column, *([self.label_column] if labelled else [])]
        unlabelled, count = [], 0
        for count, (where, row) in enumerate(
            self._rows(splits.get(split, splits.get("all")), required), 1
        ):
            example = self._example(row, count - 1, where)
            if labelled and example.label is None:
                unlabelled.append(where)
            else:
                yield example
        if labelled and count == len(unlabelled):
            raise InputError(f"{self.path or 'dataset'} has no labelled rows in {split}.")
        if unlabelled:
            logger.warning(
                "Rows without a label are left out (%d): %s.",
                len(unlabelled),
                listing(unlabelled, 3),
            )

    def _rows(self, part: Any, required: list[str]) -> Iterable[Row]:
        if isinstance(part, list):
            return (row for path in part for row in self._file_rows(path, required))
        features = part.features.to_dict()
        return (
            (
                f"row {number}",
                with_class_names(keyed(row, self.path or "dataset", required), features),
            )
            for number, row in enumerate(part)
        )

    def _file_rows(self, path: Path, required: list[str]) -> Iterator[Row]:
        needs_labels = len(required) > len(self.text_column)
        if path.is_dir():
            found = layouts.text_folder(path, self.encoding)
        elif path.suffix == ".ss":
            found = layouts.tang_file(path, self.encoding)
        elif path.suffix == ".jsonl" and layouts.is_eraser(path):
            found = layouts.eraser_file(path, self.encoding)
        elif str(path) == "-" or (path.suffix.lower() in (".txt", "") and not needs_labels):
            found = _lines(None if str(path) == "-" else path, self.encoding)
        else:
            yield from read_table(path, required, self.encoding)
            return
        # These layouts have no column names of their own, so they answer to any.
        names = {
            "text": self.text_column[0],
            "label": self.label_column,
            "gold": self.rationale_column,
        }
        for where, row in found:
            yield where, {column_key(names.get(key) or key): cell for key, cell in row.items()}

    def _example(self, row: dict[str, Any], number: int, where: str) -> Example:
        keys = [key for key in map(column_key, self.text_column) if key in row]
        document = Document([_text(row[key], where) for key in keys])
        name = row.get("id")
        name = number if name in (None, "") else name if isinstance(name, int | str) else str(name)
        document.check_length(f"{name} ({where})")
        label = clean_label(row.get(column_key(self.label_column)), self.label_separator)
        gold = row.get(column_key(self.rationale_column)) if self.rationale_column else None
        return Example(name, document, label, _gold_spans(gold, document, where))


def _text(cell: Any, where: str) -> Cell:
    if isinstance(cell, list) and all(isinstance(part, str | None) for part in cell):
        return [part or "" for part in cell]
    if isinstance(cell, list | dict | bytes):
        raise InputError(f"{where}: a text is a string or a list of sentences, not {cell!r:.60}.")
    return "" if cell is None else str(cell)


def _gold_spans(cell: Any, document: Document, where: str) -> list[Span] | None:
    """From [start, end] pairs, {start, end} mappings, or quotations of the text."""
    if not cell:
        return None
    text, spans = document.text, []
    try:
        for item in json.loads(cell) if isinstance(cell, str) else cell:
            if isinstance(item, str):
                start, end = (at := text.index(item)), at + len(item)
            else:
                start, end = (item["start"], item["end"]) if isinstance(item, dict) else item
            if not 0 <= start <= end <= len(text):
                raise ValueError
            spans.append((int(start), int(end)))
    except (ValueError, TypeError, KeyError):
        raise InputError(
            f"{where}: a gold rationale must be a list of [start, end] offsets within the text, "
            f"or of exact quotations from it, not {cell!r:.80}."
        ) from None
    return spans or None


def _lines(path: Path | None, encoding: str) -> Iterator[Row]:
    with open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            if "\0" in line and number == 1:
                raise UnicodeError("it holds NUL bytes")
            yield f"line {number}", {"text": line.rstrip("\r\n")}


def _folder_splits(folder: Path) -> dict[str, Any]:
    entries = layouts.visible_entries(folder)
    splits: dict[str, list[Path]] = {}
    for path in entries:
        words = re.split(r"[^a-z]+", path.name.lower())
        named = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
        readable = len(words) == 1 if path.is_dir() else path.suffix.lower() in (*SUFFIXES, ".ss")
        if readable and len(named) > 1:
            raise InputError(f"The name {path} fits several splits. Rename it, or give its path.")
        if readable and named:
            splits.setdefault(named.pop(), []).append(path)
    for name, paths in splits.items():
        # Numbered shards belong together; anything else may be the same rows twice.
        if len({re.sub(r"\d+", "", path.name) for path in paths}) > 1:
            raise InputError(f"{folder} has several {name} splits: {listing(paths)}. Keep one.")
    if not splits and not any(folder.rglob("*.[tT][xX][tT]")):
        raise InputError(
            f"{folder} needs files named train, validation or test, or a folder of .txt files "
            f"for each class. It holds: {listing(path.name for path in entries) or 'nothing'}."
        )
    return splits or {"all": [folder]}


def _from_hub(name: str, options: Mapping[str, Any]) -> Any:
    path = Path(name)
    is_file = path.suffix.lower() in (*SUFFIXES, ".txt", ".ss")
    if is_file or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or path.parent.is_dir():
        raise missing_file(path)
    import datasets  # slow to import, and local files do without it

    try:
        loaded = datasets.load_dataset(name, **options)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name} is not a local path, and loading it from the Hub failed: {error}"
        ) from None
    return loaded.rename_columns(HUB_COLUMNS[name]) if name in HUB_COLUMNS else loaded
