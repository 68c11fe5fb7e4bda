"""From one row's cells to an example."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...errors import MAX_QUESTION_CHARACTERS, InputError, listing
from ...io.cells import plain, read_label, read_mark
from ...io.rows import column_key
from ..lines import Span
from ..sentences import Cell, Document
from .gold import LabelSpans, read_gold, refuse_other_labels


class Example(NamedTuple):
    id: Any
    document: Document
    label: Any = None  # as it was written; the task reads it as one of its values
    gold: list[Span] | None = None  # people's rationale
    doc_id: str | None = None  # where the document has a name apart from the row's
    group: str | None = None
    has_id: bool = True  # If not, `id` is the row's number.
    label_gold: LabelSpans | None = None  # `gold` by label, if it was given so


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
    query: str | None = None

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
        if column_key(self.labels[0]) not in row:
            return None
        try:
            return self._label(row, where)
        except InputError:
            return None

    def _question(self, row: dict[str, Any], where: str) -> str | None:
        if not self.query:
            return None
        cell = plain(row.get(column_key(self.query), row.get("query")))
        question = "" if cell is None else str(cell)
        if not question.strip() or isinstance(cell, list | Mapping | bytes):
            raise InputError(
                f"{where} has no question. Give each row one, as a text in the column "
                f"{self.query!r}. Its columns are: {listing(row, 20)}."
            )
        if len(question) > MAX_QUESTION_CHARACTERS:
            raise InputError(
                f"{where} has a question of {len(question):,} characters, past the limit of "
                f"{MAX_QUESTION_CHARACTERS:,}. Check that {self.query!r} is the questions' column."
            )
        return question

    def example(
        self, row: dict[str, Any], number: int, where: str, ambiguous: list[str], needs_label: bool
    ) -> Example:
        """`ambiguous` collects the gold quotations that stand in several places."""
        own_id = _name(row.get("id"))
        name = number if own_id is None else own_id
        named = f"{name} ({where})"
        cells = [_text(row[key], where) for key in map(column_key, self.text) if key in row]
        document = Document(cells, self._question(row, f"Row {named}"))
        document.check_length(named)
        label = (self._label if needs_label else self._label_if_readable)(row, where)
        gold = label_gold = None
        if self.rationale:
            cell = row.get(column_key(self.rationale))
            gold, label_gold = read_gold(cell, document.text, f"Row {named}", ambiguous)
        if label_gold and label is not None:
            refuse_other_labels(label_gold, label, f"Row {named}")
        doc_id = _name(row.get("doc_id"))
        group = _name(row.get(column_key(self.group))) if self.group else None
        return Example(
            name,
            document,
            label,
            gold,
            doc_id=None if doc_id is None else str(doc_id),
            group=None if group is None else str(group),
            has_id=own_id is not None,
            label_gold=label_gold,
        )
