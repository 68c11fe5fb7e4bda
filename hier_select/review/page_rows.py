"""Rows in the form that the page draws: cards, and the lighter rows of the table."""

import json
from collections import Counter
from typing import Any

import numpy as np

from ..output.escaping import printable
from ..output.page.cards import Card, make_card
from ..output.page.labels import Labels
from ..output.page.texts import Text, Texts
from .learner import Learner
from .records import blank_record, model_records
from .rows import Row
from .snapshot import Snapshot, labels_at

SHORT_TEXT = 1500  # characters. A card shows the whole of such a text at once.
# An audit hides the model's answer, so that the reviewer does not lean towards it. Past this many
# characters, the reviewer needs the model's evidence.
MAX_BLIND_TEXT = 10_000
_OPENING = 200  # The characters of a text that the table shows.


class PageRows:
    def __init__(self, learner: Learner) -> None:
        self.learner, self.project = learner, learner.project
        self._siblings = Counter(row.text_number for row in self.project.rows)

    def _is_blind(self, row: Row) -> bool:
        project = self.project
        is_open = not project.is_answered[project.places[row.number]]
        return is_open and row.size <= MAX_BLIND_TEXT and row.content in project.withheld()

    def _answers(self, snapshot: Snapshot | None, row: Row) -> bool:
        place = self.project.places[row.number]
        return bool(snapshot and snapshot.is_fresh[place]) and not self._is_blind(row)

    def _blank_card(self, row: Row) -> Card:
        example, file = row.example, row.example.file
        return Card(
            id=printable(example.id),
            id_json=json.dumps(example.id),
            file=printable(file.name) if file else None,
            query=example.document.query,
            answer=[],
            truth=None,
            unknown=[],
            score=None,
            wrong=None,
            abstained=False,
            warning=None,
            by_label=self.project.task.several_labels,
            probabilities=[],
            headline="Audit: the answer is hidden" if self._is_blind(row) else "No answer yet",
            notes=[printable(warning) for warning in file.warnings] if file else [],
        )

    def _for_page(self, row: Row, card: Card, text: Text, has_answer: bool) -> dict[str, Any]:
        if not row.in_data:
            card.notes.append("The data no longer has this text. It is kept for your decision.")
        return {
            **vars(card),
            "answer": card.answer if has_answer else None,
            "truth": row.truth and row.truth.label,
            "number": row.number,
            "text": text,
            "textNumber": row.text_number,
            "siblings": self._siblings[row.text_number],
            "shows_text": row.size <= SHORT_TEXT,
            "decision": self.project.decision_for_page(row.number),
        }

    def _card(self, snapshot: Snapshot | None, row: Row) -> dict[str, Any]:
        project, texts = self.project, Texts()
        if has_answer := self._answers(snapshot, row):
            assert snapshot is not None
            label = row.truth.values(project.task) if row.truth else None
            (record,) = model_records(project, snapshot, [row.example._replace(label=label)])
            card = make_card(record, Labels.of_task(snapshot.named_as(project.task).task))
        else:
            record, card = blank_record(project, row.example), self._blank_card(row)
        return self._for_page(row, card, texts.stored[texts.add(record)], has_answer)

    def cards(self, places: np.ndarray) -> list[dict[str, Any]]:
        snapshot = self.learner.current(places)
        return [self._card(snapshot, self.project.rows[place]) for place in places]

    def table_rows(self, places: np.ndarray) -> list[dict[str, Any]]:
        snapshot, found = self.learner.current(places), []
        for place in places:
            row = self.project.rows[place]
            card, has_answer = self._blank_card(row), self._answers(snapshot, row)
            if snapshot and has_answer:
                card.answer = labels_at(snapshot, place) or []
            if snapshot and has_answer and snapshot.task.has_classes:
                card.score = float(snapshot.scores[place])
                card.probabilities = snapshot.task.probabilities(snapshot.logits[[place]])[
                    0
                ].tolist()
            opening = Text(row.example.document.text[:_OPENING], [], [], (), {})
            found.append(self._for_page(row, card, opening, has_answer))
        return found
