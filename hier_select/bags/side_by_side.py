"""A pooling that concatenates the results of several poolings."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..nn import Pooled, Pooling, Ragged, build_pooling
from ..nn.pooling import Spec


class SideBySide(Pooling):
    """vectors = W [pool_1(values), ..., pool_n(values)]

    W projects back to the input width, so this can replace a single pooling. An instance's weight
    and its score are both the mean of its weights in the parts.
    """

    def __init__(self, dim: int, specs: Sequence[Spec]) -> None:
        super().__init__(dim)
        self.parts = nn.ModuleList(build_pooling(spec, dim) for spec in specs)
        self.join = nn.Linear(len(specs) * dim, dim, bias=False)

    def forward(self, values: Tensor, bags: Ragged, keys: Tensor | None = None) -> Pooled:
        pooled = [part(values, bags, keys) for part in self.parts]
        weights = torch.stack([one.weights for one in pooled]).mean(0)
        return Pooled(self.join(torch.cat([one.vectors for one in pooled], 1)), weights, weights)
