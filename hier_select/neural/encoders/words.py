"""The encoders that read word vectors: their base class, HAN's GRU and MILNET's CNN."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from ...data.vocabulary import count_words
from ...nn import Ragged, build_pooling
from ...nn.cnn import RaggedCNN
from ...nn.dropout import Dropout
from ...nn.gru import BiGRU
from ...recipe import DataSettings, ModelSettings
from ...runtime.text.encoder import TextEncoder
from .base import Encoder, EncoderSetup, register_encoder
from .vectors import read_vectors

if TYPE_CHECKING:
    from ..configuration import HierSelectConfig

logger = logging.getLogger(__name__)


def setup_with_vectors(
    tokenizer: TextEncoder, words: dict[int, str], vectors: dict[str, np.ndarray]
) -> EncoderSetup:
    """A setup whose embeddings start from `vectors`. `words` gives each token id's word."""
    config = {"vocab_size": tokenizer.size, "unknown_id": tokenizer.unknown_id}
    known = [number for number, word in words.items() if word in vectors]
    if not known:
        return EncoderSetup(tokenizer, config)
    table = torch.from_numpy(np.stack([vectors[words[number]] for number in known]))

    def load_weights(encoder: WordEncoder) -> None:
        encoder.embedding.weight.data[known] = table

    return EncoderSetup(tokenizer, {**config, "embedding_size": table.shape[1]}, load_weights)


def _coverage(
    words: list[str], counts: Counter[str], vectors: dict[str, np.ndarray]
) -> dict[str, float]:
    covered = [word for word in words if word in vectors]
    of_words = len(covered) / len(words)
    of_tokens = sum(counts[word] for word in covered) / counts.total()
    logger.info(
        "Vectors cover %.1f%% of the vocabulary and %.1f%% of the tokens.",
        100 * of_words,
        100 * of_tokens,
    )
    return {"vector_word_coverage": of_words, "vector_token_coverage": of_tokens}


class WordEncoder(Encoder):
    """Word vectors -> a state for each token -> word pooling.

    A subclass writes `build` and `token_states`; `register_encoder` has an example. The
    vocabulary, `model.vectors`, dropout and the word pooling come from this class.

    Args:
        config: The model's config, with `embedding_size` and `hidden_size`.
    """

    def __init__(self, config: HierSelectConfig) -> None:
        super().__init__(config)
        self.embedding = nn.Embedding(config.vocab_size, config.embedding_size)
        self.width = self.build(config)
        self.word_dropout = config.word_dropout
        self.unknown_id = config.unknown_id
        self.dropout = Dropout(config.dropout)
        self.pooling = build_pooling(config.word_pooling, self.width)

    def build(self, config: HierSelectConfig) -> int:
        """Makes the layers, and returns the width of a token's state."""
        raise NotImplementedError

    def token_states(self, ids: Tensor, sentences: Ragged) -> Tensor:
        """Encode tokens [N] as states [N, width]. No token may see another sentence."""
        raise NotImplementedError

    def embed(self, ids: Tensor) -> Tensor:
        """Word vectors, under dropout in training."""
        return self.dropout(self.embedding(ids))

    def encode(self, ids: Tensor, sentences: Ragged) -> tuple[Tensor, Tensor]:
        if self.training and self.word_dropout:
            dropped = torch.rand(ids.shape, device=ids.device) < self.word_dropout
            ids = ids.masked_fill(dropped, self.unknown_id)
        vectors, weights, _ = self.pooling(self.token_states(ids, sentences), sentences)
        return vectors, weights

    def token_table(self) -> nn.Module:
        return self.embedding

    def set_token_table(self, table: nn.Embedding, config: HierSelectConfig) -> None:
        self.embedding = table

    def apply_freezing(self, config: HierSelectConfig) -> None:
        if config.freeze_encoder:
            for part in self.children():
                if part is not self.pooling:
                    part.requires_grad_(False)
        if config.freeze_embeddings:
            self.embedding.requires_grad_(False)

    @classmethod
    def setup(cls, model: ModelSettings, data: DataSettings, texts: Iterable[str]) -> EncoderSetup:
        counts = count_words(texts, data.text_options())
        vectors = read_vectors(model.vectors, counts) if model.vectors else {}
        # A word that occurs once and has no vector is left out, so the unknown token trains.
        words = [word for word, count in counts.most_common() if count > 1 or word in vectors]
        words = words[: model.max_vocab_size]
        tokenizer = TextEncoder.from_words(words, data.text_options())
        numbered = {number: word for word, number in tokenizer.vocabulary.items()}
        setup = setup_with_vectors(tokenizer, numbered, vectors)
        if vectors:
            setup.metrics = _coverage(words, counts, vectors)
        return setup


if TYPE_CHECKING:
    from ..configuration import HierSelectConfig


@register_encoder("cnn")
class CnnEncoder(WordEncoder):
    """Convolutions of widths 3, 4 and 5 over each sentence's word vectors."""

    def build(self, config: HierSelectConfig) -> int:
        maps = 2 * config.hidden_size
        self.words = RaggedCNN(config.embedding_size, maps)
        return maps * len(RaggedCNN.WIDTHS)

    def token_states(self, ids: Tensor, sentences: Ragged) -> Tensor:
        return self.words(self.embed(ids), sentences)


if TYPE_CHECKING:
    from ..configuration import HierSelectConfig


@register_encoder("gru")
class GruEncoder(WordEncoder):
    """A bidirectional GRU over each sentence's word vectors."""

    def build(self, config: HierSelectConfig) -> int:
        self.words = BiGRU(config.embedding_size, config.hidden_size)
        return 2 * config.hidden_size

    def token_states(self, ids: Tensor, sentences: Ragged) -> Tensor:
        if not ids.is_cpu:  # On a GPU, finding the distinct words would force a synchronisation.
            return self.words(self.embed(ids), sentences)
        # A batch has about five tokens for each distinct word. Each word is projected once, and its
        # tokens share a dropout mask.
        seen = torch.bincount(ids) > 0  # Several times as fast as `unique`, which sorts.
        distinct = seen.nonzero()[:, 0]
        place_among_distinct = seen.cumsum(0).index_select(0, ids) - 1
        return self.words(self.embed(distinct), sentences, place_among_distinct)
