"""The instance-space model, called mi-Net by Wang et al. (2018)."""

from torch import Tensor

from ...errors import InputError
from ...nn import Ragged
from ..configuration import HierSelectBagsConfig, register_architecture
from ..modeling import Verdict
from .mi_net import MiNet


@register_architecture("instance")
class InstanceNet(MiNet):
    """probabilities = pool(sigmoid(head(features)))

    With three or more classes it pools the logits instead, because every bag has an instance
    whose probability of the background class is near 1.
    """

    @classmethod
    def check(cls, config: HierSelectBagsConfig) -> None:
        if isinstance(config.pooling, list):
            raise InputError("instance pools probabilities, so it takes one pooling, not a list.")

    def classify(self, layers: list[Tensor], bags: Ragged, top_k: float | str | None) -> Verdict:
        votes = self.heads[0](self.dropout(layers[-1]))
        if not self.sigmoids:
            return self.pool_votes(votes, layers[-1], bags, top_k)
        pooled = self.pool_votes(votes.sigmoid(), layers[-1], bags, top_k)
        trained = [(weight, self.from_probabilities(p)) for weight, p in pooled.trained]
        return Verdict(trained[0][1], pooled.weights, pooled.scores, trained)
