"""The HTML review page, and the inline view for notebooks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import IO, Any

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from ..errors import InputError
from ..io.escaping import printable
from ..io.writers import Writer, register_format
from .words import standing_out

Record = Any  # records.py shows its records through this module, so it cannot be imported here.

MAX_DOCUMENTS = 5000
MAX_CHARACTERS = 20_000_000
MAX_INLINE = 50
TOP_WORDS = 15


@cache
def _templates() -> Environment:
    def finalize(value: Any) -> Any:
        return printable(value) if type(value) is str else value

    return Environment(
        loader=PackageLoader("hier_select.rationales"),
        autoescape=True,
        finalize=finalize,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _as_list(label: Any) -> list[str]:
    return list(map(str, label if isinstance(label, list) else [label]))


def _vote(entry: dict[str, Any], record: Record) -> tuple[float, str] | None:
    """The sentence's logit for the answer, and the label that the sentence itself favours."""
    logits = entry["logits"]
    if not logits or not record["probabilities"]:
        return None
    answers = _as_list(record["label"]) or [max(logits, key=record["probabilities"].get)]
    return max(logits[name] for name in answers), max(logits, key=logits.get)


def _pieces(record: Record) -> Iterator[dict[str, Any]]:
    """The text in order: each sentence, with what stands before it."""
    text, at = record.text, 0
    marked = [(e, True) for e in record["rationale"]] + [
        (e, False) for e in record.get("unselected", [])
    ]
    for entry, selected in sorted(marked, key=lambda pair: pair[0]["start"]):
        parts, start = [], entry["start"]
        for word in standing_out(entry["words"]):
            parts += [
                (text[start : word["start"]], False),
                (text[word["start"] : word["end"]], True),
            ]
            start = word["end"]
        topics = record.get("label_rationales", {})
        yield {
            "before": re.sub(r"\n\s*", "\n", text[at : entry["start"]]),
            "parts": [*parts, (text[start : entry["end"]], False)],
            "selected": selected,
            "vote": _vote(entry, record),
            "topics": [
                name for name in topics if any(e["index"] == entry["index"] for e in topics[name])
            ],
        }
        at = entry["end"]
    yield {"before": re.sub(r"\n\s*", "\n", text[at:].rstrip()), "parts": []}


def _article(record: Record, gold: Any = None, numbers: Sequence[int] = ()) -> Markup:
    regression = not record["probabilities"]
    names = [f"{record['label']:.4g}"] if regression else _as_list(record["label"])
    truth = None if gold is None else _as_list(gold)
    wrong = truth is not None and not regression and set(truth) != set(names)
    template = _templates().get_template("article.html.j2")
    return Markup(
        template.render(
            record=record,
            names=names,
            truth=truth,
            wrong=wrong,
            numbers=numbers,
            pieces=_pieces(record),
        )
    )


def inline_html(records: Sequence[Record]) -> str:
    articles = [_article(record) for record in records[:MAX_INLINE]]
    return _templates().get_template("inline.html.j2").render(articles=articles, total=len(records))


@register_format("html")
class Page(Writer):
    """Shows the first documents, and counts selected words over all of them."""

    suffixes = (".html", ".htm")
    takes_bags = False
    needs_unselected = True

    def __init__(self, file: IO[str], model: Any) -> None:
        super().__init__(file, model)
        config = model.config
        self.title = Path(config.name_or_path).resolve().name
        self.numbers = self.task.numbering if self.task.has_classes else {}
        self.articles: list[Markup] = []
        self.words: dict[str, Counter[str]] = defaultdict(Counter)
        self.total = self.characters = 0
        self.faithful = config.faithful
        self.read_together = bool(config.reader)
        self.labelled = False

    @property
    def full(self) -> bool:
        return len(self.articles) >= MAX_DOCUMENTS or self.characters >= MAX_CHARACTERS

    def write(self, records: Sequence[Record]) -> None:
        for record in records:
            self._add(record, self._true_label(record))

    def _true_label(self, record: Record) -> Any:
        label = record.example.label
        try:
            return None if label is None else self.task.read([label], [record["id"]])[0]
        except InputError:  # A label of another kind is shown as it was written.
            return label

    def _add(self, record: Record, gold: Any) -> None:
        names = [name for name in _as_list(record["label"]) if name in self.numbers]
        for name in names:
            entries = record.get("label_rationales", {}).get(name, record["rationale"])
            best = (max(e["words"], key=lambda word: word["weight"]) for e in entries if e["words"])
            self.words[name].update(word["text"].lower() for word in best)
        self.total += 1
        if not self.full:
            self.labelled = self.labelled or gold is not None
            self.characters += len(record.text)
            self.articles.append(_article(record, gold, [self.numbers[name] for name in names]))

    def close(self) -> None:
        top = {
            name: self.words[name].most_common(TOP_WORDS)
            for name in self.numbers
            if name in self.words
        }
        self.file.write(_templates().get_template("report.html.j2").render(report=self, top=top))
