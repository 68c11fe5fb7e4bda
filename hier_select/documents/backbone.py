"""A pretrained transformer run over ragged sequences, in bounded chunks of like length."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import (
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForTextEncoding,
)

from ..errors import InputError
from ..nn import Ragged
from ..nn.dropout import Dropout

CHUNK_TOKENS = 2048
_NEVER_KEPT = ("auto_map", "trust_remote_code", "custom_pipelines", "_name_or_path")


def _auto_class(config: Any) -> Any:
    """The text-encoding class, where there is one, leaves out a model's decoder."""
    return (
        AutoModelForTextEncoding if type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING else AutoModel
    )


def _plain(config: dict[str, Any]) -> dict[str, Any]:
    # An attention implementation can name a kernel to download.
    return {k: v for k, v in config.items() if k not in _NEVER_KEPT and "_implementation" not in k}


def load_pretrained(name: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """A Hub id's or a folder's config and weights, with no remote code and no pickle."""
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        model = _auto_class(config).from_pretrained(
            name, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not load the encoder {name!r}. It must be gru, cnn, or a Hub id or folder "
            f"with safetensors weights and no custom code. {error}"
        ) from None
    settings = _plain(model.config.to_dict())
    # Dropout on attention rules out the fused attention kernel.
    for key in ("attention_probs_dropout_prob", "attention_dropout"):
        if key in settings:
            settings[key] = 0.0
    return settings, {k: v for k, v in model.state_dict().items() if not k.startswith("pooler.")}


def window_of(config: dict[str, Any]) -> int:
    """Tokens the model takes at once. RoBERTa-like models reserve two positions."""
    return min(
        int(config.get("max_position_embeddings") or config.get("n_positions") or 514) - 2, 512
    )


class Backbone(nn.Module):
    """Token ids [N] -> states [N, width]. No sequence sees another."""

    def __init__(self, settings: dict[str, Any], frozen: bool = False) -> None:
        super().__init__()
        config = AutoConfig.for_model(**_plain(settings))
        self.model = _auto_class(config).from_config(config, trust_remote_code=False)
        if getattr(self.model, "pooler", None) is not None:
            self.model.pooler = None
        for name, module in list(self.model.named_modules()):
            if type(module) is nn.Dropout:
                self.model.set_submodule(name, Dropout(module.p))
        self.width: int = config.hidden_size
        self.frozen = frozen
        self._store: IO[bytes] | None = None
        self._places: dict[bytes, int] = {}

    def train(self, mode: bool = True) -> "Backbone":
        return super().train(mode and not self.frozen)

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """While open, a frozen model encodes each sentence once, into a temporary file."""
        with tempfile.TemporaryFile() as store:
            self._store = store if self.frozen else None
            try:
                yield
            finally:
                self._store, self._places = None, {}

    def forward(self, ids: Tensor, sequences: Ragged) -> Tensor:
        rows = list(ids.split(sequences.lengths.tolist()))
        return self._recall(rows, self._store) if self._store else torch.cat(self._encode(rows))

    def _recomputes(self) -> bool:
        return any(getattr(part, "gradient_checkpointing", False) for part in self.model.modules())

    def _encode(self, rows: list[Tensor]) -> list[Tensor]:
        sizes = [len(row) for row in rows]
        order = sorted(range(len(rows)), key=lambda i: -sizes[i])
        # One lookup for all chunks: each one costs a dense gradient of the whole table.
        embedded = self.model.get_input_embeddings()(torch.cat(rows)).split(sizes) if rows else ()
        # On a CPU the fused attention's backward pass is slow for short sequences. Recomputed
        # layers would not use the kernel that their forward pass did.
        plain = self.training and self.model.device.type == "cpu" and not self._recomputes()
        states: dict[int, Tensor] = {}
        while len(states) < len(rows):
            longest = sizes[order[len(states)]]
            group = order[len(states) : len(states) + max(1, CHUNK_TOKENS // longest)]
            # Stop where padding would cost more than another call.
            group = [
                i for n, i in enumerate(group) if sizes[i] > 0.75 * longest or n * longest < 160
            ]
            batch = nn.utils.rnn.pad_sequence([embedded[i] for i in group], batch_first=True)
            lengths = [sizes[i] for i in group]
            mask = torch.arange(longest, device=batch.device) < rows[0].new_tensor(lengths)[:, None]
            with sdpa_kernel(SDPBackend.MATH) if plain and longest <= 256 else nullcontext():
                hidden = self.model(
                    inputs_embeds=batch, attention_mask=mask.long()
                ).last_hidden_state
            real = hidden.flatten(0, 1).index_select(0, mask.flatten().nonzero().squeeze(1))
            states.update(zip(group, real.split(lengths), strict=True))
        return [states[i] for i in range(len(rows))]

    def _recall(self, rows: list[Tensor], store: IO[bytes]) -> Tensor:
        keys = [row.cpu().numpy().tobytes() for row in rows]
        new = {key: row for key, row in zip(keys, rows, strict=True) if key not in self._places}
        for key, states in zip(new, self._encode(list(new.values())), strict=True):
            self._places[key] = store.seek(0, 2)
            store.write(states.float().cpu().numpy().tobytes())
        held = bytearray()
        for key, row in zip(keys, rows, strict=True):
            store.seek(self._places[key])
            held += store.read(len(row) * self.width * 4)
        return torch.frombuffer(held, dtype=torch.float32).view(-1, self.width).to(rows[0].device)
