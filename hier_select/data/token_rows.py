"""Tokenised rows with their targets and evidence marks, for training and for scoring."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..runtime.engine import Engine
from ..runtime.examples import Example, batches, example_batches
from ..runtime.ragged import places_of, starts_of
from ..runtime.text.encoder import Encoded, TextEncoder
from ..utils.processes import forked_map, training_workers
from .corpus import Corpus
from .marks import GOLD, label_marks, sentence_marks, top_hits
from .tasks import Task

_CHARACTERS_PER_TOKEN = 4  # A typical figure, which converts the limit on a batch's size.


class TokenRow(NamedTuple):
    """One tokenised row, with its target and its sentences' gold marks."""

    ids: np.ndarray
    lengths: list[int]  # Each sentence's token count.
    query: np.ndarray | None
    marks: np.ndarray  # [sentences], or [sentences, labels] for evidence by label
    target: np.ndarray

    def keeping(self, sentences: np.ndarray) -> "TokenRow":
        """The row with only the sentences that have these numbers."""
        lengths = np.array(self.lengths)
        ids = self.ids[places_of(starts_of(lengths)[sentences], lengths[sentences])]
        marks = self.marks[sentences]
        return self._replace(ids=ids, lengths=lengths[sentences].tolist(), marks=marks)


def encoded_rows(rows: Corpus, encoder: TextEncoder) -> Iterator[tuple[Example, Encoded]]:
    def encode(batch: list[Example]) -> list[tuple[Example, Encoded]]:
        return list(zip(batch, encoder.encode([row.document for row in batch]), strict=True))

    for pairs in forked_map(encode, example_batches(rows), training_workers()):
        yield from pairs


def token_rows(
    rows: Corpus, task: Task, encoder: TextEncoder, per_label: bool = False
) -> Iterator[TokenRow]:
    """A model that selects `per_label` gets marks by label, if the evidence was given so."""
    by_label = per_label and rows.has_gold_by_label()
    targets = task.encode(rows.labels, rows.ids)
    for (example, document), target in zip(encoded_rows(rows, encoder), targets, strict=True):
        if by_label:
            marks = label_marks(example, document, task.values, target)
        else:
            marks = sentence_marks(document, example.gold)
        yield TokenRow(document.ids, document.lengths, document.query, marks, target)


def token_batches(rows: Iterable[TokenRow]) -> Iterator[list[TokenRow]]:
    return batches(rows, lambda row: _CHARACTERS_PER_TOKEN * len(row.ids))


def logits_and_precision(
    engine: Engine, rows: Iterable[TokenRow]
) -> tuple[np.ndarray, float | None]:
    """The rows' logits and, if any row has gold, how often the top sentence is gold."""
    logits, hits = [], []
    for batch in token_batches(rows):
        output, marks = engine.run(batch), np.concatenate([row.marks for row in batch])
        logits.append(output.logits)
        if GOLD in marks:
            scores = output.sentence_scores.reshape(len(marks), -1)
            if marks.ndim == 1:  # The gold belongs to no one label, so any label's score counts.
                scores = scores.max(axis=1)
            hits.append(top_hits(scores, marks, np.array([len(row.lengths) for row in batch])))
    return np.concatenate(logits), float(np.concatenate(hits).mean()) if hits else None
