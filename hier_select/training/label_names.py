"""Trains a recipe that has `data.labels`: chooses its sentence encoder and its labels."""

import logging
from dataclasses import replace

from ..data.corpus import Corpus
from ..data.named_labels import descriptions_of, named_task, usable_descriptions
from ..data.splits import Splits
from ..data.tasks import TASKS, Task
from ..data.tasks.base import refuse_near_duplicates
from ..data.tasks.column import as_classes
from ..errors import InputError, listing
from ..linear.few_shot import training
from ..linear.model import NgramModel
from ..linear.preparation import Start, word_encoder
from ..linear.search import CrossValidation
from ..recipe import Recipe
from .starting_models import move_embedder, starting_model

logger = logging.getLogger(__name__)

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def with_sentence_encoder(recipe: Recipe, saved: NgramModel | None) -> Start:
    """The teacher splits the texts as the `saved` model does."""
    from ..neural.ngram_conversion import start_with_embeddings

    options = recipe.data.text_options(saved.encoder.options if saved else None)
    keys = {key: getattr(options, key) for key in ("language", "unit", "backslash_escapes")}
    recipe = replace(recipe, data=recipe.data.model_copy(update=keys))
    default = ENGLISH_ENCODER if options.language == "en" else MULTILINGUAL_ENCODER
    name = recipe.model.sentence_embeddings or default
    logger.info("Sentence encoder: %s.", name)
    try:
        return start_with_embeddings(recipe, name)
    except InputError as error:
        if name != default:
            raise
        raise InputError(
            f"data.labels needs the sentence encoder {name}, which could not be downloaded and is "
            f"not in the cache. On a machine with a network, run `hf download {name} --local-dir "
            "encoder`. Then copy that folder here, and set model.sentence_embeddings to its path."
        ) from error


def _starts(recipe: Recipe, rows: Corpus) -> tuple[Start, Start]:
    """The teacher's start and the result's, which are one object if they share an encoder."""
    model = recipe.model
    if not model.init_from:
        teacher = with_sentence_encoder(recipe, None)
        return teacher, Start(word_encoder(recipe, rows)) if model.distill else teacher
    # Here a named encoder only teaches, so a saved model without one is no mistake.
    unnamed = model.model_copy(update={"sentence_embeddings": None})
    start = starting_model(replace(recipe, model=unnamed), rows)
    if not start.embedder:
        return with_sentence_encoder(recipe, start.saved), start
    if model.distill:
        raise InputError("model.distill cannot remove the sentence encoder of model.init_from.")
    if model.sentence_embeddings:
        logger.warning("Not used, since model.init_from brings its own: model.sentence_embeddings.")
    return start, start


def _extended_task(recipe: Recipe, splits: Splits, saved: NgramModel, values: list[object]) -> Task:
    """The saved model's labels, and then the new ones."""
    old, rows = saved.config.labels, splits.train
    if recipe.data.task and TASKS[recipe.data.task] is not type(old):
        raise InputError(f"model.init_from has the task {old.name}. Remove data.task.")
    if old.has_classes and old.polarity_scale is not None and len(old.values) > 2:
        raise InputError("A label cannot be added to a rating, since that changes its scale.")
    if recipe.model.class_weights:
        raise InputError("model.class_weights would change the old labels of model.init_from.")
    new = [value for value in values if str(value) not in old.numbering]
    if not new:
        raise InputError(
            "With model.init_from, data.labels adds labels, and the model has all of these. To "
            "learn from more rows, remove model.init_from and train on all of them."
        )
    refuse_near_duplicates([*old.values, *new])
    task = named_task(type(old), [*old.values, *new], rows.labels, rows.ids)
    task.always_one_label = old.always_one_label and [] not in rows.labels
    logger.info("New labels: %s. The old labels' weights stay as they are.", listing(new, 10))
    if not splits.unlabelled:
        logger.warning("A new label is found far more often if unlabelled rows are given too.")
    return task


def task_of(recipe: Recipe, splits: Splits, saved: NgramModel | None = None) -> Task:
    values, rows = as_classes(list(recipe.data.labels or [])), splits.train
    if saved:
        return _extended_task(recipe, splits, saved, values)
    if recipe.model.class_weights == "balanced" and not len(rows):
        raise InputError("model.class_weights cannot be balanced, since no row has a label.")
    return named_task(splits.task_class, values, rows.labels, rows.ids)


def train(recipe: Recipe, splits: Splits) -> tuple[NgramModel, CrossValidation | None]:
    labelled, unlabelled = splits.train, splits.unlabelled
    assert recipe.data.labels is not None
    assert unlabelled is not None
    if recipe.uses_gold and (unused := sum(bool(row.gold) for row in unlabelled)):
        logger.warning("Rows whose evidence is not used, since they have no label: %d.", unused)
    rows = labelled.followed_by(unlabelled)
    # A saved model decides the task. Otherwise bad labels are refused before any download.
    starts = _starts(recipe, rows) if recipe.model.init_from else None
    saved = starts[1].saved if starts else None
    task = task_of(recipe, splits, saved)
    splits.task_class = type(task)
    splits.log_sizes()
    old = saved.config.labels.names if saved else []
    row_counts = task.marks(task.encode(labelled.labels, labelled.ids)).sum(axis=0)
    known = {*old, *(name for name, rows in zip(task.names, row_counts, strict=True) if rows)}
    texts = descriptions_of(task.names) | descriptions_of(recipe.data.labels)
    descriptions = usable_descriptions(texts, known)
    teacher, start = starts or _starts(recipe, rows)
    move_embedder(recipe, teacher)
    return training.train(recipe, task, descriptions, labelled, unlabelled, teacher, start)
