"""From the model's outputs to one record for each document."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from ..documents.corpus import Example
from ..documents.inference import run
from ..documents.modeling import HierSelectForSequenceClassification as Classifier
from ..documents.tokenizer import Encoded, HierSelectTokenizer
from ..nn.pooling import pooling_class
from ..nn.ragged import count_of
from ..nn.selection import count_or_share
from .words import heaviest_words

SOFT_LISTED = 3  # sentences, and words in each, where the pooling selects none


class Reading(NamedTuple):
    """What the model made of one document. Arrays have a row for each of its sentences."""

    example: Example
    encoded: Encoded
    logits: np.ndarray  # [labels]
    chosen: np.ndarray  # [S], true for the rationale
    weights: np.ndarray  # [S]
    scores: np.ndarray  # [S]
    votes: np.ndarray  # [S, labels]
    word_weights: np.ndarray  # [tokens]
    by_label: dict[int, np.ndarray]  # with per-label selection, each predicted label's weights


class Record(dict[str, Any]):
    """A plain dict that a notebook shows as highlighted text."""

    text = ""

    def _repr_html_(self) -> str:
        return Records([self])._repr_html_()


class Records(list[Record]):
    def _repr_html_(self) -> str:
        from .report import inline_html

        return inline_html(self)


@dataclass
class Explainer:
    model: Classifier
    tokenizer: HierSelectTokenizer
    top_k: float | str | None = None

    def __post_init__(self) -> None:
        config = self.model.config
        self.top_k = None if self.top_k is None else count_or_share(self.top_k)
        self.labels, self.names = config.labels, config.labels.names
        self._selects = pooling_class(config.sentence_pooling).selects
        self._selects_words = pooling_class(config.word_pooling).selects
        ordered = config.task == "rating" or (
            config.task == "classification" and config.num_labels == 2
        )
        self._scale = (
            np.linspace(-1, 1, config.num_labels) if ordered and not config.reader else None
        )

    def encode(self, examples: Sequence[Example]) -> list[Encoded]:
        return self.tokenizer.encode_documents([example.document for example in examples])

    def _listed(self, weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
        if self.model.config.faithful or (self._selects and self.top_k is None):
            return weights > 0
        count = count_of(count_or_share(self.top_k or SOFT_LISTED), len(scores))
        return np.argsort(np.argsort(-scores, kind="stable")) < count

    def read(
        self, examples: Sequence[Example], encoded: Sequence[Encoded] | None = None
    ) -> list[Reading]:
        encoded = encoded or self.encode(examples)
        output = run(self.model, encoded, self.top_k)
        marks = self.labels.decide(output["logits"])
        readings, sentence, token = [], 0, 0
        for i, (example, document) in enumerate(zip(examples, encoded, strict=True)):
            rows = slice(
                sentence, sentence + len(document.spans)
            )  # without an empty text's stand-in
            logits, weights, scores = (
                output["logits"][i],
                output["sentence_weights"][rows],
                output["sentence_scores"][rows],
            )
            by_label = {}
            if self.model.config.per_label:
                predicted = np.flatnonzero(marks[i]).tolist() or [int(logits.argmax())]
                by_label = {label: weights[:, label] for label in predicted}
                weights, scores = weights[:, predicted].mean(1), scores[:, predicted].max(1)
            words = output["word_weights"][token : token + len(document.ids)]
            chosen = self._listed(weights, scores)
            readings.append(
                Reading(
                    example,
                    document,
                    logits,
                    chosen,
                    weights,
                    scores,
                    output["votes"][rows],
                    words,
                    by_label,
                )
            )
            sentence, token = sentence + len(document.lengths), token + len(document.ids)
        return readings

    def polarity(self, votes: np.ndarray) -> list[float | None]:
        """Each vote's class distribution, times weights spaced evenly over [-1, 1]."""
        if self._scale is None or not len(votes):
            return [None] * len(votes)
        return list((softmax(votes, axis=1) @ self._scale).tolist())

    def _entries(self, readings: Sequence[Reading], selected: bool) -> list[list[dict[str, Any]]]:
        """Each reading's selected sentences, with their words, or else its other sentences."""
        places = [
            (number, index)
            for number, reading in enumerate(readings)
            for index in (reading.chosen == selected).nonzero()[0].tolist()
        ]
        mask = np.concatenate([reading.chosen for reading in readings]) == selected
        weights, scores, votes = (
            np.concatenate([getattr(reading, name) for reading in readings])[mask]
            for name in ("weights", "scores", "votes")
        )
        voting = not self.model.config.reader
        grouped: list[list[dict[str, Any]]] = [[] for _ in readings]
        columns = (places, weights.tolist(), scores.tolist(), votes.tolist(), self.polarity(votes))
        for (number, index), weight, score, vote, polarity in zip(*columns, strict=True):
            document = readings[number].encoded
            start, end = document.spans[index]
            entry = {
                "index": index,
                "start": start,
                "end": end,
                "text": document.text[start:end],
                "weight": weight,
                "score": score,
                "logits": dict(zip(self.names, vote, strict=True)) if voting else None,
                "polarity": polarity,
                "words": [],
            }
            grouped[number].append(entry)
        if selected:
            self._add_words(readings, grouped)
        return grouped

    def _add_words(self, readings: Sequence[Reading], grouped: list[list[dict[str, Any]]]) -> None:
        before, after = map(len, self.tokenizer.wrapping)
        texts, weights = [], []
        for reading, entries in zip(readings, grouped, strict=True):
            ends = [0, *accumulate(reading.encoded.lengths)]
            for entry in entries:
                texts.append(reading.encoded.visible[entry["start"] : entry["end"]])
                first, last = ends[entry["index"]] + before, ends[entry["index"] + 1] - after
                weights.append(reading.word_weights[first:last])
        flat, most = list(chain(*grouped)), None if self._selects_words else SOFT_LISTED
        for sentence, start, end, weight in heaviest_words(self.tokenizer, texts, weights, most):
            entry = flat[sentence]
            at, text = entry["start"], entry["text"][start:end]
            entry["words"].append(
                {"start": at + start, "end": at + end, "text": text, "weight": weight}
            )

    def records(self, readings: Sequence[Reading], unselected: bool = False) -> list[Record]:
        config, records = self.model.config, []
        faithful = bool(config.faithful)
        additive = faithful and config.head == "linear" and not config.reader
        answers = self.labels.answers(np.stack([reading.logits for reading in readings]))
        for reading, answer, rationale in zip(
            readings, answers, self._entries(readings, True), strict=True
        ):
            record = Record(id=reading.example.id, **answer, faithful=faithful, additive=additive)
            # An overlong sentence is split and an overlong document refused, so none is cut.
            record.update(truncated=False, rationale=rationale)
            if reading.by_label:
                record["label_rationales"] = {
                    self.names[label]: [
                        {**e, "weight": float(weights[e["index"]])}
                        for e in rationale
                        if weights[e["index"]]
                    ]
                    for label, weights in reading.by_label.items()
                }
            record.text = reading.encoded.visible
            records.append(record)
        if unselected:
            for record, others in zip(records, self._entries(readings, False), strict=True):
                record["unselected"] = others
        return records
