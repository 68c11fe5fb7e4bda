"""Writers of records, for documents and bags. Each takes a batch at a time."""

import csv
import io
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, ClassVar, Protocol

from ..data.tasks import Task
from ..runtime.record_columns import Table, rows_of
from ..utils.atomic import atomic_write
from ..utils.errors import InputError, listing
from ..utils.registry import Class, Registry
from .escaping import spreadsheet_cell
from .evidence import Record, evidence_columns, field_columns, field_values, kept_cells

if TYPE_CHECKING:
    from ..runtime.fields.spec import FieldSpec

FilePath = str | os.PathLike[str]

_NOTES = ("abstained", "model_labelled", "llm", "shortlisted", "ocr_pages", "warning")
_OF_BAGS = ("selected", "weights", "key_instance", "coords")


class Configured(Protocol):
    """What a writer needs of the model that made its records."""

    @property
    def config(self) -> Any: ...  # A document model's config, or a bag model's.


def field_specs(model: object) -> Sequence["FieldSpec"]:
    """The fields whose values a model's records have."""
    return getattr(getattr(model, "fields", None), "specs", ())


class Writer:
    """An output format. A subclass writes to `self.file`; `register_format` has an example.

    Attributes:
        suffixes: The file endings that choose this format.
        encoding: Of the file. None opens it for bytes.
        takes_bags: Whether it can write a bag model's records too.
        needs_unselected: Whether document records must list their other sentences too.
    """

    suffixes: ClassVar[tuple[str, ...]] = ()
    encoding: ClassVar[str | None] = "utf-8"
    takes_bags: ClassVar[bool] = True
    needs_unselected: ClassVar[bool] = False

    def __init__(self, file: IO[Any], model: Any) -> None:
        self.file = file
        self.model = model  # The model that made the records.
        self.task: Task = model.config.labels

    def write(self, records: Sequence[Any]) -> None:
        """Called once for each batch, in order."""
        raise NotImplementedError

    def close(self) -> None:
        """Called after the last batch. The file is still open."""

    def discard(self) -> None:
        """Called after an error, even one in `close`, to free whatever the writer holds."""


class ColumnWriter(Writer):
    """A format that needs only the records' keys, and so can take a batch as columns."""

    def write_columns(self, columns: Table) -> None:
        self.write(rows_of(columns))


FORMATS: Registry[Writer] = Registry("output format")


def register_format(name: str) -> Callable[[Class], Class]:
    """Makes a `Writer` subclass available to `--format` and `save`.

    Args:
        name: What `--format` calls it.

    Example:
        @hier_select.register_format("labels")
        class Labels(hier_select.Writer):
            suffixes = (".labels",)

            def write(self, records):
                self.file.writelines(f"{record['label']}\\n" for record in records)
    """
    return FORMATS.register(name)


def choose_format(
    output: FilePath | None, wanted: str | None = None, for_bags: bool = False
) -> type[Writer]:
    """The format named `wanted`, or else the one that the file's suffix selects."""
    if wanted:
        if output is None and FORMATS[wanted].encoding is None:
            raise InputError(f"The format {wanted} needs a file. Add --output FILE.")
        if for_bags and not FORMATS[wanted].takes_bags:
            raise InputError(f"The format {wanted} is for documents. Bags take jsonl or csv.")
        return FORMATS[wanted]
    suffix = Path(output or "").suffix.lower()
    kinds = [kind for kind in FORMATS.values() if kind.takes_bags or not for_bags]
    by_suffix = {ending: kind for kind in kinds for ending in kind.suffixes}
    # A bag file of any other name has always been JSON Lines.
    if suffix and suffix not in by_suffix and not for_bags:
        raise InputError(f"End {output} in one of {listing(by_suffix)}, or give --format.")
    return by_suffix.get(suffix, JsonLines)


def _as_file(stream: IO[str], kind: type[Writer]) -> IO[str]:
    """Makes redirected output UTF-8 with unchanged line ends, which on Windows it is not."""
    if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
        # Elsewhere it is usually a pipe, whose reader may not expect a byte-order mark.
        encoding = kind.encoding if sys.platform == "win32" else "utf-8"
        stream.reconfigure(encoding=encoding, errors="backslashreplace", newline="")
    return stream


@contextmanager
def open_writer(
    kind: type[Writer], output: FilePath | IO[str], model: Configured
) -> Iterator[Writer]:
    """Opens a writer on a stream, or on a path whose file is replaced only if all goes well."""
    with ExitStack() as stack:
        file: IO[Any]
        if not isinstance(output, str | os.PathLike):
            file = _as_file(output, kind)
        elif kind.encoding is None:
            file = stack.enter_context(stack.enter_context(atomic_write(Path(output))).open("wb"))
        else:
            partial = stack.enter_context(atomic_write(Path(output)))
            file = stack.enter_context(partial.open("w", encoding=kind.encoding, newline=""))
        writer = kind(file, model)
        try:
            yield writer
            writer.close()
        except BaseException:
            writer.discard()
            raise


def shown_label(label: object) -> object:
    """A label as it is, or several labels as one text."""
    return ", ".join(map(str, label)) if isinstance(label, list) else label


@register_format("jsonl")
class JsonLines(ColumnWriter):
    """Writes each record as a line of JSON."""

    suffixes = (".jsonl", ".ndjson", ".json")

    def write(self, records: Sequence[Record]) -> None:
        self.file.writelines(json.dumps(record) + "\n" for record in records)


def flat_record(record: Record, model: Configured | None = None) -> dict[str, Any]:
    """A record as one row of a table. A rationale has one sentence on each line."""
    fields = [spec.name for spec in field_specs(model)] or list(field_values(record))
    if fields and model and not model.config.id2label:  # It has no labels.
        notes = {key: record[key] for key in _NOTES if key in record}
        return {"id": record["id"]} | field_columns(record, fields) | notes | kept_cells(record)
    row = {
        key: record[key] for key in ("id", "query", "label", "score", "faithful") if key in record
    }
    if "rationale" in record:
        row["rationale"] = "\n".join(entry["text"] for entry in record["rationale"])
        row["spans"] = [[entry["start"], entry["end"]] for entry in record["rationale"]]
    row |= {key: record[key] for key in _OF_BAGS if key in record}
    row |= {f"p({name})": value for name, value in record.get("probabilities", {}).items()}
    row |= field_columns(record, fields)
    row |= {key: record[key] for key in _NOTES if key in record} | kept_cells(record)
    return row | evidence_columns(record) if "rationale" in record else row


@register_format("csv")
class Csv(Writer):
    """Writes a flat table, with a row for each record."""

    suffixes = (".csv",)
    encoding = "utf-8-sig"  # Excel reads UTF-8 only after a byte-order mark.
    _header: list[str] | None = None

    def _write_row(self, cells: Sequence[object]) -> None:
        table = csv.writer(self.file, quoting=csv.QUOTE_NONNUMERIC)  # safe under any separator
        table.writerow(map(spreadsheet_cell, cells))

    def write(self, records: Sequence[Record]) -> None:
        for row in (flat_record(record, self.model) for record in records):
            if self._header is None:
                self._header = list(row)
                self._write_row(self._header)
            row["label"] = shown_label(row.get("label"))
            cells = map(row.get, self._header)
            self._write_row([json.dumps(v) if isinstance(v, list | dict) else v for v in cells])

    def close(self) -> None:
        if self._header is None:  # There were no rows.
            self._write_row(["id", "label", "score", "faithful"])
