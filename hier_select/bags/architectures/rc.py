"""MI-Net with residual connections (Wang et al. 2018)."""

import torch
from torch import Tensor

from ...errors import InputError
from ...nn import Ragged
from ..configuration import HierSelectBagsConfig, register_architecture
from ..modeling import BagModel, Verdict


@register_architecture("rc")
class Residual(BagModel):
    """outputs = head(sum over the layers l of pool_l(features_l))"""

    @classmethod
    def check(cls, config: HierSelectBagsConfig) -> None:
        if len(set(config.hidden_sizes)) > 1:
            raise InputError(
                "rc sums its layers, so model.hidden_sizes must be equal: [128, 128, 128]."
            )

    def build(self) -> None:
        for width in self.config.hidden_sizes:
            self.add_pooling(width)
        self.add_head(self.config.hidden_sizes[-1])

    def classify(self, layers: list[Tensor], bags: Ragged, top_k: float | str | None) -> Verdict:
        pairs = zip(layers, self.poolings, strict=True)
        levels = [pooling(self.dropout(features), bags) for features, pooling in pairs]
        summed = torch.stack([level.vectors for level in levels]).sum(0)
        weights = torch.stack([level.weights for level in levels]).mean(0)
        return Verdict(self.heads[0](summed), weights, levels[-1].scores)
