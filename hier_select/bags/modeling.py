"""What all bag models share: feature scaling, the instance encoder, the loss and the records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers.utils import ModelOutput

from ..errors import InputError
from ..hub.model import Model
from ..io.predictions import Predictions
from ..nn import Ragged, build_pooling
from .configuration import ARCHITECTURES, HierSelectBagsConfig
from .data.bagset import BagSet

BATCH_INSTANCES = 50_000
SOFT_LISTED = 3


@dataclass
class BagOutput(ModelOutput):
    loss: Tensor | None = None
    logits: Tensor | None = None  # [B, labels]
    weights: Tensor | None = None  # [N], 0 where an instance is not selected
    scores: Tensor | None = None  # [N]


class Verdict(NamedTuple):
    """What an architecture's `classify` returns. `register_architecture` has an example."""

    outputs: Tensor  # [B, outputs], from a head
    weights: Tensor  # [N], each instance's share in its bag's answer
    scores: Tensor  # [N], higher for a likelier key instance
    trained: Sequence[tuple[float, Tensor]] = ()  # (weight, outputs) to train; else `outputs`


class HierSelectForBagClassification(Model):
    """Instances -> scaling -> an MLP over each apart -> the architecture's pooling and head.

    An architecture is a subclass that writes `build` and `classify`; `register_architecture` has
    an example. Making this class gives the subclass that the config names.

    Args:
        config: With `hidden_sizes`, `pooling` and the other `model` keys of a bag recipe.
    """

    config_class = HierSelectBagsConfig
    config: HierSelectBagsConfig
    base_model_prefix = "hier_select_bags"
    main_input_name = "instances"
    can_be_faithful: ClassVar[bool] = False  # with a pooling that selects
    centre: Tensor
    spread: Tensor

    def __new__(cls, config: Any = None, *args: Any, **kwargs: Any) -> Any:
        # Copying and unpickling give no config, and already name the subclass.
        return super().__new__(cls if config is None else ARCHITECTURES[config.architecture])

    def __init__(self, config: HierSelectBagsConfig) -> None:
        super().__init__(config)
        self.register_buffer("centre", torch.zeros(config.num_features))
        self.register_buffer("spread", torch.ones(config.num_features))
        sizes = [config.num_features, *config.hidden_sizes]
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes))
        self.poolings = nn.ModuleList()
        self.heads = nn.ModuleList()
        several_labels = config.task_class.several_labels
        # Two classes share one output, so that "the most positive instance" has a meaning.
        self.binary = config.num_labels == 2 and not several_labels
        self.sigmoids = self.binary or several_labels
        self.faithful = config.faithful
        self.build()
        self.post_init()

    # What an architecture writes

    @classmethod
    def check(cls, config: HierSelectBagsConfig) -> None:
        """Refuses a config that this architecture cannot take."""

    def build(self) -> None:
        """Adds the poolings and the heads."""
        raise NotImplementedError

    def classify(self, layers: list[Tensor], bags: Ragged, top_k: float | str | None) -> Verdict:
        """`layers` has the instances' features [N, width] after each layer of the MLP."""
        raise NotImplementedError

    def second_stage(self, bags: BagSet) -> "HierSelectForBagClassification | None":
        """A model to train after this one, on the same `bags`, if the architecture has one."""
        return None

    # What it can use

    def add_pooling(self, width: int) -> None:
        self.poolings.append(build_pooling(self.config.pooling, width))

    def add_head(self, width: int) -> None:
        self.heads.append(nn.Linear(width, 1 if self.binary else self.config.num_labels))

    def add_level(self, width: int) -> None:
        """A pooling and a head over features of this width."""
        self.add_pooling(width)
        self.add_head(width)

    def dropout(self, rows: Tensor, rate: float | None = None) -> Tensor:
        rate = self.config.dropout if rate is None else rate
        if not self.training or not rate:
            return rows
        # Drawn apart from `rows`, so that stacked folds share one mask and its cost.
        kept = torch.rand(rows.shape, device=rows.device) >= rate
        return rows * (kept / (1 - rate)).to(rows.dtype)

    def to_probabilities(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid() if self.sigmoids else outputs.softmax(1)

    def from_probabilities(self, probabilities: Tensor) -> Tensor:
        inside = probabilities.clamp(1e-7, 1 - 1e-7)
        return inside.log() - (1 - inside).log() if self.sigmoids else inside.log()

    # The rest

    def fit_scaling(self, instances: np.ndarray) -> None:
        if self.config.scaling == "standard":
            varies = np.ptp(instances, axis=0) > 0
            deviation = np.where(varies, instances.std(0, dtype=np.float64), 1)
            self.centre.copy_(torch.from_numpy(instances.mean(0, dtype=np.float64)))
            self.spread.copy_(torch.from_numpy(deviation))
        elif self.config.scaling == "global":
            self.spread.fill_(float(np.sqrt(np.square(instances, dtype=np.float64).mean())) or 1.0)

    def encode(self, instances: Tensor) -> list[Tensor]:
        """Each layer's instance features."""
        rows = (instances - self.centre) / self.spread
        if self.config.clip:
            rows = rows.clamp(-self.config.clip, self.config.clip)
        rows = self.dropout(rows, self.config.input_dropout)
        features = []
        for layer in self.layers:
            rows = torch.relu(layer(rows))
            features.append(rows)
        return features

    def _logits(self, outputs: Tensor) -> Tensor:
        return torch.cat([-outputs, outputs], 1) / 2 if self.binary else outputs

    def bag_losses(self, verdict: Verdict, labels: Tensor) -> Tensor:
        """One loss for each bag."""
        loss, trained = self.config.task_class.loss, verdict.trained or [(1.0, verdict.outputs)]
        parts = [weight * loss(self._logits(outputs), labels) for weight, outputs in trained]
        return torch.stack(parts).sum(0)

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
        if lengths is None:
            lengths = torch.tensor([len(instances)], device=instances.device)
        verdict = self.classify(self.encode(instances), Ragged(lengths, len(instances)), top_k)
        loss = None if labels is None else self.bag_losses(verdict, labels).mean()
        return BagOutput(loss, self._logits(verdict.outputs), verdict.weights, verdict.scores)

    def outputs(
        self, bags: BagSet, top_k: float | str | None = None
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """Each bag's logits, instance weights and instance scores, in evaluation mode."""
        bags.check_width(self.config.num_features, "the model takes")
        sizes = np.array([len(matrix) for matrix in bags.instances])
        batch_starts = np.flatnonzero(np.diff(sizes.cumsum() // BATCH_INSTANCES)) + 1
        for rows in np.split(np.arange(len(bags)), batch_starts):
            with torch.no_grad():
                output = self.eval()(*bags.batch(rows, self.device), top_k=top_k)
            logits, weights, scores = (tensor.float().cpu().numpy() for tensor in output.values())
            cuts = sizes[rows].cumsum()[:-1]
            yield from zip(logits, np.split(weights, cuts), np.split(scores, cuts), strict=True)

    def predict(self, bags: Any, top_k: float | str | None = None) -> Predictions:
        """One record for each bag.

        Args:
            bags: Arrays of instances × features, or what `load_bags` returned.
            top_k: In a faithful model, how many instances to select: a count, a share or "all".

        Example:
            record = model.predict([np.random.rand(6, 166)])[0]
            print(record["label"], record["selected"])
        """
        given, task = BagSet.from_any(bags), self.config.labels
        records = Predictions(model=self)
        outputs = self.outputs(given, top_k)
        for name, (logits, weights, scores) in zip(given.ids, outputs, strict=True):
            heaviest = np.argsort(-weights, kind="stable")[:SOFT_LISTED]
            selected = np.flatnonzero(weights) if self.faithful else np.sort(heaviest)
            records.append(
                {
                    "id": name,
                    **task.answers(logits[None])[0],
                    "faithful": self.faithful,
                    "selected": selected.tolist(),
                    "weights": weights[selected].tolist(),
                    "key_instance": int(scores.argmax()),
                }
            )
        return records


BagModel = HierSelectForBagClassification
