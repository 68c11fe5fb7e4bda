"""Runs a model on examples, and builds the records that docs/reference.md describes."""

import logging
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .decisions import Decision
from .engine import Engine, ModelInfo
from .errors import InputError
from .examples import Example
from .rationales import Rationales
from .record_columns import Table, rows_of
from .results import Result, run_batch
from .selection import TopK, count_or_share, is_all
from .text.encoder import Encoded, TextEncoder

if TYPE_CHECKING:
    from .fields.reader import FieldReader

MOSTLY_UNKNOWN = 0.5  # A larger share of unknown words gets a warning, and abstains.
NO_WORDS = "This text has no words, so the answer is a guess. If it is a scan, it needs OCR."
NO_TEXT = "This document has no text."
PARTLY_SCANNED = "The answer is from the other pages, so a clause that was not found may exist."
NEW_QUESTION = (
    "The model learnt a fixed list of questions, and never saw this one, so its answer is a guess."
)
logger = logging.getLogger(__name__)


def _has_scans(example: Example) -> bool:
    return bool(example.file and example.file.has_scans)


def _file_warnings(example: Example) -> list[str]:
    warnings = example.file.warnings if example.file else ()
    return [*warnings, *[PARTLY_SCANNED] * _has_scans(example)]


class Predictor:
    """Turns examples into records. The library's `Model` and an exported model both extend it."""

    engine: Engine
    encoder: TextEncoder
    fields: "FieldReader | None" = None
    top_k: TopK = None  # It replaces the model's K.
    min_score: float | None = None  # Below it, a record abstains.
    _has_warned = False

    @property
    def info(self) -> ModelInfo:
        return self.engine.info

    @cached_property
    def task(self) -> Decision:
        return self.engine.task

    @property
    def has_labels(self) -> bool:
        """Whether the model gives labels, which one that has only fields does not."""
        return bool(self.task.values)

    def with_options(self, top_k: TopK = None, min_score: float | None = None) -> Self:
        """Return a copy that predicts with these options, and shares this one's weights."""
        own = copy(self)
        own.top_k = None if top_k is None else count_or_share(top_k)
        own.min_score = min_score
        if min_score is not None and not (own.task.has_classes and 0 <= min_score <= 1):
            raise InputError("min_score is a probability from 0 to 1, and regression has none.")
        return own

    def encode(self, examples: Sequence[Example]) -> list[Encoded]:
        return self.encoder.encode([example.document for example in examples])

    def run(self, examples: Sequence[Example]) -> list[Result]:
        """Run the model on one batch."""
        for example in examples:
            if example.error:  # The model would give a confident answer for the empty text.
                raise InputError(example.error)
        encoded = self.encode(examples)
        for example, document in zip(examples, encoded, strict=True):
            if not self._has_warned and self._is_new_question(document):
                self._has_warned = True
                query = example.document.query
                logger.warning("Row %s asks %.200r. %s", example.id, query, NEW_QUESTION)
        return list(run_batch(self.engine, examples, encoded, self.top_k))

    @cached_property
    def _known_questions(self) -> set[bytes]:
        ids = map(self.encoder.question_ids, self.info.questions or [])
        return {question.tobytes() for question in ids}

    def _is_new_question(self, document: Encoded) -> bool:
        """Whether a model of a fixed list of questions was asked another one."""
        known = self._known_questions
        return bool(known) and document.query is not None and document.query.tobytes() not in known

    def _word_counts(self, results: Sequence[Result]) -> np.ndarray:
        """[2, rows]: each text's number of words, and how many of them are unknown."""
        return np.array(self.encoder.count_words([result.encoded for result in results]))

    def are_guesses(
        self, results: Sequence[Result], counts: np.ndarray | None = None
    ) -> np.ndarray:
        """Whether each answer abstains at any `min_score`, since the model could not read its row.

        Its score then says how common the label is, and nothing about the document.
        """
        words, unknown = self._word_counts(results) if counts is None else counts
        unread = [_has_scans(own.example) or self._is_new_question(own.encoded) for own in results]
        return (words == 0) | (unknown > MOSTLY_UNKNOWN * words) | np.array(unread, bool)

    def _warnings(self, results: Sequence[Result], counts: np.ndarray) -> list[str | None]:
        warnings: list[str | None] = []
        for result, words, unknown in zip(results, *counts.tolist(), strict=True):
            found = [self.info.warning] if self.info.warning else []
            found += _file_warnings(result.example)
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
        }

    def _label_columns(self, results: Sequence[Result], unselected: bool) -> Table:
        examples = [result.example for result in results]
        logits = np.stack([result.logits for result in results])
        rationales = Rationales(self.engine, self.encoder, results)
        columns: Table = {"id": [example.id for example in examples]}
        if self.info.query_column:
            columns["query"] = [example.document.query for example in examples]
        columns |= self.task.answer_columns(logits)
        columns |= {key: [value] * len(results) for key, value in self._guarantees().items()}
        if self.info.per_label:
            columns["rationale"], columns["label_rationales"] = rationales.by_label()
        else:
            columns["rationale"] = rationales.selected()
        counts = self._word_counts(results)
        if self.min_score is not None:
            is_unsure = self.task.scores(logits) < self.min_score
            columns["abstained"] = is_unsure | self.are_guesses(results, counts)
        columns["warning"] = self._warnings(results, counts)
        if unselected:
            columns["unselected"] = rationales.unselected()
        return columns

    def _without_labels(self, examples: Sequence[Example], unselected: bool) -> Table:
        """The columns of a model that has only fields. They are there for the shape."""
        empty: dict[str, Any] = {"label": None, "score": None, "probabilities": {}}
        empty |= self._guarantees() | {"rationale": []}
        empty |= {} if self.min_score is None else {"abstained": False}
        empty |= {"warning": None} | ({"unselected": []} if unselected else {})
        columns: dict[str, list[Any]] = {"id": [example.id for example in examples]}
        columns |= {key: [copy(value) for _ in examples] for key, value in empty.items()}
        for row, example in enumerate(examples):
            is_blank = not example.document.text.strip()
            found = [*_file_warnings(example), *[NO_TEXT] * is_blank]
            columns["warning"][row] = " ".join(found) or None
            if self.min_score is not None:
                columns["abstained"][row] = is_blank or _has_scans(example)
        return dict(columns)

    def _add_fields(self, columns: Table, examples: Sequence[Example]) -> None:
        assert self.fields is not None
        readings = self.fields.read(examples, self.min_score)
        columns["fields"] = [reading.fields for reading in readings]
        pairs = zip(rows_of(columns["warning"]), readings, strict=True)
        columns["warning"] = [" ".join(filter(None, (w, own.warning))) or None for w, own in pairs]
        if self.min_score is not None:
            pairs = zip(rows_of(columns["abstained"]), readings, strict=True)
            columns["abstained"] = [bool(abstains or own.abstained) for abstains, own in pairs]

    def columns(
        self,
        examples: Sequence[Example],
        unselected: bool = False,
        results: Sequence[Result] | None = None,
    ) -> Table:
        """One batch's records, with a column for each key. `results` saves running the model."""
        if self.has_labels:
            columns = self._label_columns(results or self.run(examples), unselected)
        else:
            columns = self._without_labels(examples, unselected)
        if self.fields:
            self._add_fields(columns, examples)
        if any(example.file for example in examples):
            columns["ocr_pages"] = [
                list(own.file.ocr_pages) if own.file else [] for own in examples
            ]
        return columns

    def records(
        self,
        examples: Sequence[Example],
        unselected: bool = False,
        results: Sequence[Result] | None = None,
    ) -> list[dict[str, Any]]:
        """One batch's records, as dicts."""
        return rows_of(self.columns(examples, unselected, results))
