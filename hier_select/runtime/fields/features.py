"""A document's candidates for a field, and the features by which they are scored.

A few general features, such as how near the question's words are, have default weights: they are
the prior. The words around a candidate are hashed, and get their weights from filled rows.
"""

import unicodedata
import zlib
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from ..ragged import owners_of, places_of
from ..text.normalise import Span
from ..text.options import TextOptions
from ..text.sentences import Document, hidden_spans, split_sentences
from .base import FieldType, Mention, fold, readable, words_of
from .language import STOP_WORDS
from .spec import FieldSpec

_SPACE, _LETTER, _DIGIT, _SINGLE = range(4)
_QUOTES = str.maketrans("“”„«»‘’", '"""""\'\'')
_STEM_LETTERS = 5
_MIX = np.uint64(0x9E3779B97F4A7C15)
_NEAR, _WIDE = 8, 30  # tokens on each side
_TRAITS = ("doubtful", "legal form", "form inside", "form follows", "joined", "two lines",
           "two sentences", "cut left", "cut right", "one word", "ordinary words", "district",
           "alias", "short name")  # fmt: skip
GENERAL = ("bias", "question near", "question wide", "question in sentence", "question missing",
           "question behind best", "first", "rank", "position", "repeats", "mentions",
           *_TRAITS)  # fmt: skip


@lru_cache(maxsize=65_536)
def _character(code: int) -> tuple[int, int]:
    """A character's kind, and its code without case or accent. All digits share one."""
    character = chr(code)
    if character.isspace() or character == "_":
        return _SPACE, 0
    if character.isdigit():
        return _DIGIT, 0
    # Chinese and Japanese have no spaces, so each of their characters is a token.
    if unicodedata.category(character)[0] in "LM" and not 0x3040 <= code <= 0x9FFF:
        return _LETTER, ord((fold(character) or character)[0])
    return _SINGLE, ord(character.translate(_QUOTES))


def tokenise(text: str) -> tuple[np.ndarray, np.ndarray]:
    """Each token's id and offset. Words that start alike share an id, and so do all numbers."""
    codes = np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)
    present = np.flatnonzero(np.bincount(codes))
    table = np.zeros((2, codes.max(initial=0) + 1), np.int32)
    table[:, present] = np.array(list(map(_character, present.tolist()))).reshape(-1, 2).T
    kinds, letters = table[0].take(codes), table[1].take(codes)
    edges = np.flatnonzero((np.diff(kinds, prepend=_SPACE) != 0) | (kinds == _SINGLE))
    is_token = kinds[edges] != _SPACE
    starts, lengths = edges[is_token], np.diff(edges, append=len(codes))[is_token]
    ids = np.ones(len(starts), np.uint64)
    for place in range(_STEM_LETTERS):
        own = letters.take(starts + place, mode="clip") * (place < lengths)
        ids = (ids + own.astype(np.uint64)) * _MIX
    return ids >> np.uint64(32), starts


@lru_cache(maxsize=10_000)
def _trait_id(trait: str) -> int:
    return zlib.crc32(trait.encode())


@lru_cache(maxsize=1000)
def question_ids(question: str) -> np.ndarray:
    """The ids of the question's words, but for those such as "what" and "the"."""
    words = (word for word in words_of(question.lower()) if word not in STOP_WORDS and word != "s")
    return np.unique(tokenise(" ".join(words))[0])


class Passage:
    """A document, split once for all its fields."""

    def __init__(self, document: Document, options: TextOptions) -> None:
        self.document, self.options, self.text = document, options, document.text
        escapes = options.backslash_escapes and document.may_have_escapes
        hidden = hidden_spans(document, options.ignore)
        edges = [0, *chain.from_iterable(hidden), len(self.text)]
        pieces = enumerate(self.text[start:end] for start, end in pairwise(edges))
        # What `data.ignore` hides is blank here, at the same offsets.
        self.shown = "".join(" " * len(piece) if n % 2 else piece for n, piece in pieces)
        self.readable = readable(self.shown, escapes)
        self._mentions: dict[FieldType, list[Mention]] = {}

    @cached_property
    def sentences(self) -> np.ndarray:
        """Their spans in the text as given: [sentences, 2]."""
        mapped, spans = split_sentences(self.document, self.options)
        spans = [mapped.original_span(*span) for span in spans] or [(0, len(self.text))]
        return np.array(spans)

    def sentence_around(self, start: int, end: int) -> Span:
        """The sentences that a span of the text as given touches."""
        numbers = self.sentences[:, 0].searchsorted([start, end - 1], "right") - 1
        first, last = self.sentences[numbers.clip(0)].tolist()
        return min(first[0], start), max(last[1], end)

    @cached_property
    def tokens(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each token's id, its offset in `readable`, and its sentence's number."""
        ids, starts = tokenise(self.readable.text)
        origins = self.readable.origins
        original = starts if origins is None else origins[starts, 0]
        return ids, starts, self.sentences[:, 0].searchsorted(original, "right")

    def mentions(self, kind: FieldType) -> list[Mention]:
        if kind not in self._mentions:
            self._mentions[kind] = kind.find(self.readable.text)
        return self._mentions[kind]


class Candidates(NamedTuple):
    """A document's mentions of one type, with their features."""

    mentions: list[Mention]  # Their offsets are in the text as given.
    values: np.ndarray  # Each mention's value, numbered in order of appearance.
    general: np.ndarray  # [mentions, GENERAL]
    owners: np.ndarray  # For each hashed feature: its mention,
    keys: np.ndarray  # its hash,
    amounts: np.ndarray  # and its value.


def _question_features(
    passage: Passage, question: np.ndarray, firsts: np.ndarray, ends: np.ndarray
) -> list[np.ndarray]:
    """How much of the question is around each mention. Words that are rare here count more."""
    ids, _, sentence_of = passage.tokens
    near, wide, inside = np.zeros((3, len(firsts)))
    count, total = len(passage.sentences), 0.0
    for word in question:
        places = np.flatnonzero(ids == word)
        if not len(places):
            continue
        holders = np.unique(sentence_of[places])
        weight = np.log((count + 20) / len(holders))
        padded = np.concatenate([[-(10**9)], places, [10**9]])
        before, after = padded[places.searchsorted(firsts)], padded[places.searchsorted(ends) + 1]
        gaps = np.minimum(firsts - before - 1, after - ends)
        near += weight * np.exp(-gaps / 6)
        wide += weight * np.exp(-gaps / 30)
        inside += weight * np.isin(sentence_of[firsts], holders)
        total += weight
    scale = 1 / np.sqrt(4 * total + 1)  # A long question has more words that match by chance.
    missing = 1 - wide / max(total, 1e-9)
    return [near * scale, wide * scale, inside * scale, missing, (wide.max() - wide) * scale]


def _hashed(
    passage: Passage, mentions: list[Mention], firsts: np.ndarray, ends: np.ndarray, is_name: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The words around and in each mention, and its traits, as (owners, keys, amounts).

    Words that are further away have smaller amounts, so the L2 penalty holds them back more.
    """
    ids, _, sentence_of = passage.tokens
    rows, blocks = np.arange(len(mentions), dtype=np.int32), []

    def add(owners: np.ndarray, keys: np.ndarray, slot: int, amount: float) -> None:
        keys = ((keys + np.uint64(slot << 40)) * _MIX >> np.uint64(32)).astype(np.uint32)
        blocks.append((owners, keys, np.full(len(keys), amount, np.float32)))

    def add_bag(keys: np.ndarray, slot: int, amount: float) -> None:
        """Each row's distinct keys count once."""
        keys = np.sort(keys, axis=1)
        new = np.diff(keys, axis=1, prepend=np.uint64(0)) != 0
        add(np.nonzero(new)[0].astype(np.int32), keys[new], slot, amount)

    padded = np.pad(ids, _WIDE)
    steps = np.arange(_WIDE)
    sides = firsts[:, None] - 1 - steps + _WIDE, ends[:, None] + steps + _WIDE
    for side, places in enumerate(sides):
        words = padded[places[:, :_NEAR]]
        pairs = words[:, 1:] * _MIX + words[:, :-1]
        add(rows, words[:, 0], side, 1)
        add(rows, words[:, 1], 2 + side, 0.7)
        add(rows, pairs[:, 0], 4 + side, 0.7)
        add_bag(words, 6 + side, 0.6)
        if not is_name:  # Names are too many, and their nearest words say most.
            add_bag(pairs, 8 + side, 0.5)
    if not is_name:
        both = np.hstack(sides)
        add_bag(padded[both], 10, 0.3)
        same = np.pad(sentence_of, _WIDE)[both] == sentence_of[firsts, None]
        add_bag(padded[both] * same, 11, 0.3)
    else:
        add(owners_of(ends - firsts), ids[places_of(firsts, ends - firsts)], 12, 0.7)
        add(rows, ids[ends - 1], 13, 0.7)
    traits = np.array([_trait_id(t) for m in mentions for t in m.traits], np.uint64)
    add(owners_of(np.array([len(m.traits) for m in mentions])), traits, 14, 1)
    for slot, numbers in enumerate((rows, firsts, len(ids) - ends), 15):
        add(rows, np.log2(numbers + 1).astype(np.uint64), slot, 0.7)
    owners, keys, amounts = map(np.concatenate, zip(*blocks, strict=True))
    return owners, keys, amounts


def candidates_of(passage: Passage, spec: FieldSpec, kind: FieldType) -> Candidates:
    """Find a field's mentions in a document, and compute their features."""
    mentions = passage.mentions(kind)
    if not mentions:
        none, general = np.zeros(0, np.int32), np.zeros((0, len(GENERAL)), np.float32)
        return Candidates([], none, general, none, none.astype(np.uint32), none.astype(np.float32))
    _, starts, _ = passage.tokens
    firsts = (starts.searchsorted([m.start for m in mentions], "right") - 1).clip(0)
    ends = starts.searchsorted([m.end for m in mentions])
    numbers: dict[str, int] = {}
    values = np.array([numbers.setdefault(m.value.key, len(numbers)) for m in mentions], np.int32)
    traits = np.array([[trait in m.traits for trait in _TRAITS] for m in mentions])
    # A doubtful mention does not push the others down the order.
    is_sound = traits[:, 1] if spec.type == "name" else ~traits[:, 0]
    ranks = np.cumsum(is_sound) - is_sound
    columns = [
        np.ones(len(mentions)),
        *_question_features(passage, question_ids(spec.asks), firsts, ends),
        ranks == 0,
        np.log1p(ranks),
        np.log1p(firsts / 100),
        np.log(np.bincount(values))[values],
        np.full(len(mentions), np.log(len(mentions))),
    ]
    general = np.column_stack([*columns, traits]).astype(np.float32)
    hashed = _hashed(passage, mentions, firsts, ends, spec.type == "name")
    if passage.readable.origins is not None:
        span = passage.readable.original_span
        mentions = [Mention(*span(m.start, m.end), m.value, m.traits) for m in mentions]
    return Candidates(mentions, values, general, *hashed)
