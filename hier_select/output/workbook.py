"""The xlsx format: a sheet with a row for each document, and one with a row for each sentence."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import IO, TYPE_CHECKING, Any

from .evidence import Entry, evidence_by_label, page_range, with_ellipses
from .records import Record
from .writers import Writer, register_format, shown_label

if TYPE_CHECKING:
    from .sheet import Sheet

NOT_READ = "not read"
UNKNOWN = "unknown"  # A label that was not found in a file that has scanned pages.
# The width of each column that is not named after a label or a question.
_WIDTHS = {"id": 40, "file": 40, "question": 40, "label": 24, "evidence": 100, "warning": 36}
_MAX_LISTED_LABELS = 3  # More would make the row tall, and each has its own column anyway.
_NARROW, _LABEL_WIDTH, _QUESTION_WIDTH = 12, 16, 26


def _has_scans(record: Record) -> bool:
    return bool(record.example.file and record.example.file.has_scans)


@dataclass
class _QuestionRow:
    """One document's answers. Its records need not be adjacent, so the rows are written last."""

    names: list[object]
    answers: dict[str, object] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)  # An ordered set.


@register_format("xlsx")
class Workbook(Writer):
    suffixes = (".xlsx",)
    encoding = None
    takes_bags = False
    # For a subclass: the titles of `_answer_notes` and `_evidence_notes`, which follow the label.
    _answer_note_titles: tuple[str, ...] = ()
    _evidence_note_titles: tuple[str, ...] = ()

    def __init__(self, file: IO[bytes], model: Any) -> None:
        import openpyxl  # It is slow to import, and the other formats do not need it.

        super().__init__(file, model)
        self._book = openpyxl.Workbook(write_only=True)
        self._has_questions = bool(model.config.query_column)
        self._name_titles = ["id"]
        self._answers: Sheet | None = None
        self._evidence: Sheet | None = None
        self._question_rows: dict[Hashable, _QuestionRow] = {}
        self._asked: Counter[Hashable] = Counter()

    def _sheet(self, title: str, fixed: list[str], named: Sequence[str] = ()) -> "Sheet":
        """The columns are the ids, the `fixed` ones, and those `named` by a label or a question."""
        from .sheet import Column, Sheet

        titles = [*self._name_titles, *fixed]
        columns = [Column(name, _WIDTHS.get(name, _NARROW), name == "score") for name in titles]
        width = _QUESTION_WIDTH if self._has_questions else _LABEL_WIDTH
        columns += [Column(name, width, not self._has_questions) for name in named]
        return Sheet(self._book, title, columns, index=0)

    def _start(self, records: Sequence[Record]) -> None:
        """Creates the sheets. The first records show whether ids and file names differ."""
        files = [(record["id"], record.example.file) for record in records]
        if any(file and file.name and file.name != name for name, file in files):
            self._name_titles.append("file")
        titles = ["label", *self._evidence_note_titles, "score", "page", "last page", "evidence"]
        self._evidence = self._sheet("Evidence", ["question"] * self._has_questions + titles)
        if not self._has_questions:
            labels = self.task.names if self.task.has_classes else []
            score = ["score"] if self.task.has_classes else []
            titles = ["label", *self._answer_note_titles, "warning", *score]
            self._answers = self._sheet("Answers", titles, labels)

    def _names(self, record: Record) -> list[object]:
        file = record.example.file
        return [record["id"], file and file.name][: len(self._name_titles)]

    def _answer(self, record: Record, max_listed: float = inf) -> object:
        """The answer as one cell, which says so if it cannot be relied on."""
        if record["label"] is None:
            return NOT_READ
        answer = shown_label(record["label"])
        if isinstance(record["label"], list) and not 0 < len(record["label"]) <= max_listed:
            answer = f"{len(record['label']) or 'no'} labels"
        if _has_scans(record):
            return f"{answer} (partly read)"
        return f"{answer} (abstained)" if record.get("abstained") else answer

    def _question_cell(self, record: Record) -> object:
        return self._answer(record)

    def _answer_notes(self, record: Record) -> list[object]:
        return []

    def _evidence_notes(self, record: Record, label: str, entry: Entry) -> list[object]:
        return []

    def _label_cells(self, record: Record) -> list[object]:
        """The score, and then each label's probability or, with several labels, yes or no."""
        if not self.task.several_labels or record["label"] is None:
            return [record["score"], *record["probabilities"].values()]
        found = set(map(str, record["label"]))
        absent = UNKNOWN if _has_scans(record) else "no"
        return [record["score"], *("yes" if name in found else absent for name in self.task.names)]

    def _add_answer(self, record: Record) -> None:
        assert self._answers is not None
        cells = self._label_cells(record) if self.task.has_classes else []
        answer = [self._answer(record, _MAX_LISTED_LABELS), *self._answer_notes(record)]
        self._answers.append([*self._names(record), *answer, record["warning"], *cells])

    def _add_question(self, record: Record) -> None:
        example, question = record.example, record["query"]
        document = example.file.path if example.file else example.doc_id
        key = document or hash(example.document.text)
        self._asked[key, question] += 1  # A repeated question starts another row.
        names = self._names(record)
        names[0] = example.doc_id or names[0]
        row = self._question_rows.setdefault((key, self._asked[key, question]), _QuestionRow(names))
        row.answers[question] = self._question_cell(record)
        if record["warning"]:
            row.warnings[record["warning"]] = None

    def _add_evidence(self, record: Record) -> None:
        assert self._evidence is not None
        start = [*self._names(record), *([record["query"]] if self._has_questions else [])]
        for label, entries in evidence_by_label(record).items():
            score = record["probabilities"].get(label, record["score"])
            shown = label if self.task.several_labels else self._answer(record)
            for entry in entries:
                text = with_ellipses(entry, record.text[entry["start"] : entry["end"]])
                notes = self._evidence_notes(record, label, entry)
                cells = [shown, *notes, score, *page_range(record, entry), " ".join(text.split())]
                self._evidence.append([*start, *cells])

    def write(self, records: Sequence[Record]) -> None:
        if self._evidence is None:
            self._start(records)
        for record in records:
            (self._add_question if self._has_questions else self._add_answer)(record)
            self._add_evidence(record)

    def close(self) -> None:
        self.write([])
        if self._has_questions:
            rows = self._question_rows.values()
            questions = list(dict.fromkeys(question for row in rows for question in row.answers))
            sheet = self._sheet("Answers", ["warning"], questions)
            for row in rows:
                warning = " ".join(row.warnings) or None
                sheet.append([*row.names, warning, *map(row.answers.get, questions)])
        self._book.save(self.file)
