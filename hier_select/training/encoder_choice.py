"""Settles `model.encoder`, and checks that the recipe's other keys suit that encoder."""

import logging
from dataclasses import replace
from typing import Any

from ..errors import InputError, listing
from ..recipe import ModelSettings, Recipe
from ..storage.loading import saved_config

logger = logging.getLogger(__name__)

NGRAM_MODEL_KEYS = {
    "encoder",
    "strict",
    "sentence_embeddings",
    "class_weights",
    "init_from",
    "distill",
}
_NGRAM_POOLING_OPTIONS = {"dmis": {"k"}, "adaptive": {"budget", "max_k"}}
# Training keys that start like this mean the same without gradient descent.
_NGRAM_TRAINING_KEYS = (
    *("output_dir", "overwrite_output_dir", "seed", "folds", "repeats", "disable_tqdm"),
    *("use_cpu", "ddp_", "hub_", "push_to_hub", "log_level", "metrics"),
)
# At these values a key asks for what an n-gram model does anyway.
_SAME_AS_NGRAMS = {"faithful": True, "head": "linear", "per_label": True, "rationale_loss": 0}
# These keys ask for a model that n-grams cannot be. The other keys only tune training.
_CONFLICTING = ("vectors", "reader", "faithful", "head", "per_label")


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
    """The encoder that `auto` stands for. A recipe with a neural encoder's keys gets the GRU."""
    if recipe.data.labels or recipe.model.sentence_embeddings or _reads_a_shortlist(recipe):
        return "ngrams"
    keys = neural_keys(recipe.model, recipe.training) + ["callbacks"] * has_callbacks
    if any(key.startswith("model.") for key in keys):
        logger.info("Encoder: gru, since only a neural encoder uses %s.", listing(keys, 3))
        return "gru"
    if keys:  # A key such as `logging_steps` does not show that the user wants another model.
        logger.warning(
            "Encoder: gru, since only a neural encoder uses %s. With few rows it is much less "
            "accurate than the default. Set model.encoder to ngrams, or to gru to keep it.",
            listing(keys, 3),
        )
        return "gru"
    logger.info("Encoder: ngrams.")
    return "ngrams"


def conflicting_keys(model: ModelSettings) -> list[str]:
    """The keys that ask for a model which n-grams cannot be."""
    conflicts = {f"model.{key}" for key in _CONFLICTING if getattr(model, key) is not None}
    return [key for key in neural_keys(model, {}) if key in {*conflicts, "model.sentence_pooling"}]


def _pretrained_keys(recipe: Recipe, saved: dict[str, Any]) -> set[str]:
    """The keys that an n-gram model uses for its pretrained part."""
    if _reads_a_shortlist(recipe):
        return {"model.reader", "model.shortlist"}
    if recipe.model.reader:
        return {"model.reader", "model.freeze_encoder"}
    has_embeddings = recipe.model.sentence_embeddings or saved.get("backbone")
    return {"model.shortlist"} if has_embeddings and not recipe.data.labels else set()


def check_ngram_keys(recipe: Recipe, has_callbacks: bool, saved: dict[str, Any]) -> None:
    """`saved` is the config of `model.init_from`, or empty."""
    model, is_tuned = recipe.model, recipe.needs_trainer
    usable = {"model.rationale_loss", *_pretrained_keys(recipe, saved)}
    if model.reader and not recipe.data.query_column:
        for key, value in {
            "model.sentence_embeddings": model.sentence_embeddings,
            "model.per_label": model.per_label,
            "data.labels": recipe.data.labels,
        }.items():
            if value:
                raise InputError(
                    f"N-grams with model.reader cannot take {key}. Remove one of them."
                )
        if saved and not saved.get("reader"):
            raise InputError(
                "model.reader cannot be added to model.init_from, whose tokens differ."
            )
    if conflicts := [key for key in conflicting_keys(model) if key not in usable]:
        raise InputError(
            f"An n-gram model cannot take this {conflicts[0]}. Remove it, or use model.encoder gru."
        )
    if recipe.data.query_column and (model.sentence_embeddings or model.per_label):
        raise InputError(
            "With questions, an n-gram model takes neither model.sentence_embeddings nor "
            "model.per_label. For a pretrained encoder's help, name it in model.reader."
        )
    keys = neural_keys(model, {} if is_tuned else recipe.training)
    keys += ["callbacks"] * (has_callbacks and not is_tuned)
    if unused := [key for key in keys if key not in usable]:
        logger.warning("Not used by an n-gram model, which a solver fits: %s.", listing(unused))


def check_neural_keys(recipe: Recipe) -> None:
    model, data = recipe.model, recipe.data
    if model.sentence_embeddings:
        raise InputError("model.sentence_embeddings needs model.encoder ngrams.")
    if _reads_a_shortlist(recipe):
        raise InputError("With questions, model.reader needs model.encoder ngrams.")
    if model.shortlist != ModelSettings().shortlist:
        raise InputError(
            "model.shortlist needs model.sentence_embeddings, or model.reader with questions."
        )
    if "rationale_column" in data.model_fields_set and "rationale_loss" not in model.given():
        logger.warning("A neural encoder learns from evidence only with model.rationale_loss.")


def _is_same_encoder(name: str, saved: object) -> bool:
    """A config has the name "pretrained" for any encoder that is not registered."""
    if name == saved or saved != "pretrained":
        return name == saved
    from ..neural.encoders import ENCODERS

    return name not in ENCODERS


def _refuse_other_questions(saved: dict[str, Any], recipe: Recipe) -> None:
    if saved.get("encoder") == "ngrams" and (saved.get("query_column") or recipe.data.query_column):
        raise InputError(
            "An n-gram model for questions is always fitted afresh. Remove model.init_from, and "
            "train on the old rows and the new ones together."
        )
    if saved.get("query_column") and not recipe.data.query_column:
        raise InputError("model.init_from takes questions. Name theirs with data.query_column.")


def _check_label_names(recipe: Recipe, encoder: str) -> None:
    if not recipe.data.labels:
        if recipe.model.distill:
            raise InputError("model.distill needs data.labels.")
    elif recipe.data.query_column:
        raise InputError("data.labels cannot be used with data.query_column. Remove one of them.")
    elif encoder != "ngrams":
        raise InputError(
            f"data.labels needs an n-gram model, and this one's encoder is {encoder}. To use a "
            "pretrained encoder, name it in model.sentence_embeddings."
        )


def _with_saved_reader(model: ModelSettings, saved: dict[str, Any]) -> ModelSettings:
    """A cascade of n-grams keeps its reader, which stays frozen or not unless the recipe says."""
    if model.reader not in (None, model.init_from):
        logger.warning("Not used, since model.init_from brings its own: model.reader.")
    is_frozen = model.given().get("freeze_encoder", saved["freeze_encoder"])
    return model.model_copy(update={"reader": model.init_from, "freeze_encoder": is_frozen})


def with_encoder(recipe: Recipe, has_callbacks: bool = False) -> Recipe:
    """The recipe with `model.encoder` settled: what `auto` stands for, or `init_from`'s own."""
    model, encoder, config = recipe.model, recipe.model.encoder, {}
    if model.init_from:
        config = saved_config(model.init_from)
        saved = config.get("encoder")
        _refuse_other_questions(config, recipe)
        if encoder != "auto" and not _is_same_encoder(encoder, saved):
            raise InputError(f"model.init_from has encoder {saved}. Remove model.encoder.")
        if encoder not in ("auto", saved):
            logger.warning("Not used, since model.init_from brings its own: model.encoder.")
        may_be_gru = encoder == "auto" and saved == "ngrams" and not recipe.data.labels
        if saved == "ngrams" and config.get("reader"):
            model, may_be_gru = _with_saved_reader(model, config), False
        if may_be_gru and (conflicts := conflicting_keys(model)):
            # A script that trains the default and continues with such a key must still finish.
            logger.warning(
                "model.init_from is an n-gram model, which cannot take %s. Nothing of it is kept, "
                "and a new GRU trains. To keep it, train the first model with model.encoder gru.",
                listing(conflicts),
            )
            return replace(
                recipe, model=model.model_copy(update={"encoder": "gru", "init_from": None})
            )
        encoder = str(saved)
    elif encoder == "auto":
        encoder = choose_encoder(recipe, has_callbacks)
    recipe = replace(recipe, model=model.model_copy(update={"encoder": encoder}))
    _check_label_names(recipe, encoder)
    if encoder == "ngrams":
        check_ngram_keys(recipe, has_callbacks, config)
    else:
        check_neural_keys(recipe)
    return recipe
