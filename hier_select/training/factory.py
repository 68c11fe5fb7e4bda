"""Builds the tokenizer and the untrained model that a recipe describes."""

import logging
from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from ..documents.backbone import load_pretrained, window_of
from ..documents.configuration import HierSelectConfig
from ..documents.corpus import Example
from ..documents.inference import load
from ..documents.modeling import HierSelectForSequenceClassification as Classifier
from ..documents.tokenizer import HierSelectTokenizer, count_words
from ..documents.vectors import read_vectors
from ..errors import InputError, unknown
from ..labels import Labels
from .settings import ModelSettings, Recipe

logger = logging.getLogger(__name__)

# Settings that the config holds under the same name. The first group may differ from init_from's.
CHANGEABLE = (
    *("word_pooling", "sentence_pooling", "faithful", "head", "per_label", "dropout", "triton"),
    *("word_dropout", "freeze_embeddings", "freeze_encoder", "soft_loss", "rationale_loss"),
)
FIXED = ("embedding_size", "hidden_size")
Built = tuple[Classifier, HierSelectTokenizer, dict[str, float]]


def _class_weights(wanted: Any, labels: Labels, targets: np.ndarray) -> list[float] | None:
    if wanted is None:
        return None
    if labels.task == "regression":
        raise InputError("model.class_weights needs classes, and this task is regression.")
    if wanted != "balanced":
        named = {str(name): weight for name, weight in wanted.items()}
        for name in named.keys() - set(labels.names):
            raise unknown("label", name, labels.names)
        return [named.get(name, 1.0) for name in labels.names]
    if labels.task == "multi_label":
        positive = targets.sum(0).clip(1)
        return list(map(float, (len(targets) - positive).clip(1) / positive))
    counts = np.bincount(targets, minlength=len(labels.values)).clip(1)
    return list(map(float, len(targets) / (len(counts) * counts)))


def task_config(settings: ModelSettings, labels: Labels, targets: np.ndarray) -> dict[str, Any]:
    """The config keys that the training labels decide."""
    scaled = labels.task == "regression"
    return {
        **labels.config(),
        "thresholds": None,
        "class_weights": _class_weights(settings.class_weights, labels, targets),
        "target_mean": float(targets.mean()) if scaled else 0.0,
        "target_scale": float(targets.std()) or 1.0 if scaled else 1.0,
    }


def _vocabulary(
    settings: ModelSettings, counts: Counter[str], language: str
) -> tuple[HierSelectTokenizer, dict[str, np.ndarray], dict[str, float]]:
    vectors = read_vectors(settings.vectors, counts)[0] if settings.vectors else {}
    # A word seen once and given no vector teaches the model what an unknown word is.
    words = [word for word, count in counts.most_common() if count > 1 or word in vectors]
    words = words[: settings.max_vocab_size]
    coverage = {}
    if vectors:
        covered = [word for word in words if word in vectors]
        coverage = {
            "vector_word_coverage": len(covered) / len(words),
            "vector_token_coverage": sum(counts[word] for word in covered) / counts.total(),
        }
        logger.info(
            "Vectors cover %.1f%% of the vocabulary and %.1f%% of the tokens.",
            *(100 * v for v in coverage.values()),
        )
    return HierSelectTokenizer.from_words(words, language), vectors, coverage


def _continued(recipe: Recipe, shared: dict[str, Any]) -> Built:
    """The saved model under the keys that this recipe gives. New labels get a new head."""
    old, tokenizer = load(str(recipe.model.init_from))
    settings, given = asdict(recipe.model), recipe.given_model_keys
    saved = {
        key: value
        for key, value in old.config.to_dict().items()
        if key not in ("id2label", "label2id")
    }
    if settings["reader"] and not old.config.reader:
        raise InputError("model.reader cannot be added to model.init_from, whose tokens differ.")
    for key in given & set(FIXED):
        if settings[key] != saved[key]:
            raise InputError(f"model.init_from has {key} {saved[key]}. Remove model.{key}.")
    changes = {key: settings[key] for key in CHANGEABLE if key in given}
    if "sentence_pooling" in changes:
        changes.setdefault("faithful", None)
    if shared["task"] != "multi_label":
        changes.setdefault("per_label", False)
    model = Classifier(HierSelectConfig(**{**saved, "rationale_loss": 0.0, **changes, **shared}))
    before, after = (
        (c.task, [name.casefold() for name in c.labels.names]) for c in (old.config, model.config)
    )
    relabelled = before != after
    if relabelled:
        logger.info("The labels differ from model.init_from's, so the head starts afresh.")
    fresh = ("head.", "label_scorer.", "reader.head.") if relabelled else ()
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    kept = {
        name: tensor
        for name, tensor in old.state_dict().items()
        if shapes.get(name) == tensor.shape and not name.startswith(fresh)
    }
    model.load_state_dict(kept, strict=False)
    return model, tokenizer, {}


def build_model(recipe: Recipe, rows: list[Example], shared: dict[str, Any]) -> Built:
    """For a cascade this is its selector, over the reader's tokens; `add_reader` completes it.

    Vectors and pretrained weights go in after construction, which would overwrite them.
    """
    settings, language = recipe.model, recipe.data.language
    if settings.init_from:
        return _continued(recipe, shared)
    keys = {key: getattr(settings, key) for key in (*CHANGEABLE, *FIXED)} | shared
    if settings.encoder not in ("gru", "cnn"):
        if settings.reader or settings.vectors:
            raise InputError("model.vectors and model.reader need model.encoder gru or cnn.")
        backbone, weights = load_pretrained(settings.encoder)
        tokenizer = HierSelectTokenizer.from_encoder(
            settings.encoder, window_of(backbone), language
        )
        model = Classifier(HierSelectConfig(encoder="pretrained", backbone=backbone, **keys))
        model.encoder.words.get_submodule("model").load_state_dict(weights)
        return model, tokenizer, {}

    coverage: dict[str, float] = {}
    if settings.reader:
        reader = load_pretrained(settings.reader)[0]
        HierSelectConfig(reader=reader, **keys)  # Refuse a bad cascade before its selector trains.
        tokenizer = HierSelectTokenizer.from_encoder(
            settings.reader, min(window_of(reader), 128), language
        )
        # Pieces that are whole words take those words' vectors.
        spelt = {i: piece.lstrip("Ġ▁").lower() for piece, i in tokenizer.get_vocab().items()}
        vectors = read_vectors(settings.vectors, set(spelt.values()))[0] if settings.vectors else {}
        keys["wrapping"] = [len(part) for part in tokenizer.wrapping]
    else:
        counts = count_words(row.document.text for row in rows)
        tokenizer, vectors, coverage = _vocabulary(settings, counts, language)
        spelt = {i: word for word, i in tokenizer.get_vocab().items()}
    if vectors:
        keys["embedding_size"] = len(next(iter(vectors.values())))
    config = HierSelectConfig(
        encoder=settings.encoder,
        vocab_size=len(tokenizer),
        unknown_id=tokenizer.unk_token_id,
        **keys,
    )
    model = Classifier(config)
    if known := [i for i, word in spelt.items() if word in vectors]:
        table = model.get_parameter("encoder.embedding.weight")
        table.data[known] = torch.from_numpy(np.stack([vectors[spelt[i]] for i in known]))
    return model, tokenizer, coverage


def add_reader(selector: Classifier, name: str) -> Classifier:
    settings, weights = load_pretrained(name)
    cascade = Classifier(HierSelectConfig(**{**selector.config.to_dict(), "reader": settings}))
    cascade.load_state_dict(selector.state_dict(), strict=False)
    cascade.get_submodule("reader.backbone.model").load_state_dict(weights)
    return cascade
