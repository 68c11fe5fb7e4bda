"""Lists a batch's sentences and their words, as the columns of its records."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .engine import Engine, flat
from .fragments import fragment_of
from .ragged import owners_of, places_of, softmax, starts_of, sums
from .record_columns import ByName, Lists, OmittedIfNone, Table, taken
from .results import SOFT_LISTED, Result
from .selection import best_rows
from .text.encoder import TextEncoder


class WordValues(NamedTuple):
    """The words of several sentences, in text order. Offsets are into each word's sentence."""

    sentences: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    values: np.ndarray  # The sum over the word's tokens.


def whole_words(encoder: TextEncoder, sentences: list[str], values: np.ndarray) -> WordValues:
    """Sums the `values` of the sentences' tokens by word. Special tokens have no value."""
    numbers, *words = encoder.token_words(sentences)
    totals = np.bincount(numbers + 1, values, len(words[0]) + 1)[1:]
    return WordValues(words[0], words[1], words[2], totals)


def shares_of_votes(words: WordValues, either_sign: bool) -> np.ndarray:
    """Each word's share of its sentence's positive votes or, with `either_sign`, of all votes."""
    sizes = np.abs(words.values) if either_sign else words.values.clip(min=0)
    return np.asarray(sizes / np.bincount(words.sentences, sizes)[words.sentences].clip(min=1e-12))


def heaviest(sentences: np.ndarray, weights: np.ndarray, most: int | None) -> np.ndarray:
    """The numbers of each sentence's `most` heaviest words that have a weight, in text order."""
    kept = np.flatnonzero(weights > 0)
    if most is None or not len(kept):
        return kept
    lengths = np.bincount(sentences[kept])
    lengths = lengths[lengths > 0]
    return np.asarray(kept[best_rows(weights[kept], lengths, np.minimum(lengths, most))])


def highlighted_words(words: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The words to highlight: those with at least a quarter of the largest weight."""
    heaviest = max((word["weight"] for word in words), default=0)
    return [word for word in words if word["weight"] >= heaviest / 4]


class Rationales:
    """Builds the lists of sentences in a batch's records.

    A `place` is a sentence's number in the whole batch.
    """

    def __init__(self, engine: Engine, encoder: TextEncoder, results: Sequence[Result]) -> None:
        self.engine, self.encoder, self.results = engine, encoder, results
        self.lengths = np.array([len(result.chosen) for result in results])
        self.starts, self.owners = starts_of(self.lengths), owners_of(self.lengths)
        self.logits = np.stack([result.logits for result in results])
        self.chosen = np.concatenate([result.chosen for result in results])
        self.weights = np.concatenate([result.weights for result in results])
        self.scores = np.concatenate([result.scores for result in results])
        self.votes = np.concatenate([result.votes for result in results])

    def _locate(self, places: np.ndarray) -> list[tuple[Result, int]]:
        """Each sentence's result, and its index in that document."""
        owners = self.owners[places]
        indexes = (places - self.starts[owners]).tolist()
        return [(self.results[own], i) for own, i in zip(owners.tolist(), indexes, strict=True)]

    def _locations(self, places: np.ndarray) -> Table:
        """The keys of a sentence that locate it in its document."""
        starts, ends, texts, pages, fragments = [], [], [], OmittedIfNone(), []
        for result, index in self._locate(places):
            text, spans, file = result.encoded.text, result.encoded.spans, result.example.file
            start, end = spans[index]
            starts.append(start)
            ends.append(end)
            texts.append(text[start:end])
            pages.append(file.page_of(start) if file else None)
            is_list = not any(isinstance(cell, str) for cell in result.example.document.cells)
            fragments.append(fragment_of(text, spans, index, is_list))
        indexes = places - self.starts[self.owners[places]]
        columns: Table = {"index": indexes, "start": starts, "end": ends, "text": texts}
        if any(result.example.file for result in self.results):
            columns["page"] = pages
        return columns | {"fragment": fragments}

    def _token_values(self, places: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each token's pooling weight or, in an n-gram model, its contribution to the vote."""
        documents, owners = [result.encoded for result in self.results], self.owners[places]
        ids, all_lengths, counts = flat(documents)  # It includes empty documents' dummy sentences.
        numbers = starts_of(counts)[owners] + places - self.starts[owners]
        lengths = all_lengths[numbers]
        tokens = places_of(starts_of(all_lengths)[numbers], lengths)
        weights = [own.word_weights for own in self.results if own.word_weights is not None]
        if weights:
            values = np.concatenate(weights)[tokens]
        else:
            rows = [documents[own] for own in owners.tolist()]
            values = self.engine.token_votes(ids[tokens], lengths, labels, rows)
        before, after = map(len, self.encoder.wrapping)
        return values[places_of(starts_of(lengths)[:-1] + before, lengths - before - after)]

    def _words(self, places: np.ndarray, labels: np.ndarray) -> Lists:
        """Each sentence's heaviest words, for its entry of `labels`."""
        if not len(places):
            return Lists(np.zeros(0, int), [])
        located = [(result.encoded, index) for result, index in self._locate(places)]
        spans = [document.normalised_spans[index] for document, index in located]
        pairs = zip(located, spans, strict=True)
        texts = [document.normalised.text[a:b] for (document, _), (a, b) in pairs]
        words = whole_words(self.encoder, texts, self._token_values(places, labels))
        are_votes, weights = self.results[0].word_weights is None, words.values
        if are_votes:
            weights = shares_of_votes(words, either_sign=not self.engine.task.has_classes)
        most = None if self.engine.info.selects_words else SOFT_LISTED
        kept = heaviest(words.sentences, weights, most)

        sentences = words.sentences[kept]
        offsets = np.array([start for start, _ in spans])[sentences]
        starts, ends = (
            (offsets + words.starts[kept]).tolist(),
            (offsets + words.ends[kept]).tolist(),
        )
        is_mapped = np.array([own.normalised.origins is not None for own, _ in located])
        for word in np.flatnonzero(is_mapped[sentences]).tolist():
            mapped = located[sentences[word]][0].normalised
            starts[word], ends[word] = mapped.original_span(starts[word], ends[word])
        originals = [own.text for own, _ in located]
        triples = zip(sentences.tolist(), starts, ends, strict=True)
        spellings = [originals[sentence][start:end] for sentence, start, end in triples]
        columns: Table = {"start": starts, "end": ends, "text": spellings}
        columns["weight"] = weights[kept]
        if are_votes:
            columns["vote"] = words.values[kept]
        return Lists(np.bincount(sentences, minlength=len(places)), columns)

    def _against(self, places: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
        """Whether each sentence votes against its document's answer, or its entry of `labels`."""
        task, votes = self.engine.task, self.votes[places]
        if not (task.has_classes and self.engine.info.has_votes):
            return np.zeros(len(places), bool)
        rows, answers = np.arange(len(places)), task.decide(self.logits)[self.owners[places]]
        if not task.several_labels:
            return np.asarray(votes[rows, answers] < votes.max(axis=1))
        carries = votes >= task.logit_thresholds
        if labels is not None:
            return np.asarray(~carries[rows, labels])
        # A sentence is judged on the labels that it was selected for.
        served = answers
        if self.engine.info.per_label:
            served = np.zeros_like(answers)
            for row, (result, index) in enumerate(self._locate(places)):
                served[row, [label for label, own in result.by_label.items() if own[index]]] = True
        return np.asarray(served.any(axis=1) & ~(served & (carries == answers)).any(axis=1))

    def _sentences(
        self,
        places: np.ndarray,
        weights: np.ndarray,
        words: Lists,
        labels: np.ndarray | None = None,
    ) -> Table:
        task, has_votes = self.engine.task, self.engine.info.has_votes
        votes, nothing = self.votes[places], [None] * len(places)
        scale = task.polarity_scale if has_votes else None
        return self._locations(places) | {
            "weight": weights,
            "score": self.scores[places],
            "logits": ByName(task.names, votes) if has_votes else nothing,
            "polarity": nothing if scale is None else softmax(votes) @ scale,
            "against": self._against(places, labels),
            "words": words,
        }

    def selected(self) -> Lists:
        """The column `rationale`. A sentence's words explain the answer."""
        places = np.flatnonzero(self.chosen)
        return self._selected(self._words(places, self.logits.argmax(axis=1)[self.owners[places]]))

    def _selected(self, words: Lists) -> Lists:
        places, counts = np.flatnonzero(self.chosen), sums(self.chosen.astype(int), self.lengths)
        return Lists(counts, self._sentences(places, self.weights[places], words))

    def unselected(self) -> Lists:
        """The column `unselected`."""
        places = np.flatnonzero(~self.chosen)
        no_words = Lists(np.zeros(len(places), int), [])
        counts = self.lengths - sums(self.chosen.astype(int), self.lengths)
        return Lists(counts, self._sentences(places, self.weights[places], no_words))

    def by_label(self) -> tuple[Lists, Lists]:
        """The columns `rationale` and `label_rationales`, with per-label selection.

        In the first, a sentence's words explain the label that it serves best. The second has the
        sentences of each predicted label and each near miss.
        """
        labels, places, weights = [], [], []
        for result, start in zip(self.results, self.starts, strict=False):
            for label, own in result.by_label.items():
                (indexes,) = (result.chosen & (own != 0)).nonzero()
                labels.append(label)
                places.append(start + indexes)
                weights.append(own[indexes])
        counts, listed = np.array(list(map(len, places))), np.concatenate(places)
        served, chosen = np.repeat(labels, counts), np.flatnonzero(self.chosen)
        best_first = np.argsort(-self.votes[listed, served], kind="stable")
        # The words are computed once for both columns. A soft pooling may list a sentence that
        # serves no label, and its words then explain the first label.
        unserved = np.setdiff1d(chosen, listed)
        all_places = np.append(listed, unserved)
        words = self._words(all_places, np.pad(served, (0, len(unserved))))
        order = np.append(best_first, np.arange(len(listed), len(all_places)))
        best = order[np.unique(all_places[order], return_index=True)[1]]
        own_words = taken(words, np.arange(len(listed))) if len(unserved) else words
        sentences = self._sentences(listed, np.concatenate(weights), own_words, served)
        names = [self.engine.task.names[label] for label in labels]
        sizes = np.array([len(result.by_label) for result in self.results])
        return self._selected(taken(words, best)), Lists(sizes, Lists(counts, sentences), names)
