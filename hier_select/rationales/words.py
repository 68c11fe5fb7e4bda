"""From token weights to each sentence's heaviest whole words, for many sentences at once."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..documents.tokenizer import HierSelectTokenizer


def heaviest_words(
    tokenizer: HierSelectTokenizer,
    sentences: list[str],
    weights: list[np.ndarray],
    most: int | None,
) -> Iterator[tuple[int, int, int, float]]:
    """(sentence, start, end, weight) in text order. `weights` leaves out the special tokens."""
    if not sentences:
        return
    spans = tokenizer.token_words(sentences)
    owners = np.repeat(np.arange(len(sentences)), list(map(len, weights)))
    flat = np.concatenate(weights)
    real = (spans[:, 0] < spans[:, 1]) & (flat > 0)
    _, first, word = np.unique(spans[real, 0], return_index=True, return_inverse=True)
    totals, spans, owners = np.bincount(word, flat[real]), spans[real][first], owners[real][first]
    order = np.lexsort((-totals, owners))
    rank = np.arange(len(order)) - owners.searchsorted(owners)
    kept = np.sort(order if most is None else order[rank < most])
    widths = np.array(list(map(len, sentences))) + 1
    starts, ends = spans[kept].T - (widths.cumsum() - widths)[owners[kept]]
    yield from zip(
        *(part.tolist() for part in (owners[kept], starts, ends, totals[kept])), strict=True
    )


def standing_out(words: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The words worth highlighting: beside one that takes all the weight, the rest are noise."""
    heaviest = max((word["weight"] for word in words), default=0)
    return [word for word in words if word["weight"] >= heaviest / 4]
