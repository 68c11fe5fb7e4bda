"""Two pages that set a second opinion beside each answer: a row's own label, or another model's."""

from collections.abc import Iterable, Sequence
from typing import Protocol, cast

from ..data.tasks import Task
from ..data.training_rows import Overlap
from ..runtime.examples import Example, example_batches
from ..runtime.rationales import highlighted_words
from .escaping import printable
from .evidence import Entry, evidence_by_label, one_line
from .page.cards import Card, PageLabels, Sentence, entries_of, make_card, percent
from .page.page import Page
from .records import Record
from .writers import Configured, FilePath, open_writer, shown_label

_SENTENCES_FOR_A_LABEL = 2


class Explains(Configured, Protocol):
    """What these pages need of a model."""

    def batch_records(self, examples: Sequence[Example], unselected: bool) -> list[Record]: ...


class _OrderedPage(Page):
    """A page whose cards come ready-made, in an order that means something."""

    keeps_order = True

    def add(self, record: Record, card: Card) -> None:
        self._card = card
        self.write([record])

    def card(self, record: object) -> Card:
        return self._card

    def close(self) -> None:
        self.overlap = Overlap(self.model.config)  # The caller checks all rows, and not just these.
        super().close()


def _add_given_label(record: Record, card: Card, labels: PageLabels) -> None:
    """Show the best sentences for a row's one label, beside those for the model's answer."""
    if labels.numeric or labels.several or not (card.wrong and card.truth):
        return  # With several labels, a card already has each missed label's best sentence.
    (given,), (group,) = card.truth, card.groups
    others = [entry for entry in record["unselected"] if entry["logits"]]
    ranked = sorted(others, key=lambda entry: -labels.margin(entry["logits"], given))
    group.asides = [
        (
            ["For the given label “", given, "”"],
            Sentence(entry["index"], labels.vote(entry["logits"], card.answer or []), []),
        )
        for entry in ranked[:_SENTENCES_FOR_A_LABEL]
        if labels.margin(entry["logits"], given) > 0
    ]
    margins = [labels.margin(own["logits"], given) for own in entries_of(record) if own["logits"]]
    if margins and max(margins) <= 0:
        card.notes.append("No sentence votes for the given label.")


def write_doubts(
    path: FilePath,
    model: Configured,
    records: Iterable[tuple[Record, Task]],
    total: int,
    notice: str,
) -> None:
    """Write the page of `cross-validate`.

    Args:
        path: The page.
        model: It has the config with all of the data's labels.
        records: The most doubtful first, each with the task of its fold, which has its thresholds.
        total: How many rows there are, on the page or not.
        notice: What the page shows.
    """
    with open_writer(_OrderedPage, path, model) as writer:
        page = cast(_OrderedPage, writer)
        page.notices.append(notice)
        for record, task in records:
            labels = PageLabels.of_task(task)
            record.example = record.example._replace(kept=None)  # The card says all of that.
            card = make_card(record, labels)
            _add_given_label(record, card, labels)
            page.add(record, card)
        page.total, page.shows_figures = total, total == len(page.cards)


def _add_other_answer(
    record: Record, other: Record, card: Card, labels: PageLabels, is_mended: bool
) -> None:
    """Show the other model's answer, and its rationale where that differs."""
    answer = shown_label(other["label"])
    answer = f"{answer:.4g}" if isinstance(answer, float) else answer
    score = "" if other["score"] is None else f", {percent(other['score'])} confident"
    change = "Mended" if is_mended else "Broken"
    note = f"{change}. The other model answered “{'no label' if answer == '' else answer}”{score}."
    card.notes.insert(0, printable(note))
    is_same_text = record.example.document.text == other.example.document.text
    places = {(e["start"], e["end"]): e["index"] for e in entries_of(record) if is_same_text}
    evidence: dict[str, list[Entry]] = evidence_by_label(other)
    if "label_rationales" in other:  # The labels on which the two agree would bury the others.
        evidence = {
            name: own for name, own in evidence.items() if name not in evidence_by_label(record)
        }
    for name, entries in evidence.items():
        for entry in entries:
            stance = "against" if entry.get("against") else "for"
            shown = name if card.by_label else answer
            heading = printable(f"The other model's rationale, {stance} “{shown}”")
            index = places.get((entry["start"], entry["end"]))
            if index is None:  # It read other columns, or split the text in another way.
                card.notes.append(printable(f"{heading}: {one_line(entry['text'])}"))
                continue
            words = [[word["start"], word["end"]] for word in highlighted_words(entry["words"])]
            own = (group for group in card.groups if group.label == labels.numbers.get(name))
            next(own, card.groups[-1]).asides.append((heading, Sentence(index, None, words)))


def write_changes(
    path: FilePath,
    model: Explains,
    other: Explains,
    rows: Sequence[tuple[Example, Example, bool]],
    notices: Sequence[str],
) -> None:
    """Write the page of `evaluate --against`.

    Args:
        path: The page.
        model, other: The two models.
        rows: Each changed row as the model reads it, as the other does, and whether it is mended.
        notices: What the page shows.
    """
    with open_writer(_OrderedPage, path, model) as writer:
        page, done = cast(_OrderedPage, writer), 0
        page.notices += notices
        for batch in example_batches(row for row, _, _ in rows):
            if page.full:
                break
            _, theirs, mended = zip(*rows[done : done + len(batch)], strict=True)
            records = model.batch_records(batch, True), other.batch_records(theirs, False)
            for record, their, is_mended in zip(*records, mended, strict=True):
                card = make_card(record, page.labels)
                for group in card.groups if not card.by_label else ():
                    group.asides = []
                _add_other_answer(record, their, card, page.labels, is_mended)
                page.add(record, card)
            done += len(batch)
        page.total, page.shows_figures = len(rows), False
