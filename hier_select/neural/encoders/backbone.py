"""Runs a pretrained transformer on ragged sequences, in padded groups of similar length."""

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
    PreTrainedConfig,
    PreTrainedModel,
)

from ...nn import Ragged
from ...nn.dropout import Dropout
from ...runtime.ragged import groups_by_length

# A group's token limit, and a call's overhead in tokens. Larger groups overflow a CPU's cache,
# and smaller ones leave a GPU idle.
CPU_GROUPS = (2048, 160)
DEVICE_GROUPS = (32_768, 4096)
# The tokens × layers × width whose activations a step may keep. On a CPU it is about 1.5 GB.
CPU_ACTIVATIONS = 8192 * 6 * 384
DEVICE_ACTIVATIONS = 4 * CPU_ACTIVATIONS
_NEVER_KEPT = ("auto_map", "trust_remote_code", "custom_pipelines", "_name_or_path")


def auto_class(config: PreTrainedConfig) -> type[AutoModel]:
    """The Auto class for `config`. The text-encoding class is preferred, as it has no decoder."""
    has_one = type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING
    return AutoModelForTextEncoding if has_one else AutoModel


def encoder_of(model: PreTrainedModel) -> PreTrainedModel:
    """The model without its decoder, if it has one as BART does."""
    return model.get_encoder() if hasattr(model, "decoder") else model


def plain_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Removes the keys that can load code. An attention implementation can name a download."""
    return {k: v for k, v in config.items() if k not in _NEVER_KEPT and "_implementation" not in k}


class Backbone(nn.Module):
    """Maps token ids [N] to hidden states [N, width]. Each sequence is encoded separately."""

    def __init__(self, settings: dict[str, Any], frozen: bool = False) -> None:
        super().__init__()
        config = AutoConfig.for_model(**plain_settings(settings))
        config.dtype = torch.get_default_dtype()  # `from_pretrained` sets it to its own `dtype`.
        self.model = encoder_of(auto_class(config).from_config(config, trust_remote_code=False))
        if getattr(self.model, "pooler", None) is not None:
            self.model.pooler = None
        for name, module in list(self.model.named_modules()):
            if type(module) is nn.Dropout:
                self.model.set_submodule(name, Dropout(module.p))
        self.width: int = config.hidden_size
        self.layers: int = getattr(config, "num_hidden_layers", 12)
        self.frozen = frozen
        self._cache_file: IO[bytes] | None = None
        self._cache_places: dict[bytes, int] = {}

    def train(self, mode: bool = True) -> "Backbone":
        return super().train(mode and not self.frozen)

    def chunk_tokens(self, ids: Tensor) -> int:
        """The number of tokens whose activations may be in memory at once."""
        keeps_every_layer = torch.is_grad_enabled() and not self.frozen
        if not keeps_every_layer:
            return 65_536
        budget = CPU_ACTIVATIONS if ids.is_cpu else DEVICE_ACTIVATIONS
        return budget // (self.layers * self.width)

    @contextmanager
    def temporarily_frozen(self) -> Iterator[None]:
        self.frozen = True
        self.requires_grad_(False)
        try:
            yield
        finally:
            self.frozen = False
            self.requires_grad_(True)

    @contextmanager
    def cache(self) -> Iterator[None]:
        """Caches each sentence's states in a temporary file, if the model is frozen."""
        with tempfile.TemporaryFile() as file:
            self._cache_file = file if self.frozen else None
            try:
                yield
            finally:
                self._cache_file, self._cache_places = None, {}

    def forward(self, ids: Tensor, sequences: Ragged, types: Tensor | None = None) -> Tensor:
        """The tokens' hidden states. `types` mark the second text of a pair."""
        sizes = sequences.lengths.tolist()
        if self._cache_file:
            return self._from_cache(ids, sizes, self._cache_file)
        if getattr(self.model.config, "type_vocab_size", 0) < 2:
            types = None
        return torch.cat(self._encode(list(ids.split(sizes)), types))

    def _recomputes(self) -> bool:
        return any(getattr(part, "gradient_checkpointing", False) for part in self.model.modules())

    def _encode(self, rows: list[Tensor], types: Tensor | None = None) -> list[Tensor]:
        ids, sizes = torch.cat(rows), [len(row) for row in rows]
        # All groups share one lookup, since each lookup makes a dense gradient of the table.
        embedded = self.model.get_input_embeddings()(ids).split(sizes)
        # On a CPU the fused attention's backward pass is slow for short sequences. Recomputed
        # layers would not use the kernel that their forward pass did.
        plain_attention = self.training and ids.is_cpu and not self._recomputes()
        row_types = () if types is None else types.split(sizes)
        states: dict[int, Tensor] = {}
        for group in groups_by_length(sizes, *(CPU_GROUPS if ids.is_cpu else DEVICE_GROUPS)):
            batch = nn.utils.rnn.pad_sequence([embedded[i] for i in group], batch_first=True)
            lengths = [sizes[i] for i in group]
            # The mask is made on the host, so that nothing has to be read back from the device.
            mask = torch.arange(lengths[0]) < torch.tensor(lengths).unsqueeze(1)
            real = mask.flatten().nonzero().squeeze(1).to(ids.device, non_blocking=True)
            inputs = {"attention_mask": mask.long().to(ids.device, non_blocking=True)}
            if row_types:
                own_types = [row_types[i] for i in group]
                inputs["token_type_ids"] = nn.utils.rnn.pad_sequence(own_types, batch_first=True)
            is_short = lengths[0] <= 256
            with sdpa_kernel(SDPBackend.MATH) if plain_attention and is_short else nullcontext():
                output = self.model(inputs_embeds=batch, **inputs)
            hidden = output.last_hidden_state.flatten(0, 1).index_select(0, real)
            states.update(zip(group, hidden.split(lengths), strict=True))
        return [states[i] for i in range(len(rows))]

    def _from_cache(self, ids: Tensor, sizes: list[int], file: IO[bytes]) -> Tensor:
        keys = [row.numpy().tobytes() for row in ids.cpu().split(sizes)]
        rows = dict(zip(keys, ids.split(sizes), strict=True))
        if new := [key for key in rows if key not in self._cache_places]:
            for key, states in zip(new, self._encode([rows[key] for key in new]), strict=True):
                self._cache_places[key] = file.seek(0, 2)
                file.write(states.float().cpu().numpy().tobytes())
        held = bytearray()
        for key, size in zip(keys, sizes, strict=True):
            file.seek(self._cache_places[key])
            held += file.read(size * self.width * 4)
        return torch.frombuffer(held, dtype=torch.float32).view(-1, self.width).to(ids.device)
