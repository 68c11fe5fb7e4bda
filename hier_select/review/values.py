"""The values of a project's fields: what a reviewer chose, and what the model reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import numpy as np

from ..evaluation.report import Fitted
from ..runtime.examples import Example
from ..runtime.fields.cells import read_column
from ..runtime.fields.reader import FieldReader, FieldValue, locate
from ..runtime.fields.spec import FieldSpec
from ..utils.errors import InputError
from .rows import ProjectRow

MAX_VALUE_CHARACTERS = 500


class ChosenValue(TypedDict):
    """A value that a reviewer chose, with the span that it was read from."""

    value: str
    start: int
    end: int


Cells = dict[str, list[ChosenValue]]  # By field. An empty list says that the document has none.


class CellReader(NamedTuple):
    """Checks the cells that the page sends. It needs no fit, so it works from the first moment."""

    specs: Sequence[FieldSpec]
    language: str
    fitted: FieldReader | None  # Its rows may have settled the order of day and month.

    def _chosen(self, sent: object, spec: FieldSpec, text: str) -> ChosenValue:
        keys = sent if isinstance(sent, dict) else {}
        start, end, value = keys.get("start"), keys.get("end"), keys.get("value")
        if not (type(start) is int and type(end) is int and isinstance(value, str | None)):
            raise InputError("A value has a `start` and an `end`.")
        if not 0 <= start < end <= len(text) or text[start:end].isspace():
            raise InputError("A value is read from some words of the text.")
        if max(end - start, len(value or "")) > MAX_VALUE_CHARACTERS:
            raise InputError(f"A value has at most {MAX_VALUE_CHARACTERS} characters. Select less.")
        scorer = self.fitted.scorers.get(spec.name) if self.fitted else None
        typed, day_first = value or text[start:end], scorer.day_first if scorer else None
        # It refuses a date that no fit could read.
        ((read,),) = read_column(spec, [[typed]], self.language, day_first)
        return ChosenValue(value=value or read.text, start=start, end=end)

    def parse(self, sent: object, stored: Cells, text: str) -> Cells:
        """Return a decision's cells, with a value for each span that came without one.

        Those that are `stored` already stay as they are, since their field may have been removed.
        """
        if not isinstance(sent, dict) or not all(isinstance(own, list) for own in sent.values()):
            raise InputError("`cells` has a list of values for each field.")
        specs, cells = {spec.name: spec for spec in self.specs}, {}
        for name, values in sent.items():
            if values == stored.get(name):
                cells[name] = values
            elif name in specs:
                cells[name] = [self._chosen(own, specs[name], text) for own in values]
            else:
                raise InputError(f"This project has no field {name!r:.60}.")
        return cells


@dataclass
class FieldModel:
    """A fit of the project's fields, and the values that it has read so far."""

    reader: FieldReader
    is_withheld: np.ndarray  # For each row, whether the audit kept it from the fit.
    fitted: Fitted | None = None  # None if all fields are those of `--model`.
    cells: int = 0  # How many it learnt from.
    _read: dict[int, dict[str, list[FieldValue]]] = field(default_factory=dict)

    def values(self, row: ProjectRow) -> dict[str, list[FieldValue]]:
        if row.number not in self._read:
            self._read[row.number] = self.reader.read([row.example])[0].fields
        return self._read[row.number]

    def is_right(self, row: ProjectRow, name: str, typed: Sequence[str]) -> bool:
        """Return whether its cell has all the `typed` values, and no other."""
        kind, (wanted,) = self.reader.type_of(name), self.reader.read_column(name, [typed])
        found = [kind.value_of(own["value"]) for own in self.values(row)[name]]
        has_all = all(any(kind.matches(one, other) for other in found) for one in wanted)
        return has_all and len(found) == len(wanted)

    def quoted(self, example: Example, name: str, chosen: Mapping[str, object]) -> FieldValue:
        """Return a person's value as a record has it. One without a span is looked up."""
        spec: FieldSpec = self.reader.scorers[name].spec
        value, span = str(chosen["value"]), (chosen.get("start"), chosen.get("end"))
        if not span[1]:
            value = self.reader.type_of(name).value_of(value).text
            found = locate(spec, value, example.document.text, self.reader.options.language)
            span = (found.start, found.end) if found else (None, None)
        if not (isinstance(span[0], int) and isinstance(span[1], int)):
            return FieldValue(value=value, text="", start=0, end=0, score=1.0, sentence="")
        return {**self.reader.value_at(example, name, span[0], span[1]), "value": value}
