"""The encoder interface and its registry."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor, nn

from ...config.documents import DataSettings, ModelSettings
from ...nn import Ragged
from ...nn.chunks import in_chunks
from ...registry import Class, Registry
from ...runtime.text.encoder import TextEncoder


@dataclass
class Blueprint:
    """What an encoder needs from outside before a new model is built."""

    tokenizer: TextEncoder
    config: dict[str, Any]  # keys for the model's config
    # Weights go in after the model is built, since building would overwrite them.
    load_weights: Callable[[Any], object] = lambda encoder: None
    metrics: dict[str, float] = field(default_factory=dict)


class Encoder(nn.Module):
    """Token ids [N] -> sentence vectors [S, width] and word weights [N].

    A sentence's vector must depend on its own tokens alone: the guarantee rests on that.
    """

    pretrained: ClassVar[bool] = False
    is_linear: ClassVar[bool] = False  # An n-gram encoder needs no head and no sentence GRU.
    width: int

    def __init__(self, config: Any) -> None:
        super().__init__()

    @classmethod
    def blueprint(cls, model: ModelSettings, data: DataSettings, texts: Iterable[str]) -> Blueprint:
        """Prepares a new encoder for these training texts."""
        raise NotImplementedError

    def encode(self, ids: Tensor, sentences: Ragged) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def chunk_tokens(self, ids: Tensor) -> int:
        """The most tokens whose activations may be alive at once."""
        return 65_536 if ids.is_cpu else 1_048_576

    def token_table(self) -> nn.Module:
        """The embedding that has a row for each token."""
        raise NotImplementedError

    def set_token_table(self, table: Any, config: Any) -> None:
        raise NotImplementedError

    def apply_freezing(self, config: Any) -> None:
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
