"""Writes records as Parquet, keeping their nesting and their types."""

from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np

from ..errors import InputError
from ..runtime.ragged import starts_of
from ..runtime.record_columns import ByName, Column, Lists, Table, rows_of
from .escaping import encodable
from .evidence import file_of
from .writers import ColumnWriter, Record, register_format

_ROW_GROUP_BYTES = 4_000_000


def _without_surrogates(value: Any) -> Any:
    """Arrow rejects lone surrogates."""
    if isinstance(value, dict):
        return {key: _without_surrogates(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_surrogates(item) for item in value]
    return encodable(value) if isinstance(value, str) else value


def _array(column: Column, kind: Any, rows: int) -> Any:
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


def _as_text(label: Any) -> Any:
    if isinstance(label, list):
        return list(map(str, label))
    return None if label is None else str(label)  # It is None if the file could not be read.


@register_format("parquet")
class Parquet(ColumnWriter):
    """The schema comes from the labels, and the type of `id` from the first rows."""

    suffixes = (".parquet",)
    encoding = None

    def __init__(self, file: IO[Any], model: Any) -> None:
        super().__init__(file, model)
        self._writer: Any = None
        self._waiting: list[Any] = []  # The batches of the next row group.
        self._waiting_bytes = 0

    def _label_type(self) -> Any:
        import pyarrow as pa

        if not self.task.has_classes:
            return pa.float64()
        if any(isinstance(value, str) for value in self.task.values):
            return pa.string()
        if all(isinstance(value, bool) for value in self.task.values):
            return pa.bool_()
        return pa.int64() if all(isinstance(v, int) for v in self.task.values) else pa.float64()

    def _schema(self, columns: Table, has_files: bool) -> Any:
        import pyarrow as pa

        number, whole, text = pa.float64(), pa.int64(), pa.string()
        by_label = pa.struct([(name, number) for name in self.task.names])
        span = [("start", whole), ("end", whole), ("text", text), ("weight", number)]
        vote = [
            ("score", number),
            ("logits", by_label),
            ("polarity", number),
            ("against", pa.bool_()),
        ]
        has_word_votes = getattr(self.model.config, "num_ngrams", 0) > 0
        words = ("words", pa.list_(pa.struct(span + [("vote", number)] * has_word_votes)))
        location = [("page", whole)] * has_files + [("fragment", text)]
        sentences = pa.list_(pa.struct([("index", whole), *span, *vote, words, *location]))
        label = self._label_type()
        types = {
            "id": whole if all(isinstance(name, int) for name in rows_of(columns["id"])) else text,
            "label": pa.list_(label) if self.task.several_labels else label,
            "score": number,
            "probabilities": by_label,
            **dict.fromkeys(("faithful", "additive", "truncated", "strict"), pa.bool_()),
            **dict.fromkeys(("abstained", "model_labelled", "shortlisted"), pa.bool_()),
            "llm": text,
            "ocr_pages": pa.list_(whole),
            "query": text,
            "warning": text,
            "rationale": sentences,
            "label_rationales": pa.map_(text, sentences),
            "unselected": sentences,
            "selected": pa.list_(whole),
            "weights": pa.list_(number),
            "key_instance": whole,
            "coords": pa.list_(pa.list_(number)),
        }
        return pa.schema({key: types[key] for key in columns})

    def _write(self, columns: Table, has_files: bool) -> None:
        import pyarrow as pa
        import pyarrow.parquet

        if self._writer is None:
            schema = self._schema(columns, has_files)
            self._writer = pyarrow.parquet.ParquetWriter(self.file, schema, use_dictionary=False)
        schema, ids = self._writer.schema, rows_of(columns["id"])
        if schema.field("id").type == pa.string():
            columns = columns | {"id": list(map(str, ids))}
        elif others := [name for name in ids if not isinstance(name, int)]:
            raise InputError(
                f"The id {others[0]!r} follows numbered rows, and a Parquet column has "
                "one type. Fill in every id, or write .jsonl."
            )
        if self._label_type() == pa.string():
            columns = columns | {"label": list(map(_as_text, rows_of(columns["label"])))}
        batch = pa.RecordBatch.from_struct_array(_array(columns, pa.struct(schema), len(ids)))
        self._waiting.append(batch)
        self._waiting_bytes += batch.nbytes
        if self._waiting_bytes >= _ROW_GROUP_BYTES:
            self._write_row_group()

    def _write_row_group(self) -> None:
        import pyarrow as pa

        self._writer.write_table(pa.Table.from_batches(self._waiting, self._writer.schema))
        self._waiting, self._waiting_bytes = [], 0

    def write_columns(self, columns: Table) -> None:
        rationale = columns["rationale"]
        self._write(columns, has_files=isinstance(rationale, Lists) and "page" in rationale.items)

    def write(self, records: Sequence[Record]) -> None:
        keys = records[0] if records else ("id", "label", "score", "probabilities")
        columns: Table = {key: [record.get(key) for record in records] for key in keys}
        self._write(columns, has_files=any(map(file_of, records)))

    def close(self) -> None:
        if self._writer is None:
            self.write([])
        if self._waiting:
            self._write_row_group()
        self._writer.close()

    def discard(self) -> None:
        if self._writer is not None:  # Otherwise it would write its footer when it is collected.
            with suppress(OSError):
                self._writer.close()
            self._writer.is_open = False
