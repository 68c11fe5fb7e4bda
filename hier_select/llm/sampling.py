"""Chooses the rows of `--rows N`, in rounds that learn from the answers so far.

The first rows cover the collection's kinds of document. After that each label takes turns to offer
the rows about which a word SVM is least sure, which finds rare classes far sooner than chance.
"""

import heapq
import zlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from ..data.tasks.multi_label import MultiLabel
from ..evaluation.baselines import svm_scores, word_counts
from ..runtime.examples import Example
from ..runtime.text.sentences import Document
from .questionnaire import Questionnaire
from .shortlist import take_turns

POOL_DOCUMENTS = 2000  # Or four times the rows wanted. Coverage takes the square of this in memory.
TOPICS = 50  # Dimensions of the latent semantic analysis in which documents are compared.
FIRST_ROUND, ROWS_PER_LABEL = 20, 3  # The first round is the larger of the two.
SMALLEST_ROUND, ROUND_GROWTH = 10, 0.25
NOISE = 0.1  # Added to the margins, since the very least sure rows alone mislead a model.


def pool_of(examples: Sequence[Example], wanted: int) -> list[int]:
    """The positions of the rows to choose from: distinct ones that no person has labelled.

    Labelled rows and copies are added only if the others are too few. A large collection is sampled
    by a hash of the text, so the pool hardly changes when documents are added.
    """
    seen: set[tuple[object, str | None]] = set()
    ranked = []
    for place, row in enumerate(examples):
        content, text = (row.document.key, row.document.query), row.document.text
        is_spare = row.label is not None or bool(row.cells)
        tier = 3 if not text.strip() else 2 if content in seen else int(is_spare)
        ranked.append((tier, zlib.crc32(text.encode(errors="replace")), place))
        seen.add(content)
    ranked.sort()
    sample = ranked[: max(POOL_DOCUMENTS, 4 * wanted)]
    best = sum(tier == sample[0][0] for tier, _, _ in sample)
    return [place for _, _, place in ranked[: max(best, wanted)]]


def _covering(vectors: np.ndarray) -> Iterator[int]:
    """Yield the rows so that each most improves every row's likeness to its nearest chosen one.

    This is greedy facility location. A row's gain can only fall, so few need computing again.
    """
    likeness, nearest = vectors @ vectors.T, np.zeros(len(vectors), vectors.dtype)
    queue = [(-np.inf, row) for row in range(len(vectors))]
    while queue:
        _, row = heapq.heappop(queue)
        loss = -float((likeness[row] - nearest).clip(0).sum())
        if queue and loss > queue[0][0]:
            heapq.heappush(queue, (loss, row))
        else:
            nearest = np.maximum(nearest, likeness[row])
            yield row


class RowSampler:
    """Offers rows by their places in `pool`. The same answers always lead to the same rows."""

    def __init__(self, pool: Sequence[Example], asked: Questionnaire) -> None:
        self.asked = asked
        by_document: dict[object, list[int]] = {}
        for place, row in enumerate(pool):
            by_document.setdefault(row.document.key, []).append(place)
        self.groups = list(by_document.values())  # A document's questions are asked together.
        names = [] if asked.has_questions else [f"{n} {asked.descriptions[n]}" for n in asked.names]
        texts = [*(pool[group[0]].document.text for group in self.groups), *names]
        self.counts = word_counts(Example(0, Document([text])) for text in texts)[0]
        self._order = (place for own in self._documents() for place in self.groups[own])

    def _documents(self) -> Iterator[int]:
        """The best match for each label's name, and then the documents that cover the rest."""
        count = len(self.groups)
        if self.counts is not None:
            weights = TfidfTransformer(sublinear_tf=True).fit_transform(self.counts)
            vectors = weights[: min(count, POOL_DOCUMENTS)]
            for matches in (weights[count:] @ vectors.T).toarray():
                yield from [int(matches.argmax())] * bool(matches.any())
            left, sizes, _ = randomized_svd(vectors, TOPICS, n_iter=2, random_state=0)
            # The first dimension is what all documents share.
            if len(sizes) > 2:
                yield from _covering(normalize((left * sizes)[:, 1:]))
        yield from range(count)

    def _doubtful(self, marks: np.ndarray, known: list[int], free: list[int]) -> list[int]:
        """The `free` documents, with those first that lie nearest some label's boundary."""
        assert self.counts is not None
        task = MultiLabel(list(range(marks.shape[1])))
        margins = svm_scores(task, self.counts[known], marks, self.counts[free])
        noise = NOISE * np.random.default_rng(len(known)).random(margins.shape)
        return [free[row] for row in take_turns(-abs(margins) - noise, np.ones(len(free)))]

    def next_round(self, given: Mapping[int, Sequence[str] | None], left: int) -> list[int]:
        """At most `left` new rows. `given` has each earlier row's labels, or None if it failed."""
        names, size = self.asked.names, left
        learns = bool(names) and not self.asked.has_questions and self.counts is not None
        first_round = max(FIRST_ROUND, ROWS_PER_LABEL * len(names))
        if learns:
            size = max(first_round - len(given), SMALLEST_ROUND, int(ROUND_GROWTH * len(given)))
            size = min(size, left)
        chosen: dict[int, None] = {}
        firsts = [group[0] for group in self.groups]
        known = [own for own, place in enumerate(firsts) if given.get(place) is not None]
        free = [own for own, place in enumerate(firsts) if place not in given]
        if learns and len(given) >= first_round and known and free:
            marks = np.array([[n in (given[firsts[own]] or ()) for n in names] for own in known])
            varies = marks.any(axis=0) & ~marks.all(axis=0)
            if varies.any():  # While a label has no example, half of a round looks for one.
                doubtful = self._doubtful(marks[:, varies].astype(int), known, free)
                share = size if marks.any(axis=0).all() else size // 2
                chosen = dict.fromkeys(firsts[own] for own in doubtful[:share])
        while len(chosen) < size and (place := next(self._order, None)) is not None:
            if place not in given:
                chosen[place] = None
        return list(chosen)
