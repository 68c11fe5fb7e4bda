"""MILNET's sentence encoder."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

from ...nn import Ragged
from ...nn.cnn import RaggedCNN
from .base import register_encoder

if TYPE_CHECKING:
    from ..configuration import HierSelectConfig
from .words import WordEncoder


@register_encoder("cnn")
class CnnEncoder(WordEncoder):
    """Convolutions of widths 3, 4 and 5 over each sentence's word vectors."""

    def build(self, config: HierSelectConfig) -> int:
        maps = 2 * config.hidden_size
        self.words = RaggedCNN(config.embedding_size, maps)
        return maps * len(RaggedCNN.WIDTHS)

    def token_states(self, ids: Tensor, sentences: Ragged) -> Tensor:
        return self.words(self.embed(ids), sentences)
