"""Trains an n-gram model for questions, and makes the shortlists that a reader learns from."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...arrays.ragged import starts_of
from ...config.encoder_choice import uses_gold
from ...config.training import Arguments, Recipe
from ...ngrams.evidence import GOLD
from ...ngrams.model import Kind
from ...ngrams.questions.fit import Fitted, fit_questions
from ...ngrams.questions.pairs import Pairs
from ...nn.pooling import resolve_pooling
from ...tasks import Task
from ..configuration import HierSelectConfig
from ..data.corpus import Corpus
from ..encoders.loading import load_backbone
from ..encoders.questions import QuestionEncoder
from ..engines.linear import READER_SHARE
from ..marks import sentence_marks
from ..modeling import HierSelectForSequenceClassification as Classifier
from .factory import Built, data_config, finished
from .linear import POOLING_OPTIONS, checked_groups, given_pooling, reading, take_weights, usual_k
from .sets import Row

logger = logging.getLogger(__name__)


def _targets(task: Task, rows: Corpus, config: Any) -> tuple[Kind, np.ndarray]:
    targets = task.encode(rows.labels, rows.ids)
    if not task.has_classes:
        return "values", (targets[:, None] - config.target_mean) / config.target_scale
    return "labels" if task.several_labels else "classes", task.marks(targets).astype(bool)


def _config_keys(recipe: Recipe, task: Task, rows: Corpus) -> dict[str, Any]:
    settings = recipe.model
    pooling = resolve_pooling({**POOLING_OPTIONS, **given_pooling(recipe, None)})
    # A score depends on the sentence and the question alone, so this is strict already.
    strict = settings.strict or (isinstance(pooling.get("k"), int) and not settings.reader)
    keys = {"encoder": "ngrams", "sentence_pooling": pooling, "strict": strict}
    if settings.reader and uses_gold(recipe):
        keys["rationale_loss"] = settings.rationale_loss or 1.0
    return keys | data_config(recipe, task, rows)


def solve(recipe: Recipe, task: Task, rows: Corpus, arguments: Arguments) -> tuple[Built, Fitted]:
    """The model, with any reader still untrained, and the solver's account of held-out rows."""
    blueprint = QuestionEncoder.blueprint(recipe.model, recipe.data, rows.texts())
    keys = _config_keys(recipe, task, rows) | blueprint.config
    config = HierSelectConfig(**keys)
    encoder = QuestionEncoder(config)
    marks = []

    def tokens() -> Iterator[tuple[np.ndarray, Any, Any]]:
        for example, document in reading(rows, blueprint.tokenizer, recipe):
            marks.append(sentence_marks(document, example.gold))
            yield document.ids, document.lengths, document.query

    pairs = Pairs.of(tokens(), encoder.subwords)
    kind, targets = _targets(task, rows, config)
    logger.info(
        "Questions: %s distinct, %s. Rows with evidence: %s.",
        f"{len(pairs.questions):,}",
        "a fixed list" if config.questions else "not a fixed list",
        f"{sum(GOLD in row for row in marks):,}",
    )
    solved = fit_questions(
        pairs,
        np.concatenate(marks),
        targets,
        kind=kind,
        vocabulary_size=encoder.vocabulary_size,
        k=usual_k(config.sentence_pooling),
        groups=checked_groups(rows),
        class_weights=np.array(config.class_weights or [1.0] * config.num_labels),
        seed=arguments.seed,
    )
    mean, scale = config.target_mean, config.target_scale
    share = 1 - READER_SHARE if recipe.model.reader else 1
    fitted = solved.model.rescaled(share * scale, share * mean)
    sizes = {"num_ngrams": len(fitted.keys), "num_question_slots": len(fitted.question_keys)}
    model = Classifier(HierSelectConfig(**keys, **sizes)).eval()
    if recipe.model.reader:
        model.reader.backbone.model.load_state_dict(load_backbone(recipe.model.reader)[1])
    built = take_weights(finished(Built(model, blueprint.tokenizer)), fitted, rows)
    return built, solved._replace(held_out_logits=solved.held_out_logits * scale + mean)


def shortlisted(rows: Iterable[Row], scores: np.ndarray, size: int) -> Iterator[Row]:
    """Each row with only its best sentences by the held-out `scores`, and its best gold one."""
    first = 0
    for row in rows:
        lengths, marks = np.array(row["sentence_lengths"]), row["marked"]
        own = scores[first : first + len(lengths)].copy()
        first += len(lengths)
        if GOLD in marks:
            own[np.where(marks == GOLD, own, -np.inf).argmax()] = np.inf
        kept = np.sort(np.argsort(-own, kind="stable")[:size])
        starts = starts_of(lengths)
        ids = np.concatenate([row["input_ids"][starts[i] : starts[i + 1]] for i in kept])
        yield {**row, "input_ids": ids, "sentence_lengths": lengths[kept], "marked": marks[kept]}
