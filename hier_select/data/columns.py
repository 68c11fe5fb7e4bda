"""Reads a row's label, evidence and group, in addition to its text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

from ..runtime.examples import Columns, DocumentFile, Example, read_id
from ..runtime.tables.rows import column_key, plain
from ..utils.errors import InputError
from .cells import read_cells, read_label, read_mark
from .gold import read_gold, refuse_other_labels
from .tasks.multi_label import Labels


def as_names(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


@dataclass
class LabelledColumns(Columns):
    """The names of the columns that hold a row's text, and what people have said about it."""

    label: str | Sequence[str] = "label"  # One column of labels, or a list of 0/1 columns.
    label_separator: str | None = None
    rationale: str | None = None
    group: str | None = None
    file: str | None = None  # The column of document files, which replaces the text columns.
    file_is_optional: bool = False  # It is the model's column, and the data may have texts instead.
    fields: Sequence[str] = ()  # The names of `data.fields`. Their columns are optional.

    @property
    def labels(self) -> list[str]:
        return as_names(self.label)

    def _label(self, row: Mapping[str, object], where: str) -> object:
        if len(self.labels) == 1:
            return read_label(row.get(column_key(self.labels[0])), where, self.label_separator)
        marks = {name: read_mark(row.get(column_key(name)), where) for name in self.labels}
        if all(mark is None for mark in marks.values()):
            return None
        return [name for name, mark in marks.items() if mark]

    def _label_if_readable(self, row: Mapping[str, object], where: str) -> object:
        if column_key(self.labels[0]) not in row:
            return None
        try:
            return self._label(row, where)
        except InputError:
            return None

    def labelled_example(
        self,
        row: Mapping[str, object],
        number: int,
        where: str,
        ambiguous: list[str],
        needs_label: bool,
        file: DocumentFile | None = None,
    ) -> Example:
        """Read a row. Gold quotations that occur twice in its text are added to `ambiguous`."""
        example = self.example(row, number, where)
        if file:
            is_plain_text = file.path.lower().endswith(".txt")
            document = example.document._replace(may_have_escapes=is_plain_text)
            example = example._replace(document=document, file=file)
            if not example.has_id and file.name:
                example = example._replace(id=file.name, has_id=True)
            if file.error:
                return example
        label = (self._label if needs_label else self._label_if_readable)(row, where)
        answered = plain(row.get("answered"))
        is_partial = isinstance(answered, list) and isinstance(
            plain(row.get("model_labelled")), list
        )
        if is_partial and isinstance(label, list):  # A model filled in the other labels.
            example = example._replace(answered=answered)
            label = Labels(compress(label, example.known(label)))
        gold = label_gold = None
        if self.rationale:
            cell, named = row.get(column_key(self.rationale)), f"Row {example.id} ({where})"
            gold, label_gold = read_gold(cell, example, named, ambiguous)
            if label_gold and label is not None:
                refuse_other_labels(label_gold, label, named)
        if cells := read_cells(row, self.fields, where, has_label=label not in (None, [])):
            example = example._replace(cells=cells)
        if str(plain(row.get("model_labelled"))).lower() == "true":  # A CSV file has it as text.
            example = example._replace(model_labelled=True)
        doc_id = read_id(row.get("doc_id"))
        group = read_id(row.get(column_key(self.group))) if self.group else None
        if (label, gold, label_gold, doc_id, group) == (None,) * 5:
            return example
        return example._replace(
            label=label,
            gold=gold,
            label_gold=label_gold,
            doc_id=None if doc_id is None else str(doc_id),
            group=None if group is None else str(group),
        )
