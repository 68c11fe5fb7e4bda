"""The engine with which the library runs a loaded model."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ...nn import Ragged
from ...nn.pooling import POOLINGS
from ...nn.selection import Adaptive
from ..encoding import Encoded
from ..inference import run
from .base import Engine, Facts, Outputs, TopK
from .linear import NgramEngine, QuestionEngine


class TorchEngine(Engine):
    def __init__(self, model: Any) -> None:
        super().__init__(facts_of(model), model.config.labels)
        self.model = model

    def run(self, documents: Sequence[Encoded], top_k: TopK) -> Outputs:
        return run(self.model, documents, top_k)


def adaptive_of(pooling: Any) -> tuple[float, int] | None:
    return (float(pooling.threshold), pooling.max_k) if isinstance(pooling, Adaptive) else None


def facts_of(model: Any) -> Facts:
    config, pooling = model.config, model.pooling
    return Facts(
        text_column=config.text_column,
        query_column=config.query_column,
        questions=config.questions,
        faithful=bool(config.faithful),
        strict=config.strict,
        per_label=config.per_label,
        mixture=config.head == "mixture",
        has_votes=config.has_votes,
        selects_sentences=pooling.selects,
        selects_words=POOLINGS[config.word_pooling["name"]].selects,
        k=getattr(pooling, "k", None),
        adaptive=adaptive_of(pooling),
        shortlist=config.shortlist,
    )


@torch.inference_mode()
def _embed(model: Any, sentences: list[np.ndarray]) -> list[np.ndarray]:
    ids = torch.from_numpy(np.concatenate(sentences))
    vectors = model.encoder.words.vectors(ids, Ragged(torch.tensor(list(map(len, sentences)))))
    return [vectors.float().cpu().numpy()]


@torch.inference_mode()
def _read(model: Any, pairs: list[np.ndarray]) -> list[np.ndarray]:
    tensors = [torch.from_numpy(pair).long().to(model.device) for pair in pairs]
    outputs, scores = model.reader(tensors)
    return [model.to_logits(outputs).cpu().numpy(), scores.cpu().numpy()]


def engine_of(model: Any) -> Engine:
    encoder, config = model.encoder, model.config
    if not encoder.votes_itself:
        return TorchEngine(model)
    kind, pretrained = (QuestionEngine, _read) if config.query_column else (NgramEngine, _embed)
    transformer = partial(pretrained, model) if config.has_pretrained_layers else None
    return kind(facts_of(model), config.labels, encoder.arrays(), encoder.subwords, transformer)
