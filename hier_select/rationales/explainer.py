"""From examples to records, through a model and its tokenizer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

import numpy as np
from scipy.special import softmax

from ..documents.data.columns import Example
from ..documents.inference import example_batches, logits_of
from ..documents.modeling import HierSelectForSequenceClassification as Classifier
from ..documents.tokenizer import Encoded, HierSelectTokenizer
from ..errors import InputError
from ..nn.pooling import pooling_class
from ..nn.selection import count_or_share
from .readings import SOFT_LISTED, Reading, read
from .records import Record, Records
from .words import heaviest_words

Entry = dict[str, Any]  # one sentence of a record
MOSTLY = 0.5


@dataclass
class Explainer:
    """`top_k` replaces the model's K. Below `min_score`, a record says that it abstained."""

    model: Classifier
    tokenizer: HierSelectTokenizer
    top_k: float | str | None = None
    min_score: float | None = None

    def __post_init__(self) -> None:
        self.config = self.model.config
        self.task = self.config.labels
        self.top_k = None if self.top_k is None else count_or_share(self.top_k)
        if self.min_score is not None and not (self.task.has_classes and 0 <= self.min_score <= 1):
            raise InputError("min_score is a probability from 0 to 1, and regression has none.")

    def explain(
        self, examples: Iterable[Example], unselected: bool = False, index: Any = None
    ) -> Records:
        records = Records(model=self, index=index)
        for batch in example_batches(examples):
            records += self.records(self.read(batch), unselected)
        return records

    def encode(self, examples: Sequence[Example]) -> list[Encoded]:
        return self.tokenizer.encode_documents([example.document for example in examples])

    def read(
        self, examples: Sequence[Example], encoded: Sequence[Encoded] | None = None
    ) -> list[Reading]:
        encoded = encoded or self.encode(examples)
        return list(read(self.model, self.task, examples, encoded, self.top_k))

    def logits_given(self, documents: list[list[str]], top_k: float | str | None) -> np.ndarray:
        """The logits of documents that are lists of sentences."""
        return logits_of(self.model, self.tokenizer.encode_documents(documents), top_k)

    def _polarity(self, votes: np.ndarray) -> list[float | None]:
        """Each vote's class distribution, times weights spaced evenly over [-1, 1]."""
        scale = self.task.polarity_scale
        if scale is None or self.config.reader or not len(votes):
            return [None] * len(votes)
        return list((softmax(votes, axis=1) @ scale).tolist())

    def _entries(self, readings: Sequence[Reading], selected: bool) -> list[list[Entry]]:
        """Each reading's selected sentences, or else its other ones."""
        places = [
            (number, index)
            for number, reading in enumerate(readings)
            for index in (reading.chosen == selected).nonzero()[0].tolist()
        ]
        mask = np.concatenate([reading.chosen for reading in readings]) == selected
        weights = np.concatenate([reading.weights for reading in readings])[mask]
        scores = np.concatenate([reading.scores for reading in readings])[mask]
        votes = np.concatenate([reading.votes for reading in readings])[mask]
        has_votes, names = not self.config.reader, self.task.names
        grouped: list[list[Entry]] = [[] for _ in readings]
        columns = (places, weights.tolist(), scores.tolist(), votes.tolist(), self._polarity(votes))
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
                "logits": dict(zip(names, vote, strict=True)) if has_votes else None,
                "polarity": polarity,
                "words": [],
            }
            grouped[number].append(entry)
        return grouped

    def _add_words(self, readings: Sequence[Reading], grouped: list[list[Entry]]) -> None:
        before, after = map(len, self.tokenizer.wrapping)
        texts, weights = [], []
        for reading, entries in zip(readings, grouped, strict=True):
            ends = [0, *accumulate(reading.encoded.lengths)]
            for entry in entries:
                texts.append(reading.encoded.visible[entry["start"] : entry["end"]])
                first, last = ends[entry["index"]] + before, ends[entry["index"] + 1] - after
                weights.append(reading.word_weights[first:last])
        flat = list(chain(*grouped))
        most = None if pooling_class(self.config.word_pooling).selects else SOFT_LISTED
        for sentence, start, end, weight in heaviest_words(self.tokenizer, texts, weights, most):
            entry = flat[sentence]
            at, text = entry["start"], entry["text"][start:end]
            word = {"start": at + start, "end": at + end, "text": text, "weight": weight}
            entry["words"].append(word)

    def _by_label(self, reading: Reading, rationale: list[Entry]) -> dict[str, list[Entry]]:
        """Each predicted label's own sentences, with their weights for that label."""
        return {
            self.task.names[label]: [
                {**entry, "weight": float(weights[entry["index"]])}
                for entry in rationale
                if weights[entry["index"]]
            ]
            for label, weights in reading.by_label.items()
        }

    def _warnings(self, readings: Sequence[Reading]) -> list[str | None]:
        warnings: list[str | None] = []
        for share in self.tokenizer.unknown_shares([reading.encoded for reading in readings]):
            mostly_unknown = f"{share:.0%} of this text's words are unknown to the model."
            warnings.append(mostly_unknown if share > MOSTLY else None)
        return warnings

    def records(self, readings: Sequence[Reading], unselected: bool = False) -> list[Record]:
        config = self.config
        faithful = bool(config.faithful)
        about_the_model = {
            "faithful": faithful,
            "additive": faithful and config.head == "linear" and not config.reader,
            # An overlong sentence is split and an overlong document refused, so none is cut.
            "truncated": False,
        }
        answers = self.task.answers(np.stack([reading.logits for reading in readings]))
        rationales = self._entries(readings, selected=True)
        self._add_words(readings, rationales)
        records = []
        columns = (readings, answers, rationales, self._warnings(readings))
        for reading, answer, rationale, warning in zip(*columns, strict=True):
            record = Record(id=reading.example.id, **answer, **about_the_model, rationale=rationale)
            record.text, record.example = reading.encoded.visible, reading.example
            if reading.by_label:
                record["label_rationales"] = self._by_label(reading, rationale)
            if self.min_score is not None:
                record["abstained"] = record["score"] < self.min_score
            record["warning"] = warning
            records.append(record)
        if unselected:
            for record, others in zip(
                records, self._entries(readings, selected=False), strict=True
            ):
                record["unselected"] = others
        return records
