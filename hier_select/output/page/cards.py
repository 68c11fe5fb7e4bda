"""The content of one record's card. Labels are indices here, and offsets are in code points."""

import json
from dataclasses import dataclass, field
from typing import Any

from ...data.tasks.base import as_list
from ...runtime.top_words import highlighted_words
from ..escaping import printable
from ..evidence import file_of
from ..predictions import DocumentRow
from .labels import Labels, Vote, rounded

Entry = dict[str, Any]  # one sentence of a record

MAX_HEADLINE_LABELS = 3
RUNNERS_UP = 3  # With a question, the unselected sentences that can count against the answer.


@dataclass
class Sentence:
    index: int
    vote: Vote | None
    words: list[list[float]]  # Each bold word's start, end and, if it has one, its vote.


@dataclass
class Group:
    """The evidence for the whole answer, or for one label of a model that selects by label."""

    selected: list[Sentence]
    # Unselected sentences that are worth a look, each under its heading.
    asides: list[tuple[str, Sentence]]
    label: int | None = None
    caption: str = ""
    wrong: bool = False  # the label is missed or extra


@dataclass
class Card:
    id: str
    id_json: str  # A browser would round a long integer, so the download copies this.
    file: str | None  # The name of the document's file.
    query: str | None
    answer: list[Any]  # Label indices or, in regression, the one value.
    truth: list[Any] | None
    unknown: list[str]  # true labels that the model does not have
    score: float | None
    wrong: bool | None  # None if there is no true label, and in regression
    abstained: bool
    warning: str | None
    by_label: bool  # Each label has evidence of its own.
    probabilities: list[float]
    # The card's wording is made here so that the page and the notebook cannot differ.
    headline: str = ""
    confidence: str = ""
    verdict: str = ""
    notes: list[str] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    votes: list[Vote | None] = field(default_factory=list)  # Every sentence's, or empty.
    closest: dict[int, Sentence] = field(default_factory=dict)  # For each label without a group.


def entries_of(record: DocumentRow) -> list[Entry]:
    """Every sentence that the record lists, in the text's order."""
    entries = record["rationale"] + record.get("unselected", [])
    return sorted(entries, key=lambda entry: entry["index"])


def percent(probability: float) -> str:
    """A probability as a percentage, which is never rounded to 100% or 0%."""
    if probability > 0.999:
        return ">99.9%"
    return "<0.1%" if probability < 0.001 else f"{probability:.1%}"


def _number(value: float) -> str:
    return f"{rounded(value):,.15g}"


def _listed(numbers: list[int], labels: Labels) -> str:
    return ", ".join(labels.names[number] for number in numbers) or "no label"


def _headline(record: DocumentRow, card: Card, labels: Labels) -> str:
    if labels.numeric:
        return _number(card.answer[0])
    if "label_rationales" in record and len(card.answer) > MAX_HEADLINE_LABELS:
        return f"{len(card.answer)} labels"  # Each is named below, over its evidence.
    return _listed(card.answer, labels)


def _verdict(card: Card, labels: Labels) -> str:
    if card.truth is None:
        return f"? Unknown label: {', '.join(card.unknown)}" if card.unknown else ""
    if labels.numeric:
        error = abs(card.answer[0] - card.truth[0])
        return f"Labelled {_number(card.truth[0])}, off by {_number(error)}"
    if not card.wrong:
        return "✓ Right"
    if not labels.several:
        return f"✗ Wrong: labelled {_listed(card.truth, labels)}"
    missed = _missed(card, labels)
    extra = [label for label in card.answer if label not in card.truth]
    parts = [f"missed {_listed(missed, labels)}"] if missed else []
    parts += [f"extra {_listed(extra, labels)}"] if extra else []
    return f"✗ Wrong: {'; '.join(parts)}"


def _notes(record: DocumentRow, card: Card) -> list[str]:
    notes = []
    if not record["rationale"]:
        reason = "No sentence was selected" if record.text.strip() else "This text is empty"
        notes.append(f"{reason}, so the answer rests on no evidence.")
    if card.abstained:
        notes.append("Abstained: the confidence is below the least that was asked for.")
    if card.warning:
        notes.append(card.warning)
    if card.unknown and card.truth is not None:
        notes.append(f"Also labelled {', '.join(card.unknown)}, which the model does not know.")
    return notes


def _sentence(entry: Entry, labels: Labels, asked: list[int]) -> Sentence:
    words = []
    for word in highlighted_words(entry["words"]):
        part = [round(word["vote"], 2)] if isinstance(word.get("vote"), int | float) else []
        words.append([word["start"], word["end"], *part])
    return Sentence(entry["index"], labels.vote(entry["logits"], asked), words)


def _strongest_against(
    others: list[Entry], labels: Labels, asked: list[int], card: Card
) -> list[tuple[str, Sentence]]:
    voting = [entry for entry in others if entry["logits"]]
    if card.query:  # A sentence that is irrelevant to the question is not counter-evidence.
        voting = sorted(voting, key=lambda entry: -entry["score"])[:RUNNERS_UP]
    if not voting:
        return []
    if labels.numeric:
        name, answer = labels.names[0], card.answer[0]
        farthest = max(voting, key=lambda entry: abs(entry["logits"][name] - answer))
        return [("Farthest from the answer, not selected", _sentence(farthest, labels, asked))]

    def support(entry: Entry) -> float:
        return max(labels.margin(entry["logits"], label) for label in asked)

    weakest = min(voting, key=support)
    if support(weakest) >= 0:
        return []
    # Its word weights are for another label, so they are dropped.
    return [("Strongest against, not selected", _sentence({**weakest, "words": []}, labels, asked))]


def _strongest_for(entries: list[Entry], labels: Labels, label: int) -> list[tuple[str, Sentence]]:
    """The sentence with the highest vote for a label that the model missed."""
    name = labels.names[label]
    voting = [entry for entry in entries if entry["logits"]]
    if not voting:
        return []
    best = max(voting, key=lambda entry: entry["logits"][name])
    heading = printable(f"Highest vote for the missed label “{name}”")
    return [(heading, _sentence({**best, "words": []}, labels, [label]))]


def _missed(card: Card, labels: Labels) -> list[int]:
    if not labels.several or card.truth is None:
        return []
    return [label for label in card.truth if label not in card.answer]


def _caption(record: DocumentRow, card: Card, labels: Labels, label: int) -> str:
    parts = [f"{percent(record['probabilities'][labels.names[label]])} likely"]
    if labels.task and labels.task.thresholds:
        parts.append(f"needs {labels.task.thresholds[label]:.0%}")
    if label in _missed(card, labels):
        parts.append("✗ missed")
    elif label not in card.answer:
        parts.append("the nearest label, but not given")
    elif card.truth is not None:
        parts.append("✓ right" if label in card.truth else "✗ extra")
    return " · ".join(parts)


def _groups_by_label(record: DocumentRow, card: Card, labels: Labels) -> list[Group]:
    entries = entries_of(record)
    groups = []
    chosen = {labels.numbers[name]: own for name, own in record["label_rationales"].items()}
    for label in dict.fromkeys([*chosen, *_missed(card, labels)]):
        selected = [_sentence(entry, labels, [label]) for entry in chosen.get(label, [])]
        if selected:
            taken = {sentence.index for sentence in selected}
            others = [entry for entry in entries if entry["index"] not in taken]
            # Without `unselected`, the others are only other labels' evidence.
            others = others if "unselected" in record else []
            asides = _strongest_against(others, labels, [label], card)
        else:
            asides = _strongest_for(entries, labels, label)
        wrong = card.truth is not None and (label in card.truth) != (label in card.answer)
        groups.append(Group(selected, asides, label, _caption(record, card, labels, label), wrong))
    return groups


def _closest(record: DocumentRow, card: Card, labels: Labels) -> dict[int, Sentence]:
    entries = entries_of(record)
    others = set(range(len(labels.names))) - {group.label for group in card.groups}
    found = {label: _strongest_for(entries, labels, label) for label in sorted(others)}
    return {label: sentence for label, asides in found.items() for _, sentence in asides}


def _add_evidence(record: DocumentRow, card: Card, labels: Labels) -> None:
    if "label_rationales" in record:
        card.groups = _groups_by_label(record, card, labels)
        card.closest = _closest(record, card, labels)
        return
    probabilities, entries = record["probabilities"], entries_of(record)
    # An answer of no label is explained by the most probable label.
    asked = card.answer or [labels.numbers[max(probabilities, key=probabilities.__getitem__)]]
    selected = [_sentence(entry, labels, asked) for entry in record["rationale"]]
    asides = _strongest_against(record.get("unselected", []), labels, asked, card)
    for label in _missed(card, labels):
        asides += _strongest_for(entries, labels, label)
    card.groups = [Group(selected, asides)]
    card.votes = [labels.vote(entry["logits"], asked) for entry in entries]


def make_card(record: DocumentRow, labels: Labels) -> Card:
    answer = as_list(record["label"])
    if not labels.numeric:
        answer = sorted(labels.numbers[str(value)] for value in answer)
    truth, unknown = labels.read(record.example.label if record.example else None)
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
        by_label="label_rationales" in record,
        probabilities=[float(f"{value:.5g}") for value in record["probabilities"].values()],
    )
    card.headline = printable(_headline(record, card, labels))
    card.confidence = "" if card.score is None else f"{percent(card.score)} confident"
    if card.confidence and file and file.has_scans:
        card.confidence += " for the pages that were read"
    card.verdict = printable(_verdict(card, labels))
    card.notes = [printable(note) for note in _notes(record, card)]
    _add_evidence(record, card, labels)
    return card
