"""Rows in the form that the page draws: cards, and the lighter rows of the table."""

import json
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from ..output.escaping import printable
from ..output.page.cards import Card, PageLabels, PageValue, file_notes, make_card, page_values
from ..output.page.page import PageText, Texts
from ..output.page.phrases import Phrases
from .answers import Answer
from .learner import Learner
from .rows import ProjectRow
from .snapshot import Snapshot, blank_record

SHORT_TEXT = 1500  # characters. A card shows the whole of such a text at once.
_MAX_BLIND = 1000  # candidates
_PHRASE_CHARACTERS = 300_000
_OPENING = 200  # The characters of a text that the table shows.


class PageRows:
    """Builds the page's rows. Those of an audit never show a model's answer or its evidence."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.project = learner, learner.project
        self._siblings = Counter(row.text_number for row in self.project.rows)

    def _is_blind(self, row: ProjectRow) -> bool:
        return bool(self.project.sample.is_withheld[self.project.places[row.number]])

    def _answers(self, snapshot: Snapshot, row: ProjectRow) -> bool:
        return bool(snapshot.is_fresh[self.project.places[row.number]]) and not self._is_blind(row)

    def _truth(self, row: ProjectRow) -> Answer | None:
        is_hidden = row.example.model_labelled and self._is_blind(row)
        return None if is_hidden else self.project.truth_of(row)

    def _blank_card(self, row: ProjectRow) -> Card:
        example, file = row.example, row.example.file
        return Card(
            id=printable(example.id),
            id_json=json.dumps(example.id),
            file=printable(file.name) if file else None,
            query=example.document.query,
            by_label=self.project.task.several_labels,
            model_labelled=example.model_labelled,
            headline=["Audit: the answer is hidden" if self._is_blind(row) else "No answer yet"],
            notes=[*map(printable, file.warnings), *file_notes(file)] if file else [],
        )

    def _for_page(self, row: ProjectRow, card: Card, text: PageText) -> dict[str, Any]:
        if not row.in_data:
            card.notes.append("The data no longer has this text. It is kept for your decision.")
        truth, fields, is_blind = self._truth(row), self.learner.fields, self._is_blind(row)
        if fields and not is_blind:
            card.fields = page_values(fields.values(row))
            if self.project.has_only_fields:
                card.answer, card.headline, card.by_label = [], [], False
        cells = None if is_blind and row.example.model_labelled else row.example.cells
        return {
            **vars(card),
            "cells": cells,
            "truth": truth and truth.label,
            "given": truth,
            "is_unread": card.answer is None and not is_blind,
            "number": row.number,
            "text": text,
            "textNumber": row.text_number,
            "siblings": self._siblings[row.text_number],
            "shows_text": row.size <= SHORT_TEXT,
            "decision": self.project.decision_for_page(row.number),
        }

    def _card(self, snapshot: Snapshot | None, row: ProjectRow) -> dict[str, Any]:
        project, texts, truth = self.project, Texts(), self._truth(row)
        if snapshot and self._answers(snapshot, row):
            example = row.example._replace(label=truth.values(project.task) if truth else None)
            (record,) = snapshot.records(project, [example], unselected=True)
            card = make_card(record, PageLabels.of_task(snapshot.named_as(project).task))
        else:
            record, card = blank_record(project, row.example), self._blank_card(row)
        return self._for_page(row, card, texts.stored[texts.add(record)])

    def candidates(self, row: ProjectRow, name: str) -> list[PageValue]:
        """Return a field's likeliest values. In an audit they are all, in the order of the text."""
        if (fields := self.learner.fields) is None:
            return []
        if not self._is_blind(row):
            return page_values({name: fields.reader.candidates(row.example, name)})[name]
        found = page_values({name: fields.reader.candidates(row.example, name, _MAX_BLIND)})[name]
        return [replace(own, score=None) for own in sorted(found, key=lambda own: own.start)]

    def phrases(self) -> list[dict[str, Any]]:
        """Return each label's strongest phrases, in a random sample of the rows."""
        project, learner, snapshot = self.project, self.learner, self.learner.snapshot
        if snapshot is None:
            return []
        places = np.flatnonzero(learner.is_read & ~project.sample.is_withheld)
        places = learner.first(places[np.argsort(learner.luck[places])], _PHRASE_CHARACTERS)
        labels = PageLabels.of_task(snapshot.named_as(project).task)
        examples, phrases = [project.rows[place].example for place in places], Phrases(labels)
        for record in snapshot.records(project, examples, unselected=False):
            phrases.add(record, make_card(record, labels))
        return phrases.strongest()

    def cards(self, places: np.ndarray) -> list[dict[str, Any]]:
        snapshot = self.learner.current(places)
        return [self._card(snapshot, self.project.rows[place]) for place in places]

    def table_rows(self, places: np.ndarray) -> list[dict[str, Any]]:
        snapshot, found = self.learner.current(places), []
        for place in places:
            row = self.project.rows[place]
            card = self._blank_card(row)
            if snapshot and self._answers(snapshot, row):
                card.answer, task = snapshot.labels_at(place), snapshot.task
                if task.has_classes:
                    card.score = float(snapshot.scores[place])
                    card.probabilities = task.probabilities(snapshot.logits[[place]])[0].tolist()
            opening = PageText(row.example.document.text[:_OPENING], [], [], (), {})
            found.append(self._for_page(row, card, opening))
        return found
