"""Cuts a long document down to the sentences that most likely hold the answers.

Each label, question or field ranks the sentences, and they take turns until the prompt is full.
docs/label-names.md has the method and its results. CUAD's training split chose the constants.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from ..model import Model
from ..runtime.fields.language import STOP_WORDS
from ..runtime.fields.reader import FieldReader
from ..runtime.ragged import starts_of
from .questionnaire import Questionnaire, SplitRow

_STEM = re.compile(r"([\u2e80-\ud7ff]|[^\W\d_]{1,5})[^\W\d_\u2e80-\ud7ff]*")
_BATCH_DOCUMENTS = 50  # Feedback gains nothing from more.
# Pseudo-relevance feedback takes the best sentence from each of the best third of the documents.
FEEDBACK_FRACTION, FEEDBACK_SHARE = 1 / 3, 0.7
SHORT_NORM = 0.3  # Times the median, it is added to each squared norm, so headings gain less.
PREVIOUS_SHARE, NEXT_SHARE = 0.15, 0.1  # A clause often follows the heading that names it.
_CANDIDATES = 50  # for each field
_GAP_TOKENS = 2  # A sentence's share of the marks that stand for the missing ones.


def take_turns(scores: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Order the rows of `scores` [rows, rankings], so that each ranking spends about as much.

    Ties keep their order, so a document in which nothing matches gives its opening.
    """
    order = np.argsort(-scores, axis=0, kind="stable")
    spent = np.empty(scores.shape)
    np.put_along_axis(spent, order, costs[order].cumsum(axis=0), axis=0)
    return np.argsort(spent.min(axis=1), kind="stable")


def _standardised(scores: np.ndarray) -> np.ndarray:
    return np.asarray((scores - scores.mean()) / max(scores.std(), 1e-6))


class _WordIndex:
    """The TF-IDF vectors of some documents' sentences, over the words' first five letters."""

    def __init__(self, documents: Sequence[Sequence[str]]) -> None:
        self.starts = starts_of(np.array(list(map(len, documents))))
        self.stems: dict[str, int] = {}
        found = [
            {self.stems.setdefault(stem, len(self.stems)) for stem in _STEM.findall(text.lower())}
            for sentences in documents
            for text in sentences
        ]
        columns = np.array([column for own in found for column in sorted(own)], int)
        self.idf = np.log((1 + len(found)) / (1 + np.bincount(columns)))
        places = columns, starts_of(np.array(list(map(len, found))))
        vectors = sparse.csr_array((self.idf[columns], *places), (len(found), len(self.idf)))
        squares = vectors.power(2).sum(axis=1)
        norms = np.sqrt(squares + SHORT_NORM * np.median(squares) + 1e-9)
        self.vectors = sparse.csr_array(sparse.diags_array(1 / norms) @ vectors)
        self.mean = self.vectors.mean(axis=0)

    def scores(self, topic: str, documents: Sequence[int]) -> list[np.ndarray]:
        """For each of these documents, how well its sentences match the topic's words."""
        words = (word for word in topic.lower().split() if word not in STOP_WORDS)
        columns = [self.stems[s] for s in _STEM.findall(" ".join(words)) if s in self.stems]
        query = np.zeros(len(self.idf))
        query[columns] = self.idf[columns]
        matches = self.vectors @ query
        parts = [slice(self.starts[own], self.starts[own + 1]) for own in documents]
        best = np.array([part.start + matches[part].argmax() for part in parts])
        best = best[np.argsort(-matches[best])[: int(FEEDBACK_FRACTION * len(best))]]
        scores = _standardised(matches)
        if len(best := best[matches[best] > 0]):
            feedback = self.vectors @ (self.vectors[best].mean(axis=0) - self.mean)
            scores = (1 - FEEDBACK_SHARE) * scores + FEEDBACK_SHARE * _standardised(feedback)
        kernel = [NEXT_SHARE, 1, PREVIOUS_SHARE]
        return [np.convolve(np.pad(scores[part], 1, "edge"), kernel, "valid") for part in parts]


def _by_words(rows: Sequence[SplitRow], asked: Questionnaire) -> Iterator[tuple[int, np.ndarray]]:
    """Yield a row's number and its sentences' scores, for each label or for the row's question."""
    by_document = defaultdict(list)
    for number, row in enumerate(rows):
        by_document[row.example.document.key].append(number)
    groups, batches = list(by_document.values()), -(-len(by_document) // _BATCH_DOCUMENTS)
    for batch in (groups[first::batches] for first in range(batches)):
        index = _WordIndex([rows[group[0]].texts for group in batch])
        by_topic = defaultdict(list)
        for document, group in enumerate(batch):
            for number in group:
                query = rows[number].example.document.query
                for topic in [query] if query else asked.names:
                    by_topic[topic].append((number, document))
        for topic, pairs in by_topic.items():
            numbers, documents = zip(*pairs, strict=True)
            words = topic if asked.has_questions else f"{topic} {asked.descriptions[topic]}"
            yield from zip(numbers, index.scores(words, documents), strict=True)


def _on_sentences(row: SplitRow, starts: Sequence[int], scores: Sequence[float]) -> np.ndarray:
    """Give each sentence the best score of the places that start in it."""
    result = np.full(len(row.spans), -np.inf)
    owners = np.searchsorted([start for start, _ in row.spans], starts, "right") - 1
    np.maximum.at(result, owners.clip(0), np.array(scores, float))
    return result


def _by_model(row: SplitRow, asked: Questionnaire, model: Model) -> Iterator[np.ndarray]:
    """A trained model's ranking, for the row's question or for each label that it knows."""
    (record,) = model.explain([row.example], unselected=True)
    entries, query = record["rationale"] + record["unselected"], row.example.document.query
    starts = [entry["start"] for entry in entries]
    for topic in [query] if query else set(asked.names) & set(model.task.names):
        votes = [e["score"] if query or not e["logits"] else e["logits"][topic] for e in entries]
        yield _on_sentences(row, starts, votes)


def _by_candidates(
    row: SplitRow, asked: Questionnaire, reader: FieldReader
) -> Iterator[np.ndarray]:
    """For each field, a ranking of the sentences that hold its likeliest values."""
    for name in reader.scorers.keys() & {spec.name for spec in asked.fields}:
        starts = [own["start"] for own in reader.candidates(row.example, name, _CANDIDATES)]
        yield _on_sentences(row, starts, range(0, -len(starts), -1))


def _fitting(order: np.ndarray, costs: Sequence[int], room: int) -> list[int]:
    """The first sentences of `order` that fit in `room` tokens, in the document's order."""
    kept = []
    for index in order.tolist():
        if costs[index] + _GAP_TOKENS <= room:
            kept.append(index)
            room -= costs[index] + _GAP_TOKENS
    return sorted(kept)


def shortlists(
    rows: Sequence[SplitRow], rooms: Sequence[int], asked: Questionnaire, model: Model | None = None
) -> list[list[int]]:
    """For each row, the indexes of the sentences to show, within its entry of `rooms` tokens."""
    rankings: list[list[np.ndarray]] = [[] for _ in rows]
    for number, scores in _by_words(rows, asked) if asked.task else ():
        rankings[number].append(scores)
    lists = []
    for row, columns, room in zip(rows, rankings, rooms, strict=True):
        if model and model.has_labels and asked.task:
            columns += _by_model(row, asked, model)
        for reader in filter(None, [asked.field_reader, model.fields if model else None]):
            columns += _by_candidates(row, asked, reader)
        if asked.task and not (asked.several or asked.has_questions):
            columns.append(np.zeros(len(row.spans)))  # The opening often tells a document's class.
        order = take_turns(np.stack(columns, axis=1), np.array(row.tokens))
        lists.append(_fitting(order, row.tokens, room))
    return lists
