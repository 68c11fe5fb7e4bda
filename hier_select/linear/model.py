"""A trained n-gram model, and its folder. This module needs neither torch nor scikit-learn."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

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


class Embedder(Protocol):
    """A frozen pretrained encoder."""

    width: int

    def embed(self, sentences: list[np.ndarray]) -> Sequence[np.ndarray]:
        """Encodes token sequences into one array, which has a row for each."""

    def arrays(self) -> dict[str, np.ndarray]:
        """The encoder's weights by name."""

    def to(self, device: Any, /) -> object:
        """Moves it to a torch device."""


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
    windows: Sequence[int] | None = None,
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
    return linear_engine(info, config.labels, weights, subwords_of(config), network, windows)


@dataclass
class NgramModel:
    """A trained n-gram model: its config, tokenizer and weights, and any sentence encoder."""

    config: NgramConfig
    encoder: TextEncoder
    weights: NgramWeights | QuestionWeights
    adaptive_threshold: float = 0.0
    embedder: Embedder | None = None

    @cached_property
    def engine(self) -> NgramEngine | QuestionEngine:
        network = self.embedder.embed if self.embedder else None
        return ngram_engine(self.config, self.weights, self.adaptive_threshold, network)

    def __getstate__(self) -> dict[str, Any]:
        """The state to pickle, without the engine, whose large hash table is easily built again."""
        return {name: value for name, value in vars(self).items() if name != "engine"}

    def tensors(self) -> dict[str, np.ndarray]:
        """The arrays under the names that the torch model gives them."""
        tensors = {f"encoder.{name}": array for name, array in self.weights.arrays().items()}
        if self.embedder:
            tensors |= {f"encoder.words.{name}": a for name, a in self.embedder.arrays().items()}
        if self.config.sentence_pooling["name"] == "adaptive":
            tensors[THRESHOLD] = np.array(self.adaptive_threshold, np.float32)
        return tensors

    def save_pretrained(self, folder: Path) -> None:
        """Writes the config, the weights and the tokenizer, as transformers would."""
        (folder / WEIGHTS_FILE).write_bytes(save(self.tensors(), metadata={"format": "pt"}))
        self.encoder.save(folder)
        config = json.dumps(self.config.to_dict(), indent=2, sort_keys=True)
        (folder / "config.json").write_text(config + "\n", "utf-8")


def load_without_torch(
    name: str,
    saved: dict[str, Any],
    make_embedder: Callable[[dict[str, Any], dict[str, np.ndarray], int], Embedder],
) -> NgramModel | None:
    """Load the model whose config is `saved`, or return None if only transformers can.

    That is so for a neural encoder or a reader, and for weights that transformers saved in shards,
    at half size or without their tied copies. `make_embedder` builds any sentence encoder.
    """
    may_be_tied = saved.get("backbone") and "transformers_version" in saved
    is_numpy = saved.get("encoder") == "ngrams" and not (saved.get("reader") or may_be_tied)
    if not is_numpy or saved.get("dtype", "float32") != "float32":
        return None
    folder = local_folder(name, WEIGHTS_FILE, "tokenizer.json", "tokenizer_config.json")
    if not (folder / WEIGHTS_FILE).is_file():
        return None
    with folder_errors(name):
        config = NgramConfig.from_dict({**saved, "name_or_path": name})
        tensors = load_file(folder / WEIGHTS_FILE)
        try:
            arrays = {key.removeprefix("encoder."): array for key, array in tensors.items()}
            weights = weights_class(config).from_arrays(arrays)
            is_adaptive = config.sentence_pooling["name"] == "adaptive"
            threshold = float(tensors[THRESHOLD]) if is_adaptive else 0.0
        except KeyError as error:
            raise weights_mismatch(name, list(error.args)) from None
    outputs = len(config.id2label) + bool(config.query_column)
    if weights.weights.shape != (config.num_ngrams * config.num_question_slots, outputs):
        raise weights_mismatch(name, ["encoder.weights"])
    with tokenizer_errors(name):
        encoder = TextEncoder.load(folder)
    check_tokenizer(config, encoder)
    embedder = None
    if config.backbone:
        own = {key[6:]: array for key, array in arrays.items() if key.startswith("words.")}
        embedder = make_embedder(saved, own, len(arrays["dense_centre"]))
    return NgramModel(config, encoder, weights, threshold, embedder)
