"""Ensembles of models with different initial weights, and of poolings side by side."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..nn import Pooled, Pooling, Ragged, build_pooling
from ..nn.pooling import Spec
from ..nn.selection import standardise
from .configuration import HierSelectBagsConfig


def with_ensemble_size(config: HierSelectBagsConfig, members: int) -> HierSelectBagsConfig:
    """Returns a copy of the config with another number of members."""
    changed = copy.deepcopy(config)
    changed.ensemble = members
    return changed


def combine_members(
    members: nn.ModuleList,
    instances: Tensor,
    bags: Ragged,
    top_k: float | str | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the mean of the members' logits, with the instances' weights and scores.

    Faithful members select instances by their mean score, and each classifies that selection.
    """
    outputs = [member(instances, bags.lengths, top_k=top_k) for member in members]
    scores = torch.stack([standardise(output.scores, bags) for output in outputs]).mean(0)
    weights = torch.stack([output.weights for output in outputs]).mean(0)
    if members[0].faithful:
        # The members' counts differ only under the adaptive pooling.
        counts = torch.stack([bags.sum(output.weights > 0) for output in outputs]).mean(0)
        counts = counts.round().long()
        selected = bags.rank(scores) < bags.spread(counts)
        weights = bags.share(selected)
        outputs = [member(instances[selected], counts, top_k="all") for member in members]
    return torch.stack([output.logits for output in outputs]).mean(0), weights, scores


class SideBySide(Pooling):
    """A pooling that concatenates the results of several poolings.

    vectors = W [pool_1(values), ..., pool_n(values)]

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
