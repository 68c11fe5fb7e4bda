"""An n-gram model's `forward`. The runtime selects the sentences, and torch adds the gradients."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from ..linear.model import ngram_engine, weights_class
from ..runtime.cascade import CascadeEngine
from ..runtime.ngram_engine import NgramEngine
from ..runtime.question_engine import QuestionEngine
from ..runtime.selection import TopK, adaptive_threshold
from .batch import Batch, HierSelectOutput

if TYPE_CHECKING:
    from .modeling import HierSelectForSequenceClassification

_THRESHOLD_MOMENTUM = 0.1


class AdaptiveThreshold(nn.Module):
    """The threshold of adaptive K, which is the only pooling state of an n-gram model."""

    def __init__(self) -> None:
        super().__init__()
        self.threshold = nn.Buffer(torch.zeros(()))


def runtime_engine(model: "HierSelectForSequenceClassification") -> NgramEngine | QuestionEngine:
    """The numpy engine over a torch n-gram model's weights."""
    config = model.config

    @torch.no_grad()
    def read(pairs: list[np.ndarray]) -> list[np.ndarray]:
        with model.autocast():
            outputs, scores = model.reader(pairs)
        return [model.to_logits(outputs).cpu().numpy(), scores.cpu().numpy()]

    @torch.no_grad()
    def read_windows(windows: list[np.ndarray]) -> list[np.ndarray]:
        with model.autocast():
            outputs = model.reader.head(model.reader.vectors(windows))
        return [model.to_logits(outputs).cpu().numpy()]

    weights = weights_class(config).from_arrays(model.encoder.arrays())
    if config.is_cascade:
        return ngram_engine(config, weights, 0.0, read_windows)
    network = read if config.reader else model.encoder.words.embed if config.backbone else None
    return ngram_engine(config, weights, float(getattr(model.pooling, "threshold", 0)), network)


def ngram_forward(
    model: "HierSelectForSequenceClassification",
    batch: Batch,
    top_k: TopK,
    selection: Tensor | None,
) -> HierSelectOutput:
    """Runs the numpy engine, and computes the votes again in torch if they need gradients."""
    engine, encoder, rows = runtime_engine(model), model.encoder, batch.rows()
    mask = None if selection is None else selection.bool().numpy(force=True)
    if isinstance(engine, CascadeEngine):  # Its selector is frozen, and needs no gradients.
        arrays = engine.run_selector(rows, top_k, mask)[:4]
        return HierSelectOutput(None, *map(encoder.tensor, arrays))
    pooling, documents = model.config.sentence_pooling, batch.documents
    trains_adaptive = model.training and pooling["name"] == "adaptive"
    if trains_adaptive:  # As in `nn.Adaptive`, training takes one sentence more than the budget.
        top_k = top_k or int(pooling["budget"]) + 1

    if isinstance(engine, QuestionEngine):
        outputs = engine.run(rows, top_k, mask)
        weights, scores, votes = map(encoder.tensor, outputs[1:4])
        if torch.is_grad_enabled() and not model.reader:
            votes, scores = encoder.votes_and_scores(engine.features(rows))
            weights = documents.softmax(scores.masked_fill(weights == 0, -torch.inf))
    else:
        sentences = engine.features(rows, top_k, mask)
        if model.training and engine.info.per_label:  # Every label trains on its own sentences.
            engine.info.strict, engine.info.shortlist = False, None
        outputs = engine.run_on_features(sentences, top_k)
        weights, scores, votes = map(encoder.tensor, outputs[1:4])
        if selection is not None:
            weights = documents.share(selection)
        if torch.is_grad_enabled():
            votes = encoder.votes(sentences)

    if trains_adaptive:
        ranking = (outputs.votes, outputs.sentence_scores, documents.lengths.numpy(force=True))
        target = adaptive_threshold(*ranking, pooling["budget"], pooling["max_k"])
        model.pooling.threshold += _THRESHOLD_MOMENTUM * (target - model.pooling.threshold)
    logits = documents.sum(votes * weights.view(len(votes), -1))
    return HierSelectOutput(None, logits, weights, scores, votes)
