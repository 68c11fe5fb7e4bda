"""The engine that runs a loaded torch model."""

from collections.abc import Sequence

import torch
from torch import nn

from ..nn.pooling import POOLINGS
from ..nn.selection import Adaptive
from ..runtime.engine import Engine, ModelInfo, Outputs, Tokens
from ..runtime.selection import TopK
from .batch import flat_inputs
from .modeling import HierSelectForSequenceClassification as Classifier
from .ngram_forward import runtime_engine


def adaptive_of(pooling: nn.Module) -> tuple[float, int] | None:
    return (float(pooling.threshold), pooling.max_k) if isinstance(pooling, Adaptive) else None


class TorchEngine(Engine):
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
