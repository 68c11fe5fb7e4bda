"""The base class of engines. An engine runs a model on tokenised documents, and returns arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .decisions import Decision
from .ragged import shares, softmax
from .selection import (
    CLEAR_EXCESS,
    LabelRule,
    TopK,
    adaptive_top,
    is_all,
    mean_vote,
    top,
    within_rationale,
    without_filler,
)

# A neural network that maps token sequences to its outputs, which have a row for each sequence.
Network = Callable[[list[np.ndarray]], Sequence[np.ndarray]]


class Tokens(Protocol):
    """The part of an `Encoded` document that a model reads."""

    @property
    def ids(self) -> np.ndarray: ...

    @property
    def lengths(self) -> list[int]: ...

    @property
    def query(self) -> np.ndarray | None: ...


class Outputs(NamedTuple):
    """A model's outputs for B documents, which have S sentences and N tokens in all."""

    logits: np.ndarray  # [B, labels]
    sentence_weights: np.ndarray  # [S], or [S, labels] with per-label selection
    sentence_scores: np.ndarray  # The same shape as the weights.
    votes: np.ndarray  # [S, labels]
    word_weights: np.ndarray | None = None  # [N]. An n-gram model has none.


@dataclass
class ModelInfo:
    """The settings of a model that prediction needs. An export stores them as JSON."""

    text_column: list[str]
    query_column: str | None
    questions: list[str] | None  # The training questions, if they are a fixed list.
    faithful: bool
    strict: bool
    per_label: bool
    k: float | None
    adaptive: tuple[float, int] | None  # The threshold, and the largest number of sentences.
    shortlist: int | None
    mixture: bool = False  # The head averages probabilities, not votes.
    has_votes: bool = True
    selects_sentences: bool = True
    selects_words: bool = False
    warning: str | None = None  # Every record of this model gets it.
    guide_scale: float | None = None  # These three are as in the model's config.
    label_rule: LabelRule | None = None
    clear_excess: float = CLEAR_EXCESS

    @property
    def has_one_rationale(self) -> bool:
        """Whether each label selects, and all logits come from the quoted labels' sentences."""
        return self.per_label and bool(self.strict or self.shortlist)


def flat(documents: Sequence[Tokens]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The concatenated tokens, each sentence's token count, and each document's sentence count."""
    return (
        np.concatenate([document.ids for document in documents]),
        np.array([length for document in documents for length in document.lengths]),
        np.array([len(document.lengths) for document in documents]),
    )


class Engine:
    """Base class of the objects that run a model. It has the rules that select sentences."""

    def __init__(self, info: ModelInfo, task: Decision) -> None:
        self.info = info
        self.task = task

    def run(self, documents: Sequence[Tokens], top_k: TopK = None) -> Outputs:
        """Run the model on a batch. A model that is not faithful ignores `top_k`."""
        raise NotImplementedError

    def token_votes(
        self, ids: np.ndarray, lengths: np.ndarray, labels: np.ndarray, rows: Sequence[Tokens]
    ) -> np.ndarray:
        """Each token's part of its sentence's vote, in a model that has no word weights.

        Sentence i comes from `rows[i]`, and its vote for `labels[i]` is explained.
        """
        raise NotImplementedError

    def select(
        self, votes: np.ndarray, scores: np.ndarray, lengths: np.ndarray, top_k: TopK
    ) -> np.ndarray:
        """A mask of the selected sentences: [S], or [S, labels] with per-label selection."""
        info = self.info
        # When such a model is given its rationale back, each label selects its own K again.
        if top_k is not None and info.faithful and not (info.has_one_rationale and is_all(top_k)):
            selected = top(scores, lengths, top_k)
        elif info.adaptive:
            selected = adaptive_top(votes, scores, lengths, *info.adaptive)
        else:
            selected = top(scores, lengths, info.k or 1)
        if rule := info.label_rule:
            cuts = self.task.logit_thresholds
            selected = without_filler(votes, selected, lengths, cuts, rule, info.clear_excess)
        if info.has_one_rationale:
            return within_rationale(votes, selected, lengths, self.task.thresholds, bool(rule))
        return selected

    def pool(
        self, votes: np.ndarray, scores: np.ndarray, amounts: np.ndarray, lengths: np.ndarray
    ) -> Outputs:
        """Averages each document's votes, weighted by `amounts`, which may be a mask."""
        weights = shares(amounts, lengths)
        if self.info.mixture:
            logits = np.log(mean_vote(softmax(votes), weights, lengths).clip(min=1e-12))
        else:
            logits = mean_vote(votes, weights, lengths)
        return Outputs(logits, weights, scores, votes)
