"""Sums token weights into whole words, and finds each sentence's most important words."""

from typing import Any, NamedTuple

import numpy as np

from .selection import best_rows
from .text.encoder import TextEncoder


class WordValues(NamedTuple):
    """The words of several sentences, in text order. Offsets are into each word's sentence."""

    sentences: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    values: np.ndarray  # The sum over the word's tokens.


def whole_words(encoder: TextEncoder, sentences: list[str], values: np.ndarray) -> WordValues:
    """Sums the `values` of the sentences' tokens by word. Special tokens have no value."""
    numbers, *words = encoder.token_words(sentences)
    totals = np.bincount(numbers + 1, values, len(words[0]) + 1)[1:]
    return WordValues(words[0], words[1], words[2], totals)


def shares_of_votes(words: WordValues, either_sign: bool) -> np.ndarray:
    """Each word's share of its sentence's positive votes or, with `either_sign`, of all votes."""
    sizes = np.abs(words.values) if either_sign else words.values.clip(min=0)
    return np.asarray(sizes / np.bincount(words.sentences, sizes)[words.sentences].clip(min=1e-12))


def heaviest(sentences: np.ndarray, weights: np.ndarray, most: int | None) -> np.ndarray:
    """The numbers of each sentence's `most` heaviest words that have a weight, in text order."""
    kept = np.flatnonzero(weights > 0)
    if most is None or not len(kept):
        return kept
    lengths = np.bincount(sentences[kept])
    lengths = lengths[lengths > 0]
    return np.asarray(kept[best_rows(weights[kept], lengths, np.minimum(lengths, most))])


def highlighted_words(words: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The words to highlight: those with at least a quarter of the largest weight."""
    heaviest = max((word["weight"] for word in words), default=0)
    return [word for word in words if word["weight"] >= heaviest / 4]
