"""The HTML review page, and the inline view for notebooks.

Python builds each card's content. The page embeds that as JSON, and its scripts (in templates/)
draw only the cards in view. A notebook runs no scripts, so there a template draws the same cards.
"""

import hashlib
import json
import logging
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

from ...data.training_rows import Overlap
from ..escaping import printable
from ..evidence import page_reference
from ..predictions import DocumentRow
from ..writers import Writer, register_format
from .cards import Card, PageLabels, entries_of, make_card
from .phrases import Phrases

if TYPE_CHECKING:
    from jinja2 import Environment

logger = logging.getLogger(__name__)

MAX_DOCUMENTS = 5000
MAX_CHARACTERS = 20_000_000
MAX_INLINE = 50
VOTE_CHARACTERS = 15  # The approximate size of one sentence's vote in the page's JSON.

# Markup, and the characters that `printable` escapes but JSON does not.
_UNSAFE_IN_HTML = re.compile(r"[<&\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def embedded_json(data: object) -> Markup:
    """JSON that stays plain text inside an element. A dataclass becomes an object."""
    text = json.dumps(data, default=vars, ensure_ascii=False, separators=(",", ":"))
    return Markup(_UNSAFE_IN_HTML.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def _source(name: str) -> Markup:
    """Return a script or a style sheet, which is not rendered as a template."""
    return Markup((files("hier_select.output.page") / "templates" / name).read_text("utf-8"))


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # It is slow to import.

    def finalize(value: object) -> object:
        return printable(value) if type(value) is str else value

    return Environment(
        loader=PackageLoader("hier_select.output.page"),
        autoescape=True,
        finalize=finalize,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(source=_source, **values)


@dataclass
class PageText:
    """A document's text and its sentences."""

    text: str  # As the model read it.
    spans: list[tuple[int, int]]  # Its sentences.
    patches: list[tuple[int, str]]  # The replacements, by offset, that restore the user's text.
    page_starts: tuple[int, ...]
    fragments: dict[int, str]  # By sentence number.


def _code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype=np.uint32)


def _patches(read: str, original: str) -> list[tuple[int, str]]:
    """Return the runs in which two texts of one length differ, as at a `<br />`."""
    if read == original:
        return []
    differs = _code_points(read) != _code_points(original)
    edges = np.flatnonzero(np.diff(differs, prepend=False, append=False))
    return [(start, original[start:end]) for start, end in edges.reshape(-1, 2).tolist()]


class Texts:
    """A page's texts. Each is stored once, however many questions are asked of it."""

    def __init__(self) -> None:
        self.stored: list[PageText] = []
        self.characters = 0
        self._numbers: dict[Hashable, int] = {}

    def add(self, record: DocumentRow) -> int:
        """Store the record's text if it is new, and return its index in `stored`."""
        original = record.example.document.text
        spans = [(entry["start"], entry["end"]) for entry in entries_of(record)]
        page_starts = record.example.file.page_starts if record.example.file else ()
        # A list of sentences can have other spans than the same text as one string.
        key = (original, tuple(spans), page_starts)
        if key in self._numbers:
            self.characters += VOTE_CHARACTERS * len(spans)  # Each question has votes of its own.
        else:
            self._numbers[key] = len(self.stored)
            fragments = {e["index"]: e["fragment"] for e in entries_of(record) if e.get("fragment")}
            patches = _patches(record.text, original)
            self.stored.append(PageText(record.text, spans, patches, page_starts, fragments))
            self.characters += len(original)
        return self._numbers[key]


def _has_no_answer(record: DocumentRow) -> bool:
    return record["label"] is None and not record.get("fields")


def inline_html(records: Sequence[DocumentRow]) -> str:
    """Return the first records as cards that need no script."""
    # A list from `predict` knows its model. A record by itself has no thresholds to show.
    model = getattr(records, "_model", None)
    views = []
    for record in records[:MAX_INLINE]:
        labels = PageLabels.of_task(model.config.labels) if model else PageLabels.of_record(record)
        card = None if _has_no_answer(record) else make_card(record, labels)
        entries = {
            entry["index"]: {"fragment": None, **entry, "pages": page_reference(record, entry)}
            for entry in entries_of(record)
        }
        views.append((record, card, labels, entries))
    return render("inline.html.j2", views=views, total=len(records))


def _title(model: str) -> str:
    """Return the name of a model's folder. A review numbers its models, so its name is added."""
    path = Path(model).resolve()
    if path.name.isdigit() and path.parent.name == "models":
        return f"{path.parent.parent.name}, model {path.name}"
    return path.name


@register_format("html")
class Page(Writer):
    """The review page. Past its limits it omits the later documents, with a notice."""

    suffixes = (".html", ".htm")
    takes_bags = False
    needs_unselected = True
    shows_figures = True  # False if the cards are a selection, whose accuracy would mislead.
    keeps_order = False  # The cards were written in an order that means something.

    def __init__(self, file: IO[str], model: Any) -> None:
        super().__init__(file, model)
        self.labels = PageLabels.of_task(self.task)
        self.cards: list[Card] = []
        self.texts = Texts()
        self.text_numbers: list[int] = []  # for each card
        self.phrases = Phrases(self.labels)
        self.strict = False
        self.llm: str | None = None  # The name of the LLM that gave the answers, if one did.
        self.notices: list[str] = []
        self.overlap = Overlap(model.config)
        self.total = 0
        self.unreadable: dict[tuple[str, str], None] = {}  # An ordered set of ids and causes.

    @property
    def full(self) -> bool:
        return len(self.cards) >= MAX_DOCUMENTS or self.texts.characters >= MAX_CHARACTERS

    def card(self, record: DocumentRow) -> Card:
        return make_card(record, self.labels)

    def _lift_shared_warning(self) -> None:
        """Say once, at the top, a sentence with which every card's warning starts."""
        starts = {(card.warning or "").split(". ")[0].removesuffix(".") for card in self.cards}
        if len(self.cards) < 2 or len(starts) > 1 or not (start := starts.pop()):
            return
        self.notices.append(f"{start}.")
        for card in self.cards:
            rest = (card.warning or "").removeprefix(start).lstrip(". ")
            notes = [rest if note == printable(card.warning) else note for note in card.notes]
            card.warning, card.notes = rest or None, [printable(note) for note in notes if note]

    def write(self, records: Sequence[DocumentRow]) -> None:
        for record in records:
            if _has_no_answer(record):  # It counts in no figure.
                self.unreadable[str(record["id"]), record["warning"]] = None
                continue
            self.total += 1
            if self.full:
                continue
            card = self.card(record)
            self.cards.append(card)
            if card.truth is not None:
                self.overlap.add([record.example])
            self.text_numbers.append(self.texts.add(record))
            self.phrases.add(record, card)
            self.strict, self.llm = bool(record.get("strict")), record.get("llm")

    def close(self) -> None:
        config = self.model.config
        title = _title(config.name_or_path)
        self._lift_shared_warning()
        if warning := self.overlap.warning():
            logger.warning(warning)
            self.notices.append(warning)
        reader = getattr(self.model, "fields", None)
        names = self.cards[0].fields if self.cards else ()
        specs = reader.specs if reader else [{"name": name, "several": True} for name in names]
        data = embedded_json(
            {
                "labels": [printable(name) for name in self.labels.names],
                "label_json": [json.dumps(value) for value in self.task.values],
                "numeric": self.labels.numeric,
                "several": self.labels.several,
                "questions": list(dict.fromkeys(card.query for card in self.cards if card.query)),
                "fields": specs,
                "has_scores": bool(self.task.values) and not (self.labels.numeric or self.llm),
                "shows_figures": self.shows_figures and bool(self.task.values),
                "keeps_order": self.keeps_order,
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
