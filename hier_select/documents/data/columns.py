"""From one row's cells to an example."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...errors import InputError
from ...io.cells import plain, read_label, read_mark
from ...io.rows import column_key
from ..lines import Span
from ..sentences import Cell, Document
from .gold import read_spans


class Example(NamedTuple):
    id: Any
    document: Document
    label: Any = None  # as it was written; the task reads it as one of its values
    gold: list[Span] | None = None  # people's rationale
    doc_id: str | None = None  # where the document has a name apart from the row's
    group: str | None = None
    has_id: bool = True  # If not, `id` is the row's number.


def as_names(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def _text(cell: Any, where: str) -> Cell:
    cell = plain(cell)
    if isinstance(cell, list):
        parts = [plain(part) for part in cell]
        if all(isinstance(part, str | None) for part in parts):
            return [part or "" for part in parts]
    if isinstance(cell, list | Mapping | bytes):
        raise InputError(f"{where}: a text is a string or a list of sentences, not {cell!r:.60}.")
    return "" if cell is None else str(cell)


def _name(cell: Any) -> int | str | None:
    cell = plain(cell)
    if cell is None or cell == "":
        return None
    return cell if isinstance(cell, int) else str(cell)


@dataclass
class Columns:
    """Which columns hold what."""

    text: Sequence[str] = ("text",)
    label: str | Sequence[str] = "label"  # one column of labels, or a list of 0/1 columns
    label_separator: str | None = None
    rationale: str | None = None
    group: str | None = None

    @property
    def labels(self) -> list[str]:
        return as_names(self.label)

    def _label(self, row: dict[str, Any], where: str) -> Any:
        if len(self.labels) == 1:
            return read_label(row.get(column_key(self.labels[0])), where, self.label_separator)
        marks = {name: read_mark(row.get(column_key(name)), where) for name in self.labels}
        if all(mark is None for mark in marks.values()):
            return None
        return [name for name, mark in marks.items() if mark]

    def _label_if_readable(self, row: dict[str, Any], where: str) -> Any:
        try:
            return self._label(row, where)
        except InputError:
            return None

    def example(
        self, row: dict[str, Any], number: int, where: str, ambiguous: list[str], needs_label: bool
    ) -> Example:
        """`ambiguous` collects the gold quotations that stand in several places."""
        cells = [_text(row[key], where) for key in map(column_key, self.text) if key in row]
        document = Document(cells)
        own_id = _name(row.get("id"))
        name = number if own_id is None else own_id
        document.check_length(f"{name} ({where})")
        gold = None
        if self.rationale:
            gold = read_spans(row.get(column_key(self.rationale)), document.text, where, ambiguous)
        doc_id = _name(row.get("doc_id"))
        group = _name(row.get(column_key(self.group))) if self.group else None
        return Example(
            name,
            document,
            (self._label if needs_label else self._label_if_readable)(row, where),
            gold,
            doc_id=None if doc_id is None else str(doc_id),
            group=None if group is None else str(group),
            has_id=own_id is not None,
        )
