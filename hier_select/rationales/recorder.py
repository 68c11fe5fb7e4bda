"""From examples to records. It imports no torch, and exports carry it."""

import gc
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..arrays.ragged import places_of, softmax, starts_of
from ..arrays.selection import count_or_share, is_all
from ..documents.data.columns import Example
from ..documents.encoding import Encoded, TextEncoder
from ..documents.engines.base import Engine, TopK
from ..errors import InputError
from .readings import SOFT_LISTED, Reading, read
from .words import heaviest, shares_of_votes, whole_words

Entry = dict[str, Any]  # one sentence of a record
MOSTLY = 0.5
NEW_QUESTION = (
    "The model learnt a fixed list of questions, and never saw this one, so its answer is a guess."
)
logger = logging.getLogger(__name__)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Records hold no cycles, and searching a growing list of them for some is slow."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Place(NamedTuple):
    """A sentence whose words are wanted, and the label whose vote they should explain."""

    reading: Reading
    entry: Entry
    label: int


class Recorder:
    """`top_k` replaces the model's K. Below `min_score`, a record says that it abstained."""

    def __init__(
        self, engine: Engine, encoder: TextEncoder, top_k: TopK, min_score: float | None
    ) -> None:
        self.engine, self.facts, self.encoder = engine, engine.facts, encoder
        self.task = engine.task
        self.top_k = None if top_k is None else count_or_share(top_k)
        self.min_score = min_score
        self._has_warned = False
        if min_score is not None and not (self.task.has_classes and 0 <= min_score <= 1):
            raise InputError("min_score is a probability from 0 to 1, and regression has none.")

    def encode(self, examples: Sequence[Example]) -> list[Encoded]:
        return self.encoder.encode([example.document for example in examples])

    def read(
        self, examples: Sequence[Example], encoded: Sequence[Encoded] | None = None
    ) -> list[Reading]:
        encoded = encoded or self.encode(examples)
        for example, document in zip(examples, encoded, strict=True):
            if not self._has_warned and self._is_new_question(document):
                self._has_warned = True
                query = example.document.query
                logger.warning("Row %s asks %.200r. %s", example.id, query, NEW_QUESTION)
        return list(read(self.engine, examples, encoded, self.top_k))

    def _new_record(self, reading: Reading) -> dict[str, Any]:
        return {"id": reading.example.id}

    def _polarity(self, votes: np.ndarray) -> list[float | None]:
        """Each vote's class distribution, times weights spaced evenly over [-1, 1]."""
        scale = self.task.polarity_scale
        if scale is None or not self.facts.has_votes or not len(votes):
            return [None] * len(votes)
        return list((softmax(votes) @ scale).tolist())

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
        has_votes, names = self.facts.has_votes, self.task.names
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

    def _token_values(self, places: Sequence[Place]) -> np.ndarray:
        """The sentences' tokens' pooling weights, or their parts of the n-gram vote."""
        sentences = []
        for reading, entry, _ in places:
            sizes, index = reading.encoded.lengths, entry["index"]
            first = sum(sizes[:index])
            whole = reading.encoded.ids if reading.word_weights is None else reading.word_weights
            sentences.append(whole[first : first + sizes[index]])
        values, lengths = np.concatenate(sentences), np.array(list(map(len, sentences)))
        if places[0].reading.word_weights is None:
            labels = np.array([label for _, _, label in places])
            rows = [reading.encoded for reading, _, _ in places]
            values = self.engine.token_votes(values, lengths, labels, rows)
        before, after = map(len, self.encoder.wrapping)
        return values[places_of(starts_of(lengths)[:-1] + before, lengths - before - after)]

    def _add_words(self, places: Sequence[Place]) -> None:
        if not places:
            return
        texts = [r.encoded.visible[entry["start"] : entry["end"]] for r, entry, _ in places]
        words = whole_words(self.encoder, texts, self._token_values(places))
        are_votes = places[0].reading.word_weights is None
        weights = words.values
        if are_votes:
            weights = shares_of_votes(words, either_sign=not self.task.has_classes)
        most = None if self.facts.selects_words else SOFT_LISTED
        kept = heaviest(words.sentences, weights, most)
        columns = (column[kept].tolist() for column in (*words, weights))
        for sentence, start, end, value, weight in zip(*columns, strict=True):
            entry = places[sentence].entry
            at, text = entry["start"], entry["text"][start:end]
            word = {"start": at + start, "end": at + end, "text": text, "weight": weight}
            if are_votes:
                word["vote"] = value
            entry["words"].append(word)

    def _by_label(
        self, reading: Reading, rationale: list[Entry], places: list[Place]
    ) -> dict[str, list[Entry]]:
        """Each predicted label's own sentences. All whose words are wanted join `places`."""
        for entry in rationale:
            served = [n for n, weights in reading.by_label.items() if weights[entry["index"]]]
            votes = reading.votes[entry["index"]]
            places.append(Place(reading, entry, max(served, key=votes.__getitem__, default=0)))
        by_label = {}
        for label, weights in reading.by_label.items():
            own = [
                {**entry, "weight": float(weights[entry["index"]]), "words": []}
                for entry in rationale
                if weights[entry["index"]]
            ]
            by_label[self.task.names[label]] = own
            places += [Place(reading, entry, label) for entry in own]
        return by_label

    def _rationales(self, readings: Sequence[Reading]) -> list[dict[str, Any]]:
        """Each reading's `rationale` and, with per-label selection, its `label_rationales`."""
        found: list[dict[str, Any]] = []
        places: list[Place] = []
        rationales = self._entries(readings, selected=True)
        for reading, rationale in zip(readings, rationales, strict=True):
            found.append({"rationale": rationale})
            if reading.by_label:
                found[-1]["label_rationales"] = self._by_label(reading, rationale, places)
            else:
                answer = int(reading.logits.argmax())
                places += [Place(reading, entry, answer) for entry in rationale]
        self._add_words(places)
        return found

    @cached_property
    def _known_questions(self) -> set[bytes]:
        ids = map(self.encoder.question_ids, self.facts.questions or [])
        return {question.tobytes() for question in ids}

    def _is_new_question(self, document: Encoded) -> bool:
        """Whether a model of a fixed list of questions was asked another one."""
        known = self._known_questions
        return bool(known) and document.query is not None and document.query.tobytes() not in known

    def _warnings(self, readings: Sequence[Reading]) -> list[str | None]:
        warnings: list[str | None] = []
        shares = self.encoder.unknown_shares([r.encoded for r in readings])
        for reading, share in zip(readings, shares, strict=True):
            found = []
            if self._is_new_question(reading.encoded):
                found.append(NEW_QUESTION)
            if share > MOSTLY:
                found.append(f"{share:.0%} of this text's words are unknown to the model.")
            warnings.append(" ".join(found) or None)
        return warnings

    def records(self, readings: Sequence[Reading], unselected: bool = False) -> list[Any]:
        facts = self.facts
        about_the_model = {
            "faithful": facts.faithful,
            # A share of the sentences would change if one were deleted.
            "strict": facts.strict and (not isinstance(self.top_k, float) or is_all(self.top_k)),
            "additive": facts.faithful and facts.has_votes and not facts.mixture,
            # An overlong sentence is split and an overlong document refused, so none is cut.
            "truncated": False,
        }
        answers = self.task.answers(np.stack([reading.logits for reading in readings]))
        records = []
        columns = (readings, answers, self._rationales(readings), self._warnings(readings))
        for reading, answer, rationales, warning in zip(*columns, strict=True):
            record = self._new_record(reading)
            if facts.query_column:
                record["query"] = reading.example.document.query
            record.update(answer, **about_the_model, **rationales)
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
