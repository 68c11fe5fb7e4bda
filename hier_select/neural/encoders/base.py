"""The encoder interface and its registry."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor, nn

from ...nn import Ragged
from ...nn.chunks import in_chunks
from ...recipe import DataSettings, ModelSettings
from ...utils.registry import Class, Registry

if TYPE_CHECKING:
    from ..configuration import HierSelectConfig
from ...runtime.text.encoder import TextEncoder


@dataclass
class EncoderSetup:
    """The tokenizer, config keys and initial weights that a new encoder needs."""

    tokenizer: TextEncoder
    config: dict[str, Any]  # These keys go in the model's config.
    # Weights go in after the model is built, since building would overwrite them.
    load_weights: Callable[[Any], object] = lambda encoder: None
    metrics: dict[str, float] = field(default_factory=dict)


class Encoder(nn.Module):
    """Maps token ids [N] to sentence vectors [S, width] and word weights [N].

    A sentence's vector must depend only on its own tokens, or the model is not faithful.
    """

    pretrained: ClassVar[bool] = False
    is_linear: ClassVar[bool] = False  # An n-gram encoder needs no head and no sentence GRU.
    width: int

    def __init__(self, config: HierSelectConfig) -> None:
        super().__init__()

    @classmethod
    def setup(cls, model: ModelSettings, data: DataSettings, texts: Iterable[str]) -> EncoderSetup:
        """Prepares a new encoder for these training texts."""
        raise NotImplementedError

    def encode(self, ids: Tensor, sentences: Ragged) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def chunk_tokens(self, ids: Tensor) -> int:
        """The number of tokens whose activations may be in memory at once."""
        return 65_536 if ids.is_cpu else 1_048_576

    def token_table(self) -> nn.Module:
        """The embedding that has a row for each token."""
        raise NotImplementedError

    def set_token_table(self, table: nn.Embedding, config: HierSelectConfig) -> None:
        raise NotImplementedError

    def apply_freezing(self, config: HierSelectConfig) -> None:
        """Turns off the gradients of whatever the config freezes."""

    def forward(self, ids: Tensor, sentences: Ragged) -> tuple[Tensor, ...]:
        return in_chunks(self.encode, ids, sentences, self.chunk_tokens(ids))


ENCODERS: Registry[Encoder] = Registry("encoder")


def register_encoder(name: str) -> Callable[[Class], Class]:
    """Makes a `WordEncoder` subclass available as `model.encoder`.

    Args:
        name: What recipes and saved models call it.

    Example:
        @hier_select.register_encoder("mlp")
        class Mlp(hier_select.WordEncoder):
            def build(self, config):
                self.words = torch.nn.Linear(config.embedding_size, 64)
                return 64

            def token_states(self, ids, sentences):
                return self.words(self.embed(ids)).relu()
    """
    return ENCODERS.register(name)
