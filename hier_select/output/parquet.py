"""Writes records as Parquet, keeping their nesting and their types."""

from collections.abc import Sequence
from typing import Any

from ..errors import InputError
from .escaping import encodable
from .evidence import file_of
from .writers import Record, Writer, register_format


def _without_surrogates(value: Any) -> Any:
    """Arrow rejects lone surrogates."""
    if isinstance(value, dict):
        return {key: _without_surrogates(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_surrogates(item) for item in value]
    return encodable(value) if isinstance(value, str) else value


@register_format("parquet")
class Parquet(Writer):
    """The schema comes from the labels, and the type of `id` from the first rows."""

    suffixes = (".parquet",)
    encoding = None
    _table: Any = None

    def _label_type(self) -> Any:
        import pyarrow as pa  # It is slow to import, and the other formats do not need it.

        if not self.task.has_classes:
            return pa.float64()
        if any(isinstance(value, str) for value in self.task.values):
            return pa.string()
        if all(isinstance(value, bool) for value in self.task.values):
            return pa.bool_()
        return pa.int64() if all(isinstance(v, int) for v in self.task.values) else pa.float64()

    def _schema(self, records: Sequence[Record]) -> Any:
        import pyarrow as pa

        number, whole, text = pa.float64(), pa.int64(), pa.string()
        by_label = pa.struct([(name, number) for name in self.task.names])
        span = [("start", whole), ("end", whole), ("text", text), ("weight", number)]
        vote = [("score", number), ("logits", by_label), ("polarity", number)]
        has_word_votes = getattr(self.model.config, "num_ngrams", 0) > 0
        words = ("words", pa.list_(pa.struct(span + [("vote", number)] * has_word_votes)))
        has_files = any(file_of(record) for record in records)
        location = [("page", whole)] * has_files + [("fragment", text)]
        sentences = pa.list_(pa.struct([("index", whole), *span, *vote, words, *location]))
        label = self._label_type()
        types = {
            "id": whole if all(isinstance(record["id"], int) for record in records) else text,
            "label": pa.list_(label) if self.task.several_labels else label,
            "score": number,
            "probabilities": by_label,
            **dict.fromkeys(("faithful", "additive", "truncated", "strict"), pa.bool_()),
            "abstained": pa.bool_(),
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
        keys = records[0] if records else ("id", "label", "score", "probabilities")
        return pa.schema({key: types[key] for key in keys})

    def write(self, records: Sequence[Record]) -> None:
        import pyarrow as pa
        import pyarrow.parquet

        if self._table is None:
            self._table = pyarrow.parquet.ParquetWriter(self.file, self._schema(records))
        text_ids = self._table.schema.field("id").type == pa.string()
        text_labels = self._label_type() == pa.string()
        rows = [_without_surrogates(record) for record in records]
        for row in rows:
            if text_ids:
                row["id"] = str(row["id"])
            elif not isinstance(row["id"], int):
                raise InputError(
                    f"The id {row['id']!r} follows numbered rows, and a Parquet column has "
                    "one type. Fill in every id, or write .jsonl."
                )
            if row["label"] is None:  # The row's file could not be read.
                continue
            if text_labels and self.task.several_labels:
                row["label"] = [str(label) for label in row["label"]]
            elif text_labels:
                row["label"] = str(row["label"])
        self._table.write_table(pa.Table.from_pylist(rows, self._table.schema))

    def close(self) -> None:
        if self._table is None:
            self.write([])
        self._table.close()
