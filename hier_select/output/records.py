"""The records that callers get: dicts and lists, which a notebook shows as highlighted text."""

from typing import Any

from .page.page import inline_html
from .predictions import DocumentRow, Predictions


class Record(DocumentRow):
    """One document's answer. docs/reference.md lists its keys."""

    def _repr_html_(self) -> str:
        return inline_html([self])


class Records(Predictions):
    """A list of documents' records."""

    _are_documents = True

    def _repr_html_(self) -> str:
        return inline_html(self)

    def _for_writer(self, needs_unselected: bool) -> list[Any]:
        if not needs_unselected or all("unselected" in record for record in self):
            return self
        return self._model.explain([record.example for record in self], True)
