"""A label's name as a hint of where its evidence lies: "Audit Rights" points to "auditors".

Labels alone say little about that when a document has hundreds of sentences. The hint only steers
which sentences training learns from, so a name that misleads earns no weight.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .lookup import Subwords, word_ids

_STEM_LETTERS = 5
_NAME_WORD = re.compile(r"[^\W\d_]{4,}")  # Shorter words are mostly function words or codes.
_STRENGTH = 6.0  # of a typical hint, in standard deviations of the sentences' votes


def words_like(
    names: Sequence[str], vocabulary: dict[str, int], subwords: Subwords | None
) -> list[np.ndarray]:
    """For each name, the ids of the words that start as one of its own words does."""
    by_stem = defaultdict(list)
    for word, number in vocabulary.items():
        by_stem[word.lstrip("▁Ġ").lower()[:_STEM_LETTERS]].append(number)
    unwrapped = subwords and subwords._replace(before=0, after=0)
    found = []
    for name in names:
        stems = {word[:_STEM_LETTERS] for word in _NAME_WORD.findall(name.lower())}
        ids = np.array(sorted(number for stem in stems for number in by_stem[stem]), np.int64)
        found.append(word_ids(ids, [len(ids)], unwrapped))
    return found


def name_echoes(
    sentences: sparse.csr_array, keys: np.ndarray, scales: np.ndarray, words: list[np.ndarray]
) -> sparse.csc_array:
    """[sentences, labels]: how strongly each sentence echoes each label's `words`."""
    ids = np.concatenate(words)
    labels = np.repeat(np.arange(len(words)), [len(own) for own in words])
    columns = keys.searchsorted(ids).clip(max=len(keys) - 1)
    values = np.where(keys[columns] == ids, scales[columns], 0)
    weights = sparse.csr_array((values, (columns, labels)), (len(keys), len(words)))
    return sparse.csc_array(sentences @ weights)


def with_hint(votes: np.ndarray, echoes: sparse.csc_array, label: int) -> np.ndarray:
    """The sentences' votes for a label, raised where they echo its name."""
    hint = echoes[:, [label]].toarray()[:, 0]
    if not hint.any():
        return votes
    typical = np.sqrt(np.square(hint[hint > 0]).mean())
    return votes + _STRENGTH * votes.std() * hint / typical
