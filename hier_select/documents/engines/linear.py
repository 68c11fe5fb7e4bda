"""N-gram models in numpy. The library and its exports both predict with these."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...arrays.keys import KeyIndex
from ...arrays.ragged import maxima, owners_of, split
from ...arrays.selection import top
from ...ngrams import lookup
from ...ngrams.questions.model import pair_features, slots_of, votes_and_scores
from ...ngrams.questions.pairs import Pairs
from ...ngrams.ranking import context_scores, document_vectors, strict_scores
from ...tasks.decisions import Decision
from ..encoding import Encoded
from .base import Engine, Facts, Outputs, TopK, flat

READER_SHARE = 0.5  # of a shortlisted sentence's score and vote. The n-grams have the rest.

# A pretrained model: from sequences of tokens to its outputs, which have a row for each.
Transformer = Callable[[list[np.ndarray]], Sequence[np.ndarray]]


class NgramEngine(Engine):
    """`arrays` has the encoder's tensors by name. `transformer` gives sentence embeddings."""

    def __init__(
        self,
        facts: Facts,
        task: Decision,
        arrays: Any,
        subwords: lookup.Subwords | None,
        transformer: Transformer | None,
    ) -> None:
        super().__init__(facts, task)
        self.arrays = arrays
        self.index = KeyIndex(arrays.keys)
        self.subwords = subwords
        self.transformer = transformer

    def run(self, documents: Sequence[Encoded], top_k: TopK) -> Outputs:
        own, (ids, sentence_lengths, lengths) = self.arrays, flat(documents)
        words = lookup.word_ids(ids, sentence_lengths, self.subwords)
        held = lookup.held_ngrams(words, sentence_lengths, self.index)
        evidence = held.normalised(own.scales, own.softening).times(own.weights)
        if self.transformer:
            vectors = self.transformer(split(ids, sentence_lengths))[0] - own.dense_centre
            evidence += vectors @ own.dense_weights
        votes = evidence + own.bias

        if self.facts.per_label:
            scores = votes
        elif self.facts.strict:
            scores = strict_scores(self.task.has_classes, evidence)[:, 0]
        else:
            whole = lookup.of_documents(held, lengths, own.repeat_weight)
            verdicts = whole.normalised(own.scales, own.softening).times(own.weights)
            if self.transformer:
                verdicts += document_vectors(vectors, lengths) @ own.dense_weights
            verdicts += own.verdict_bias
            scores = context_scores(self.task.has_classes, evidence, verdicts, lengths)[:, 0]
        return self.mix(votes, scores, self.choose(votes, scores, lengths, top_k), lengths)

    def _vote_columns(self, labels: np.ndarray, rows: Sequence[Encoded]) -> np.ndarray:
        """Which of an n-gram's weights votes for each of `labels`."""
        return labels

    def token_votes(
        self, ids: np.ndarray, lengths: np.ndarray, labels: np.ndarray, rows: Sequence[Encoded]
    ) -> np.ndarray:
        own, words = self.arrays, lookup.word_ids(ids, lengths, self.subwords)
        weights, columns = own.weights.reshape(len(own.keys), -1), self._vote_columns(labels, rows)
        return lookup.token_parts(
            words, lengths, columns, self.index, own.scales, weights, own.softening
        )


class QuestionEngine(NgramEngine):
    """Here `transformer` is a cross-encoder, which gives votes and scores."""

    def _vote_columns(self, labels: np.ndarray, rows: Sequence[Encoded]) -> np.ndarray:
        asked = [row.query for row in rows if row.query is not None]
        questions = [lookup.word_ids(ids, [len(ids)], self.subwords) for ids in asked]
        outputs = self.arrays.bias.shape[1]
        return slots_of(questions, self.arrays.question_keys) * outputs + 1 + labels

    def _read(self, documents: Sequence[Encoded], wanted: np.ndarray) -> Sequence[np.ndarray]:
        """Each wanted sentence goes after its question, as [tokens, 2] of ids and types."""
        assert self.transformer is not None
        assert self.subwords is not None
        ids, sentence_lengths, lengths = flat(documents)
        sentences, rows, pairs = split(ids, sentence_lengths), owners_of(lengths), []
        for number in wanted:
            question: Any = documents[rows[number]].query
            joined = np.concatenate([question, sentences[number][self.subwords.before :]])
            pairs.append(np.stack([joined, np.arange(len(joined)) >= len(question)], axis=1))
        return self.transformer(pairs)

    def run(self, documents: Sequence[Encoded], top_k: TopK) -> Outputs:
        pairs = Pairs.of(((d.ids, d.lengths, d.query) for d in documents), self.subwords)
        ngrams, overlap, slots = pair_features(pairs, self.arrays, self.index)
        of_ngrams, lengths = ngrams.times(self.arrays.weights), pairs.lengths
        votes, scores = votes_and_scores(of_ngrams, overlap, slots, self.arrays)
        if self.facts.shortlist:
            shortlist = top(scores, lengths, self.facts.shortlist)
            wanted = shortlist | self.choose(votes, scores, lengths, top_k)
            read_votes, read_scores = self._read(documents, np.flatnonzero(wanted))
            votes[wanted] += READER_SHARE * read_votes
            mixed = np.full_like(scores, np.inf)
            mixed[wanted] = (1 - READER_SHARE) * scores[wanted] + READER_SHARE * read_scores
            # The other sentences keep their order, below the shortlist.
            drop = maxima(scores, lengths) + maxima(-mixed, lengths) + 1
            scores = np.where(wanted, mixed, scores - np.repeat(drop, lengths))
        chosen = np.where(self.choose(votes, scores, lengths, top_k), scores, -np.inf)
        raised = np.exp(chosen - np.repeat(maxima(chosen, lengths), lengths))
        return self.mix(votes, scores, raised, lengths)
