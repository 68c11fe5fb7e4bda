"""What every field type does: find its mentions in a text, and understand a typed cell."""

import html
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import regex

from ..errors import InputError
from ..text.ignore import compile_pattern
from ..text.normalise import MappedText, Span
from ..text.sentences import visible

_ENTITY = regex.compile(r"&(?:#\d{1,7}|#x[0-9a-fA-F]{1,6}|[a-zA-Z]{2,30});")
_UNUSUAL = regex.compile(r"[\p{NFKC_QC=N}\p{DI}‐‑--\s™…]|\p{L}\p{M}+", regex.V1)
_BROKEN_WORD = regex.compile(r"[-\u00ad] *\n *(?=\p{Ll})(?<=\p{Ll}[-\u00ad]\s+)")
_LAST_HYPHEN = re.compile(r"- *\n")  # A quick test for the pattern above.
_STRAY_SPACE = regex.compile(r" (?=\.(?![.\d]| \.))(?<=\p{L} )")  # PDFs give "Inc ." for "Inc."
_IGNORABLE = regex.compile(r"\p{DI}")
_ACCENT = regex.compile("[\u0300-\u036f]")
_NOT_WORD = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
_WORD = re.compile(r"[^\W\d_]+")
_PATTERN_SECONDS = 10


class Value(NamedTuple):
    """A normalised value. Two spellings of one value, such as 1 year and 12 months, share a key."""

    text: str
    key: str


class Mention(NamedTuple):
    """A place where a text states a value. `traits` name its form, and become features."""

    start: int
    end: int
    value: Value
    traits: tuple[str, ...] = ()


def _usual(match: regex.Match[str]) -> str:
    if unicodedata.category(match[0][0]) == "No":  # A footnote's ¹ is no digit of a number.
        return " "
    return _IGNORABLE.sub("", unicodedata.normalize("NFKC", match[0])).replace("‐", "-")


def readable(text: str, backslash_escapes: bool = False) -> MappedText:
    """Undo ligatures, entities and hyphenation. Unlike a classifier's text, it keeps its case."""
    mapped = MappedText(text)
    if "&" in text:
        mapped = mapped.replace(_ENTITY, lambda match: html.unescape(match[0]))
    mapped = mapped._replace(text=visible(mapped.text, backslash_escapes))
    if "\u00ad" in text or _LAST_HYPHEN.search(mapped.text):
        mapped = mapped.replace(_BROKEN_WORD, lambda _: "")
    if " ." in text:
        mapped = mapped.replace(_STRAY_SPACE, lambda _: "")
    is_usual = mapped.text.isascii() or not _UNUSUAL.search("a" + "a".join(set(mapped.text)))
    return mapped if is_usual else mapped.replace(_UNUSUAL, _usual)


def lower(text: str) -> str:
    """Lower case, at the same offsets."""
    return text.replace("İ", "i").lower()


def fold(text: str) -> str:
    """Drop case, accents and punctuation."""
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return _NOT_WORD.sub(" ", text.casefold()).strip()


def one_of(words: Iterable[str]) -> str:
    """A regular expression that matches the longest of the words."""
    ordered = sorted(set(words), key=lambda word: (-len(word), word))
    return f"(?:{'|'.join(map(re.escape, ordered)) or '(?!)'})"


def word_spans(text: str, words: Iterable[str]) -> list[Span]:
    """Where the whole words are, in order. It is ten times as fast as a regular expression."""
    spans = []
    for word in words:
        start = text.find(word)
        while start >= 0:
            end = start + len(word)
            # A script without case may have no spaces either.
            if not (text[start - 1 : start].islower() or text[end : end + 1].islower()):
                spans.append((start, end))
            start = text.find(word, end)
    return sorted(spans)


@lru_cache(maxsize=2)  # Several types ask about the same document in turn.
def words_of(text: str) -> frozenset[str]:
    """The text's distinct words."""
    return frozenset(_WORD.findall(" ".join(set(text.split()))))


class FieldType(ABC):
    """Finds and normalises one type of value. Its texts have been through `readable`."""

    @abstractmethod
    def find(self, text: str) -> list[Mention]:
        """Every mention, in order. Mentions may overlap."""

    def parse(self, typed: str) -> Value | None:
        """The value that someone typed, or None if it is not of this type."""
        mentions = self.find(typed)
        return min(mentions, key=lambda m: (m.start, -m.end)).value if mentions else None

    def matches(self, cell: Value, found: Value) -> bool:
        """Whether `found` is what a cell means. A cell may say less, as 500 does for 500 EUR."""
        return cell.key == found.key

    def value_of(self, typed: str) -> Value:
        """Parse a text, and keep it as it was typed if it is not of this type."""
        text = " ".join(readable(typed).text.split())
        return self.parse(text) or Value(text, f"?{fold(text)}")


class Patterns(FieldType):
    """The matches of a user's regular expression."""

    def __init__(self, pattern: str) -> None:
        self.pattern = compile_pattern(pattern)

    def find(self, text: str) -> list[Mention]:
        try:
            matches = list(self.pattern.finditer(text, timeout=_PATTERN_SECONDS))
        except TimeoutError:
            raise InputError(
                f"The pattern {self.pattern.pattern!r} took over {_PATTERN_SECONDS} seconds on one "
                "document. Simplify its nested repeats."
            ) from None
        return [
            Mention(match.start(), match.end(), self._value(match[0]))
            for match in matches
            if fold(match[0])
        ]

    def _value(self, text: str) -> Value:
        return Value(" ".join(text.split()), fold(text).replace(" ", ""))

    def parse(self, typed: str) -> Value:
        return super().parse(typed) or self._value(typed)
