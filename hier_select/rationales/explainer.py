"""From examples to records, through a model and its tokenizer."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from ..documents.data.columns import Example
from ..documents.encoding import Encoded
from ..documents.inference import example_batches, logits_of
from ..documents.modeling import HierSelectForSequenceClassification as Classifier
from ..documents.sentences import Document
from ..documents.tokenizer import HierSelectTokenizer
from ..errors import InputError
from ..nn.pooling import pooling_class
from ..nn.selection import count_or_share, is_all
from .readings import SOFT_LISTED, Reading, read
from .records import Record, Records
from .words import heaviest, shares_of_votes, whole_words

Entry = dict[str, Any]  # one sentence of a record
MOSTLY = 0.5
NEW_QUESTION = (
    "The model learnt a fixed list of questions, and never saw this one, so its answer is a guess."
)
logger = logging.getLogger(__name__)


class Place(NamedTuple):
    """A sentence whose words are wanted, and the label whose vote they should explain."""

    reading: Reading
    entry: Entry
    label: int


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
        self._has_warned = False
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
        for example, document in zip(examples, encoded, strict=True):
            if not self._has_warned and self._is_new_question(document):
                self._has_warned = True
                query = example.document.query
                logger.warning("Row %s asks %.200r. %s", example.id, query, NEW_QUESTION)
        return list(read(self.model, self.task, examples, encoded, self.top_k))

    @property
    def give_back_k(self) -> float | str | None:
        """The `top_k` under which a rationale, given back, gives its answer again."""
        chooses_again = self.config.strict and self.config.per_label
        return self.top_k if chooses_again and isinstance(self.top_k, int) else "all"

    def logits_given(
        self, sentences: list[list[str]], examples: Sequence[Example], top_k: float | str | None
    ) -> np.ndarray:
        """Each example's logits when these sentences are its whole document."""
        pairs = zip(sentences, examples, strict=True)
        documents = [Document([given], example.document.query) for given, example in pairs]
        return logits_of(self.model, self.tokenizer.encode_documents(documents), top_k)

    def _polarity(self, votes: np.ndarray) -> list[float | None]:
        """Each vote's class distribution, times weights spaced evenly over [-1, 1]."""
        scale = self.task.polarity_scale
        if scale is None or not self.config.has_votes or not len(votes):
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
        has_votes, names = self.config.has_votes, self.task.names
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

    def _token_values(self, places: Sequence[Place]) -> list[np.ndarray]:
        """For each sentence, its tokens' pooling weights, or their parts of its n-gram vote."""
        values = []
        for reading, entry, _ in places:
            first = sum(reading.encoded.lengths[: entry["index"]])
            tokens = slice(first, first + reading.encoded.lengths[entry["index"]])
            weights = reading.word_weights
            values.append(reading.encoded.ids[tokens] if weights is None else weights[tokens])
        if self.model.encoder.votes_itself:
            lengths = np.array([len(ids) for ids in values])
            labels = np.array([label for _, _, label in places])
            questions = [reading.encoded.query for reading, _, _ in places]
            parts = self.model.encoder.token_votes(
                np.concatenate(values), lengths, labels, questions
            )
            values = np.split(parts, lengths.cumsum()[:-1])
        before, after = map(len, self.tokenizer.wrapping)
        return [tokens[before : len(tokens) - after] for tokens in values]

    def _add_words(self, places: Sequence[Place]) -> None:
        if not places:
            return
        texts = [r.encoded.visible[entry["start"] : entry["end"]] for r, entry, _ in places]
        words = whole_words(self.tokenizer, texts, self._token_values(places))
        are_votes = self.model.encoder.votes_itself
        weights = words.values
        if are_votes:
            weights = shares_of_votes(words, either_sign=not self.task.has_classes)
        most = None if pooling_class(self.config.word_pooling).selects else SOFT_LISTED
        kept = heaviest(words.sentences, weights, most)
        columns = (column[kept].tolist() for column in (*words, weights))
        for sentence, start, end, value, weight in zip(*columns, strict=True):
            entry = places[sentence].entry
            at, text = entry["start"], entry["text"][start:end]
            word = {"start": at + start, "end": at + end, "text": text, "weight": weight}
            entry["words"].append({**word, "vote": value} if are_votes else word)

    def _rationales(self, readings: Sequence[Reading]) -> list[dict[str, Any]]:
        """Each reading's `rationale` and, with per-label selection, its `label_rationales`."""
        found, places = [], []
        for reading, rationale in zip(
            readings, self._entries(readings, selected=True), strict=True
        ):
            answer = int(reading.logits.argmax())
            by_label: dict[str, list[Entry]] = {}
            for entry in rationale:
                served = [n for n, weights in reading.by_label.items() if weights[entry["index"]]]
                votes = reading.votes[entry["index"]]
                places.append(
                    Place(reading, entry, max(served, key=votes.__getitem__, default=answer))
                )
            for label, weights in reading.by_label.items():
                own = [
                    {**entry, "weight": float(weights[entry["index"]]), "words": []}
                    for entry in rationale
                    if weights[entry["index"]]
                ]
                by_label[self.task.names[label]] = own
                places += [Place(reading, entry, label) for entry in own]
            found.append(
                {"rationale": rationale} | ({"label_rationales": by_label} if by_label else {})
            )
        self._add_words(places)
        return found

    @cached_property
    def _known_questions(self) -> set[bytes]:
        ids = map(self.tokenizer.text_encoder.question_ids, self.config.questions or [])
        return {question.tobytes() for question in ids}

    def _is_new_question(self, document: Encoded) -> bool:
        """Whether a model of a fixed list of questions was asked another one."""
        known = self._known_questions
        return bool(known) and document.query is not None and document.query.tobytes() not in known

    def _warnings(self, readings: Sequence[Reading]) -> list[str | None]:
        warnings: list[str | None] = []
        shares = self.tokenizer.text_encoder.unknown_shares([r.encoded for r in readings])
        for reading, share in zip(readings, shares, strict=True):
            found = []
            if self._is_new_question(reading.encoded):
                found.append(NEW_QUESTION)
            if share > MOSTLY:
                found.append(f"{share:.0%} of this text's words are unknown to the model.")
            warnings.append(" ".join(found) or None)
        return warnings

    def records(self, readings: Sequence[Reading], unselected: bool = False) -> list[Record]:
        config = self.config
        faithful = bool(config.faithful)
        about_the_model = {
            "faithful": faithful,
            # A share of the sentences would change if one were deleted.
            "strict": config.strict and (not isinstance(self.top_k, float) or is_all(self.top_k)),
            "additive": faithful and config.head == "linear" and config.has_votes,
            # An overlong sentence is split and an overlong document refused, so none is cut.
            "truncated": False,
        }
        answers = self.task.answers(np.stack([reading.logits for reading in readings]))
        records = []
        columns = (readings, answers, self._rationales(readings), self._warnings(readings))
        for reading, answer, rationales, warning in zip(*columns, strict=True):
            record = Record(id=reading.example.id)
            if config.query_column:
                record["query"] = reading.example.document.query
            record.update(**answer, **about_the_model, **rationales)
            record.text, record.example = reading.encoded.visible, reading.example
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
