"""Chooses the engine of an n-gram model, and defines the one that has a shortlist."""

from collections.abc import Sequence

import numpy as np

from .cascade import CascadeEngine
from .decisions import Decision
from .engine import ModelInfo, Network, Tokens, flat
from .ngram_engine import LinearArrays, NgramEngine, Ranking, Sentences, sentence_scores
from .ngrams import Subwords
from .question_engine import QuestionEngine
from .ragged import shares, split
from .selection import TopK, in_any, mean_vote, others_below, top


def shortlist_ranking(
    task: Decision,
    margins: np.ndarray,
    bias: np.ndarray,
    guide_bias: np.ndarray,
    listed: np.ndarray,
    lengths: np.ndarray,
) -> Ranking:
    """Ranks the sentences, with those that are not `listed` last.

    With one answer for each document, the shortlist's mean vote stands in for the document margin.
    """
    votes = scores = margins + bias
    guide = None
    if not task.several_labels:
        guide = mean_vote(margins, shares(listed, lengths), lengths) + guide_bias
        scores = sentence_scores(task, margins, guide, lengths)
    return Ranking(votes, others_below(scores, listed, lengths), guide)


class ShortlistEngine(NgramEngine):
    """Runs an n-gram model that encodes only the sentences with the largest n-gram votes.

    With several labels, each has its own shortlist.
    """

    def features(
        self, documents: Sequence[Tokens], top_k: TopK = None, selection: np.ndarray | None = None
    ) -> Sentences:
        assert self.network is not None
        assert self.info.shortlist is not None
        ids, sentence_lengths, lengths = flat(documents)
        # At the centre, an embedding adds nothing to its sentence's vote.
        embeddings = np.tile(self.model.dense_centre, (len(sentence_lengths), 1))
        sentences = Sentences(self.ngrams(ids, sentence_lengths), embeddings, lengths)
        scores = self.model.sentence_margins(sentences)
        if not self.task.several_labels:
            scores = sentence_scores(self.task, scores, None, lengths)
        listed = in_any(top(scores, lengths, self.info.shortlist))
        if top_k is not None:  # Whatever is selected must have been encoded.
            listed |= in_any(top(scores, lengths, top_k))
        if selection is not None:
            listed |= in_any(selection)
        tokens = split(ids, sentence_lengths)
        (embeddings[listed],) = self.network([tokens[i] for i in np.flatnonzero(listed)])
        return sentences._replace(listed=listed)

    def rank(self, sentences: Sentences) -> Ranking:
        assert sentences.listed is not None
        margins, biases = (
            self.model.sentence_margins(sentences),
            (self.model.bias, self.model.document_bias),
        )
        return shortlist_ranking(self.task, margins, *biases, sentences.listed, sentences.lengths)


def linear_engine(
    info: ModelInfo,
    task: Decision,
    weights: LinearArrays,
    subwords: Subwords | None,
    network: Network | None,
    windows: Sequence[int] | None,
) -> NgramEngine | QuestionEngine:
    """Build the engine for an n-gram model. Only a model with a reader has `windows`."""
    arguments = (info, task, weights, subwords, network)
    if info.query_column:
        return QuestionEngine(*arguments)
    if windows:
        return CascadeEngine(*arguments, windows=windows)
    return ShortlistEngine(*arguments) if info.shortlist else NgramEngine(*arguments)
