"""`data.corrections`: a reviewer's labels and evidence, which override those in the data."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain

from ..runtime.examples import Example
from ..utils.errors import InputError
from .columns import LabelledColumns
from .gold import for_labels
from .source import Source
from .tasks.multi_label import Labels, are_marks

logger = logging.getLogger(__name__)

_Content = tuple[str, str | None]  # A row's text and its question.


@dataclass(eq=False)
class _Correction:
    row: Example
    path: str


def _content(row: Example) -> _Content:
    return row.document.text, row.document.query


def _with_label(row: Example, correction: Example) -> Example:
    """Take the correction's label. The labels that it leaves open stay as the row has them."""
    label, answered = correction.label, correction.answered
    if answered is None or not isinstance(row.label, list) or are_marks([row.label], expected=True):
        return row._replace(
            label=label, answered=answered, model_labelled=correction.model_labelled
        )
    kept = [own for own in row.label if not correction.known([own])[0]]
    answered = None if row.answered is None else [*row.answered, *answered]
    return row._replace(label=Labels([*kept, *label]), answered=answered)


def _with_evidence(row: Example, correction: Example) -> Example:
    """Take the evidence that the correction gives. Evidence for a removed label is dropped."""
    if correction.gold is not None and not correction.label_gold:
        return row._replace(gold=correction.gold, label_gold=None)
    if not (row.label_gold or correction.label_gold):
        return row
    by_label = for_labels({**(row.label_gold or {}), **(correction.label_gold or {})}, row.label)
    gold = [span for spans in by_label.values() for span in spans]
    return row._replace(gold=gold, label_gold=by_label)


def _corrected(row: Example, correction: Example) -> Example:
    """Apply a correction to a row. One that a model made never overrules people."""
    is_peoples = not row.model_labelled and (row.label is not None or bool(row.cells))
    is_overruled = correction.model_labelled and is_peoples
    if correction.cells:
        first, last = (correction, row) if is_overruled else (row, correction)
        row = row._replace(cells={**(first.cells or {}), **(last.cells or {})})
    if correction.label is None or (is_overruled and row.label is not None):
        return row
    if row.model_labelled and row.label != correction.label and not row.label_gold:
        row = row._replace(gold=None)  # It was the model's evidence for another answer.
    return _with_evidence(_with_label(row, correction), correction)


def _with_all(row: Example, corrections: Sequence[Example]) -> Example:
    """Apply a row's corrections. It is model-labelled if any part of it is still a model's."""
    # People's come last, so that they overrule a model's in any order of the files.
    result = reduce(_corrected, sorted(corrections, key=lambda own: not own.model_labelled), row)
    people = [own for own in (row, *corrections) if not own.model_labelled]
    has_label = any(own.label is not None and own.answered is None for own in people)
    by_model = [own for own in (row, *corrections) if own.model_labelled]
    cells = {name for own in people for name in own.cells or ()}
    is_left = any(
        (own.label is not None and not has_label) or not cells >= set(own.cells or ())
        for own in by_model
    )
    return result._replace(model_labelled=is_left)


class Corrections:
    """The rows of corrections files, matched with the data's.

    Pass every split through `amend`. `others` then gives the corrections that matched no row.
    A row's corrections apply in the order of the files and of their lines, so the last one wins.
    """

    def __init__(self, paths: Sequence[str], of_data: LabelledColumns) -> None:
        columns = LabelledColumns(
            rationale=of_data.rationale and "rationales",
            query=of_data.query and "query",
            fields=of_data.fields,
        )
        self.by_content: dict[_Content, list[_Correction]] = {}
        self.by_id: dict[str, list[_Correction]] = {}
        for path in paths:
            for row in Source(path, columns).examples("train", labelled=not columns.fields):
                if row.label is None and not row.cells:
                    continue
                if isinstance(row.label, list):  # It lists labels, even if the data is one-hot.
                    row = row._replace(label=Labels(row.label))
                correction = _Correction(row, path)
                self.by_content.setdefault(_content(row), []).append(correction)
                if row.has_id:
                    self.by_id.setdefault(str(row.id), []).append(correction)
        self.used: set[_Correction] = set()
        self._texts_match: dict[str, bool] = {}  # For each corrected id that the data has.
        self._data_has_lists: bool | None = None  # It is None until a labelled row is seen.

    def _matching(self, row: Example) -> list[_Correction]:
        """Match by text, and also by id where both the correction and the row have one."""
        same_text = self.by_content.get(_content(row), [])
        if not row.has_id:
            return same_text
        # Rows may share an id: a document's questions, or the rows of two files.
        if same_id := self.by_id.get(name := str(row.id)):
            matches = any(other.row.document.text == row.document.text for other in same_id)
            self._texts_match[name] = matches or self._texts_match.get(name, False)
        return [c for c in same_text if not c.row.has_id or str(c.row.id) == str(row.id)]

    def amend(self, row: Example) -> Example:
        if row.label is not None:
            self._data_has_lists = self._data_has_lists or isinstance(row.label, list)
        matching = self._matching(row) if self.by_content else []
        self.used.update(matching)
        return _with_all(row, [correction.row for correction in matching]) if matching else row

    def others(self) -> Iterator[Example]:
        """Yield a new row for each unmatched id and text. Equal texts get their last correction."""
        for name in (name for name, matches in self._texts_match.items() if not matches):
            raise InputError(
                f"{self.by_id[name][0].path} corrects the id {name}, whose text differs from that "
                "row's in the data. Restore the text, or give the correction another id."
            )
        added = []
        for corrections in self.by_content.values():
            ids = {
                c.row.has_id and str(c.row.id): c.row.id for c in corrections if c not in self.used
            }
            row = _with_all(corrections[0].row, [correction.row for correction in corrections[1:]])
            added += [row._replace(id=own) for own in ids.values()]
        if self.by_content:
            logger.info(
                "Corrections: %d override a row, and %d are added.", len(self.used), len(added)
            )
        yield from added

    def refuse_lists(self) -> None:
        """Refuse lists of labels for data that has one a row. Call it after `amend`."""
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
