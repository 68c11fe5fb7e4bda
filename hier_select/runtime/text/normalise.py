"""Text normalisation that remembers where each character came from.

`normalise` is for word vocabularies: the same words give the same tokens however they were typed.
`repair` is for pretrained tokenizers, which have a normalisation of their own.
"""

import html
import re
import unicodedata
from collections.abc import Callable, Container, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import regex

Span = tuple[int, int]

TEXT_RULES = 3  # The version that new models get. old_rules.py has the earlier ones.
_SHORTEST_COMPOUND_PART = 3  # letters

_IGNORABLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_NOT_ASCII = re.compile(r"([^\x00-\x7f])")
_GRAPHEME = regex.compile(r"\X")
_ENTITY = regex.compile(r"&(?:#\d{1,7}|#x[0-9a-f]{1,6}|[a-z]{2,30}\d{0,2});")
_ENTITY_IN_ANY_CASE = regex.compile(_ENTITY.pattern, regex.IGNORECASE | regex.ASCII)
# Latin ligatures, soft hyphens and zero-width spaces. Joiners stay, as Persian spells with them.
_TYPESETTING = regex.compile("[\ufb00-\ufb06\u00ad\u200b\u2060\ufeff]")
# Case folding turns the Turkish capital İ into an i with a second dot.
_DOTTED_I = regex.compile("i\u0307")
# NFKC writes the acute accent, which people also type for an apostrophe, as a space and a mark.
_ACUTE = regex.compile(" \u0301")
_APOSTROPHES = "’‘ʼ`"
_LINE_BREAK = r"[ \t]*+\r?\n[ \t]*+"
_WORD_PART = r"[\p{L}\p{M}]{1,40}"
# This runs before the other ignorable characters are removed, so it has to skip them.
_SKIPPED = r"\p{Default_Ignorable_Code_Point}{0,9}"
_LINE_END_SOFT_HYPHEN = regex.compile(
    rf"\u00ad(?<=[\p{{L}}\p{{M}}]{_SKIPPED}){_SKIPPED}{_LINE_BREAK}(?={_SKIPPED}\p{{L}})"
)
_HYPHEN_BEFORE_BREAK = re.compile(f"[-‐]{_LINE_BREAK}")  # A quick test for the next pattern.
_LINE_END_HYPHEN = regex.compile(
    rf"[-‐](?=\s)(?<=(?P<before>{_WORD_PART}).){_LINE_BREAK}(?=(?P<after>{_WORD_PART}))"
)


def _own_origins(length: int) -> np.ndarray:
    return np.arange(length, dtype=np.int32)[:, None] + np.array([0, 1], np.int32)


class MappedText(NamedTuple):
    """A changed text, with the span of the original text that each character came from."""

    text: str
    origins: np.ndarray | None = None  # [characters, 2], or None if no offset has changed.

    @classmethod
    def join(cls, parts: Sequence["MappedText"], original_lengths: Sequence[int]) -> "MappedText":
        """Joins the parts by newlines, as their original texts are joined."""
        if len(parts) == 1:
            return parts[0]
        text = "\n".join([part.text for part in parts])
        if all(part.origins is None for part in parts):
            return cls(text)
        origins, offset = [], 0
        for part, length in zip(parts, original_lengths, strict=True):
            origins += [part.all_origins() + offset, _own_origins(1) + offset + length]
            offset += length + 1
        return cls(text, np.concatenate(origins[:-1]))

    def all_origins(self) -> np.ndarray:
        return _own_origins(len(self.text)) if self.origins is None else self.origins

    def original_span(self, start: int, end: int) -> Span:
        """Where the span, which is not empty, lies in the original text."""
        if self.origins is None:
            return start, end
        return int(self.origins[start, 0]), int(self.origins[end - 1, 1])

    def can_cut(self, place: int) -> bool:
        """Whether `place` is between two original characters, and not inside a ligature's "fi"."""
        if self.origins is None or not 0 < place < len(self.text):
            return True
        return bool(self.origins[place - 1, 1] <= self.origins[place, 0])

    def replace(
        self, pattern: regex.Pattern[str], replacement: Callable[[regex.Match[str]], str]
    ) -> "MappedText":
        """Replaces the pattern's matches, like `pattern.sub`."""
        matches = ((match, replacement(match)) for match in pattern.finditer(self.text))
        return self.splice([(m.start(), m.end(), new) for m, new in matches if new != m[0]])

    def splice(self, changes: Sequence[tuple[int, int, str]]) -> "MappedText":
        """Puts a new text in each (start, end). Each new character comes from the whole span."""
        if not changes:
            return self
        old_origins, texts, origins, done = self.all_origins(), [], [], 0
        for start, end, new in changes:
            whole_match = np.full((len(new), 2), self.original_span(start, end), np.int32)
            texts += [self.text[done:start], new]
            origins += [old_origins[done:start], whole_match]
            done = end
        text = "".join([*texts, self.text[done:]])
        return MappedText(text, np.concatenate([*origins, old_origins[done:]]))


def _casefold(text: str) -> str:
    """Folds case. The Turkish dotless ı becomes i, since both have the capital I."""
    return text.casefold().replace("ı", "i")


@lru_cache(maxsize=65_536)
def _fold_character(character: str) -> str:
    """Unicode's NFKC_Casefold mapping."""
    for _ in range(2):  # NFKC can produce capitals, as in ™, and folding can undo NFKC.
        character = unicodedata.normalize("NFKC", _casefold(character))
    return _IGNORABLE.sub("", character)


def _fold(source: MappedText) -> MappedText:
    """Folds case and compatibility forms, and removes ignorable characters."""
    if source.text.isascii():
        return MappedText(source.text.lower(), source.origins)
    text = _casefold(source.text)
    is_folded = len(text) == len(source.text) and unicodedata.is_normalized("NFKC", text)
    if is_folded and not _IGNORABLE.search(text):
        return MappedText(text, source.origins)
    pieces = _NOT_ASCII.split(source.text)  # Runs of ASCII alternate with single other characters.
    pieces[::2] = runs = [run.lower() for run in pieces[::2]]
    pieces[1::2] = others = list(map(_fold_character, pieces[1::2]))
    sizes = np.ones(len(source.text), np.int64)
    sizes[np.cumsum([len(run) + 1 for run in runs])[:-1] - 1] = list(map(len, others))
    if (sizes == 1).all():
        return MappedText("".join(pieces), source.origins)
    return MappedText("".join(pieces), np.repeat(source.all_origins(), sizes, axis=0))


def _decode_entity(match: regex.Match[str]) -> str:
    character = html.unescape(match[0])
    return "".join(map(_fold_character, character)) if len(character) <= 2 else match[0]


def _join_soft_hyphens(source: MappedText) -> MappedText:
    return (
        source.replace(_LINE_END_SOFT_HYPHEN, lambda _: "") if "\u00ad" in source.text else source
    )


def _compose(source: MappedText) -> MappedText:
    if unicodedata.is_normalized("NFC", source.text):
        return source
    return source.replace(_GRAPHEME, lambda match: unicodedata.normalize("NFC", match[0]))


def _unify_marks(source: MappedText) -> MappedText:
    """Writes every kind of apostrophe as the plain one, and an i with one dot."""
    if "\u0307" in source.text or "\u0301" in source.text:
        source = source.replace(_DOTTED_I, lambda _: "i").replace(_ACUTE, lambda _: "'")
    for apostrophe in _APOSTROPHES:
        if apostrophe in source.text:
            source = MappedText(source.text.replace(apostrophe, "'"), source.origins)
    return source


def _join_hyphenated(source: MappedText, vocabulary: Container[str]) -> MappedText:
    """Joins words that are hyphenated at a line's end.

    Such a hyphen may also belong to a compound, as in "price-fixing". It stays if `vocabulary`
    has both parts and does not have the joined word.
    """

    def hyphen_if_compound(match: regex.Match[str]) -> str:
        parts = match["before"], match["after"]
        are_words = all(len(p) >= _SHORTEST_COMPOUND_PART and p in vocabulary for p in parts)
        return "-" if are_words and "".join(parts) not in vocabulary else ""

    if "\n" in source.text and _HYPHEN_BEFORE_BREAK.search(source.text):
        return source.replace(_LINE_END_HYPHEN, hyphen_if_compound)
    return source


def normalise(text: str | MappedText, vocabulary: Container[str] = ()) -> MappedText:
    """Applies NFKC_Casefold, decodes HTML entities, and joins words hyphenated at a line's end."""
    source = MappedText(text) if isinstance(text, str) else text
    given = source.text
    if given.isascii() and "&" not in given and "`" not in given and "\n" not in given:
        return MappedText(given.lower(), source.origins)  # The usual case, and the quickest.
    result = _fold(_join_soft_hyphens(source))
    if "&" in result.text:
        result = result.replace(_ENTITY, _decode_entity)
    if "`" in result.text or not result.text.isascii():
        result = _unify_marks(_compose(result))
    return _join_hyphenated(result, vocabulary)


def repair(source: MappedText) -> MappedText:
    """Undoes what typesetting and markup did to a text. Its case and its spelling stay."""

    def decoded(match: regex.Match[str]) -> str:
        character = html.unescape(match[0])
        return character if len(character) <= 2 else match[0]

    result = _join_soft_hyphens(source)
    if "&" in result.text:
        result = result.replace(_ENTITY_IN_ANY_CASE, decoded)
    if not result.text.isascii():
        result = _compose(result.replace(_TYPESETTING, lambda match: _fold_character(match[0])))
    return _join_hyphenated(result, ())
