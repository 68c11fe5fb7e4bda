"""Runs a model on examples, and builds the records that docs/reference.md describes."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .engine import Engine
from .errors import InputError
from .examples import Example
from .fragments import fragment_of
from .ragged import places_of, softmax, starts_of
from .results import SOFT_LISTED, Result, run_batch
from .selection import TopK, count_or_share, is_all
from .text.encoder import Encoded, TextEncoder
from .top_words import heaviest, shares_of_votes, whole_words

Entry = dict[str, Any]  # One sentence of a record.
MOSTLY_UNKNOWN = 0.5  # A larger share of unknown words gets a warning.
NO_WORDS = "This text has no words, so the answer is a guess. If it is a scan, it needs OCR."
PARTLY_SCANNED = "The answer is from the other pages, so a clause that was not found may exist."
NEW_QUESTION = (
    "The model learnt a fixed list of questions, and never saw this one, so its answer is a guess."
)
logger = logging.getLogger(__name__)


class _WordRequest(NamedTuple):
    """A sentence whose words are wanted, and the label whose vote they should explain."""

    result: Result
    entry: Entry
    label: int


def _sentence(result: Result, index: int) -> Entry:
    """The keys of an entry that locate the sentence in its document."""
    text, spans, example = result.encoded.text, result.encoded.spans, result.example
    start, end = spans[index]
    entry: Entry = {"index": index, "start": start, "end": end, "text": text[start:end]}
    if example.file and example.file.page_starts:
        entry["page"] = example.file.page_of(start)
    is_list = not any(isinstance(cell, str) for cell in example.document.cells)
    entry["fragment"] = fragment_of(text, spans, index, is_list)
    return entry


class Recorder:
    """Makes records. `top_k` replaces the model's K, and below `min_score` a record abstains."""

    def __init__(
        self, engine: Engine, encoder: TextEncoder, top_k: TopK, min_score: float | None
    ) -> None:
        self.engine, self.info, self.encoder = engine, engine.info, encoder
        self.task = engine.task
        self.top_k = None if top_k is None else count_or_share(top_k)
        self.min_score = min_score
        self._has_warned = False
        if min_score is not None and not (self.task.has_classes and 0 <= min_score <= 1):
            raise InputError("min_score is a probability from 0 to 1, and regression has none.")

    def encode(self, examples: Sequence[Example]) -> list[Encoded]:
        return self.encoder.encode([example.document for example in examples])

    def run(self, examples: Sequence[Example]) -> list[Result]:
        encoded = self.encode(examples)
        for example, document in zip(examples, encoded, strict=True):
            if not self._has_warned and self._is_new_question(document):
                self._has_warned = True
                query = example.document.query
                logger.warning("Row %s asks %.200r. %s", example.id, query, NEW_QUESTION)
        return list(run_batch(self.engine, examples, encoded, self.top_k))

    def _new_record(self, example: Example) -> dict[str, Any]:
        return {"id": example.id}

    def _polarity(self, votes: np.ndarray) -> list[float | None]:
        """Each vote's class distribution, times weights spaced evenly over [-1, 1]."""
        scale = self.task.polarity_scale
        if scale is None or not self.info.has_votes or not len(votes):
            return [None] * len(votes)
        return list((softmax(votes) @ scale).tolist())

    def _entries(self, results: Sequence[Result], selected: bool) -> list[list[Entry]]:
        """Each result's selected sentences or, if `selected` is false, its unselected ones."""
        places = [
            (number, index)
            for number, result in enumerate(results)
            for index in (result.chosen == selected).nonzero()[0].tolist()
        ]
        mask = np.concatenate([result.chosen for result in results]) == selected
        weights = np.concatenate([result.weights for result in results])[mask]
        scores = np.concatenate([result.scores for result in results])[mask]
        votes = np.concatenate([result.votes for result in results])[mask]
        has_votes, names = self.info.has_votes, self.task.names
        grouped: list[list[Entry]] = [[] for _ in results]
        columns = (places, weights.tolist(), scores.tolist(), votes.tolist(), self._polarity(votes))
        for (number, index), weight, score, vote, polarity in zip(*columns, strict=True):
            entry = {
                **_sentence(results[number], index),
                "weight": weight,
                "score": score,
                "logits": dict(zip(names, vote, strict=True)) if has_votes else None,
                "polarity": polarity,
                "words": [],
            }
            grouped[number].append(entry)
        return grouped

    def _token_values(self, requests: Sequence[_WordRequest]) -> np.ndarray:
        """Each token's pooling weight or, in an n-gram model, its contribution to the vote."""
        sentences = []
        for result, entry, _ in requests:
            sizes, index = result.encoded.lengths, entry["index"]
            first = sum(sizes[:index])
            whole = result.encoded.ids if result.word_weights is None else result.word_weights
            sentences.append(whole[first : first + sizes[index]])
        values, lengths = np.concatenate(sentences), np.array(list(map(len, sentences)))
        if requests[0].result.word_weights is None:
            labels = np.array([label for _, _, label in requests])
            rows = [result.encoded for result, _, _ in requests]
            values = self.engine.token_votes(values, lengths, labels, rows)
        before, after = map(len, self.encoder.wrapping)
        return values[places_of(starts_of(lengths)[:-1] + before, lengths - before - after)]

    def _add_words(self, requests: Sequence[_WordRequest]) -> None:
        if not requests:
            return
        spans = [r.encoded.normalised_spans[entry["index"]] for r, entry, _ in requests]
        sources = [r.encoded.normalised for r, _, _ in requests]
        texts = [source.text[a:b] for source, (a, b) in zip(sources, spans, strict=True)]
        words = whole_words(self.encoder, texts, self._token_values(requests))
        are_votes = requests[0].result.word_weights is None
        weights = words.values
        if are_votes:
            weights = shares_of_votes(words, either_sign=not self.task.has_classes)
        most = None if self.info.selects_words else SOFT_LISTED
        kept = heaviest(words.sentences, weights, most)
        columns = (column[kept].tolist() for column in (*words, weights))
        for sentence, start, end, value, weight in zip(*columns, strict=True):
            result, entry, _ = requests[sentence]
            offset = spans[sentence][0]
            start, end = sources[sentence].original_span(offset + start, offset + end)
            text = result.encoded.text[start:end]
            word = {"start": start, "end": end, "text": text, "weight": weight}
            if are_votes:
                word["vote"] = value
            entry["words"].append(word)

    def _by_label(
        self, result: Result, rationale: list[Entry], requests: list[_WordRequest]
    ) -> dict[str, list[Entry]]:
        """Each predicted label's own sentences. Those whose words are needed go in `requests`."""
        for entry in rationale:
            served = [n for n, weights in result.by_label.items() if weights[entry["index"]]]
            votes = result.votes[entry["index"]]
            requests.append(
                _WordRequest(result, entry, max(served, key=votes.__getitem__, default=0))
            )
        by_label = {}
        for label, weights in result.by_label.items():
            own = [
                {**entry, "weight": float(weights[entry["index"]]), "words": []}
                for entry in rationale
                if weights[entry["index"]]
            ]
            by_label[self.task.names[label]] = own
            requests += [_WordRequest(result, entry, label) for entry in own]
        return by_label

    def _rationales(self, results: Sequence[Result]) -> list[dict[str, Any]]:
        """Each result's `rationale` and, with per-label selection, its `label_rationales`."""
        found: list[dict[str, Any]] = []
        requests: list[_WordRequest] = []
        rationales = self._entries(results, selected=True)
        for result, rationale in zip(results, rationales, strict=True):
            found.append({"rationale": rationale})
            if result.by_label:
                found[-1]["label_rationales"] = self._by_label(result, rationale, requests)
            else:
                answer = int(result.logits.argmax())
                requests += [_WordRequest(result, entry, answer) for entry in rationale]
        self._add_words(requests)
        return found

    @cached_property
    def _known_questions(self) -> set[bytes]:
        ids = map(self.encoder.question_ids, self.info.questions or [])
        return {question.tobytes() for question in ids}

    def _is_new_question(self, document: Encoded) -> bool:
        """Whether a model of a fixed list of questions was asked another one."""
        known = self._known_questions
        return bool(known) and document.query is not None and document.query.tobytes() not in known

    def _warnings(self, results: Sequence[Result]) -> list[str | None]:
        warnings: list[str | None] = []
        counts = self.encoder.count_words([result.encoded for result in results])
        for result, words, unknown in zip(results, *counts, strict=True):
            found = [self.info.warning] if self.info.warning else []
            if file := result.example.file:
                found += [*file.warnings, *[PARTLY_SCANNED] * file.has_scans]
            if self._is_new_question(result.encoded):
                found.append(NEW_QUESTION)
            if not words:
                found.append(NO_WORDS)
            elif unknown > MOSTLY_UNKNOWN * words:
                found.append(
                    f"{unknown / words:.0%} of this text's words are unknown to the model."
                )
            warnings.append(" ".join(found) or None)
        return warnings

    def _guarantees(self) -> dict[str, bool]:
        """The keys of a record that describe the model."""
        info = self.info
        return {
            "faithful": info.faithful,
            # A share of the sentences would change if one were deleted.
            "strict": info.strict and (not isinstance(self.top_k, float) or is_all(self.top_k)),
            "additive": info.faithful and info.has_votes and not info.mixture,
            # An overlong sentence is split and an overlong document refused, so none is cut.
            "truncated": False,
        }

    def records(self, results: Sequence[Result], unselected: bool = False) -> list[dict[str, Any]]:
        guarantees = self._guarantees()
        answers = self.task.answers(np.stack([result.logits for result in results]))
        records = []
        columns = (results, answers, self._rationales(results), self._warnings(results))
        for result, answer, rationales, warning in zip(*columns, strict=True):
            record = self._new_record(result.example)
            if self.info.query_column:
                record["query"] = result.example.document.query
            record.update(answer, **guarantees, **rationales)
            if self.min_score is not None:
                file = result.example.file
                has_scans = file is not None and file.has_scans
                record["abstained"] = record["score"] < self.min_score or has_scans
            record["warning"] = warning
            records.append(record)
        if unselected:
            for record, others in zip(records, self._entries(results, selected=False), strict=True):
                record["unselected"] = others
        return records
