"""Padded versions of our ragged layers, since ONNX cannot express the ragged code.

With `Padded` in place of `Ragged`, the model's own poolings and heads run unchanged.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from ...nn.cnn import RaggedCNN
from ...nn.gru import BiGRU
from ...runtime.selection import count_of
from ..encoders.backbone import Backbone

OPSET = 20


class Padded:
    """The methods of `Ragged`, for B bags that are each padded to T rows and then concatenated."""

    def __init__(self, lengths: Tensor, longest: int) -> None:
        self.lengths, self.longest = lengths, longest
        self.places = torch.arange(longest)
        self.mask = self.places < lengths.unsqueeze(1)  # [B, T]
        self.starts = torch.arange(lengths.shape[0]) * longest
        self.index = torch.arange(lengths.shape[0] * longest) // longest
        self.position = self.places.repeat(lengths.shape[0])

    def grid(self, rows: Tensor) -> Tensor:
        """Reshape flat rows [B * T, ...] to [B, T, ...]."""
        return rows.unflatten(0, self.mask.shape)

    def _masked(self, rows: Tensor, padding: float) -> Tensor:
        mask = self.mask if rows.dim() == 1 else self.mask.unsqueeze(2)
        return torch.where(mask, self.grid(rows.float()), padding)

    def spread(self, per_bag: Tensor) -> Tensor:
        return per_bag.index_select(0, self.index)

    def sum(self, rows: Tensor) -> Tensor:
        return self._masked(rows, 0.0).sum(1)

    def mean(self, rows: Tensor) -> Tensor:
        return self.sum(rows) / self.lengths.view(-1, *[1] * (rows.dim() - 1))

    def max(self, rows: Tensor) -> Tensor:
        return self._masked(rows, -torch.inf).amax(1)

    def weighted_sum(self, rows: Tensor, weights: Tensor) -> Tensor:
        return self.sum(rows * weights.unsqueeze(1))

    def softmax(self, scores: Tensor) -> Tensor:
        return self._masked(scores, -torch.inf).softmax(1).flatten(0, 1)

    def share(self, mask: Tensor) -> Tensor:
        return mask / self.spread(self.sum(mask).clamp(min=1))

    def top(self, scores: Tensor, k: float) -> Tensor:
        grid = self._masked(scores, -torch.inf)
        mine, others = grid.unsqueeze(2), grid.unsqueeze(1)
        earlier = self.places.unsqueeze(0) < self.places.unsqueeze(1)
        ranks = ((others > mine) | ((others == mine) & earlier)).sum(2).flatten()
        return (ranks < count_of(k, self.spread(self.lengths))) & self.mask.flatten()


def _in_onnx_order(weights: Tensor) -> Tensor:
    reset, update, new = weights.detach().chunk(3, dim=1)
    return torch.cat([update, reset, new], dim=1)


class _PaddedGRU(nn.Module):
    """ONNX's own GRU operator, with a `BiGRU`'s weights."""

    def __init__(self, gru: BiGRU) -> None:
        super().__init__()
        biases = [_in_onnx_order(gru.bias_ih), _in_onnx_order(gru.bias_hh)]
        self.hidden = gru.hidden
        self.inputs = nn.Buffer(_in_onnx_order(gru.w_ih))
        self.recurrent = nn.Buffer(_in_onnx_order(gru.w_hh))
        self.bias = nn.Buffer(torch.cat(biases, dim=1))

    def forward(self, x: Tensor, sequences: Padded) -> Tensor:
        steps = sequences.grid(x).transpose(0, 1)
        states = torch.onnx.ops.symbolic(
            "GRU",
            (steps, self.inputs, self.recurrent, self.bias, sequences.lengths.int()),
            {"direction": "bidirectional", "hidden_size": self.hidden, "linear_before_reset": 1},
            dtype=torch.float32,
            shape=(steps.shape[0], 2, steps.shape[1], self.hidden),
            version=OPSET,
        )
        return states.permute(2, 0, 1, 3).flatten(2).flatten(0, 1)


class _PaddedCNN(nn.Module):
    def __init__(self, cnn: RaggedCNN) -> None:
        super().__init__()
        self.filters: Any = cnn.filters

    def forward(self, x: Tensor, sequences: Padded) -> Tensor:
        signal = (sequences.grid(x) * sequences.mask.unsqueeze(2)).transpose(1, 2)
        maps = []
        for width, layer in zip(RaggedCNN.WIDTHS, self.filters, strict=True):
            kernel = layer.weight.unflatten(1, (width, -1)).transpose(1, 2)
            padded = nn.functional.pad(signal, ((width - 1) // 2, width // 2))
            maps.append(nn.functional.conv1d(padded, kernel, layer.bias))
        return torch.cat(maps, 1).relu().transpose(1, 2).flatten(0, 1)


class _PaddedBackbone(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.model = backbone.model
        self.model.set_attn_implementation("eager")  # The others add guards that cost time.

    def forward(self, ids: Tensor, sequences: Padded, types: Tensor | None = None) -> Tensor:
        inputs = {"attention_mask": sequences.mask.long()}
        if types is not None and getattr(self.model.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = sequences.grid(types)
        embedded = self.model.get_input_embeddings()(sequences.grid(ids))
        return self.model(inputs_embeds=embedded, **inputs).last_hidden_state.flatten(0, 1)


def padded_copy(model: nn.Module) -> Any:
    """A copy of the model in which each ragged layer is replaced by its padded version."""
    twin = copy.deepcopy(model)
    replacements: dict[type, Any] = {
        BiGRU: _PaddedGRU,
        RaggedCNN: _PaddedCNN,
        Backbone: _PaddedBackbone,
    }
    for name, module in list(twin.named_modules()):
        for ragged, padded in replacements.items():
            if isinstance(module, ragged):
                twin.set_submodule(name, padded(module))
    return twin.eval()
