"""MI-Net (Wang et al. 2018)."""

from torch import Tensor

from ...nn import Ragged
from ...nn.selection import count_or_share
from ..configuration import register_architecture
from ..modeling import BagModel, Verdict


@register_architecture("mi_net")
class MiNet(BagModel):
    """outputs = head(pool(features))

    The head is linear, so with a selecting pooling this equals the mean of the selected
    instances' own outputs, which are called votes.
    """

    can_be_faithful = True

    def build(self) -> None:
        self.add_level(self.config.hidden_sizes[-1])

    def classify(self, layers: list[Tensor], bags: Ragged, top_k: float | str | None) -> Verdict:
        features = self.dropout(layers[-1])
        if self.faithful:
            return self.pool_votes(self.heads[0](features), layers[-1], bags, top_k)
        pooled = self.poolings[0](features, bags)
        return Verdict(self.heads[0](pooled.vectors), pooled.weights, pooled.scores)

    def pool_votes(
        self, votes: Tensor, keys: Tensor, bags: Ragged, top_k: float | str | None
    ) -> Verdict:
        outputs, weights, scores = self.poolings[0](votes, bags, keys)
        if top_k is not None:
            weights = bags.share(bags.top(scores, count_or_share(top_k)))
            outputs = bags.weighted_sum(votes, weights)
        trained = [(1.0, outputs)]
        if self.training and self.faithful and self.config.soft_loss:
            # This auxiliary loss gives the scorer a gradient for the unselected instances.
            trained.append((self.config.soft_loss, bags.weighted_sum(votes, bags.softmax(scores))))
        return Verdict(outputs, weights, scores, trained)
