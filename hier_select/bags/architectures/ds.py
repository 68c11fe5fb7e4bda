"""MI-Net with deep supervision (Wang et al. 2018)."""

import torch
from torch import Tensor

from ...nn import Ragged
from ..configuration import register_architecture
from ..modeling import BagModel, Verdict


@register_architecture("ds")
class DeeplySupervised(BagModel):
    """probabilities = mean over the layers l of sigmoid(head_l(pool_l(features_l)))

    Each layer's head has a loss of its own.
    """

    def build(self) -> None:
        for width in self.config.hidden_sizes:
            self.add_level(width)

    def classify(self, layers: list[Tensor], bags: Ragged, top_k: float | str | None) -> Verdict:
        levels, outputs = [], []
        for features, pooling, head in zip(layers, self.poolings, self.heads, strict=True):
            levels.append(pooling(self.dropout(features), bags))
            outputs.append(head(levels[-1].vectors))
        probabilities = torch.stack([self.to_probabilities(level) for level in outputs]).mean(0)
        weights = torch.stack([level.weights for level in levels]).mean(0)
        trained = [(1.0, level) for level in outputs]
        return Verdict(self.from_probabilities(probabilities), weights, levels[-1].scores, trained)
