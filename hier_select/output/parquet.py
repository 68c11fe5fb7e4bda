"""Converts records to Arrow with their nesting and their types, for Parquet and `datasets`."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, TYPE_CHECKING

import numpy as np

from ..runtime.ragged import starts_of
from ..runtime.record_columns import ByName, Column, Lists, Table, rows_of
from ..utils.errors import InputError
from .escaping import encodable
from .evidence import file_of
from .writers import ColumnWriter, Configured, Record, field_specs, register_format

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

_ROW_GROUP_BYTES = 4_000_000
_OF_LABELS = {
    "label",
    "score",
    "probabilities",
    "rationale",
    "unselected",
    "faithful",
    "strict",
    "additive",
}


def _without_surrogates(value: object) -> object:
    """A copy without the lone surrogates that Arrow rejects."""
    if isinstance(value, dict):
        return {key: _without_surrogates(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_surrogates(item) for item in value]
    return encodable(value) if isinstance(value, str) else value


def _array(column: Column, kind: "pa.DataType", rows: int) -> "pa.Array":
    """The column as an Arrow array of the type `kind`. Keys that it lacks are null."""
    import pyarrow as pa  # It is slow to import, and the other formats do not need it.

    if isinstance(column, ByName):
        column = dict(zip(column.names, column.numbers.T, strict=True))
    if isinstance(column, dict):
        fields = [_array(column.get(own.name, [None] * rows), own.type, rows) for own in kind]
        return pa.StructArray.from_arrays(fields, fields=list(kind))
    if isinstance(column, Lists):
        starts = starts_of(column.lengths).astype(np.int32)
        if column.keys is None:
            return pa.ListArray.from_arrays(
                starts, _array(column.items, kind.value_type, starts[-1])
            )
        keys = _array(column.keys, kind.key_type, starts[-1])
        return pa.MapArray.from_arrays(
            starts, keys, _array(column.items, kind.item_type, starts[-1])
        )
    try:
        return pa.array(column, kind)
    except UnicodeEncodeError:
        return pa.array(_without_surrogates(column), kind)


def _label_as_text(label: object) -> object:
    if isinstance(label, list):
        return list(map(str, label))
    return None if label is None else str(label)  # It is None if the file could not be read.


def _kept_type(cells: list[object]) -> "pa.DataType":
    """The type of a column that `predict --keep` copied. A mixed or empty one is text."""
    import pyarrow as pa

    try:
        kind = pa.array(cells).type
    except (pa.ArrowException, UnicodeEncodeError, OverflowError):
        return pa.string()
    return pa.string() if "null" in re.findall(r"\w+", str(kind)) else kind


def _as_text(cell: object) -> str | None:
    return cell if isinstance(cell, str | None) else json.dumps(cell, ensure_ascii=False)


class ArrowRecords:
    """Converts batches of a model's records to Arrow, all with the schema of the first.

    The types come from the model, so a key that is null in the first batch still gets its own.

    Args:
        model: The model that made the records.
        has_maps: Whether `label_rationales` may be a map. If not, it has a key for every label.
    """

    def __init__(self, model: Configured, has_maps: bool = True) -> None:
        config, self._fields = model.config, [spec.name for spec in field_specs(model)]
        self._task, self._has_maps = config.labels, has_maps
        self._has_word_votes = getattr(config, "num_ngrams", 0) > 0
        self._schema: pa.Schema | None = None

    def _label_type(self) -> "pa.DataType":
        import pyarrow as pa

        values = self._task.values
        if not self._task.has_classes:
            return pa.float64()
        if any(isinstance(value, str) for value in values):
            return pa.string()
        if all(isinstance(value, bool) for value in values):
            return pa.bool_()
        return pa.int64() if all(isinstance(value, int) for value in values) else pa.float64()

    def _new_schema(self, columns: Table, has_files: bool) -> "pa.Schema":
        import pyarrow as pa

        number, whole, text, flag = pa.float64(), pa.int64(), pa.string(), pa.bool_()
        names, label = self._task.names, self._label_type()
        by_label = pa.struct([(name, number) for name in names])
        span = [("start", whole), ("end", whole), ("text", text), ("weight", number)]
        vote = [("score", number), ("logits", by_label), ("polarity", number), ("against", flag)]
        words = ("words", pa.list_(pa.struct(span + [("vote", number)] * self._has_word_votes)))
        location = [("page", whole)] * has_files + [("fragment", text)]
        sentences = pa.list_(pa.struct([("index", whole), *span, *vote, words, *location]))
        flags = (
            "faithful",
            "additive",
            "strict",
            "abstained",
            "model_labelled",
            "shortlisted",
        )
        types = {
            "id": whole if all(isinstance(name, int) for name in rows_of(columns["id"])) else text,
            "label": pa.list_(label) if self._task.several_labels else label,
            "score": number,
            "probabilities": by_label,
            **dict.fromkeys(flags, flag),
            **dict.fromkeys(("query", "warning", "llm"), text),
            **dict.fromkeys(("rationale", "unselected"), sentences),
            "label_rationales": (
                pa.map_(text, sentences)
                if self._has_maps
                else pa.struct([(name, sentences) for name in names])
            ),
            "ocr_pages": pa.list_(whole),
        }
        if "fields" in columns:
            place = [("start", whole), ("end", whole), ("score", number), ("sentence", text)]
            value = [("value", text), ("text", text), *place, *[("page", whole)] * has_files]
            fields = self._fields or next(filter(None, rows_of(columns["fields"])), [])
            types["fields"] = pa.struct([(name, pa.list_(pa.struct(value))) for name in fields])
        if "key_instance" in columns:  # They are a bag model's.
            types |= {"selected": pa.list_(whole), "weights": pa.list_(number)}
            types |= {"key_instance": whole, "coords": pa.list_(pa.list_(number))}
        if not names:  # Parquet could not store the empty keys of a model that has only fields.
            columns = {key: own for key, own in columns.items() if key not in _OF_LABELS}
        kept = {key: _kept_type(rows_of(columns[key])) for key in columns.keys() - types.keys()}
        return pa.schema({key: (types | kept)[key] for key in columns})

    def _convert(self, columns: Table, has_files: bool) -> "pa.RecordBatch":
        import pyarrow as pa

        self._schema = schema = self._schema or self._new_schema(columns, has_files)
        ids, arrays = rows_of(columns["id"]), []
        if "label" in columns and self._label_type() == pa.string():
            columns = columns | {"label": list(map(_label_as_text, rows_of(columns["label"])))}
        for own in schema:
            column = columns.get(own.name, [None] * len(ids))
            if own.type == pa.string():
                column = list(map(_as_text, rows_of(column)))
            is_numbered = own.type == pa.int64()
            try:
                # Arrow would drop the fraction of a float.
                if is_numbered and any(
                    isinstance(cell, float) and cell % 1 for cell in rows_of(column)
                ):
                    raise pa.ArrowInvalid
                arrays.append(_array(column, own.type, len(ids)))
            except (pa.ArrowException, OverflowError):
                advice = "Fill in every id" if own.name == "id" else "Give its cells one type"
                raise InputError(
                    f"The column {own.name} starts as {own.type} and has changed by row {ids[-1]}, "
                    f"but a Parquet column has one type. {advice}, or write .jsonl."
                ) from None
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    def of_columns(self, columns: Table) -> "pa.RecordBatch":
        rationale = columns.get("rationale")
        has_files = isinstance(rationale, Lists) and "page" in rationale.items
        has_files = has_files or "ocr_pages" in columns
        return self._convert(columns, has_files)

    def of_records(self, records: Sequence[Record]) -> "pa.RecordBatch":
        keys = dict.fromkeys(key for record in records for key in record)
        columns: Table = {
            key: [record.get(key) for record in records]
            for key in keys or ("id", "label", "score", "probabilities")
        }
        return self._convert(columns, has_files=any(map(file_of, records)))


@register_format("parquet")
class Parquet(ColumnWriter):
    """Writes records as Parquet. The first rows decide the types of `id` and of kept columns."""

    suffixes = (".parquet",)
    encoding = None

    def __init__(self, file: IO[bytes], model: Configured) -> None:
        super().__init__(file, model)
        self._arrow = ArrowRecords(model)
        self._writer: ParquetWriter | None = None
        self._waiting: list[pa.RecordBatch] = []  # The batches of the next row group.
        self._waiting_bytes = 0

    def _add(self, batch: "pa.RecordBatch") -> None:
        self._waiting.append(batch)
        self._waiting_bytes += batch.nbytes
        if self._waiting_bytes >= _ROW_GROUP_BYTES:
            self._write_row_group()

    def _write_row_group(self) -> None:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter

        table = pa.Table.from_batches(self._waiting)
        self._waiting, self._waiting_bytes = [], 0
        self._writer = self._writer or ParquetWriter(self.file, table.schema, use_dictionary=False)
        self._writer.write_table(table)

    def write_columns(self, columns: Table) -> None:
        self._add(self._arrow.of_columns(columns))

    def write(self, records: Sequence[Record]) -> None:
        if records:
            self._add(self._arrow.of_records(records))

    def close(self) -> None:
        if not (self._waiting or self._writer):
            self._waiting.append(self._arrow.of_records([]))
        if self._waiting:
            self._write_row_group()
        assert self._writer is not None
        self._writer.close()

    def discard(self) -> None:
        if self._writer is not None:  # Otherwise it would write its footer when it is collected.
            with suppress(OSError):
                self._writer.close()
            self._writer.is_open = False
