"""A pretrained transformer as the sentence encoder."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from torch import Tensor, nn

from ...nn import Ragged, build_pooling
from ...recipe import DataSettings, ModelSettings
from ...utils.errors import InputError
from .backbone import Backbone
from .base import Encoder, EncoderSetup, register_encoder
from .loading import load_backbone, load_tokenizer
from .sentence_pooler import pool_sentences, read_prefix, read_sentence_pooler

if TYPE_CHECKING:
    from ..configuration import HierSelectConfig

logger = logging.getLogger(__name__)


@register_encoder("pretrained")
class PretrainedEncoder(Encoder):
    """Encodes each sentence alone with a transformer, and pools its token states.

    A frozen sentence-transformers model keeps the pooling that it was trained with.
    """

    pretrained = True

    def __init__(self, config: HierSelectConfig) -> None:
        super().__init__(config)
        assert config.backbone is not None
        self.words = Backbone(config.backbone, config.freeze_encoder)
        self.width = self.words.width
        self.pooler = config.sentence_pooler
        self.pooling = None if self.pooler else build_pooling(config.word_pooling, self.width)

    def chunk_tokens(self, ids: Tensor) -> int:
        return self.words.chunk_tokens(ids)

    def encode(self, ids: Tensor, sentences: Ragged) -> tuple[Tensor, Tensor]:
        states = self.words(ids, sentences)
        if self.pooling is not None:
            vectors, weights, _ = self.pooling(states, sentences)
            return vectors, weights
        assert self.pooler is not None
        vectors, weights = pool_sentences(states, sentences, self.pooler)
        # New layers expect values near 1, and those of a unit vector are much smaller.
        return vectors * self.width**0.5 if self.pooler["normalize"] else vectors, weights

    def token_table(self) -> nn.Module:
        return self.words.model.get_input_embeddings()

    def set_token_table(self, table: nn.Embedding, config: HierSelectConfig) -> None:
        self.words.model.set_input_embeddings(table)
        assert config.backbone is not None
        config.backbone["vocab_size"] = len(table.weight)

    def apply_freezing(self, config: HierSelectConfig) -> None:
        if config.freeze_encoder:
            self.words.requires_grad_(False)

    @classmethod
    def setup(cls, model: ModelSettings, data: DataSettings, texts: Iterable[str]) -> EncoderSetup:
        if model.vectors or model.reader:
            raise InputError("model.vectors and model.reader need model.encoder gru or cnn.")
        if model.freeze_embeddings:
            logger.warning("model.freeze_embeddings does nothing to a pretrained encoder.")
        backbone, weights = load_backbone(model.encoder)
        pooler, prefix = None, ""
        if model.freeze_encoder or model.selector_training:
            if "word_pooling" in model.model_fields_set:
                prefix = read_prefix(model.encoder)
            else:
                pooler, prefix = read_sentence_pooler(model.encoder)
        return EncoderSetup(
            load_tokenizer(model.encoder, backbone, replace(data.text_options(), prefix=prefix)),
            {"backbone": backbone, "sentence_pooler": pooler},
            lambda encoder: encoder.words.model.load_state_dict(weights),
        )
