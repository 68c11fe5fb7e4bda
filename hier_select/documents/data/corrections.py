"""`data.corrections`: a reviewer's labels, laid over the rows that they correct."""

import logging
from collections.abc import Iterator

from ...errors import InputError
from .columns import Columns, Example
from .source import Source

logger = logging.getLogger(__name__)


class Corrections:
    """Pass every split through `amend`. `others` then gives the corrections that matched no row."""

    def __init__(self, path: str | None, with_gold: bool) -> None:
        self.path = path
        columns = Columns(rationale="rationales" if with_gold else None)
        rows = Source(path, columns).examples("train", labelled=True) if path else ()
        # Of two corrections to one row, the later counts.
        self.by_key = {(str(row.id), row.document.text): row for row in rows}
        self.ids = {name for name, _ in self.by_key}
        self.texts = {text: (name, text) for name, text in self.by_key}
        self.used: set[tuple[str, str]] = set()

    def _key_of(self, row: Example) -> tuple[str, str] | None:
        """A row without an id has only its number, which means nothing in another file."""
        key = (str(row.id), row.document.text)
        if key in self.by_key:
            return key
        if not row.has_id:
            return self.texts.get(key[1])
        if key[0] in self.ids:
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
        return row._replace(label=correction.label, gold=correction.gold or row.gold)

    def others(self) -> Iterator[Example]:
        rows = [row for key, row in self.by_key.items() if key not in self.used]
        if self.by_key:
            logger.info(
                "Corrections: %d override a row, and %d are added.", len(self.used), len(rows)
            )
        yield from rows

    def holds(self, row: Example) -> bool:
        return row.document.text in self.texts
