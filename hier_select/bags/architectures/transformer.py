"""One transformer layer over a bag's instances."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from ...nn import Ragged
from ..configuration import register_architecture
from ..modeling import Verdict
from .mi_net import MiNet

MAX_HEADS = 4


class Context(nn.Module):
    """x + attention(norm(x)), then x + MLP(norm(x)). Bags are unordered: no positions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = math.gcd(width, MAX_HEADS)
        self.queries_keys_values = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, rows: Tensor, bags: Ragged) -> Tensor:
        # [3, 1, heads, N, head width]. Attention runs bag by bag, so nothing is padded.
        projected = self.queries_keys_values(rows).view(len(rows), 3, 1, self.heads, -1)
        by_bag = projected.permute(1, 2, 3, 0, 4).split(bags.lengths.tolist(), dim=3)
        attended = [scaled_dot_product_attention(*bag.unbind())[0] for bag in by_bag]
        rows = rows + self.mix(torch.cat(attended, 1).transpose(0, 1).flatten(1))
        return self.norm(rows + self.mlp(rows))  # The norm keeps the scorer unsaturated.


@register_architecture("transformer")
class TransformerNet(MiNet):
    """outputs = head(pool(context(features)))

    With a selecting pooling, the context is used only to score instances. Each vote comes from
    the instance's own features, so the model is faithful.
    """

    stackable = False  # vmap has no rule for the fused attention kernels

    def build(self) -> None:
        super().build()
        self.context = Context(self.config.hidden_sizes[-1])

    def classify(self, layers: list[Tensor], bags: Ragged, top_k: float | str | None) -> Verdict:
        in_context = self.context(layers[-1], bags)
        if not self.faithful:
            return super().classify([in_context], bags, top_k)
        return self.pool_votes(self.heads[0](self.dropout(layers[-1])), in_context, bags, top_k)
