"""Trains an n-gram model for questions, and makes the shortlists that a reader trains on."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ...data.corpus import Corpus
from ...data.marks import GOLD, sentence_marks
from ...data.tasks import Task
from ...data.token_rows import TokenRow
from ...recipe import Recipe
from ...runtime.ngrams import word_count
from ...runtime.question_engine import READER_SHARE
from ...runtime.question_pairs import Pairs
from ...runtime.text.encoder import Encoded
from ..model import NgramModel, subwords_of
from ..preparation import (
    Start,
    class_weights_of,
    fold_groups,
    new_config,
    solver_targets,
    usual_k,
)
from ..progress import encode_with_progress
from ..search import CrossValidation
from ..training import finish
from .fit import fit_questions

logger = logging.getLogger(__name__)


def train(
    recipe: Recipe, task: Task, rows: Corpus, start: Start
) -> tuple[NgramModel, CrossValidation]:
    """Trains an n-gram model for questions. A reader, if the recipe has one, is added later."""
    config, marks = new_config(recipe, task, rows, start), []

    def documents() -> Iterator[Encoded]:
        for example, document in encode_with_progress(rows, start.encoder, recipe):
            marks.append(sentence_marks(document, example.gold))
            yield document

    subwords = subwords_of(config)
    pairs = Pairs.of(documents(), subwords)
    logger.info(
        "Questions: %s distinct, %s. Rows with evidence: %s.",
        f"{len(pairs.questions):,}",
        "a fixed list" if config.questions else "not a fixed list",
        f"{sum(GOLD in row for row in marks):,}",
    )
    weights, held_out = fit_questions(
        pairs,
        np.concatenate(marks),
        solver_targets(config, rows),
        task=task,
        vocabulary_size=word_count(config.vocab_size, subwords),
        k=usual_k(config),
        groups=fold_groups(rows),
        class_weights=class_weights_of(config),
        seed=recipe.run.seed,
    )
    config.num_question_slots = len(weights.question_keys)
    mean, scale = config.target_mean, config.target_scale
    share = 1 - READER_SHARE if config.reader else 1
    held_out = replace(held_out, logits=held_out.logits * scale + mean)
    weights = weights.rescaled(share * scale, share * mean)
    return finish(config, start, weights, rows, held_out), held_out


def shortlisted(rows: Iterable[TokenRow], scores: np.ndarray, size: int) -> Iterator[TokenRow]:
    """Keeps each row's best sentences by the held-out `scores`, and its best gold sentence."""
    first = 0
    for row in rows:
        own = scores[first : first + len(row.lengths)].copy()
        first += len(row.lengths)
        if GOLD in row.marks:
            own[np.where(row.marks == GOLD, own, -np.inf).argmax()] = np.inf
        yield row.keeping(np.sort(np.argsort(-own, kind="stable")[:size]))
