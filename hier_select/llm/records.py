"""Turns the LLM's answers into ordinary records, which are also rows that `train` can read."""

import copy
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..output.records import Record, Records
from ..output.writers import FilePath, JsonLines, choose_format
from ..runtime.fields.cells import SET_THE_ORDER
from ..runtime.fields.dates import is_ambiguous
from ..runtime.fields.reader import FieldReader
from ..runtime.fields.storage import to_config
from ..runtime.fragments import fragment_of
from ..runtime.predictor import PARTLY_SCANNED
from ..runtime.text.normalise import Span
from ..runtime.text.sentences import visible
from ..storage.config import DocumentConfig
from .questionnaire import CitedValue, LlmAnswer, Questionnaire, SplitRow

if TYPE_CHECKING:
    import datasets

UNKNOWN_CELL = "?"
_NO_VOTE = dict.fromkeys(("weight", "score", "logits", "polarity"))


class LlmRecord(Record):
    """A record of an LLM's answer. It has no score and no votes."""

    spans: list[Span]  # Of every sentence.
    row_keys: tuple[str, ...] = ()  # The keys that make it a training row.

    def sentence(self, index: int) -> dict[str, Any]:
        """One of its document's sentences, with the keys that any record's sentences have."""
        (start, end), document = self.spans[index], self.example.document
        text = document.text
        entry = {"index": index, "start": start, "end": end, "text": text[start:end]}
        is_list = not any(isinstance(cell, str) for cell in document.cells)
        fragment = fragment_of(text, self.spans, index, is_list)
        page = self._page(start)
        return entry | page | {"fragment": fragment, **_NO_VOTE, "against": False, "words": []}

    def _page(self, offset: int) -> dict[str, Any]:
        page = self.example.file.page_of(offset) if self.example.file else None
        return {"page": page} if page else {}

    def field_value(self, cited: CitedValue) -> dict[str, Any]:
        text, (value, start, end, index) = self.example.document.text, cited
        keys = {"value": value, "text": text[start:end], "start": start, "end": end, "score": None}
        return keys | {"sentence": text[slice(*self.spans[index])]} | self._page(start)

    def for_reading(self, with_unselected: bool) -> "LlmRecord":
        """A copy without the whole text and the other keys that only training needs."""
        record = copy.copy(self)
        for key in self.row_keys:
            del record[key]
        if with_unselected:
            cited = {entry["index"] for entry in self["rationale"]}
            others = (index for index in range(len(self.spans)) if index not in cited)
            record["unselected"] = list(map(self.sentence, others))
        return record


class LlmRecords(Records):
    """The records of `hier_select.label`. As JSON Lines, they keep what training needs."""

    summary: dict[str, Any]  # The run's counts of rows and tokens.

    def _for_reading(self, with_unselected: bool = False) -> Records:
        return Records((record.for_reading(with_unselected) for record in self), self._model)

    def to_dataset(self) -> "datasets.Dataset":
        return self._for_reading().to_dataset()

    def save(self, path: FilePath, format: str | None = None) -> None:
        kind = choose_format(path, format)
        if kind is JsonLines:
            super().save(path, format)
        else:
            self._for_reading(kind.needs_unselected).save(path, format)


@dataclass
class Labeller:
    """Makes the records. The writers take it for a model, by its `config` and `fields`."""

    llm: str
    questionnaire: Questionnaire
    group_column: str | None = None

    @property
    def fields(self) -> FieldReader | None:
        return self.questionnaire.field_reader

    @property
    def config(self) -> DocumentConfig:
        asked = self.questionnaire
        config = DocumentConfig(faithful=False, per_label=asked.several)
        config.set_label_values(asked.task.values if asked.task else [])
        config.task = asked.task.name if asked.task else config.task
        config.query_column = "query" if asked.has_questions else None
        config.fields = to_config(self.fields) if self.fields else None
        config.name_or_path = self.llm
        return config

    def _answer_keys(self, record: LlmRecord, answer: LlmAnswer | None) -> dict[str, Any]:
        asked, cited = self.questionnaire, answer.labels if answer else {}
        label: object = None
        if answer and asked.task:
            values = [asked.task.values[asked.task.numbering[name]] for name in cited]
            label = values if asked.several else values[0]
        keys = {"label": label, "score": None, "probabilities": dict.fromkeys(asked.names)}
        keys |= dict.fromkeys(("faithful", "strict", "additive"), False)
        keys["rationale"] = list(map(record.sentence, sorted(set().union(*cited.values()))))
        if asked.several:
            keys["label_rationales"] = {
                name: list(map(record.sentence, own)) for name, own in cited.items()
            }
        if asked.fields:
            keys["fields"] = answer and {
                name: list(map(record.field_value, own)) for name, own in answer.fields.items()
            }
        if record.example.file:
            keys["ocr_pages"] = list(record.example.file.ocr_pages)
        return keys

    def _unsettled(self, answer: LlmAnswer) -> list[str]:
        """The fields that have a date such as 04/05/2022, which can be read in two ways."""
        dates = [spec.name for spec in self.questionnaire.fields if spec.type == "date"]
        return [name for name in dates if any(is_ambiguous(v.value) for v in answer.fields[name])]

    def _warnings(self, row: SplitRow, answer: LlmAnswer) -> list[str]:
        file = row.example.file
        warnings = [*file.warnings, *[PARTLY_SCANNED] * file.has_scans] if file else []
        if answer.shown < len(row.spans):
            warnings.append(
                f"The LLM saw a shortlist of {answer.shown:,} of the {len(row.spans):,} sentences, "
                "so what it did not find may be in the others."
            )
        for name in self._unsettled(answer):
            warnings.append(f"{name} may have the day or the month first. {SET_THE_ORDER}")
        return warnings

    def _row_keys(self, record: LlmRecord, answer: LlmAnswer | None) -> dict[str, Any]:
        """The text, the evidence and the fields' cells, in the columns that `train` reads."""
        asked, example = self.questionnaire, record.example
        cells = example.document.cells
        is_list = len(cells) == 1 and not isinstance(cells[0], str)
        keys: dict[str, Any] = {"text": cells[0] if is_list else example.document.text}
        if example.file:
            keys["file"] = os.path.abspath(example.file.path)
        if example.doc_id:
            keys["doc_id"] = example.doc_id
        if self.group_column:
            keys[self.group_column] = example.group
        cited = answer.labels if answer else {}
        spans = {name: [list(record.spans[i]) for i in own] for name, own in cited.items()}
        if asked.several:
            keys["rationales"] = [{"label": name, "spans": own} for name, own in spans.items()]
        elif asked.task:
            keys["rationales"] = next(iter(spans.values()), [])
        for name in (spec.name for spec in asked.fields):
            keys[name] = UNKNOWN_CELL
            if answer and name not in self._unsettled(answer):
                keys[name] = [cited.value for cited in answer.fields[name]]
        return keys

    def record(self, row: SplitRow, outcome: LlmAnswer | str) -> LlmRecord:
        """The row's record. An `outcome` that is a text says why the row has no answer."""
        example, answer = row.example, None if isinstance(outcome, str) else outcome
        record, document = LlmRecord(id=example.id), example.document
        escapes = self.questionnaire.options.backslash_escapes and document.may_have_escapes
        record.text = visible(document.text, escapes)
        record.example, record.spans = example, row.spans
        if self.questionnaire.has_questions:
            record["query"] = document.query
        record |= self._answer_keys(record, answer)
        record.update(model_labelled=answer is not None, llm=self.llm)
        record["shortlisted"] = answer is not None and answer.shown < len(row.spans)
        record["warning"] = (" ".join(self._warnings(row, answer)) or None) if answer else outcome
        row_keys = {k: v for k, v in self._row_keys(record, answer).items() if k not in record}
        record.update(row_keys)
        record.row_keys = tuple(row_keys)
        return record
