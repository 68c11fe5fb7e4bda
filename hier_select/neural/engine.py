"""Loads a torch model with its tokenizer, and runs it as an engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from ..nn.pooling import POOLINGS
from ..nn.selection import Adaptive
from ..runtime.engine import Engine, ModelInfo, Outputs, Tokens
from ..runtime.selection import TopK
from ..runtime.text.encoder import TextEncoder
from ..storage.loading import check_tokenizer, tokenizer_errors
from .batch import flat_inputs
from .configuration import HierSelectConfig
from .modeling import HierSelectForSequenceClassification as Classifier
from .ngram_forward import runtime_engine
from .tokenizer import HierSelectTokenizer


def adaptive_of(pooling: nn.Module) -> tuple[float, int] | None:
    return (float(pooling.threshold), pooling.max_k) if isinstance(pooling, Adaptive) else None


class TorchEngine(Engine):
    """The engine of a neural model, which calls its `forward`."""

    def __init__(self, model: Classifier) -> None:
        config, pooling = model.config, model.pooling
        info = ModelInfo(
            text_column=config.text_column,
            query_column=config.query_column,
            questions=config.questions,
            faithful=bool(config.faithful),
            strict=config.strict,
            per_label=config.per_label,
            k=getattr(pooling, "k", None),
            adaptive=adaptive_of(pooling),
            shortlist=config.shortlist,
            mixture=config.head == "mixture",
            has_votes=not config.is_cascade,
            selects_sentences=pooling.selects,
            selects_words=POOLINGS[config.word_pooling["name"]].selects,
        )
        super().__init__(info, config.labels)
        self.model = model

    @torch.no_grad()
    def run(self, documents: Sequence[Tokens], top_k: TopK = None) -> Outputs:
        inputs = {name: t.to(self.model.device) for name, t in flat_inputs(documents).items()}
        output = self.model(**inputs, top_k=top_k if self.info.faithful else None)
        return Outputs(**{name: tensor.float().cpu().numpy() for name, tensor in output.items()})


def engine_of(model: Classifier) -> Engine:
    return runtime_engine(model) if model.encoder.is_linear else TorchEngine(model)


@dataclass
class TorchModel:
    """A transformers model with its tokenizer, as the parts of a `Model`."""

    model: Classifier
    tokenizer: HierSelectTokenizer

    @property
    def config(self) -> HierSelectConfig:
        return self.model.config

    @property
    def encoder(self) -> TextEncoder:
        return self.tokenizer.text_encoder

    @property
    def engine(self) -> Engine:
        """A new engine, which has the weights as they are now."""
        return engine_of(self.model)

    def save_pretrained(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


def text_encoder_of(tokenizer: object) -> TextEncoder | None:
    """Return a tokenizer's `TextEncoder`, or None if it is not ours or lacks its config."""
    if (
        isinstance(tokenizer, HierSelectTokenizer)
        and "max_sentence_tokens" in tokenizer.init_kwargs
    ):
        return tokenizer.text_encoder
    return None


def load(name: str | Path) -> TorchModel:
    model = Classifier.load(name)
    with tokenizer_errors(name):
        tokenizer = HierSelectTokenizer.from_pretrained(str(name))
        encoder = text_encoder_of(tokenizer)
    check_tokenizer(model.config, encoder)
    return TorchModel(model, tokenizer)
