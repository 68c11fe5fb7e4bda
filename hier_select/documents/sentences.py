"""Sentence splitting with exact offsets."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import sentencex

from ..errors import MAX_DOCUMENT_CHARACTERS, InputError

Span = tuple[int, int]
Cell = str | Sequence[str]

MAX_SENTENCE_CHARACTERS = 1000
_WINDOW = 5000  # sentencex is superlinear on some input, so it never sees more at once
_SHORT_LINE = 40

_BREAK = re.compile(r"</?(?:br|p)\s{0,3}/?>", re.IGNORECASE)
# Rare spaces make sentencex panic; control characters and lone surrogates upset tokenizers.
_BLANK = re.compile(r"[^\S\n ]|[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufeff]")
# sentencex keeps quoted and bracketed passages whole, however many sentences they hold.
_QUOTES = "\"“”„‟«»‹›‘’'`()[]「」『』《》"
_QUOTE = re.compile(f"[{re.escape(_QUOTES)}](?<!\\w['’](?=\\w))")
_LINE_END = re.compile(r"\n\s*")


class Document(NamedTuple):
    """Cells of one row. A string is split into sentences; a list is taken as given."""

    cells: Sequence[Cell]

    @classmethod
    def of(cls, given: "Cell | Document") -> "Document":
        document = given if isinstance(given, Document) else cls([given])
        for cell in document.cells:
            if not isinstance(cell, str | list | tuple) or not (
                isinstance(cell, str) or all(isinstance(part, str) for part in cell)
            ):
                raise InputError(f"A text is a string or a list of sentences, not {cell!r:.60}.")
        return document

    @property
    def text(self) -> str:
        """What offsets point into: every part, joined by one newline."""
        return "\n".join(cell if isinstance(cell, str) else "\n".join(cell) for cell in self.cells)

    def check_length(self, row: object) -> None:
        if (size := len(self.text)) > MAX_DOCUMENT_CHARACTERS:
            raise InputError(
                f"Row {row} has {size:,} characters, past the limit of "
                f"{MAX_DOCUMENT_CHARACTERS:,}. Split it into several documents."
            )


def visible(text: str) -> str:
    """`text` at the same length, with markup breaks as newlines and unreadables as spaces."""
    if "<" in text:
        text = _BREAK.sub(lambda match: "\n" * len(match[0]), text)
    return text if text.replace("\n", "").isprintable() else _BLANK.sub(" ", text)


def trim(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return start, start + len(piece.strip())


def cut(text: str, start: int, end: int, near: int) -> tuple[Span, Span]:
    """Two trimmed parts, parted at a clause or a space shortly before `near` if there is one."""
    low = (start + near) // 2 + 1
    found = (text.rfind(mark, low, near + 1) for mark in (", ", "\n", " "))
    middle = next((place + 1 for place in found if place >= 0), near)
    return trim(text, start, middle), trim(text, middle, end)


def _line_cuts(text: str) -> Iterator[int]:
    """Line ends that end a sentence, as opposed to those of hard-wrapped prose."""
    start = 0
    for match in _LINE_END.finditer(text):
        line, after = text[start : match.start()].rstrip(), text[match.end() : match.end() + 1]
        start = match.end()
        heading = len(line) < _SHORT_LINE and not after.islower()
        if len(match[0]) > 1 or heading or line.rstrip(_QUOTES + " ")[-1:] in ".!?":
            yield start


def _sentence_cuts(text: str, masked: str, start: int, end: int, language: str) -> Iterator[int]:
    while start < end:
        stop = min(end, start + _WINDOW)
        try:
            found = sentencex.get_sentence_boundaries(language, masked[start:stop])
        except BaseException as error:  # A Rust panic is no Exception.
            if type(error).__name__ != "PanicException":
                raise
            found = []
        last = start
        for sentence in found[:-1]:
            place = back = start + sentence["end_index"]
            while back > last and text[back - 1] in _QUOTES:
                back -= 1
            # An opening quote goes with the sentence after it.
            last = back if text[back - 1].isspace() else place
            yield last
        start = last if stop < end and last > start + _WINDOW // 2 else stop


def _split(text: str, language: str) -> Iterator[Span]:
    masked = _QUOTE.sub(" ", text).replace("\n", " ")
    for start, end in pairwise([0, *_line_cuts(text), len(text)]):
        yield from pairwise([start, *_sentence_cuts(text, masked, start, end, language), end])


def split_sentences(document: Document, language: str = "en") -> tuple[str, list[Span]]:
    """The visible text and its sentences' spans. Every visible character is in exactly one."""
    texts, spans, offset = [], [], 0
    for cell in document.cells:
        for part in [cell] if isinstance(cell, str) else cell or [""]:
            text = visible(part)
            found = _split(text, language) if isinstance(cell, str) else [(0, len(text))]
            for span in found:
                start, end = trim(text, *span)
                while end - start > MAX_SENTENCE_CHARACTERS:
                    near = start + MAX_SENTENCE_CHARACTERS - 1
                    head, rest = cut(text, start, near + 1, near)
                    spans.append((offset + head[0], offset + head[1]))
                    start = rest[0]
                    while text[start].isspace():
                        start += 1
                if start < end:
                    spans.append((offset + start, offset + end))
            texts.append(text)
            offset += len(text) + 1
    return "\n".join(texts), spans
