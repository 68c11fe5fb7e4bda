"""The page's texts. Each is stored once, however many questions are asked of it."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from ..predictions import DocumentRow
from .cards import entries_of

VOTE_CHARACTERS = 15  # The approximate size of one sentence's vote in the page's JSON.


@dataclass
class Text:
    text: str  # As the model read it.
    spans: list[tuple[int, int]]  # Its sentences.
    patches: list[tuple[int, str]]  # The replacements, by offset, that restore the user's text.
    page_starts: tuple[int, ...]
    fragments: dict[int, str]  # By sentence number.


def _code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype=np.uint32)


def _patches(read: str, original: str) -> list[tuple[int, str]]:
    """The runs in which two texts of one length differ, such as a `<br />` read as newlines."""
    if read == original:
        return []
    differs = _code_points(read) != _code_points(original)
    edges = np.flatnonzero(np.diff(differs, prepend=False, append=False))
    return [(start, original[start:end]) for start, end in edges.reshape(-1, 2).tolist()]


class Texts:
    def __init__(self) -> None:
        self.stored: list[Text] = []
        self.characters = 0
        self._numbers: dict[Hashable, int] = {}

    def add(self, record: DocumentRow) -> int:
        """The index of the record's text in `stored`."""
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
            self.stored.append(Text(record.text, spans, patches, page_starts, fragments))
            self.characters += len(original)
        return self._numbers[key]
