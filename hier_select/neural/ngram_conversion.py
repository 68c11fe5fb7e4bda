"""Converts between an `NgramModel` and its torch form, and loads its pretrained parts."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from ..data.settings import DataSettings
from ..linear.model import CASCADE_POOLER, MakeEmbedder, NgramModel, from_tensors
from ..linear.preparation import Start
from ..runtime.text.encoder import TextEncoder
from ..storage.config import NgramConfig
from .configuration import HierSelectConfig
from .encoders.backbone import Backbone
from .encoders.loading import (
    MAX_SENTENCE_SUBWORDS,
    load_backbone,
    load_tokenizer,
    special_token_config,
)
from .encoders.sentence_pooler import read_prefix, read_sentence_pooler
from .modeling import HierSelectForSequenceClassification as Classifier
from .tokenizer import HierSelectTokenizer

MAX_READER_SUBWORDS = 128  # In a sentence, so that a few fit in the reader's window.


def to_torch(model: NgramModel) -> tuple[Classifier, HierSelectTokenizer]:
    """The torch model and its tokenizer. A reader that the model lacks gets random weights."""
    is_whole = bool(model.reader) or not model.config.reader
    with torch.random.fork_rng(devices=[], enabled=is_whole):
        twin = Classifier(HierSelectConfig(**model.config.to_dict()))
    twin.name_or_path = twin.config.name_or_path = model.config.name_or_path
    tensors = {name: torch.tensor(array) for name, array in model.tensors().items()}
    twin.load_state_dict(tensors, strict=is_whole)
    twin.to(model.transformer.device if model.transformer else "cpu")
    return twin.eval(), HierSelectTokenizer.from_encoder(model.encoder)


def _arrays(module: nn.Module) -> dict[str, np.ndarray]:
    tensors = module.state_dict().items()
    return {
        name: (t.float() if t.is_floating_point() else t).numpy(force=True) for name, t in tensors
    }


def from_torch(model: Classifier, encoder: TextEncoder, make_embedder: MakeEmbedder) -> NgramModel:
    """The `NgramModel` of a torch model. In float32 on a CPU, the two share their weights."""
    config = NgramConfig.from_dict(model.config.to_dict() | {"name_or_path": model.name_or_path})
    return from_tensors(config, encoder, _arrays(model), make_embedder)


def load_pretrained(name: str, is_reader: bool, make_embedder: MakeEmbedder) -> Start:
    """Load a sentence encoder or a cascade's reader. The n-grams are then made of its tokens."""
    settings, weights = load_backbone(name)
    if is_reader:
        pooler, prefix, longest = CASCADE_POOLER, read_prefix(name), MAX_READER_SUBWORDS
        keys = {"reader": settings}
    else:
        (own_pooler, prefix), longest = read_sentence_pooler(name), MAX_SENTENCE_SUBWORDS
        pooler = {"mode": "mean", **(own_pooler or {}), "normalize": True}
        keys = {"backbone": settings, "sentence_pooler": pooler}
    options = replace(DataSettings().text_options(), prefix=prefix)
    tokenizer = load_tokenizer(name, settings, options, longest)
    with torch.random.fork_rng(devices=[]):
        backbone = Backbone(settings)
    backbone.model.load_state_dict(weights)
    embedder = make_embedder(settings, pooler, _arrays(backbone), backbone.width)
    return Start(tokenizer, keys | special_token_config(tokenizer), embedder)
