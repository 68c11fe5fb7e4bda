"""Streams the rows of a table file. Text cells stay exactly as typed."""

import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..runtime.tables.delimited import read_delimited
from ..runtime.tables.json_rows import read_json
from ..runtime.tables.rows import Request, Row, column_key, keyed
from ..utils.errors import InputError, listing
from .excel import read_excel
from .files import DOCUMENT_SUFFIXES

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")
UNTYPED_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")  # They can store a list only as text.
_DOCCANO_LABELS = re.compile(r"[^#]+(?:(?<! )#(?=[^\W\d])[^#]+)+")  # Not "C#" or "Issue #4".


def class_names(features: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return the names of each `ClassLabel` column, from `datasets` features as plain data."""
    names = {}
    for column, feature in features.items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
            names[column_key(column)] = inner["names"]
    return names


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    import pyarrow.parquet  # It is slow to import, and other formats do not need it.

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except pyarrow.ArrowInvalid as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is damaged, or is not a {path.suffix.lower()} file: {error}")


def parquet_class_names(path: Path) -> dict[str, list[str]]:
    with _open_parquet(path) as file:
        metadata = file.schema_arrow.metadata or {}
    saved = json.loads(metadata.get(b"huggingface", "{}"))
    return class_names(saved.get("info", {}).get("features", {}))


def with_class_names(row: dict[str, Any], names: Mapping[str, list[str]]) -> dict[str, Any]:
    """Replace the indices in `ClassLabel` columns by names. The index -1 means no label."""
    for column, known in names.items():
        cell = row.get(column)
        if isinstance(cell, list):
            row[column] = [known[number] for number in cell if number >= 0]
        elif cell is not None:
            row[column] = known[cell] if cell >= 0 else None
    return row


def _read_parquet(path: Path, request: Request) -> Iterator[Row]:
    names = parquet_class_names(path)
    with _open_parquet(path) as file:
        keys = list(keyed(dict.fromkeys(file.schema_arrow.names), str(path), request.required))
        batches = file.iter_batches(256, use_threads=False)
        rows = (row for batch in batches for row in batch.rename_columns(keys).to_pylist())
        for number, row in enumerate(rows, 1):
            yield f"{path}, row {number}", with_class_names(row, names)


def _read_csv(path: Path, request: Request) -> Iterator[Row]:
    """Read a CSV file. In doccano's export, which its columns identify, `A#B` is two labels."""
    for where, row in read_delimited(path, request):
        is_doccano = "comments" in row and {"id", "text", "label"} <= row.keys()
        if is_doccano and _DOCCANO_LABELS.fullmatch(row["label"]):
            row["label"] = row["label"].split("#")
        yield where, row


_READERS = {
    ".csv": _read_csv,
    **dict.fromkeys((".tsv", ".txt", ".data"), read_delimited),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json),
    ".parquet": _read_parquet,
    ".xlsx": read_excel,
}


def read_table(path: Path, request: Request) -> Iterator[Row]:
    """Yield the rows of a table, in the format that the file's suffix names."""
    suffix = path.suffix.lower()
    if suffix not in _READERS:
        raise InputError(
            f"Cannot read {path}. Save it as a table ({listing(SUFFIXES)}) or as a document "
            f"({listing(DOCUMENT_SUFFIXES)})."
        )
    try:
        yield from _READERS[suffix](path, request)
    except zipfile.BadZipFile as error:
        raise _damaged(path, error) from None
