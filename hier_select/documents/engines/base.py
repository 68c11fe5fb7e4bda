"""What every engine has: plain facts about its model, and the way from votes to logits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays.ragged import shares, softmax, sums
from ...arrays.selection import adaptive_top, is_all, top, within_rationale
from ...tasks.decisions import Decision
from ..encoding import Encoded

Outputs = dict[str, np.ndarray]  # `HierSelectOutput`'s fields
TopK = float | str | None


@dataclass
class Facts:
    """What prediction needs of a model's config. An export stores it as JSON."""

    text_column: list[str]
    query_column: str | None
    questions: list[str] | None  # if the model learnt a fixed list
    faithful: bool
    strict: bool
    per_label: bool
    mixture: bool  # the head mixes probabilities, not votes
    has_votes: bool
    selects_sentences: bool
    selects_words: bool
    k: float | None
    adaptive: tuple[float, int] | None  # its threshold, and the most sentences
    shortlist: int | None


def flat(documents: Sequence[Encoded]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All tokens end to end, the tokens in each sentence, and the sentences in each document."""
    return (
        np.concatenate([document.ids for document in documents]),
        np.array([length for document in documents for length in document.lengths]),
        np.array([len(document.lengths) for document in documents]),
    )


class Engine:
    def __init__(self, facts: Facts, task: Decision) -> None:
        self.facts = facts
        self.task = task

    def run(self, documents: Sequence[Encoded], top_k: TopK) -> Outputs:
        """A model that is not faithful ignores `top_k`."""
        raise NotImplementedError

    def token_votes(
        self, ids: np.ndarray, lengths: np.ndarray, labels: np.ndarray, rows: Sequence[Encoded]
    ) -> np.ndarray:
        """For a model without word weights: each token's part of its sentence's vote.

        Each sentence has one of `labels`, and is from one of `rows`.
        """
        raise NotImplementedError

    def choose(
        self, votes: np.ndarray, scores: np.ndarray, lengths: np.ndarray, top_k: TopK
    ) -> np.ndarray:
        """A mask of the selected sentences: [S], or [S, labels] with per-label selection."""
        facts = self.facts
        strict_by_label = facts.strict and facts.per_label
        # There, giving a rationale back means that each label chooses among its sentences again.
        if top_k is not None and facts.faithful and not (strict_by_label and is_all(top_k)):
            chosen = top(scores, lengths, top_k)
        elif facts.adaptive:
            chosen = adaptive_top(votes, scores, lengths, *facts.adaptive)
        else:
            chosen = top(scores, lengths, facts.k or 1)
        if strict_by_label:
            return within_rationale(votes, chosen, lengths, self.task.thresholds)
        return chosen

    def mix(
        self, votes: np.ndarray, scores: np.ndarray, amounts: np.ndarray, lengths: np.ndarray
    ) -> Outputs:
        """Each sentence weighs by its share of the `amounts`, which may be a mask."""
        weights = shares(amounts, lengths)
        columns = weights.reshape(len(votes), -1)
        if self.facts.mixture:
            logits = np.log(sums(softmax(votes) * columns, lengths).clip(min=1e-12))
        else:
            logits = sums(votes * columns, lengths)
        return {
            "logits": logits,
            "sentence_weights": weights,
            "sentence_scores": scores,
            "votes": votes,
        }
