"""Cuts a model into stages. Each becomes one ONNX graph, and numpy selects between them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ...bags.modeling import BagModel
from ...linear.model import PAIR_POOLER
from ...nn import Pooling, Ragged
from ...nn.selection import Adaptive, standardise
from ...utils.errors import InputError
from ..answers import SpanScorer
from ..encoders.pretrained import PretrainedEncoder
from ..encoders.sentence_pooler import SentenceEmbedder, encode_and_pool
from ..modeling import HierSelectForSequenceClassification as Classifier
from .padded import Padded, padded_copy


@dataclass
class Stage:
    """A part of a model that becomes one graph.

    `run(model, rows, bags)` takes flat padded rows, and gives the outputs by name.
    """

    model: Any
    run: Callable[[Any, Tensor, Any], dict[str, Tensor]]
    row: Tensor  # An example of one row of the input.


def _sentences(model: Classifier, ids: Tensor, sentences: Ragged) -> dict[str, Tensor]:
    encoder = model.encoder
    if isinstance(encoder, PretrainedEncoder):
        vectors, weights = encoder.encode(ids, sentences)
    else:
        states = encoder.words(encoder.embedding(ids), sentences)
        vectors, weights, _ = encoder.pooling(states, sentences)
    return {"vectors": vectors, "each_weight": weights}


def _documents(model: Classifier, vectors: Tensor, documents: Ragged) -> dict[str, Tensor]:
    if model.asking:
        width = model.encoder.width
        vectors = model.asking.join(*vectors.split([width, width, 2], dim=1))
    if not model.pooling.selects:
        output = model.pool(vectors, documents)
        found = {"each_vote": output.votes, "each_score": output.sentence_scores}
        return {**found, "each_weight": output.sentence_weights, "logits": output.logits}
    keys = vectors if model.context is None else model.context(vectors, documents)
    votes = model.to_logits(model.head(vectors if model.pools_votes else keys))
    if model.config.per_label:
        return {"each_vote": votes, "each_score": model.label_scores(keys, votes)}
    return {"each_vote": votes, "each_score": model.pooling.scorer(keys)}


def _cascade_reader(model: Classifier, ids: Tensor, windows: Ragged) -> dict[str, Tensor]:
    states = model.reader.backbone(ids, windows)
    return {"logits": model.to_logits(model.reader.head(windows.mean(states)))}


def embedder_stage(embedder: SentenceEmbedder) -> Stage:
    """The stage of a frozen encoder by itself."""

    def run(holder: nn.ModuleList, tokens: Tensor, sequences: Ragged) -> dict[str, Tensor]:
        return {"vectors": encode_and_pool(holder[0], tokens, sequences, embedder.pooler)}

    row = torch.tensor([0, 0] if embedder.pooler == PAIR_POOLER else 0)
    return Stage(padded_copy(nn.ModuleList([embedder])), run, row)


def span_stage(scorer: SpanScorer) -> Stage:
    """The stage of a question-answering model."""

    def run(own: SpanScorer, tokens: Tensor, pairs: Padded) -> dict[str, Tensor]:
        return {"each_logits": own(pairs.grid(tokens), pairs.mask).flatten(0, 1)}

    scorer.model.set_attn_implementation("eager")  # As in `padded_copy`.
    return Stage(scorer, run, torch.tensor([0, 0]))


def _cross_encoder(model: Classifier, tokens: Tensor, pairs: Ragged) -> dict[str, Tensor]:
    outputs, scores = model.reader.read(tokens, pairs)
    return {"votes": model.to_logits(outputs), "scores": scores}


def _one_bag_model(model: BagModel, instances: Tensor, bags: Ragged) -> dict[str, Tensor]:
    layers = model.encode(instances)
    if model.faithful:
        scorer = model.get_submodule("poolings.0.scorer")
        raw, scores = model.heads[0](layers[-1]), scorer(layers[-1])
        return {"each_vote": model.to_logits(raw), "each_score": scores, "each_raw": raw}
    outputs, weights, scores, _ = model.classify(layers, bags, None)
    return {"logits": model.to_logits(outputs), "each_weight": weights, "each_score": scores}


def _bags(model: BagModel, instances: Tensor, bags: Ragged) -> dict[str, Tensor]:
    if model.config.ensemble == 1:
        return _one_bag_model(model, instances, bags)
    members = [_one_bag_model(member, instances, bags) for member in model.members]
    for found in members:
        found["each_score"] = standardise(found["each_score"], bags)
    return {name: torch.stack([found[name] for found in members]).mean(0) for name in members[0]}


def _refusal(reason: str) -> InputError:
    return InputError(f"This model cannot be exported: {reason}. Serve it with the library.")


def _refuse_users_code(model: nn.Module) -> None:
    for module in model.modules():
        is_part = isinstance(module, Pooling) or module is getattr(model, "encoder", None)
        if is_part and type(module).__module__.split(".")[0] != __name__.split(".")[0]:
            raise _refusal(f"{type(module).__name__} is your own code, which needs torch")


def _bag_stages(model: BagModel) -> dict[str, Stage]:
    config = model.config
    if config.architecture != "mi_net":
        raise _refusal(f"its architecture is {config.architecture}, and only mi_net has a graph")
    is_adaptive = any(isinstance(module, Adaptive) for module in model.modules())
    if is_adaptive and (config.ensemble > 1 or not model.faithful):
        raise _refusal("the adaptive pooling exports only alone, and not in an ensemble")
    return {"bags": Stage(padded_copy(model), _bags, torch.zeros(config.num_features))}


def stages_of(model: BagModel | Classifier) -> dict[str, Stage]:
    """The model's stages, by the names of their files. A plain n-gram model has none."""
    _refuse_users_code(model)
    if isinstance(model, BagModel):
        return _bag_stages(model)
    config, token = model.config, torch.tensor(0)
    if model.encoder.is_linear:
        if not config.has_pretrained_layers:
            return {}
        if config.query_column:
            return {"transformer": Stage(padded_copy(model), _cross_encoder, token.repeat(2))}
        if config.is_cascade:
            return {"transformer": Stage(padded_copy(model), _cascade_reader, token)}
        return {"transformer": embedder_stage(model.encoder.words)}
    counts_states = isinstance(model.pooling, Adaptive) and not model.pools_votes
    if counts_states or isinstance(model.encoder.pooling, Adaptive):
        raise _refusal("the adaptive pooling exports only over a faithful model's sentences")
    twin, width = padded_copy(model), model.encoder.width
    stages = {
        "sentences": Stage(twin, _sentences, token),
        "documents": Stage(twin, _documents, torch.zeros(2 * width + 2 if model.asking else width)),
    }
    return stages | ({"reader": Stage(twin, _cascade_reader, token)} if model.reader else {})
