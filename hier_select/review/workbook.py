"""The workbook with people's answers in place of the model's. It says whose each answer is."""

from math import inf
from types import SimpleNamespace
from typing import IO, Any

from ..output.evidence import Entry, evidence_by_label
from ..output.page.cards import entries_of
from ..output.records import Record
from ..output.workbook import Workbook
from .answers import WHOLE_ANSWER, Answer
from .project import Project
from .rows import Row

REVIEWER, DATA, MODEL = "reviewer", "data", "model"


def _marked(record: Record, spans: list[list[int]], author: str) -> list[Entry]:
    file = record.example.file
    return [
        {"start": start, "end": end, "page": file and file.page_of(start), "by": author}
        for start, end in spans
    ]


def _models_evidence(record: Record, name: str) -> list[Entry]:
    """For a label that the model did not give, the sentence that is most for it."""
    if own := evidence_by_label(record).get(name):
        return own
    voting = [entry for entry in entries_of(record) if name in (entry.get("logits") or {})]
    return [max(voting, key=lambda entry: entry["logits"][name])] if voting else []


def apply_answer(project: Project, row: Row, record: Record, predicted: list[Any] | None) -> None:
    """Puts people's answer into the model's record. `predicted` is as in `Answer.label`."""
    task, answer = project.task, project.answer_of(row)
    if answer is None:
        record["by"] = MODEL if predicted is not None else None
        return
    decision = project.decision_of(row)
    author = REVIEWER if decision and decision.label is not None else DATA
    labels = answer.labels_with(predicted)

    def evidence(key: str, otherwise: list[Entry]) -> list[Entry]:
        by = REVIEWER if decision and key in decision.evidence else DATA
        return _marked(record, answer.evidence[key], by) if key in answer.evidence else otherwise

    agrees = labels == predicted
    if task.several_labels and WHOLE_ANSWER not in answer.evidence:
        record["label_rationales"] = {
            task.names[n]: evidence(str(n), _models_evidence(record, task.names[n])) for n in labels
        }
    else:
        record.pop("label_rationales", None)
        record["rationale"] = evidence(WHOLE_ANSWER, record["rationale"] if agrees else [])
    decided = [name for n, name in enumerate(task.names) if answer.decides(n)]
    record["by_label"] = dict.fromkeys(decided, author)
    record["by"] = author if answer.covers(task) or predicted is None else f"{author} and {MODEL}"
    record["probabilities"] = {
        name: None if name in decided else value for name, value in record["probabilities"].items()
    }
    record.update(label=Answer(labels).values(task), score=None)


class ReviewedWorkbook(Workbook):
    """It takes records that `apply_answer` has had."""

    _answer_note_titles = ("answered by",)
    _evidence_note_titles = ("answered by", "evidence by")

    def __init__(self, file: IO[bytes], project: Project) -> None:
        config = SimpleNamespace(labels=project.task, query_column=project.settings.has_questions)
        super().__init__(file, SimpleNamespace(config=config))

    def _answer(self, record: Record, max_listed: float = inf) -> object:
        is_unanswered = record["label"] is None and not record.example.error
        return None if is_unanswered else super()._answer(record, max_listed)

    def _question_cell(self, record: Record) -> object:
        answer = self._answer(record)
        return answer if record.get("by") in (MODEL, None) else f"{answer} ({record['by']})"

    def _answer_notes(self, record: Record) -> list[object]:
        return [record.get("by")]

    def _evidence_notes(self, record: Record, label: str, entry: Entry) -> list[object]:
        author = record.get("by")
        if "label_rationales" in record:
            author = record.get("by_label", {}).get(label, MODEL)
        return [author, entry.get("by", MODEL)]

    def _label_cells(self, record: Record) -> list[object]:
        names, authors = self.task.names, record.get("by_label", {})
        if not self.task.several_labels or record["label"] is None:
            return [record["score"], *map(record["probabilities"].get, names)]
        score, *cells = super()._label_cells(record)
        found = set(map(str, record["label"]))
        for number, name in enumerate(names):
            if name in authors:
                answer = "yes" if name in found else "no"
                is_mixed = len(authors) < len(names)
                cells[number] = f"{answer} ({authors[name]})" if is_mixed else answer
            elif name not in record["probabilities"]:
                cells[number] = None  # Neither people nor the model have answered.
        return [score, *cells]
