"""Trains a recipe that has `data.labels`: chooses its sentence encoder and its labels."""

import logging
from dataclasses import replace

from ..data.corpus import Corpus
from ..data.named_labels import descriptions_of, named_task, usable_descriptions
from ..data.splits import Splits
from ..data.tasks import TASKS, Task
from ..data.tasks.base import label_name, refuse_near_duplicates
from ..data.tasks.column import as_classes
from ..linear.few_shot import training
from ..linear.model import NgramModel
from ..linear.preparation import Start, word_encoder
from ..linear.search import CrossValidation
from ..model import Model
from ..recipe import Recipe
from ..utils.errors import InputError, listing
from .starting_points import FitOptions, sentence_encoder, starting_point

logger = logging.getLogger(__name__)

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def with_sentence_encoder(recipe: Recipe, saved: NgramModel | None) -> Start:
    """Load the encoder that reads the labels' names. It splits texts as the `saved` model does."""
    options = recipe.data.text_options(saved.encoder.options if saved else None)
    keys = {key: getattr(options, key) for key in ("language", "unit", "backslash_escapes")}
    keys["ignore"] = list(options.ignore)
    recipe = replace(recipe, data=recipe.data.model_copy(update=keys))
    default = ENGLISH_ENCODER if options.language == "en" else MULTILINGUAL_ENCODER
    name = recipe.model.sentence_embeddings or default
    logger.info("Sentence encoder: %s.", name)
    try:
        return sentence_encoder(recipe, name)
    except InputError as error:
        if name != default:
            raise
        raise InputError(
            f"data.labels needs the sentence encoder {name}, which could not be downloaded and is "
            f"not in the cache. On a machine with a network, run `hf download {name} --local-dir "
            "encoder`. Then copy that folder here, and set model.sentence_embeddings to its path."
        ) from error


def _starts(
    recipe: Recipe, rows: Corpus, parent: Model | None, loaded: Start | None
) -> tuple[Start, Start]:
    """Return the teacher's start and the result's: one object, if they share an encoder."""
    model = recipe.model
    if parent is None:
        teacher = loaded or with_sentence_encoder(recipe, None)
        return teacher, Start(word_encoder(recipe, rows)) if model.distill else teacher
    start = _continued(recipe, rows, parent, loaded)
    if not start.embedder:
        return loaded or with_sentence_encoder(recipe, start.saved), start
    if model.distill:
        raise InputError("model.distill cannot remove the sentence encoder of model.init_from.")
    if model.sentence_embeddings:
        logger.warning("Not used, since model.init_from brings its own: model.sentence_embeddings.")
    return start, start


def _continued(recipe: Recipe, rows: Corpus, parent: Model, loaded: Start | None) -> Start:
    # Here a named encoder only teaches, so a saved model without one is no mistake.
    unnamed = recipe.model.model_copy(update={"sentence_embeddings": None})
    return starting_point(replace(recipe, model=unnamed), rows, parent, loaded)


def _extended_task(recipe: Recipe, splits: Splits, saved: NgramModel, values: list[object]) -> Task:
    """Return the saved model's labels, and then the new ones."""
    old, rows = saved.config.labels, splits.train
    if recipe.data.task and TASKS[recipe.data.task] is not type(old):
        raise InputError(f"model.init_from has the task {old.name}. Remove data.task.")
    if old.has_classes and old.polarity_scale is not None and len(old.values) > 2:
        raise InputError("A label cannot be added to a rating, since that changes its scale.")
    if recipe.model.class_weights:
        raise InputError("model.class_weights would change the old labels of model.init_from.")
    old_names = set(map(label_name, old.names))
    new = [value for value in values if label_name(str(value)) not in old_names]
    refuse_near_duplicates([*old.values, *new])
    task = named_task(type(old), [*old.values, *new], rows.labels, rows.ids)
    task.always_one_label = old.always_one_label and [] not in rows.labels
    if new:
        logger.info("New labels: %s. The old labels' weights stay as they are.", listing(new, 10))
    if new and not splits.unlabelled:
        logger.warning("A new label is found far more often if unlabelled rows are given too.")
    return task


def task_of(recipe: Recipe, splits: Splits, saved: NgramModel | None = None) -> Task:
    """Return the task whose labels are `data.labels`, after those of any `saved` model."""
    values, rows = as_classes(list(recipe.data.labels or [])), splits.train
    if saved:
        return _extended_task(recipe, splits, saved, values)
    if recipe.model.class_weights == "balanced" and not len(rows):
        raise InputError("model.class_weights cannot be balanced, since no row has a label.")
    return named_task(splits.task_class, values, rows.labels, rows.ids)


def train(
    recipe: Recipe,
    splits: Splits,
    parent: Model | None,
    options: FitOptions,
) -> tuple[NgramModel, CrossValidation | None]:
    """Fit a model from label descriptions and any labelled rows.

    A `parent` gains the labels that it lacks. If it lacks none, the labelled rows correct it.
    """
    labelled, unlabelled = splits.train, splits.unlabelled
    assert recipe.data.labels is not None
    assert unlabelled is not None
    if recipe.uses_gold and (unused := sum(bool(row.gold) for row in unlabelled)):
        logger.warning("Rows whose evidence is not used, since they have no label: %d.", unused)
    saved = parent.in_numpy() if parent else None
    task = options.task or task_of(recipe, splits, saved)  # Before any download, to fail early.
    loaded, validate = options.sentence_encoder, options.validate
    splits.task_class = type(task)
    splits.log_sizes()
    if parent and len(task.values) == len(parent.config.id2label):
        if not len(labelled):
            raise InputError("model.init_from has all of data.labels, and no row has a label.")
        start = _continued(recipe, labelled, parent, loaded)
        return training.correct(recipe, task, labelled, start), None
    old = saved.config.labels.names if saved else []
    row_counts = task.marks(task.encode(labelled.labels, labelled.ids)).sum(axis=0)
    known = {*old, *(name for name, rows in zip(task.names, row_counts, strict=True) if rows)}
    texts = descriptions_of(task.names) | descriptions_of(recipe.data.labels)
    descriptions = usable_descriptions(texts, known)
    teacher, start = _starts(recipe, labelled.followed_by(unlabelled), parent, loaded)
    rows = (labelled, unlabelled)
    # A caller that keeps an encoder will fit again with labelled rows, which need every vector.
    return training.train(
        recipe, task, descriptions, *rows, teacher, start, validate, loaded is None
    )
