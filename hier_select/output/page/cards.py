"""The content of one record's card. Labels are indices here, and offsets are in code points."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from ...data.tasks import Task
from ...runtime.decisions import as_list
from ...runtime.examples import DocumentFile
from ...runtime.rationales import highlighted_words
from ...utils.errors import InputError
from ..escaping import printable
from ..evidence import SHOWN_FROM, field_values, file_of, kept_cells, ocr_notes
from ..predictions import DocumentRow

Entry = dict[str, Any]  # one sentence of a record
Logits = Mapping[str, float]
Wording = list[str | int]  # A number stands for that label's name, which a reviewer may change.

MAX_HEADLINE_LABELS = 3

RUNNERS_UP = 3  # With a question, the unselected sentences that can count against the answer.


def rounded(value: float) -> float:
    """Round to four significant digits, or to an integer if that has more."""
    return round(value, 0) if abs(value) >= 1000 else float(f"{value:.4g}")


class Vote(NamedTuple):
    """One sentence's vote. `value` is its margin for the label asked about, or in regression its
    answer. With the stance "other", `label` is the one that the sentence favours.
    """

    stance: Literal["for", "other", "against", "none"]  # "other": for a label that lost
    label: int
    value: float


@dataclass
class PageLabels:
    """A model's labels by index, and what a sentence's vote means for each."""

    names: list[str]
    numeric: bool  # the answer is a number
    several: bool  # the answer is a list
    task: Task | None = None

    @classmethod
    def of_task(cls, task: Task) -> Self:
        return cls(task.names, not task.has_classes, task.several_labels, task)

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> Self:
        names = list(record["probabilities"])
        return cls(names or ["value"], not names, isinstance(record["label"], list))

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    @cached_property
    def thresholds(self) -> list[float] | None:
        """With several labels, the logit that each must reach. None if the task is not known."""
        if self.task is None or not self.several:
            return None
        return self.task.logit_thresholds.tolist()

    def read(self, cell: object) -> tuple[list[Any] | None, list[str]]:
        """Return a row's true labels that the model knows, and the names of those that it does not.

        Known labels are indices, and in regression the value itself. None means that the row has
        no usable label.
        """
        if cell is None or self.task is None:
            return None, []
        try:
            values = as_list(self.task.read([cell], [None])[0])
        except InputError:  # such as a word where the model answers with a number
            return None, [str(cell)]
        if self.numeric:
            return values, []
        names = [str(value) for value in values]
        known = sorted({self.numbers[name] for name in names if name in self.numbers})
        unknown = [name for name in names if name not in self.numbers]
        return (None if unknown and not known else known), unknown

    def margin(self, logits: Logits, label: int) -> float:
        """Return the label's logit less its threshold or, with one class, the best other logit."""
        name = self.names[label]
        if self.several:
            return logits[name] - (self.thresholds[label] if self.thresholds else 0)
        return logits[name] - max(value for rival, value in logits.items() if rival != name)

    def vote(self, logits: Logits | None, asked: Sequence[int]) -> Vote | None:
        """Return a sentence's vote on the label with the largest margin, among those in `asked`."""
        if not logits:
            return None
        if self.numeric:
            return Vote("none", 0, rounded(logits[self.names[0]]))
        label = max(asked, key=lambda number: self.margin(logits, number))
        margin = self.margin(logits, label)
        value = round(margin, 1)
        if margin == 0 or (self.several and self.thresholds is None):
            return Vote("none", label, value)
        if margin > 0:
            return Vote("for", label, value)
        if self.several:
            return Vote("against", label, value)
        favoured = max(logits, key=logits.__getitem__)
        return Vote("other", self.numbers[favoured], value)


@dataclass
class Sentence:
    """One line of a card."""

    index: int
    vote: Vote | None
    words: list[list[float]]  # Each bold word's start, end and, if it has one, its vote.
    against: bool = False  # It votes against the answer, so it is shown but never starts ticked.


@dataclass
class Group:
    """The evidence for the whole answer, or for one label of a model that selects by label."""

    selected: list[Sentence]
    # Unselected sentences that are worth a look, each under its heading.
    asides: list[tuple[Wording | str, Sentence]]
    label: int | None = None
    caption: str = ""
    wrong: bool = False  # the label is missed or extra


@dataclass
class PageValue:
    """One value of a field, with the span that it was read from."""

    value: str
    start: int
    end: int
    score: float | None


def page_values(fields: Mapping[str, Sequence[Mapping[str, Any]]]) -> dict[str, list[PageValue]]:
    return {
        name: [PageValue(own["value"], own["start"], own["end"], own["score"]) for own in values]
        for name, values in fields.items()
    }


@dataclass
class Card:
    """Everything that the page shows of one row, except its text."""

    id: str
    id_json: str  # A browser would round a long integer, so the download copies this.
    file: str | None  # The name of the document's file.
    query: str | None
    by_label: bool  # Each label has evidence of its own.
    answer: list[Any] | None = None  # Label indices or, in regression, the one value.
    truth: list[Any] | None = None
    model_labelled: bool = False  # An LLM gave `truth`.
    unknown: list[str] = field(default_factory=list)  # true labels that the model does not have
    score: float | None = None
    wrong: bool | None = None  # None if there is no true label, and in regression
    abstained: bool = False
    warning: str | None = None
    probabilities: list[float | None] = field(default_factory=list)
    # The card's wording is made here so that the page and the notebook cannot differ.
    headline: Wording = field(default_factory=list)
    confidence: str = ""
    verdict: Wording = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # The input's columns that the record carries.
    fields: dict[str, list[PageValue]] = field(default_factory=dict)
    groups: list[Group] = field(default_factory=list)
    votes: list[Vote | None] = field(default_factory=list)  # Every sentence's, or empty.
    closest: dict[int, Sentence] = field(default_factory=dict)  # For each label without a group.


def entries_of(record: DocumentRow) -> list[Entry]:
    """Return every sentence that the record lists, in the text's order."""
    entries = record["rationale"] + record.get("unselected", [])
    return sorted(entries, key=lambda entry: entry["index"])


def percent(probability: float) -> str:
    """Format a probability as a percentage, which is never rounded to 100% or 0%."""
    if probability > 0.999:
        return ">99.9%"
    return "<0.1%" if probability < 0.001 else f"{probability:.1%}"


def _number(value: float) -> str:
    return f"{rounded(value):,.15g}"


def _listed(numbers: list[int]) -> Wording:
    return [part for number in numbers for part in (", ", number)][1:] or ["no label"]


def _headline(answer: list[Any], card: Card, labels: PageLabels) -> Wording:
    if labels.numeric:
        return [_number(answer[0])]
    if card.by_label and len(answer) > MAX_HEADLINE_LABELS:
        return [f"{len(answer)} labels"]  # Each is named below, over its evidence.
    return _listed(answer)


def _verdict(answer: list[Any], card: Card, labels: PageLabels) -> Wording:
    if card.truth is None:
        return [printable(f"? Unknown label: {', '.join(card.unknown)}")] if card.unknown else []
    if labels.numeric:
        whose, error = (
            "Model-labelled" if card.model_labelled else "Labelled",
            card.truth[0] - answer[0],
        )
        return [f"{whose} {_number(card.truth[0])}, off by {_number(abs(error))}"]
    if card.model_labelled:
        return [
            "Differs from" if card.wrong else "Agrees with",
            " the model-labelled ",
            *_listed(card.truth),
        ]
    if not card.wrong:
        return ["✓ Right"]
    if not labels.several:
        return ["✗ Wrong: labelled ", *_listed(card.truth)]
    missed, extra = _missed(card, labels), [label for label in answer if label not in card.truth]
    parts = ["; ", "missed ", *_listed(missed)] if missed else []
    parts += ["; ", "extra ", *_listed(extra)] if extra else []
    return ["✗ Wrong: ", *parts[1:]]


def file_notes(file: DocumentFile | None) -> list[str]:
    return ocr_notes(file.ocr_pages if file else None)


def _notes(record: DocumentRow, card: Card) -> list[str]:
    notes = file_notes(file_of(record))
    if not record["rationale"] and record["label"] is not None:
        reason = "No sentence was selected" if record.text.strip() else "This text is empty"
        notes.append(f"{reason}, so the answer rests on no evidence.")
    if card.abstained:
        notes.append("Abstained: the confidence is below the least that was asked for.")
    if card.warning:
        notes.append(card.warning)
    if card.unknown and card.truth is not None:
        notes.append(f"Also labelled {', '.join(card.unknown)}, which the model does not know.")
    return notes


def _sentence(entry: Entry, labels: PageLabels, asked: list[int]) -> Sentence:
    words = []
    for word in highlighted_words(entry["words"]):
        part = [round(word["vote"], 2)] if isinstance(word.get("vote"), int | float) else []
        words.append([word["start"], word["end"], *part])
    vote = labels.vote(entry["logits"], asked)
    is_against = entry.get("against") or (vote is not None and vote.stance in ("against", "other"))
    return Sentence(entry["index"], vote, words, is_against)


def _strongest_against(
    others: list[Entry], labels: PageLabels, asked: list[int], card: Card
) -> list[tuple[Wording | str, Sentence]]:
    voting = [entry for entry in others if entry["logits"]]
    if card.query:  # A sentence that is irrelevant to the question is not counter-evidence.
        voting = sorted(voting, key=lambda entry: -entry["score"])[:RUNNERS_UP]
    if not voting:
        return []
    if labels.numeric:
        name, (answer,) = labels.names[0], card.answer or [0]
        farthest = max(voting, key=lambda entry: abs(entry["logits"][name] - answer))
        return [("Farthest from the answer, not selected", _sentence(farthest, labels, asked))]

    def support(entry: Entry) -> float:
        return max(labels.margin(entry["logits"], label) for label in asked)

    weakest = min(voting, key=support)
    if support(weakest) >= 0:
        return []
    # Its word weights are for another label, so they are dropped.
    return [("Strongest against, not selected", _sentence({**weakest, "words": []}, labels, asked))]


def _strongest_for(
    entries: list[Entry], labels: PageLabels, label: int
) -> list[tuple[Wording | str, Sentence]]:
    """Return the sentence with the highest vote for a label that the model missed."""
    name = labels.names[label]
    voting = [entry for entry in entries if entry["logits"]]
    if not voting:
        return []
    best = max(voting, key=lambda entry: entry["logits"][name])
    heading: Wording = ["Highest vote for the missed label “", label, "”"]
    return [(heading, _sentence({**best, "words": []}, labels, [label]))]


def _missed(card: Card, labels: PageLabels) -> list[int]:
    if not labels.several or card.truth is None:
        return []
    return [label for label in card.truth if label not in (card.answer or [])]


def _caption(card: Card, labels: PageLabels, label: int) -> str:
    probability = card.probabilities[label]
    parts = [] if probability is None else [f"{percent(probability)} likely"]
    if parts and labels.task and labels.task.thresholds:
        parts.append(f"needs {labels.task.thresholds[label]:.0%}")
    if label in _missed(card, labels):
        parts.append("✗ missed")
    elif label not in (card.answer or []):
        parts.append("not given")
    elif card.truth is not None:
        parts.append("✓ right" if label in card.truth else "✗ extra")
    return " · ".join(parts)


def _groups_by_label(record: DocumentRow, card: Card, labels: PageLabels) -> list[Group]:
    entries = entries_of(record)
    groups = []
    chosen = {labels.numbers[name]: own for name, own in record["label_rationales"].items()}
    # The first label is listed in any case, since it explains an answer of no label.
    listed = [
        label
        for place, label in enumerate(chosen)
        if not place
        or label in (card.answer or [])
        or (card.probabilities[label] or 0) >= SHOWN_FROM
    ]
    for label in dict.fromkeys([*listed, *_missed(card, labels)]):
        selected = [_sentence(entry, labels, [label]) for entry in chosen.get(label, [])]
        # Most sentences vote against any one of several labels, so none is shown for that.
        asides = [] if selected else _strongest_for(entries, labels, label)
        is_given = label in (card.answer or [])
        wrong = card.truth is not None and (label in card.truth) != is_given
        groups.append(Group(selected, asides, label, _caption(card, labels, label), wrong))
    return groups


def _closest(record: DocumentRow, card: Card, labels: PageLabels) -> dict[int, Sentence]:
    entries = entries_of(record)
    others = set(range(len(labels.names))) - {group.label for group in card.groups}
    found = {label: _strongest_for(entries, labels, label) for label in sorted(others)}
    return {label: sentence for label, asides in found.items() for _, sentence in asides}


def _add_evidence(record: DocumentRow, card: Card, labels: PageLabels) -> None:
    if "label_rationales" in record:
        card.groups = _groups_by_label(record, card, labels)
        card.closest = _closest(record, card, labels)
        return
    entries, probabilities = entries_of(record), [own or 0 for own in card.probabilities]
    # An answer of no label is explained by the most probable label.
    asked = card.answer or [probabilities.index(max(probabilities))]
    selected = [_sentence(entry, labels, asked) for entry in record["rationale"]]
    asides = _strongest_against(record.get("unselected", []), labels, asked, card)
    for label in _missed(card, labels):
        asides += _strongest_for(entries, labels, label)
    card.groups = [Group(selected, asides)]
    card.votes = [labels.vote(entry["logits"], asked) for entry in entries]


def make_card(record: DocumentRow, labels: PageLabels) -> Card:
    has_labels = record["label"] is not None  # A model may have only fields.
    answer = as_list(record["label"]) if has_labels else []
    if has_labels and not labels.numeric:
        answer = sorted(labels.numbers[str(value)] for value in answer)
    truth, unknown = labels.read(record.example.label if record.example and has_labels else None)
    file = file_of(record)
    card = Card(
        id=printable(record["id"]),
        id_json=json.dumps(record["id"]),
        file=printable(file.name) if file else None,
        query=record.get("query"),
        answer=answer,
        truth=truth,
        unknown=unknown,
        score=record["score"],
        wrong=None if truth is None or labels.numeric else truth != answer,
        abstained=bool(record.get("abstained")),
        warning=record.get("warning"),
        model_labelled=bool(record.example and record.example.model_labelled),
        by_label="label_rationales" in record,
        probabilities=[own and float(f"{own:.5g}") for own in record["probabilities"].values()],
    )
    card.kept = [printable(f"{key}: {cell}") for key, cell in kept_cells(record).items()]
    card.fields = page_values(field_values(record))
    card.notes = [printable(note) for note in _notes(record, card)]
    if not has_labels:
        return card
    card.headline = _headline(answer, card, labels)
    card.confidence = "" if card.score is None else f"{percent(card.score)} confident"
    if card.confidence and file and file.has_scans:
        card.confidence += " for the pages that were read"
    if record.get("model_labelled"):
        card.confidence = "Model-labelled"
    card.verdict = _verdict(answer, card, labels)
    _add_evidence(record, card, labels)
    return card
