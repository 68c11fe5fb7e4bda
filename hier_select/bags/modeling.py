"""MI-Net and its variants, with their feature scaling inside."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers.utils import ModelOutput

from ..errors import InputError
from ..nn import Pooled, Ragged, build_pooling
from ..nn.losses import task_loss
from ..nn.selection import count_or_share
from ..pretrained import Model
from .bagset import BagSet
from .configuration import HierSelectBagsConfig
from .similarity import Similarity

BATCH_INSTANCES = 50_000
SOFT_LISTED = 3


@dataclass
class BagOutput(ModelOutput):
    loss: Tensor | None = None
    logits: Tensor | None = None  # [B, labels]
    weights: Tensor | None = None  # [N], 0 where an instance is not selected
    scores: Tensor | None = None  # [N]


class HierSelectForBagClassification(Model):
    """Instances -> MLP, each apart -> pooling -> logits."""

    config_class = HierSelectBagsConfig
    config: HierSelectBagsConfig
    base_model_prefix = "hier_select_bags"
    main_input_name = "instances"
    centre: Tensor
    spread: Tensor

    def __init__(self, config: HierSelectBagsConfig) -> None:
        super().__init__(config)
        self.register_buffer("centre", torch.zeros(config.num_features))
        self.register_buffer("spread", torch.ones(config.num_features))
        sizes = config.hidden_sizes
        self.layers = nn.ModuleList(
            nn.Linear(a, b) for a, b in pairwise([config.num_features, *sizes])
        )
        pooled = sizes if config.architecture in ("ds", "rc") else sizes[-1:]
        self.poolings = nn.ModuleList(build_pooling(config.pooling, size) for size in pooled)
        self.similarity = None
        if config.reference_lengths:
            self.similarity = Similarity(config.reference_lengths, sizes[-1], config.similarity)
            self.poolings, pooled = nn.ModuleList(), [len(config.reference_lengths)]
        # Two classes share one logit, so that "the most positive instance" has a meaning.
        self.binary = config.num_labels == 2 and config.task != "multi_label"
        self.sigmoids = self.binary or config.task == "multi_label"
        outputs = 1 if self.binary else config.num_labels
        inputs = pooled if config.architecture == "ds" else pooled[-1:]
        self.heads = nn.ModuleList(nn.Linear(size, outputs) for size in inputs)
        self.faithful = config.faithful
        self.post_init()

    def fit_scaling(self, instances: np.ndarray) -> None:
        if self.config.scaling == "standard":
            deviation = instances.std(0, dtype=np.float64)
            self.centre.copy_(torch.from_numpy(instances.mean(0, dtype=np.float64)))
            self.spread.copy_(
                torch.from_numpy(np.where(np.ptp(instances, axis=0) > 0, deviation, 1))
            )
        elif self.config.scaling == "global":
            self.spread.fill_(float(np.sqrt(np.square(instances, dtype=np.float64).mean())) or 1.0)

    def _dropped(self, rows: Tensor, rate: float) -> Tensor:
        if not self.training or not rate:
            return rows
        # Drawn apart from `rows`, so that stacked folds share one mask and its cost.
        return rows * ((torch.rand(rows.shape, device=rows.device) >= rate) / (1 - rate)).to(
            rows.dtype
        )

    def encode(self, instances: Tensor) -> list[Tensor]:
        """Each layer's instance features."""
        rows = (instances - self.centre) / self.spread
        if self.config.clip:
            rows = rows.clamp(-self.config.clip, self.config.clip)
        rows = self._dropped(rows, self.config.input_dropout)
        return [rows := torch.relu(layer(rows)) for layer in self.layers]

    def _logits(self, raw: Tensor) -> Tensor:
        return torch.cat([-raw, raw], 1) / 2 if self.binary else raw

    def _probabilities(self, raw: Tensor) -> Tensor:
        return raw.sigmoid() if self.sigmoids else raw.softmax(1)

    def _raw(self, probabilities: Tensor) -> Tensor:
        inside = probabilities.clamp(1e-7, 1 - 1e-7)
        return inside.log() - (1 - inside).log() if self.sigmoids else inside.log()

    def _pool_votes(
        self, rows: Tensor, bags: Ragged, top_k: float | str | None
    ) -> tuple[list[Tensor], Pooled]:
        """Each instance is classified first. Returns the bag's output, then its soft twin's."""
        votes = self.heads[0](self._dropped(rows, self.config.dropout))
        # Among several classes, every bag has some instance that is sure of the background class.
        by_instance = self.config.architecture == "instance" and self.sigmoids
        values = self._probabilities(votes) if by_instance else votes
        pooled = self.poolings[0](values, bags, rows)
        if top_k is not None:
            weights = bags.share(bags.top(pooled.scores, count_or_share(top_k)))
            pooled = Pooled(bags.weighted_sum(values, weights), weights, pooled.scores)
        outputs = [pooled.vectors]
        if self.training and self.faithful and self.config.soft_loss:
            outputs.append(bags.weighted_sum(values, bags.softmax(pooled.scores)))
        return list(map(self._raw, outputs)) if by_instance else outputs, pooled

    def run(
        self,
        instances: Tensor,
        bags: Ragged,
        labels: Tensor | None = None,
        top_k: float | str | None = None,
    ) -> dict[str, Tensor]:
        """`BagOutput`'s fields, with one loss a bag."""
        layers, config = self.encode(instances), self.config
        if self.similarity is None and (self.faithful or config.architecture == "instance"):
            raws, pooled = self._pool_votes(layers[-1], bags, top_k)
            answer, shares, levels = raws[0], [1.0, config.soft_loss], [pooled]
        else:
            poolings = [self.similarity] if self.similarity else self.poolings
            pairs = zip(poolings, layers[-len(poolings) :], strict=True)
            rate = 0.0 if self.similarity else config.dropout
            levels = [pooling(self._dropped(rows, rate), bags) for pooling, rows in pairs]
            vectors = [level.vectors for level in levels]
            vectors = [torch.stack(vectors).sum(0)] if config.architecture == "rc" else vectors
            raws = [head(vector) for head, vector in zip(self.heads, vectors, strict=True)]
            answer, shares = raws[0], [1.0] * len(raws)
            if len(raws) > 1:
                answer = self._raw(torch.stack(list(map(self._probabilities, raws))).mean(0))
        weights = torch.stack([level.weights for level in levels]).mean(0)
        result = {"logits": self._logits(answer), "weights": weights, "scores": levels[-1].scores}
        if labels is not None:
            losses = (task_loss(self._logits(raw), labels, config.task) for raw in raws)
            result["loss"] = torch.stack([a * b for a, b in zip(shares, losses, strict=False)]).sum(
                0
            )
        return result

    def forward(
        self,
        instances: Tensor,
        lengths: Tensor | None = None,
        labels: Tensor | None = None,
        top_k: float | str | None = None,
    ) -> BagOutput:
        """`instances` [N, features] lie end to end; without `lengths` they are one bag."""
        if top_k is not None and not self.faithful:
            raise InputError("Only a faithful model takes top_k.")
        lengths = (
            torch.tensor([len(instances)], device=instances.device) if lengths is None else lengths
        )
        result = self.run(instances, Ragged(lengths, len(instances)), labels, top_k)
        loss = result.pop("loss", None)
        return BagOutput(None if loss is None else loss.mean(), **result)

    def outputs(
        self, bags: BagSet, top_k: float | str | None = None
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """Each bag's logits, instance weights and instance scores, in evaluation mode."""
        bags.check_width(self.config.num_features, "the model takes")
        sizes = np.array([len(matrix) for matrix in bags.instances])
        groups = np.split(
            np.arange(len(bags)), np.flatnonzero(np.diff(sizes.cumsum() // BATCH_INSTANCES)) + 1
        )
        for rows in groups:
            with torch.no_grad():
                output = self.eval()(*bags.batch(rows, self.device), top_k=top_k)
            logits, weights, scores = (tensor.float().cpu().numpy() for tensor in output.values())
            cuts = sizes[rows].cumsum()[:-1]
            yield from zip(logits, np.split(weights, cuts), np.split(scores, cuts), strict=True)

    def predict(
        self, bags: Iterable[Any] | BagSet, top_k: float | str | None = None
    ) -> list[dict[str, Any]]:
        """One record for each bag, which is an array of instances × features."""
        given = bags if isinstance(bags, BagSet) else BagSet.of(bags)
        labels, records = self.config.labels, []
        for name, (logits, weights, scores) in zip(
            given.ids, self.outputs(given, top_k), strict=True
        ):
            heaviest = np.argsort(-weights, kind="stable")[:SOFT_LISTED]
            selected = np.flatnonzero(weights) if self.faithful else np.sort(heaviest)
            records.append(
                {
                    "id": name,
                    **labels.answers(logits[None])[0],
                    "faithful": self.faithful,
                    "selected": selected.tolist(),
                    "weights": weights[selected].tolist(),
                    "key_instance": int(scores.argmax()),
                }
            )
        return records
