"""The page's texts. Each is stored once, however many questions are asked of it."""

from dataclasses import dataclass

import numpy as np

from .cards import Record, entries_of

VOTE_CHARACTERS = 15  # about what one sentence's vote takes in the page


@dataclass
class Text:
    text: str  # as the model read it
    spans: list[tuple[int, int]]  # its sentences
    patches: list[tuple[int, str]]  # what to write at which offset, to get the user's text back


def sentence_spans(record: Record) -> dict[int, tuple[int, int]]:
    return {entry["index"]: (entry["start"], entry["end"]) for entry in entries_of(record)}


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
        self._numbers: dict[tuple[str, tuple[tuple[int, int], ...]], int] = {}

    def add(self, record: Record) -> int:
        """The place of the record's text in `stored`."""
        original = record.example.document.text
        spans = list(sentence_spans(record).values())
        key = (original, tuple(spans))  # A list of sentences may be cut unlike the same string.
        if key in self._numbers:
            self.characters += VOTE_CHARACTERS * len(spans)  # Each question has votes of its own.
        else:
            self._numbers[key] = len(self.stored)
            self.stored.append(Text(record.text, spans, _patches(record.text, original)))
            self.characters += len(original)
        return self._numbers[key]
