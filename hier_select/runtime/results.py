"""Splits a model's outputs for a batch into one result for each document."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .engine import Engine
from .examples import Example
from .ragged import sigmoid
from .selection import NEAR_MISS, TopK, count_of, count_or_share
from .text.encoder import Encoded

SOFT_LISTED = 3  # How many sentences, or words, are listed when the pooling selects none.


class Result(NamedTuple):
    """The model's outputs for one document, which has S sentences."""

    example: Example
    encoded: Encoded
    logits: np.ndarray  # [labels]
    chosen: np.ndarray  # [S], true for the rationale's sentences
    weights: np.ndarray  # [S]
    scores: np.ndarray  # [S]
    votes: np.ndarray  # [S, labels]
    word_weights: np.ndarray | None  # [tokens]. An n-gram model has none.
    by_label: dict[int, np.ndarray]  # With per-label selection, each quoted label's weights.
    label_scores: np.ndarray | None  # [S, labels], with per-label selection
    near_misses: tuple[int, ...] = ()  # The labels of `by_label` that are not part of the answer.

    @property
    def answer_weights(self) -> dict[int, np.ndarray]:
        """`by_label` without the near misses."""
        return {label: own for label, own in self.by_label.items() if label not in self.near_misses}

    def sentences(self, mask: np.ndarray) -> list[str]:
        """The texts of the masked sentences, as a user would give them back."""
        return [self.encoded.text[slice(*self.encoded.spans[i])] for i in np.flatnonzero(mask)]


def _highest_scored(scores: np.ndarray, top_k: TopK) -> np.ndarray:
    """A mask of the sentences to list, for a model that selects none."""
    count = count_of(count_or_share(top_k or SOFT_LISTED), len(scores))
    return np.argsort(np.argsort(-scores, kind="stable")) < count


def _quoted_labels(logits: np.ndarray, votes: np.ndarray, weights: np.ndarray) -> list[int]:
    """The labels that have a sentence worth showing, with the likeliest first."""
    best = votes.max(axis=0, where=weights > 0, initial=-np.inf).astype(np.float64)
    order = np.argsort(-logits, kind="stable")
    return list(order[sigmoid(best[order]) >= NEAR_MISS].tolist())


def run_batch(
    engine: Engine, examples: Sequence[Example], encoded: Sequence[Encoded], top_k: TopK
) -> Iterator[Result]:
    """Runs the model on a batch, and yields each document's result."""
    info, output = engine.info, engine.run(encoded, top_k)
    selects = info.faithful or (top_k is None and info.selects_sentences)
    decisions = engine.task.decide(output.logits)
    sentence = token = 0
    for i, (example, document) in enumerate(zip(examples, encoded, strict=True)):
        # This leaves out the dummy sentence of an empty document.
        rows = slice(sentence, sentence + len(document.spans))
        logits = output.logits[i]
        weights, scores = output.sentence_weights[rows], output.sentence_scores[rows]
        by_label, label_scores, near_misses = {}, None, []
        if info.per_label:
            label_scores = scores
            predicted = np.flatnonzero(decisions[i]).tolist() or [int(logits.argmax())]
            if info.label_rule:
                quoted = _quoted_labels(logits, output.votes[rows], weights)
                near_misses = [label for label in quoted if label not in predicted]
            by_label = {label: weights[:, label] for label in predicted + near_misses}
            weights, scores = weights[:, list(by_label)].mean(1), scores[:, predicted].max(1)
        words = output.word_weights
        yield Result(
            example,
            document,
            logits,
            chosen=weights > 0 if selects else _highest_scored(scores, top_k),
            weights=weights,
            scores=scores,
            votes=output.votes[rows],
            word_weights=None if words is None else words[token : token + len(document.ids)],
            by_label=by_label,
            label_scores=label_scores,
            near_misses=tuple(near_misses),
        )
        sentence += len(document.lengths)
        token += len(document.ids)
