"""Turns a question-answering model's opinion of a few passages into targets for a field."""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np
import regex

from ...runtime.fields.features import GENERAL, Candidates, Passage
from ...runtime.fields.reader import FieldScorer
from ...runtime.fields.spec import FieldSpec
from ...runtime.text.normalise import MappedText, Span

PASSAGES = 3  # for each field and document
_BEFORE, _AFTER, _MARGIN = 180, 110, 30  # characters around a mention
_LONGEST_ANSWER = 25  # tokens
_SPACES = regex.compile(r"\s{2,}|\n")
UNREAD = -12.0  # The teacher's logit for a mention that it did not read.


class SpanLogits(NamedTuple):
    """For each token of a passage: its span, and its logits as an answer's start and end."""

    offsets: np.ndarray
    starts: np.ndarray  # They are relative to "no answer".
    ends: np.ndarray


Teacher = Callable[[str, str], SpanLogits]  # It takes a question and a passage.


def question_of(spec: FieldSpec) -> str:
    """The field's question, or one made of its name."""
    name = spec.name.replace("_", " ").lower()
    return spec.question or f"{'Who' if spec.type == 'name' else 'What'} is the {name}?"


def _passages(text: str, candidates: Candidates, prior: np.ndarray) -> list[Span]:
    """The text around the mentions that the prior likes best, or the question's words alone."""
    by_words = candidates.general[:, GENERAL.index("question wide")]
    orders = (np.argsort(-scores, kind="stable").tolist() for scores in (prior, by_words))
    spans: list[Span] = []
    for number in chain.from_iterable(zip(*orders, strict=True)):
        start, end = candidates.mentions[number][:2]
        wanted = max(0, start - _MARGIN), min(len(text), end + _MARGIN)
        if not any(first <= wanted[0] and wanted[1] <= last for first, last in spans):
            spans.append((max(0, start - _BEFORE), end + _AFTER))
        if len(spans) == PASSAGES:
            break
    return spans


def answer_logits(
    teacher: Teacher, spec: FieldSpec, passage: Passage, candidates: Candidates, prior: np.ndarray
) -> np.ndarray:
    """For each mention, the log odds that the teacher's answer includes it."""
    logits = np.full(len(candidates.mentions), UNREAD)
    for first, last in _passages(passage.shown, candidates, prior):
        text = MappedText(passage.shown[first:last]).replace(_SPACES, lambda _: " ")
        offsets, starts, ends = teacher(question_of(spec), text.text)
        origins = text.all_origins() + first
        lefts = origins[offsets[:, 0].clip(max=len(origins) - 1), 0]
        rights = origins[offsets[:, 1] - 1, 1]
        spans = starts[:, None] + ends
        is_span = np.triu(np.ones(spans.shape, bool)) & np.tri(
            len(spans), k=_LONGEST_ANSWER, dtype=bool
        )
        for number, (start, end, *_) in enumerate(candidates.mentions):
            if first <= start and end <= last:
                covers = (lefts[:, None] < end) & (rights > start)
                own = np.logaddexp.reduce(spans[is_span & covers], initial=UNREAD)
                others = np.logaddexp.reduce(spans[is_span & ~covers], initial=0)
                logits[number] = max(logits[number], own - others)
    return logits


def teacher_logits(
    teacher: Teacher, start: FieldScorer, passage: Passage, candidates: Candidates
) -> np.ndarray:
    """The logit of each of a document's mentions, by the prior and the teacher together."""
    prior = start.mention_logits(candidates)
    answers = answer_logits(teacher, start.spec, passage, candidates, prior)
    # An answer is one span, so it says less about a field that has several values.
    of_prior, of_answers = (0.9, 0.15) if start.spec.several else (0.6, 0.3)
    return of_prior * prior + of_answers * answers
