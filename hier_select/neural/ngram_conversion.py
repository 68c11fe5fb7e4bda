"""Converts between an `NgramModel` and its torch form, and loads its pretrained parts."""

from dataclasses import replace
from typing import Any

import torch

from ..linear.model import NgramModel
from ..linear.preparation import Start
from ..recipe import Recipe
from ..storage.config import NgramConfig
from .configuration import HierSelectConfig
from .encoders.loading import load_backbone, load_tokenizer, special_token_config
from .encoders.sentence_pooler import SentenceEmbedder, read_sentence_pooler
from .modeling import HierSelectForSequenceClassification as Classifier
from .ngram_forward import runtime_engine
from .tokenizer import HierSelectTokenizer


def to_torch(model: NgramModel, **keys: Any) -> tuple[Classifier, HierSelectTokenizer]:
    """The torch model and its tokenizer. If the config has a reader, its weights are random.

    `keys` are config keys that only a torch model has.
    """
    with torch.random.fork_rng(devices=[], enabled=not model.config.reader):
        twin = Classifier(HierSelectConfig(**model.config.to_dict() | keys))
    twin.name_or_path = twin.config.name_or_path = model.config.name_or_path
    tensors = {name: torch.tensor(array) for name, array in model.tensors().items()}
    twin.load_state_dict(tensors, strict=not model.config.reader)
    return twin.eval(), HierSelectTokenizer.from_encoder(model.encoder)


def from_torch(model: Classifier, tokenizer: HierSelectTokenizer) -> NgramModel:
    """The `NgramModel` of a torch model that takes no questions."""
    engine, config = runtime_engine(model), NgramConfig.from_dict(model.config.to_dict())
    threshold = engine.info.adaptive[0] if engine.info.adaptive else 0.0
    return NgramModel(config, tokenizer.text_encoder, engine.model, threshold, model.encoder.words)


def start_with_embeddings(recipe: Recipe, name: str) -> Start:
    """Loads a sentence encoder and its tokenizer, whose tokens the n-grams are then made of."""
    backbone, weights = load_backbone(name)
    own_pooler, prefix = read_sentence_pooler(name)
    pooler = {"mode": "mean", **(own_pooler or {}), "normalize": True}
    tokenizer = load_tokenizer(name, backbone, replace(recipe.data.text_options(), prefix=prefix))
    embedder = SentenceEmbedder(backbone, pooler).eval()
    embedder.model.load_state_dict(weights)
    config = {"backbone": backbone, "sentence_pooler": pooler, **special_token_config(tokenizer)}
    return Start(tokenizer, config, embedder)
