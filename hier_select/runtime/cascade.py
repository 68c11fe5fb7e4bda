"""The cascade of `model.reader`: n-grams select sentences, and a pretrained encoder reads them."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from .engine import Network, Outputs, Tokens, flat
from .ngram_engine import NgramEngine, Sentences
from .ragged import owners_of, shares, split, sums
from .selection import TopK, in_any, mean_vote, top, within_rationale

Logits = TypeVar("Logits")  # An array or a tensor.


def reader_windows(
    sentences: list[np.ndarray],
    lengths: np.ndarray,
    selected: np.ndarray,
    before: int,
    after: int,
    room: int,
) -> tuple[list[np.ndarray], list[int]]:
    """Joins each document's selected sentences, and cuts them into windows of `room` tokens.

    Each sentence has `before` and `after` special tokens, and each window gets one such set.
    Returns all windows, and how many each document has.
    """
    opening, closing = sentences[0][:before], sentences[0][len(sentences[0]) - after :]
    by_document: list[list[np.ndarray]] = [[] for _ in lengths]
    for number, row in zip(np.flatnonzero(selected), owners_of(lengths)[selected], strict=True):
        by_document[row].append(sentences[number][before : len(sentences[number]) - after])
    windows, counts = [], []
    for text in map(np.concatenate, by_document):
        parts = np.split(text, range(room, len(text), room))
        windows += [np.concatenate([opening, part, closing]) for part in parts]
        counts.append(len(parts))
    return windows, counts


def read_together(
    reader: Network,
    sentences: list[np.ndarray],
    lengths: np.ndarray,
    selected: np.ndarray,
    windows: Sequence[int],
) -> np.ndarray:
    """The reader's output for each document: the mean over its windows, weighted by their sizes.

    `windows` are the last three arguments of `reader_windows`.
    """
    inputs, counts = reader_windows(sentences, lengths, selected, *windows)
    sizes = np.array([[len(window)] for window in inputs], np.float32)
    (outputs,) = reader(inputs)
    return sums(outputs * sizes, np.array(counts)) / sums(sizes, np.array(counts))


def cascade_logits(selector: Logits, reader: Logits) -> Logits:
    """Average the selector's logits and the reader's, since they make different errors."""
    return (selector + reader) / 2  # type: ignore[operator]


def selector_outputs(
    votes: np.ndarray,
    scores: np.ndarray,
    lengths: np.ndarray,
    k: float,
    top_k: TopK = None,
    selection: np.ndarray | None = None,
) -> Outputs:
    """One selection for each document, and the n-grams' logits from it. `k` is the model's own.

    With several labels, `scores` has a column for each. The selection is then the sentences of the
    labels that the n-grams predict, and a label's logit is the mean of its `k` best among those.
    """
    if selection is None:
        selection = top(scores, lengths, k if top_k is None else top_k)
        if scores.ndim > 1:
            selection = in_any(within_rationale(votes, selection, lengths, None))
    weights = shares(selection, lengths)
    if scores.ndim == 1:
        return Outputs(mean_vote(votes, weights, lengths), weights, scores, votes)
    kept, sizes = votes[selection], sums(selection.astype(int), lengths)
    logits = mean_vote(kept, shares(top(kept, sizes, k), sizes), sizes)
    return Outputs(logits, weights, votes.max(axis=1), votes)


class CascadeEngine(NgramEngine):
    """The engine in which n-grams select and a reader reads.

    Here `network` is the reader, and `windows` are the last arguments of `reader_windows`.
    """

    def __init__(self, *arguments: Any, windows: Sequence[int]) -> None:
        super().__init__(*arguments)
        self.windows = windows

    def run_selector(
        self, documents: Sequence[Tokens], top_k: TopK, selection: np.ndarray | None = None
    ) -> Outputs:
        ids, sentence_lengths, lengths = flat(documents)
        no_embeddings = np.zeros((len(sentence_lengths), 0), np.float32)
        sentences = Sentences(self.ngrams(ids, sentence_lengths), no_embeddings, lengths)
        votes, scores = self.votes_and_scores(sentences)
        return selector_outputs(votes, scores, lengths, self.info.k or 1, top_k, selection)

    def run(self, documents: Sequence[Tokens], top_k: TopK = None) -> Outputs:
        assert self.network is not None
        outputs = self.run_selector(documents, top_k)
        ids, sentence_lengths, lengths = flat(documents)
        sentences, selected = split(ids, sentence_lengths), outputs.sentence_weights > 0
        read = read_together(self.network, sentences, lengths, selected, self.windows)
        return outputs._replace(logits=cascade_logits(outputs.logits, read))
