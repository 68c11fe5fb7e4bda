"""HAN's sentence encoder."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ...nn import Ragged
from ...nn.gru import BiGRU
from .base import register_encoder

if TYPE_CHECKING:
    from ..configuration import HierSelectConfig
from .words import WordEncoder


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
