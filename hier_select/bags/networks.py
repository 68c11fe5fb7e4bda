"""The neural bag models: MI-Net and its variants, a transformer, and bag similarity."""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from ..nn import Pooled, Ragged
from ..nn.selection import count_or_share
from ..utils.errors import InputError
from .bagset import BagSet
from .configuration import HierSelectBagsConfig, register_architecture
from .modeling import BagModel, Verdict


@register_architecture("mi_net")
class MiNet(BagModel):
    """MI-Net (Wang et al. 2018).

    outputs = head(pool(features))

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


@register_architecture("instance")
class InstanceNet(MiNet):
    """The instance-space model, which Wang et al. (2018) call mi-Net.

    probabilities = pool(sigmoid(head(features)))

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


@register_architecture("ds")
class DeeplySupervised(BagModel):
    """MI-Net with deep supervision (Wang et al. 2018).

    probabilities = mean over the layers l of sigmoid(head_l(pool_l(features_l)))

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


@register_architecture("rc")
class Residual(BagModel):
    """MI-Net with residual connections (Wang et al. 2018).

    outputs = head(sum over the layers l of pool_l(features_l))
    """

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


MAX_HEADS = 4


class Context(nn.Module):
    """One transformer layer over a bag's instances.

    x + attention(norm(x)), then x + MLP(norm(x)). Bags are unordered: no positions.
    """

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
    """MI-Net with a transformer layer before its pooling.

    outputs = head(pool(context(features)))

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


CHUNK_ROWS = 1024


class Similarity(nn.Module):
    """The similarity of a bag to each reference bag.

    sim(A, B) = pool over a in A of max over b in B of a · b, with each B frozen.
    """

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
        """Each instance's best match [n, references]. Only the maxima get gradients."""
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
    """The bag similarity network (Wang et al. 2019). docs/bags.md says which parts are our reading.

    outputs = head(the bag's similarities to the training bags)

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
