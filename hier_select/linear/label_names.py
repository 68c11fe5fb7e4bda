"""Finds the words that resemble a label's name: "Audit Rights" points to "auditors".

They hint at where the evidence is, which labels alone hardly say in a long document. The hint
changes only which sentences training learns from, and search.py drops one that does harm.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..runtime.ngrams import Subwords
from .features import token_keys

_STEM_LETTERS = 5
_NAME_WORD = re.compile(r"[^\W\d_]{4,}")  # Shorter words are mostly function words or codes.
HINT_STRENGTH = 6.0  # The size of a typical hint, in standard deviations of the votes.


def words_like(
    names: Sequence[str], vocabulary: dict[str, int], subwords: Subwords | None
) -> list[np.ndarray]:
    """Return, for each name, the ids of the words that start as one of its own words does."""
    by_stem = defaultdict(list)
    for word, number in vocabulary.items():
        by_stem[word.lstrip("▁Ġ").lower()[:_STEM_LETTERS]].append(number)
    found = []
    for name in names:
        stems = {word[:_STEM_LETTERS] for word in _NAME_WORD.findall(name.lower())}
        ids = sorted(number for stem in stems for number in by_stem[stem])
        found.append(token_keys(ids, subwords))
    return found


def name_weights(keys: np.ndarray, scales: np.ndarray, words: list[np.ndarray]) -> sparse.csr_array:
    """The scale of each of a label's `words`, and 0 for other n-grams: [n-grams, labels]."""
    ids = np.concatenate(words)
    labels = np.repeat(np.arange(len(words)), [len(own) for own in words])
    columns = keys.searchsorted(ids).clip(max=len(keys) - 1)
    values = np.where(keys[columns] == ids, scales[columns], 0)
    return sparse.csr_array((values, (columns, labels)), (len(keys), len(words)))


def with_hint(votes: np.ndarray, similarity: sparse.csc_array, label: int) -> np.ndarray:
    """Return the sentences' votes for a label, raised where they resemble its name."""
    hint = similarity[:, [label]].toarray()[:, 0]
    if not hint.any():
        return votes
    typical = np.sqrt(np.square(hint[hint > 0]).mean())
    return votes + HINT_STRENGTH * votes.std() * hint / typical
