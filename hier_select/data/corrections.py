"""`data.corrections`: a reviewer's labels and evidence, which override those in the data."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain

from ..errors import InputError
from ..runtime.examples import Example
from .columns import LabelledColumns
from .gold import for_labels
from .source import Source
from .tasks.multi_label import Labels

logger = logging.getLogger(__name__)

_Content = tuple[str, str | None]  # A row's text and its question.


@dataclass(eq=False)
class _Correction:
    row: Example
    path: str


def _content(row: Example) -> _Content:
    return row.document.text, row.document.query


def _corrected(row: Example, correction: Example) -> Example:
    """A correction replaces the evidence that it gives. Evidence for a removed label is dropped."""
    row = row._replace(label=correction.label)
    if correction.gold is not None and not correction.label_gold:
        return row._replace(gold=correction.gold, label_gold=None)
    if not (row.label_gold or correction.label_gold):
        return row
    by_label = for_labels({**(row.label_gold or {}), **(correction.label_gold or {})}, row.label)
    gold = [span for spans in by_label.values() for span in spans]
    return row._replace(gold=gold, label_gold=by_label)


class Corrections:
    """Pass every split through `amend`. `others` then gives the corrections that matched no row.

    A row's corrections apply in the order of the files and of their lines, so the last one wins.
    """

    def __init__(self, paths: Sequence[str], of_data: LabelledColumns) -> None:
        columns = LabelledColumns(
            rationale=of_data.rationale and "rationales", query=of_data.query and "query"
        )
        self.by_content: dict[_Content, list[_Correction]] = {}
        self.by_id: dict[str, list[_Correction]] = {}
        for path in paths:
            for row in Source(path, columns).examples("train", labelled=True):
                if isinstance(row.label, list):  # It lists labels, even if the data is one-hot.
                    row = row._replace(label=Labels(row.label))
                correction = _Correction(row, path)
                self.by_content.setdefault(_content(row), []).append(correction)
                if row.has_id:
                    self.by_id.setdefault(str(row.id), []).append(correction)
        self.used: set[_Correction] = set()
        self._data_has_lists: bool | None = None  # It is None until a labelled row is seen.

    def _matching(self, row: Example) -> list[_Correction]:
        """Corrections match by text, and also by id where both they and the row have one."""
        same_text = self.by_content.get(_content(row), [])
        if not row.has_id:
            return same_text
        same_id = self.by_id.get(str(row.id), [])
        # The rows of one document may share its id, and differ in their questions.
        if same_id and all(other.row.document.text != row.document.text for other in same_id):
            raise InputError(
                f"{same_id[0].path} corrects the id {row.id}, whose text differs from that row's "
                "in the data. Restore the text, or give the correction another id."
            )
        return [c for c in same_text if not c.row.has_id or str(c.row.id) == str(row.id)]

    def amend(self, row: Example) -> Example:
        if row.label is not None:
            self._data_has_lists = self._data_has_lists or isinstance(row.label, list)
        matching = self._matching(row) if self.by_content else []
        self.used.update(matching)
        return reduce(_corrected, (correction.row for correction in matching), row)

    def others(self) -> Iterator[Example]:
        """A new row for each unmatched id and text. Equal texts all get their last correction."""
        added = []
        for corrections in self.by_content.values():
            ids = {
                c.row.has_id and str(c.row.id): c.row.id for c in corrections if c not in self.used
            }
            row = reduce(_corrected, (correction.row for correction in corrections))
            added += [row._replace(id=own) for own in ids.values()]
        if self.by_content:
            logger.info(
                "Corrections: %d override a row, and %d are added.", len(self.used), len(added)
            )
        yield from added

    def refuse_lists(self) -> None:
        """Call it after `amend`, unless `data.task` asks for several labels."""
        if self._data_has_lists is not False:
            return
        for correction in chain.from_iterable(self.by_content.values()):
            if isinstance(correction.row.label, list):
                raise InputError(
                    f"{correction.path} gives row {correction.row.id} a list of labels, "
                    f"{correction.row.label!r:.60}, and each row of the data has one label. Give "
                    "it one, or set data.task to multi_label."
                )

    def has_text_of(self, row: Example) -> bool:
        return _content(row) in self.by_content
