"""Runs a model on examples, and builds the records that docs/reference.md describes."""

import logging
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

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

MOSTLY_UNKNOWN = 0.5  # A larger share of unknown words gets a warning, and abstains.
NO_WORDS = "This text has no words, so the answer is a guess. If it is a scan, it needs OCR."
PARTLY_SCANNED = "The answer is from the other pages, so a clause that was not found may exist."
NEW_QUESTION = (
    "The model learnt a fixed list of questions, and never saw this one, so its answer is a guess."
)
logger = logging.getLogger(__name__)


class Predictor:
    """Turns examples into records. The library's `Model` and an exported model both extend it."""

    engine: Engine
    encoder: TextEncoder
    top_k: TopK = None  # It replaces the model's K.
    min_score: float | None = None  # Below it, a record abstains.
    _has_warned = False

    @property
    def info(self) -> ModelInfo:
        return self.engine.info

    @cached_property
    def task(self) -> Decision:
        return self.engine.task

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

    def are_guesses(self, results: Sequence[Result]) -> np.ndarray:
        """Whether each answer abstains at any `min_score`, since the model could not read its row.

        Its score then says how common the label is, and nothing about the document.
        """
        words, unknown = map(np.asarray, self.encoder.count_words([r.encoded for r in results]))
        unread = [
            bool(r.example.file and r.example.file.has_scans) or self._is_new_question(r.encoded)
            for r in results
        ]
        return (words == 0) | (unknown > MOSTLY_UNKNOWN * words) | np.array(unread, bool)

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
        }

    def columns(self, results: Sequence[Result], unselected: bool = False) -> Table:
        """The results' records, with a column for each key."""
        examples = [result.example for result in results]
        logits = np.stack([result.logits for result in results])
        rationales = Rationales(self.engine, self.encoder, results)
        columns: Table = {"id": [example.id for example in examples]}
        if self.info.query_column:
            columns["query"] = [example.document.query for example in examples]
        columns |= self.task.answer_columns(logits)
        columns |= {key: [value] * len(results) for key, value in self._guarantees().items()}
        columns["rationale"] = rationales.selected()
        if self.info.per_label:
            columns["label_rationales"] = rationales.by_label()
        if self.min_score is not None:
            is_unsure = self.task.scores(logits) < self.min_score
            columns["abstained"] = is_unsure | self.are_guesses(results)
        columns["warning"] = self._warnings(results)
        if unselected:
            columns["unselected"] = rationales.unselected()
        return columns

    def records(self, results: Sequence[Result], unselected: bool = False) -> list[dict[str, Any]]:
        return rows_of(self.columns(results, unselected))
