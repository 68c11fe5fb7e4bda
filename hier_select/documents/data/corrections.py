"""`data.corrections`: a reviewer's labels, laid over the rows that they correct."""

import logging
from collections.abc import Iterator

from ...errors import InputError
from ...tasks.multi_label import Labels
from .columns import Columns, Example
from .gold import for_labels
from .source import Source

logger = logging.getLogger(__name__)

_Content = tuple[str, str | None]  # a row's text and its question


def _content(row: Example) -> _Content:
    return row.document.text, row.document.query


def _with_own_labels(row: Example) -> Example:
    """The page lists a row's labels, even where the data has marks of 0 and 1."""
    return row._replace(label=Labels(row.label)) if isinstance(row.label, list) else row


def _with_evidence(row: Example, correction: Example) -> Example:
    """A correction replaces the evidence that it names. The evidence for a lost label goes."""
    if correction.gold and not correction.label_gold:
        return row._replace(gold=correction.gold, label_gold=None)
    if not (row.label_gold or correction.label_gold):
        return row
    by_label = for_labels({**(row.label_gold or {}), **(correction.label_gold or {})}, row.label)
    gold = [span for spans in by_label.values() for span in spans]
    return row._replace(gold=gold or None, label_gold=by_label or None)


class Corrections:
    """Pass every split through `amend`. `others` then gives the corrections that matched no row."""

    def __init__(self, path: str | None, of_data: Columns) -> None:
        self.path = path
        columns = Columns(
            rationale=of_data.rationale and "rationales", query=of_data.query and "query"
        )
        rows = Source(path, columns).examples("train", labelled=True) if path else ()
        # Of two corrections to one row, the later counts.
        self.by_key = {(str(row.id), _content(row)): _with_own_labels(row) for row in rows}
        self.texts_by_id = {(name, content[0]) for name, content in self.by_key}
        self.ids = {name for name, _ in self.by_key}
        self.contents = {content: (name, content) for name, content in self.by_key}
        self.used: set[tuple[str, _Content]] = set()

    def _key_of(self, row: Example) -> tuple[str, _Content] | None:
        """A row without an id has only its number, which means nothing in another file."""
        name, content = str(row.id), _content(row)
        if (name, content) in self.by_key:
            return name, content
        if not row.has_id:
            return self.contents.get(content)
        # The rows of one document may share its id, and differ in their questions.
        if name in self.ids and (name, row.document.text) not in self.texts_by_id:
            raise InputError(
                f"{self.path} corrects the id {row.id}, whose text differs from that row's in the "
                "data. Restore the text, or give the correction another id."
            )
        return None

    def amend(self, row: Example) -> Example:
        key = self._key_of(row) if self.by_key else None
        if key is None:
            return row
        self.used.add(key)
        correction = self.by_key[key]
        return _with_evidence(row._replace(label=correction.label), correction)

    def others(self) -> Iterator[Example]:
        rows = [row for key, row in self.by_key.items() if key not in self.used]
        if self.by_key:
            logger.info(
                "Corrections: %d override a row, and %d are added.", len(self.used), len(rows)
            )
        yield from rows

    def holds(self, row: Example) -> bool:
        return _content(row) in self.contents
