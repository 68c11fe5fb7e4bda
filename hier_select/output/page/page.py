"""The HTML review page, and the inline view for notebooks.

Python builds each card's content. The page embeds that as JSON, and its scripts (in templates/)
draw only the cards in view. A notebook runs no scripts, so there a template draws the same cards.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from ..escaping import printable
from ..evidence import page_reference
from ..predictions import DocumentRow
from ..writers import Writer, register_format
from .cards import Card, entries_of, make_card
from .labels import Labels
from .phrases import Phrases
from .rendering import embedded_json, render
from .texts import Texts

MAX_DOCUMENTS = 5000
MAX_CHARACTERS = 20_000_000
MAX_INLINE = 50


def inline_html(records: Sequence[DocumentRow]) -> str:
    """The first records as cards that need no script."""
    # A list from `predict` knows its model. A record by itself has no thresholds to show.
    model = getattr(records, "_model", None)
    views = []
    for record in records[:MAX_INLINE]:
        labels = Labels.of_task(model.config.labels) if model else Labels.of_record(record)
        card = None if record["label"] is None else make_card(record, labels)
        entries = {
            entry["index"]: {"fragment": None, **entry, "pages": page_reference(record, entry)}
            for entry in entries_of(record)
        }
        views.append((record, card, labels, entries))
    return render("inline.html.j2", views=views, total=len(records))


@register_format("html")
class Page(Writer):
    """The review page. Past its limits it omits the later documents, with a notice."""

    suffixes = (".html", ".htm")
    takes_bags = False
    needs_unselected = True

    def __init__(self, file: IO[str], model: Any) -> None:
        super().__init__(file, model)
        self.labels = Labels.of_task(self.task)
        self.cards: list[Card] = []
        self.texts = Texts()
        self.text_numbers: list[int] = []  # for each card
        self.phrases = Phrases(self.labels)
        self.strict = False
        self.total = 0
        self.unreadable: dict[tuple[str, str], None] = {}  # An ordered set of ids and causes.

    @property
    def full(self) -> bool:
        return len(self.cards) >= MAX_DOCUMENTS or self.texts.characters >= MAX_CHARACTERS

    def write(self, records: Sequence[DocumentRow]) -> None:
        for record in records:
            if record["label"] is None:  # It has no answer, so it counts in no figure.
                self.unreadable[str(record["id"]), record["warning"]] = None
                continue
            self.total += 1
            if self.full:
                continue
            card = make_card(record, self.labels)
            self.cards.append(card)
            self.text_numbers.append(self.texts.add(record))
            self.phrases.add(record, card)
            self.strict = bool(record.get("strict"))

    def close(self) -> None:
        config = self.model.config
        title = Path(config.name_or_path).resolve().name
        data = embedded_json(
            {
                "labels": [printable(name) for name in self.labels.names],
                "label_json": [json.dumps(value) for value in self.task.values],
                "numeric": self.labels.numeric,
                "several": self.labels.several,
                "questions": list(dict.fromkeys(card.query for card in self.cards if card.query)),
                "cards": self.cards,
                "texts": self.texts.stored,
                "text_numbers": self.text_numbers,
                "phrases": self.phrases.strongest(),
            }
        )
        # Browsers give all local files one store. This key separates each page's corrections.
        fingerprint = hashlib.sha256(f"{title!a}{data}".encode()).hexdigest()[:32]
        unknown = [name for card in self.cards for name in card.unknown]
        html = render(
            "report.html.j2",
            page=self,
            config=config,
            labels=self.labels,
            is_cascade=config.is_cascade,
            is_live=False,
            unreadable=self.unreadable,
            title=title,
            data=data,
            fingerprint=fingerprint,
            unknown_labels=list(dict.fromkeys(unknown)),
            unknown_rows=sum(bool(card.unknown) for card in self.cards),
        )
        self.file.write(html)
