"""The model's outputs for a batch, cut into one reading for each document."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays.selection import count_of, count_or_share
from ..documents.data.columns import Example
from ..documents.encoding import Encoded
from ..documents.engines.base import Engine, TopK

SOFT_LISTED = 3  # sentences, and words in each, where the pooling selects none


class Reading(NamedTuple):
    """What the model made of one document. Arrays have a row for each of its S sentences."""

    example: Example
    encoded: Encoded
    logits: np.ndarray  # [labels]
    chosen: np.ndarray  # [S], true for the rationale
    weights: np.ndarray  # [S]
    scores: np.ndarray  # [S]
    votes: np.ndarray  # [S, labels]
    word_weights: np.ndarray | None  # [tokens]; an n-gram model has none
    by_label: dict[int, np.ndarray]  # with per-label selection, each predicted label's weights
    label_scores: np.ndarray | None  # [S, labels], with per-label selection

    def sentences(self, mask: np.ndarray) -> list[str]:
        """The masked sentences' texts, as a user would give them back."""
        return [self.encoded.text[slice(*self.encoded.spans[i])] for i in np.flatnonzero(mask)]


def _heaviest(scores: np.ndarray, top_k: float | str | None) -> np.ndarray:
    """A mask of the sentences to list, for a model that selects none."""
    count = count_of(count_or_share(top_k or SOFT_LISTED), len(scores))
    return np.argsort(np.argsort(-scores, kind="stable")) < count


def read(
    engine: Engine, examples: Sequence[Example], encoded: Sequence[Encoded], top_k: TopK
) -> Iterator[Reading]:
    facts, output = engine.facts, engine.run(encoded, top_k)
    selects = facts.faithful or (top_k is None and facts.selects_sentences)
    decisions = engine.task.decide(output["logits"])
    sentence = token = 0
    for i, (example, document) in enumerate(zip(examples, encoded, strict=True)):
        rows = slice(sentence, sentence + len(document.spans))  # not an empty text's stand-in
        logits = output["logits"][i]
        weights, scores = output["sentence_weights"][rows], output["sentence_scores"][rows]
        by_label, label_scores = {}, None
        if facts.per_label:
            label_scores = scores
            predicted = np.flatnonzero(decisions[i]).tolist() or [int(logits.argmax())]
            by_label = {label: weights[:, label] for label in predicted}
            weights, scores = weights[:, predicted].mean(1), scores[:, predicted].max(1)
        words = output.get("word_weights")
        yield Reading(
            example,
            document,
            logits,
            chosen=weights > 0 if selects else _heaviest(scores, top_k),
            weights=weights,
            scores=scores,
            votes=output["votes"][rows],
            word_weights=None if words is None else words[token : token + len(document.ids)],
            by_label=by_label,
            label_scores=label_scores,
        )
        sentence += len(document.lengths)
        token += len(document.ids)
