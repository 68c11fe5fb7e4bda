"""One split's rows, from files or from Python objects, with their cells by column key."""

import logging
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ..runtime.tables.objects import named_row, object_rows
from ..runtime.tables.rows import Request, Row, column_key, filled, lines
from ..utils.errors import InputError
from . import layouts
from .annotation_tools import JSON_SUFFIXES, json_rows
from .cells import parse_collection
from .columns import LabelledColumns
from .document_files import file_row, folder_rows, is_document
from .tables import (
    UNTYPED_SUFFIXES,
    class_names,
    parquet_class_names,
    read_table,
    with_class_names,
)

logger = logging.getLogger(__name__)

_LIST_SAMPLE = 200  # rows


def _as_sentences(cell: object) -> list[str] | None:
    parsed = parse_collection(cell) if isinstance(cell, str) and cell.startswith("[") else None
    return parsed if isinstance(parsed, list) and all(isinstance(p, str) for p in parsed) else None


def _with_sentence_lists(
    rows: Iterator[Row], columns: LabelledColumns, path: Path
) -> Iterator[Row]:
    """Parses a column of lists of sentences. One such cell among others stays a text."""
    sample = list(islice(rows, _LIST_SAMPLE))
    listed = []
    for key in map(column_key, columns.text):
        parsed = [_as_sentences(cell) for cell in filled(row[key] for _, row in sample)]
        if any(parsed) and None not in parsed:
            logger.info("The column %r of %s is read as lists of sentences.", key, path)
            listed.append(key)
    for where, row in chain(sample, rows):
        for key in listed:
            sentences = _as_sentences(row[key])
            row[key] = row[key] if sentences is None else sentences
        yield where, row


def _text_lines(path: Path, request: Request) -> Iterator[Row]:
    for number, row in enumerate(lines(path, request)):
        if number == 1:
            logger.warning(
                "Each line of %s is read as a document. To read the file as one document, put it "
                "in a folder and give that folder.",
                path,
            )
        yield row


def _layout_rows(path: Path, columns: LabelledColumns, request: Request) -> Iterator[Row] | None:
    """The rows of a file or folder that is not a table. None for a table."""
    suffix = path.suffix.lower()
    if str(path) == "-":
        return lines(None, request)
    if path.is_dir():
        return folder_rows(path)
    if is_document(path):
        return iter([file_row(path, path.name)])
    if suffix == ".ss":
        return layouts.tang_file(path, request)
    if suffix == ".jsonl" and layouts.is_eraser(path):
        return layouts.eraser_file(path, request)
    if suffix in (".txt", ".train", ".valid", ".test") and layouts.is_fasttext(path, request):
        return layouts.fasttext_file(path, request)
    needs_labels = bool(columns.file) or len(request.required) > len(columns.text)
    if needs_labels or suffix not in (".txt", "") or (suffix and layouts.has_header(path, request)):
        return None
    return _text_lines(path, request)


def file_rows(path: Path, columns: LabelledColumns, request: Request) -> Iterator[Row]:
    if (rows := _layout_rows(path, columns, request)) is not None:
        # These layouts have no column names of their own, so they use the requested ones.
        names = {"text": columns.text[0], "label": columns.labels[0], "gold": columns.rationale}
        questions = set()
        for where, row in rows:
            questions.add(row.get("query") if columns.query else row.pop("query", None))
            yield where, {column_key(names.get(key) or key): cell for key, cell in row.items()}
        if len(questions) > 1 and not columns.query:
            logger.warning("The questions in %s are not used without data.query_column.", path)
    elif path.suffix.lower() in UNTYPED_SUFFIXES:
        rows = read_table(path, request)
        yield from rows if columns.file else _with_sentence_lists(rows, columns, path)
    elif path.suffix.lower() in JSON_SUFFIXES:
        yield from json_rows(path, columns, request)
    elif path.suffix.lower() == ".parquet":  # It may be a public set, under that set's names.
        for where, row in read_table(path, Request([])):
            yield where, named_row(row, str(path), request)
    else:
        yield from read_table(path, request)


def has_column(path: Path, name: str, encoding: str) -> bool:
    """Whether `path` is a table that has this column."""
    try:
        return path.is_file() and any(read_table(path, Request([name], encoding)))
    except InputError:
        return False


def data_rows(data: Any, columns: LabelledColumns, request: Request) -> Iterator[Row]:
    """The rows of data in memory, with a `ClassLabel` column's numbers as their names."""
    names = class_names_of(data)
    for where, row in object_rows(data, columns, request):
        yield where, with_class_names(row, names)


def class_names_of(part: Any) -> dict[str, list[str]]:
    """The names of each `ClassLabel` column of a `Dataset` or a Parquet file."""
    if isinstance(part, Path):
        return parquet_class_names(part) if part.suffix.lower() == ".parquet" else {}
    features: Any = None if hasattr(part, "iloc") else getattr(part, "features", None)
    return class_names(features.to_dict()) if hasattr(features, "to_dict") else {}
