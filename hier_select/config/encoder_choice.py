"""`model.encoder: auto`, and the keys that n-gram models have no use for."""

import logging
from typing import Any

from ..errors import InputError, listing
from .documents import ModelSettings
from .training import Recipe

logger = logging.getLogger(__name__)

NGRAM_MODEL_KEYS = {"encoder", "strict", "sentence_embeddings", "class_weights", "init_from"}
_NGRAM_POOLING_OPTIONS = {"dmis": {"k"}, "adaptive": {"budget", "max_k"}}
# Training keys that start like this mean the same without gradient descent.
_NGRAM_TRAINING_KEYS = (
    *("output_dir", "overwrite_output_dir", "seed", "folds", "repeats", "disable_tqdm"),
    *("use_cpu", "ddp_", "hub_", "push_to_hub", "log_level"),
)
# At these values a key asks for what an n-gram model does anyway.
_SAME_AS_NGRAMS = {"faithful": True, "head": "linear", "per_label": True, "rationale_loss": 0}
# An n-gram model would be another model than these ask for. The other keys only tune training.
_CONFLICTING = ("vectors", "reader", "faithful", "head", "per_label")
_READER_KEYS = {"model.reader", "model.shortlist"}


def _pooling_keys(spec: str | dict[str, Any]) -> list[str]:
    options = {"name": spec} if isinstance(spec, str) else dict(spec)
    usable = _NGRAM_POOLING_OPTIONS.get(options.pop("name", "dmis"))
    if usable is None:
        return ["model.sentence_pooling"]
    return [f"model.sentence_pooling.{option}" for option in options if option not in usable]


def neural_keys(model: ModelSettings, training: dict[str, Any]) -> list[str]:
    """The keys that a recipe sets, and that only a neural encoder uses."""
    keys = []
    for key, value in model.given().items():
        if key == "sentence_pooling":
            keys += _pooling_keys(value)
        elif key not in NGRAM_MODEL_KEYS and _SAME_AS_NGRAMS.get(key, ...) != value:
            keys.append(f"model.{key}")
    for key, value in training.items():
        reports_nowhere = key == "report_to" and value in ("none", [])
        if not key.startswith(_NGRAM_TRAINING_KEYS) and not reports_nowhere:
            keys.append(f"training.{key}")
    return keys


def _reads_a_shortlist(recipe: Recipe) -> bool:
    return bool(recipe.model.reader and recipe.data.query_column)


def choose_encoder(recipe: Recipe, has_callbacks: bool) -> str:
    """What `auto` stands for. Recipes that were written for the GRU still get it."""
    if recipe.model.sentence_embeddings or _reads_a_shortlist(recipe):
        return "ngrams"
    keys = neural_keys(recipe.model, recipe.training) + ["callbacks"] * has_callbacks
    if keys:
        logger.info("Encoder: gru, since only a neural encoder uses %s.", listing(keys, 3))
        return "gru"
    logger.info("Encoder: ngrams.")
    return "ngrams"


def conflicting_keys(model: ModelSettings) -> list[str]:
    """The keys that ask for a model which n-grams cannot be."""
    conflicts = {f"model.{key}" for key in _CONFLICTING if getattr(model, key) is not None}
    return [key for key in neural_keys(model, {}) if key in {*conflicts, "model.sentence_pooling"}]


def uses_gold(recipe: Recipe) -> bool:
    """Whether training reads people's evidence. The recipe's encoder must be settled."""
    model, data = recipe.model, recipe.data
    if model.encoder != "ngrams" or "rationale_loss" in model.model_fields_set:
        return model.rationale_loss > 0
    return "rationale_column" in data.model_fields_set or bool(data.query_column)


def check_ngram_keys(recipe: Recipe, has_callbacks: bool) -> None:
    model, with_reader = recipe.model, _reads_a_shortlist(recipe)
    usable = {"model.rationale_loss", *(_READER_KEYS if with_reader else ())}
    if conflicts := [key for key in conflicting_keys(model) if key not in usable]:
        raise InputError(
            f"An n-gram model cannot take this {conflicts[0]}. Remove it, or use model.encoder gru."
        )
    if recipe.data.query_column and (model.sentence_embeddings or model.per_label):
        raise InputError(
            "With questions, an n-gram model takes neither model.sentence_embeddings nor "
            "model.per_label. For a pretrained encoder's help, name it in model.reader."
        )
    keys = neural_keys(model, {} if with_reader else recipe.training)
    keys += ["callbacks"] * (has_callbacks and not with_reader)
    if unused := [key for key in keys if key not in usable]:
        logger.warning("Not used by an n-gram model, which a solver fits: %s.", listing(unused))


def check_neural_keys(recipe: Recipe) -> None:
    model, data = recipe.model, recipe.data
    if model.sentence_embeddings:
        raise InputError("model.sentence_embeddings needs model.encoder ngrams.")
    if _reads_a_shortlist(recipe):
        raise InputError("With questions, model.reader needs model.encoder ngrams.")
    if model.shortlist != ModelSettings().shortlist:
        raise InputError("model.shortlist needs model.reader and data.query_column.")
    if model.selector_training and not model.reader:
        raise InputError("model.selector_training is for a cascade, which model.reader makes.")
    if "rationale_column" in data.model_fields_set and "rationale_loss" not in model.given():
        logger.warning("A neural encoder learns from evidence only with model.rationale_loss.")
