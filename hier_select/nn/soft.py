"""Soft poolings, in which every instance can contribute."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from .pooling import Pooled, Pooling, register_pooling
from .ragged import Ragged

CHUNK_ROWS = 2048


class Scorer(nn.Module):
    """A two-layer MLP that scores each key k: s = w · tanh(V k + b)."""

    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.project = nn.Linear(dim, hidden)
        self.out = nn.Linear(hidden, 1, bias=False)

    def forward(self, keys: Tensor) -> Tensor:
        # tanh(a) = 2 σ(2a) - 1, and torch's sigmoid is several times as fast as its tanh.
        v, b, w = (2 * p for p in (self.project.weight, self.project.bias, self.out.weight[0]))
        # In prediction on a CPU, chunks keep the hidden layer in cache.
        parts = keys.split(CHUNK_ROWS) if keys.is_cpu and not torch.is_grad_enabled() else [keys]
        scores = [nn.functional.linear(part, v, b).sigmoid_() @ w for part in parts]
        return torch.cat(scores) - w.sum() / 2


@register_pooling("mean")
class Mean(Pooling):
    """The mean of each feature."""

    stackable = True

    def forward(self, values: Tensor, bags: Ragged, keys: Tensor | None = None) -> Pooled:
        weights = bags.spread(1 / bags.lengths)
        return Pooled(bags.mean(values), weights, weights)


@register_pooling("max")
class Max(Pooling):
    """The maximum of each feature. An instance's weight is the share of maxima that it holds."""

    stackable = True

    def forward(self, values: Tensor, bags: Ragged, keys: Tensor | None = None) -> Pooled:
        highest = bags.max(values.detach())
        is_max = (values == bags.spread(highest)).float()
        # Ties share the gradient. This backward pass is much cheaper than scatter_reduce's.
        share = is_max / bags.spread(bags.sum(is_max))
        weights = share.mean(1)
        return Pooled(bags.sum(values * share).to(values.dtype), weights, weights)


@register_pooling("lse")
class LogSumExp(Pooling):
    """A smooth maximum: log(mean(exp(r x))) / r."""

    stackable = True

    def __init__(self, dim: int, r: PositiveFloat = 1.0) -> None:
        super().__init__(dim)
        self.r = r

    def forward(self, values: Tensor, bags: Ragged, keys: Tensor | None = None) -> Pooled:
        highest = bags.max(values.detach())
        exponentials = (self.r * (values - bags.spread(highest))).exp()
        weights = bags.softmax(self.r * values.detach()).mean(1)
        return Pooled(highest + bags.mean(exponentials).log() / self.r, weights, weights)


@register_pooling("attention")
class Attention(Pooling):
    """Weights are the softmax of w · tanh(V k + b), as in HAN."""

    stackable = True

    def __init__(self, dim: int, hidden: PositiveInt = 100) -> None:
        super().__init__(dim)
        self.scorer = Scorer(dim, hidden)

    def score(self, keys: Tensor) -> Tensor:
        return self.scorer.forward(keys)

    def forward(self, values: Tensor, bags: Ragged, keys: Tensor | None = None) -> Pooled:
        scores = self.score(values if keys is None else keys)
        weights = bags.softmax(scores)
        return Pooled(bags.weighted_sum(values, weights), weights, scores)


@register_pooling("gated_attention")
class GatedAttention(Attention):
    """Weights are the softmax of w · (tanh(V k + b) ⊙ sigmoid(U k + c))."""

    def __init__(self, dim: int, hidden: PositiveInt = 100) -> None:
        super().__init__(dim, hidden)
        self.gate = nn.Linear(dim, hidden)

    def score(self, keys: Tensor) -> Tensor:
        gated = torch.tanh(self.scorer.project(keys)) * torch.sigmoid(self.gate(keys))
        return self.scorer.out.forward(gated).squeeze(-1)
