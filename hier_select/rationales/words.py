"""From token weights to each sentence's heaviest whole words, for many sentences at once."""

from typing import Any, NamedTuple

import numpy as np

from ..documents.encoding import TextEncoder


class Words(NamedTuple):
    """The words of several sentences, in text order. Offsets are into each word's sentence."""

    sentences: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    values: np.ndarray  # the sum over the word's tokens


def whole_words(encoder: TextEncoder, sentences: list[str], values: list[np.ndarray]) -> Words:
    """`values` has a number for each token of each sentence, without the special tokens."""
    spans = encoder.token_words(sentences)
    owners = np.repeat(np.arange(len(sentences)), [len(tokens) for tokens in values])
    in_word = spans[:, 0] < spans[:, 1]
    _, first_token, word = np.unique(spans[in_word, 0], return_index=True, return_inverse=True)
    totals = np.bincount(word, np.concatenate(values)[in_word])
    spans, owners = spans[in_word][first_token], owners[in_word][first_token]
    widths = np.array([len(sentence) + 1 for sentence in sentences])
    starts, ends = spans.T - (widths.cumsum() - widths)[owners]
    return Words(owners, starts, ends, totals)


def shares_of_votes(words: Words, either_sign: bool) -> np.ndarray:
    """Each word's share of all that its sentence's words say for the label."""
    sizes = np.abs(words.values) if either_sign else words.values.clip(min=0)
    return np.asarray(sizes / np.bincount(words.sentences, sizes)[words.sentences].clip(min=1e-12))


def heaviest(sentences: np.ndarray, weights: np.ndarray, most: int | None) -> np.ndarray:
    """The numbers of each sentence's `most` heaviest words that have a weight, in text order."""
    order = np.lexsort((-weights, sentences))
    rank = np.arange(len(order)) - sentences.searchsorted(sentences)
    kept = np.sort(order if most is None else order[rank < most])
    return np.asarray(kept[weights[kept] > 0])


def standing_out(words: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The words worth highlighting: beside one that takes all the weight, the rest are noise."""
    heaviest = max((word["weight"] for word in words), default=0)
    return [word for word in words if word["weight"] >= heaviest / 4]
