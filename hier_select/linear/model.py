"""A trained n-gram model, and its folder. This module needs neither torch nor scikit-learn."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from safetensors.numpy import load_file, save

from ..runtime.engine import ModelInfo, Network
from ..runtime.linear_engines import linear_engine
from ..runtime.ngram_engine import LinearArrays, NgramEngine, NgramWeights
from ..runtime.ngrams import Subwords
from ..runtime.question_engine import QuestionEngine, QuestionWeights
from ..runtime.text.encoder import TextEncoder
from ..storage.config import DocumentConfig, NgramConfig
from ..storage.loading import (
    WEIGHTS_FILE,
    check_tokenizer,
    folder_errors,
    local_folder,
    tokenizer_errors,
    weights_mismatch,
)

THRESHOLD = "pooling.threshold"  # The tensor that holds the threshold of adaptive K.
NOT_CALIBRATED = "This model's scores are not calibrated, so they do not say how often it is right."


# How a reader's states become the vector that its head takes: in a cascade, and with a question.
CASCADE_POOLER = {"mode": "mean", "normalize": False}
# A reranker summarises a pair in its first token, and other encoders in all tokens.
PAIR_POOLER = {"mode": "cls and mean", "normalize": False}
_ENCODER_PREFIX, _READER_PREFIX = "encoder.words.", "reader.backbone."


class Embedder(Protocol):
    """A frozen pretrained encoder, as in frozen_encoder.py."""

    weights: dict[str, np.ndarray]
    width: int
    device: str
    int8: bool

    @property
    def identity(self) -> str: ...

    def embed(self, sequences: list[np.ndarray]) -> Sequence[np.ndarray]: ...


# It takes a transformer's config, its pooler, its weights and its width.
MakeEmbedder = Callable[[dict[str, Any], dict[str, Any], dict[str, np.ndarray], int], Embedder]


class ReaderParts(NamedTuple):
    """The transformer of `model.reader`, and the linear layers that take its vectors."""

    embedder: Embedder
    layers: dict[str, np.ndarray]  # Those of `head` and, with questions, of `scorer`.

    def read(self, config: DocumentConfig, sequences: list[np.ndarray]) -> list[np.ndarray]:
        """Each sequence's logits and, with questions, its score."""
        (vectors,), layers = self.embedder.embed(sequences), self.layers
        outputs = (vectors @ layers["head.weight"].T + layers["head.bias"]) * config.logit_gain
        logits = config.task_class.to_logits(outputs, config.target_mean, config.target_scale)
        if not config.query_column:
            return [logits]
        return [logits, vectors @ layers["scorer.weight"][0] + layers["scorer.bias"]]


def subwords_of(config: DocumentConfig) -> Subwords | None:
    """The layout of a pretrained tokenizer's special tokens, or None for a word tokenizer."""
    if not config.has_pretrained_layers:
        return None
    return Subwords(config.wrapping[0], config.wrapping[1], config.unknown_id)


def weights_class(config: DocumentConfig) -> type[NgramWeights | QuestionWeights]:
    """The class that holds this model's arrays."""
    return QuestionWeights if config.query_column else NgramWeights


def ngram_engine(
    config: DocumentConfig,
    weights: LinearArrays,
    threshold: float,
    network: Network | None,
) -> NgramEngine | QuestionEngine:
    """Builds the engine of an n-gram model. `threshold` is that of adaptive K."""
    pooling = config.sentence_pooling
    info = ModelInfo(
        text_column=config.text_column,
        query_column=config.query_column,
        questions=config.questions,
        faithful=True,
        strict=config.strict,
        per_label=config.per_label,
        k=pooling.get("k"),
        adaptive=(threshold, pooling["max_k"]) if pooling["name"] == "adaptive" else None,
        shortlist=config.shortlist,
        has_votes=not config.is_cascade,
        warning=None if config.calibrated else NOT_CALIBRATED,
        guide_scale=config.guide_scale,
        label_rule=config.label_rule,
        clear_excess=config.clear_excess,
    )
    windows = config.reader_windows if config.is_cascade else None
    return linear_engine(info, config.labels, weights, subwords_of(config), network, windows)


def _prefixed(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}


def _under(prefix: str, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name[len(prefix) :]: a for name, a in tensors.items() if name.startswith(prefix)}


@dataclass
class NgramModel:
    """A trained n-gram model: its config, tokenizer and weights, and any transformer."""

    config: NgramConfig
    encoder: TextEncoder
    weights: NgramWeights | QuestionWeights
    adaptive_threshold: float = 0.0
    embedder: Embedder | None = None  # It gives the sentence embeddings.
    reader: ReaderParts | None = None

    @property
    def transformer(self) -> Embedder | None:
        """The sentence encoder or the reader's transformer. No model has both."""
        return self.reader.embedder if self.reader else self.embedder

    @cached_property
    def engine(self) -> NgramEngine | QuestionEngine:
        network: Network | None = self.embedder.embed if self.embedder else None
        if self.reader:
            network = partial(self.reader.read, self.config)
        return ngram_engine(self.config, self.weights, self.adaptive_threshold, network)

    def tensors(self) -> dict[str, np.ndarray]:
        """The arrays under the names that the torch model gives them."""
        tensors = _prefixed("encoder.", self.weights.arrays())
        if self.embedder:
            tensors |= _prefixed(_ENCODER_PREFIX, self.embedder.weights)
        if self.reader:
            tensors |= _prefixed(_READER_PREFIX, self.reader.embedder.weights)
            tensors |= _prefixed("reader.", self.reader.layers)
        if self.config.sentence_pooling["name"] == "adaptive":
            tensors[THRESHOLD] = np.array(self.adaptive_threshold, np.float32)
        return tensors

    def save_pretrained(self, folder: Path) -> None:
        """Writes the config, the weights and the tokenizer, as transformers would."""
        (folder / WEIGHTS_FILE).write_bytes(save(self.tensors(), metadata={"format": "pt"}))
        self.encoder.save(folder)
        config = json.dumps(self.config.to_dict(), indent=2, sort_keys=True)
        (folder / "config.json").write_text(config + "\n", "utf-8")


def _reader_of(
    config: NgramConfig, tensors: dict[str, np.ndarray], make_embedder: MakeEmbedder
) -> ReaderParts | None:
    if not config.reader:
        return None
    names = ["head.weight", "head.bias"]
    names += ["scorer.weight", "scorer.bias"] if config.query_column else []
    layers = {name: tensors[f"reader.{name}"] for name in names}
    pooler = PAIR_POOLER if config.query_column else CASCADE_POOLER
    weights, width = _under(_READER_PREFIX, tensors), layers["head.weight"].shape[1]
    return ReaderParts(make_embedder(config.reader, pooler, weights, width), layers)


def from_tensors(
    config: NgramConfig,
    encoder: TextEncoder,
    tensors: dict[str, np.ndarray],
    make_embedder: MakeEmbedder,
) -> NgramModel:
    """Undo `NgramModel.tensors`."""
    try:
        weights = weights_class(config).from_arrays(_under("encoder.", tensors))
        is_adaptive = config.sentence_pooling["name"] == "adaptive"
        threshold = float(tensors[THRESHOLD]) if is_adaptive else 0.0
        reader = _reader_of(config, tensors, make_embedder)
    except KeyError as error:
        raise weights_mismatch(config.name_or_path, list(error.args)) from None
    outputs = len(config.id2label) + bool(config.query_column)
    if weights.weights.shape != (config.num_ngrams * config.num_question_slots, outputs):
        raise weights_mismatch(config.name_or_path, ["encoder.weights"])
    embedder = None
    if config.backbone and config.sentence_pooler:
        own, width = _under(_ENCODER_PREFIX, tensors), len(tensors["encoder.dense_centre"])
        embedder = make_embedder(config.backbone, config.sentence_pooler, own, width)
    return NgramModel(config, encoder, weights, threshold, embedder, reader)


def load_without_torch(
    name: str, saved: dict[str, Any], make_embedder: MakeEmbedder
) -> NgramModel | None:
    """Load the model whose config is `saved`, or return None if only transformers can.

    That is so for a neural encoder, and for weights that transformers saved in shards, at half
    size, under other names or without their tied copies.
    """
    may_differ = (saved.get("backbone") or saved.get("reader")) and "transformers_version" in saved
    if saved.get("encoder") != "ngrams" or may_differ or saved.get("dtype", "float32") != "float32":
        return None
    folder = local_folder(name, WEIGHTS_FILE, "tokenizer.json", "tokenizer_config.json")
    if not (folder / WEIGHTS_FILE).is_file():
        return None
    with tokenizer_errors(name):
        encoder = TextEncoder.load(folder)
    with folder_errors(name):
        config = NgramConfig.from_dict({**saved, "name_or_path": name})
        model = from_tensors(config, encoder, load_file(folder / WEIGHTS_FILE), make_embedder)
    check_tokenizer(config, encoder)
    return model
