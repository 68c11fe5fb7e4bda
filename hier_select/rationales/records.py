"""The records that callers get: plain dicts and lists, which a notebook shows as marked text."""

from typing import Any

from ..io.predictions import Predictions
from .page import inline_html


class Record(dict[str, Any]):
    """One document's answer. docs/reference.md lists its keys."""

    text = ""  # as the model read it, at the offsets of the user's text
    example: Any = None  # the row that it answers

    def _repr_html_(self) -> str:
        return inline_html([self])


class Records(Predictions):
    _are_documents = True

    def _repr_html_(self) -> str:
        return inline_html(self)

    def _for_writer(self, needs_unselected: bool) -> list[Any]:
        if not needs_unselected or all("unselected" in record for record in self):
            return self
        return self._model.explain([record.example for record in self], unselected=True)
