"""The bag similarity network (Wang et al. 2019). docs/bags.md says which parts are our reading."""

import copy

import torch
from torch import Tensor, nn

from ...nn import Pooled, Ragged
from ..configuration import register_architecture
from ..data.bagset import BagSet
from ..modeling import BagModel, Verdict
from .mi_net import MiNet

CHUNK_ROWS = 1024


class Similarity(nn.Module):
    """sim(A, B) = pool over a in A of max over b in B of a · b, with each B frozen."""

    features: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, lengths: list[int], width: int, pooling: str) -> None:
        super().__init__()
        self.lengths, self.pooling = lengths, pooling
        self.register_buffer("features", torch.zeros(sum(lengths), width))
        self.register_buffer("centre", torch.zeros(len(lengths)))
        self.register_buffer("spread", torch.ones(()))

    @torch.no_grad()
    def freeze(self, features: Tensor, bags: Ragged) -> None:
        """Stores the reference bags and standardises, as raw inner products are large and close."""
        self.features.copy_(features)
        similarities = self.forward(features, bags).vectors
        self.centre.copy_(similarities.mean(0))
        self.spread.copy_((similarities - self.centre).norm(dim=1).mean().clamp(min=1e-6))

    def _nearest(self, rows: Tensor) -> Tensor:
        """[n, width] -> [n, references]. Only the maxima are recomputed with gradients."""
        with torch.no_grad():
            best = [ref[(ref @ rows.T).max(0).indices] for ref in self.features.split(self.lengths)]
        return torch.einsum("nw,rnw->nr", rows, torch.stack(best))

    def forward(self, features: Tensor, bags: Ragged) -> Pooled:
        nearest = torch.cat([self._nearest(rows) for rows in features.split(CHUNK_ROWS)])
        sign = -1 if self.pooling == "min" else 1
        pooled = bags.mean(nearest) if self.pooling == "mean" else sign * bags.max(sign * nearest)
        scores = nearest.detach().mean(1) / self.spread
        return Pooled((pooled - self.centre) / self.spread, bags.softmax(scores), scores)


@register_architecture("bsn")
class BagSimilarityNet(MiNet):
    """outputs = head(the bag's similarities to the training bags)

    Its first stage, which has no reference bags yet, is a plain MI-Net.
    """

    can_be_faithful = False
    # The similarities differ from their mean by less than half precision resolves.
    _keep_in_fp32_modules_strict = ["*"]  # noqa: RUF012

    def build(self) -> None:
        references = self.config.reference_lengths
        if not references:
            return super().build()
        width = self.config.hidden_sizes[-1]
        self.similarity = Similarity(references, width, self.config.similarity)
        self.add_head(len(references))

    def classify(self, layers: list[Tensor], bags: Ragged, top_k: float | str | None) -> Verdict:
        if not self.config.reference_lengths:
            return super().classify(layers, bags, top_k)
        pooled = self.similarity(layers[-1], bags)
        return Verdict(self.heads[0](pooled.vectors), pooled.weights, pooled.scores)

    @torch.no_grad()
    def second_stage(self, bags: BagSet) -> BagModel:
        """Returns a model with this encoder, and the training bags' features as references."""
        config = copy.deepcopy(self.config)
        config.reference_lengths = bags.sizes.tolist()
        model = BagSimilarityNet(config).to(self.device).eval()
        first_stage_only = ("heads.", "poolings.")
        shared = {k: v for k, v in self.state_dict().items() if not k.startswith(first_stage_only)}
        model.load_state_dict(shared, strict=False)
        features = torch.cat([model.encode(rows)[-1] for rows, _ in bags.chunks(model.device)])
        model.similarity.freeze(features, Ragged(torch.from_numpy(bags.sizes).to(model.device)))
        # The head starts as a similarity-weighted vote of the reference bags' labels.
        task = config.labels
        targets = task.encode(bags.labels, bags.ids)
        if task.has_classes:
            encoded = torch.from_numpy(task.marks(targets)).float()
        else:  # Regression outputs must start near unit scale; class logits need not.
            unit = model.target_scaling[1].item() * len(bags) ** 0.5
            encoded = torch.from_numpy(targets[:, None]) / unit
        centred = (encoded - encoded.mean(0)).T
        model.get_parameter("heads.0.weight").copy_(centred[1:] if model.binary else centred)
        return model
