"""The base class of bag models: feature scaling, the instance encoder, the loss and prediction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from transformers.utils import ModelOutput

from ..nn import Ragged, build_pooling
from ..output.predictions import Predictions
from ..runtime.bags import bag_record
from ..storage.model import PretrainedBase
from ..utils.errors import InputError
from .bagset import BagSet, centre_and_spread
from .configuration import ARCHITECTURES, HierSelectBagsConfig
from .ensemble import SideBySide, combine_members, with_ensemble_size


@dataclass
class BagOutput(ModelOutput):
    """What a bag model's `forward` returns."""

    loss: Tensor | None = None
    logits: Tensor | None = None  # [B, labels]
    weights: Tensor | None = None  # [N], 0 where an instance is not selected
    scores: Tensor | None = None  # [N]


class Verdict(NamedTuple):
    """The result of an architecture's `classify`. `register_architecture` has an example."""

    outputs: Tensor  # [B, outputs], from a head
    weights: Tensor  # [N], each instance's pooling weight
    scores: Tensor  # [N], higher for a likelier key instance
    trained: Sequence[tuple[float, Tensor]] = ()  # (loss weight, outputs); default `outputs`


class HierSelectForBagClassification(PretrainedBase):
    """Scales the instances, encodes each with an MLP, and applies a pooling and a head.

    An architecture is a subclass that implements `build` and `classify`; `register_architecture`
    has an example. Instantiating this class returns the subclass that the config names.

    Args:
        config: With `hidden_sizes`, `pooling` and the other `model` keys of a bag recipe.
    """

    config_class = HierSelectBagsConfig
    config: HierSelectBagsConfig
    base_model_prefix = "hier_select_bags"
    main_input_name = "instances"
    can_be_faithful: ClassVar[bool] = False  # True if a selecting pooling makes it faithful.
    stackable: ClassVar[bool] = True  # True if it runs under `torch.vmap`.
    takes_steps: ClassVar[bool] = True  # False if `solve` fits it in closed form.
    # These hold values in the data's own units, which half precision would round or overflow.
    _keep_in_fp32_modules_strict = ["centre", "spread", "target_scaling"]  # noqa: RUF012
    centre: Tensor
    spread: Tensor
    target_scaling: Tensor  # in regression, the training labels' mean and deviation

    def __new__(cls, config: HierSelectBagsConfig | None = None, *args: Any, **kwargs: Any) -> Any:
        # Copying and unpickling pass no config, and call this on the right subclass.
        if config is None:
            return super().__new__(cls)
        return super().__new__(
            Ensemble if config.ensemble > 1 else ARCHITECTURES[config.architecture]
        )

    def __init__(self, config: HierSelectBagsConfig) -> None:
        super().__init__(config)
        self.add_encoder()
        self.poolings = nn.ModuleList()
        self.heads = nn.ModuleList()
        several_labels = config.task_class.several_labels
        # Two classes share one output, so that "the most positive instance" has a meaning.
        self.binary = config.num_labels == 2 and not several_labels
        self.sigmoids = self.binary or several_labels
        self.faithful = config.faithful
        self.build()
        self.post_init()

    # Methods that an architecture implements

    @classmethod
    def check(cls, config: HierSelectBagsConfig) -> None:
        """Raises `InputError` if this architecture does not support the config."""

    def build(self) -> None:
        """Adds the poolings and the heads."""
        raise NotImplementedError

    def classify(self, layers: list[Tensor], bags: Ragged, top_k: float | str | None) -> Verdict:
        """Pools and classifies. `layers` holds the features [N, width] after each MLP layer."""
        raise NotImplementedError

    def second_stage(self, bags: BagSet) -> "HierSelectForBagClassification | None":
        """Returns the model to train next on the same `bags`, or None if there is one stage."""
        return None

    def solve(self, bags: BagSet) -> "HierSelectForBagClassification":
        """Returns the fitted model, for an architecture with a closed-form solution."""
        raise NotImplementedError

    # Helpers for architectures

    def add_pooling(self, width: int) -> None:
        spec = self.config.pooling
        self.poolings.append(
            SideBySide(width, spec) if isinstance(spec, list) else build_pooling(spec, width)
        )

    def add_head(self, width: int) -> None:
        self.heads.append(nn.Linear(width, 1 if self.binary else self.config.num_labels))

    def add_level(self, width: int) -> None:
        """Adds a pooling and a head for features of this width."""
        self.add_pooling(width)
        self.add_head(width)

    def dropout(self, rows: Tensor, rate: float | None = None) -> Tensor:
        rate = self.config.dropout if rate is None else rate
        if not self.training or not rate:
            return rows
        # The mask is not batched under `vmap`, so stacked folds share it and draw it only once.
        kept = torch.rand(rows.shape, device=rows.device) >= rate
        return rows * (kept / (1 - rate)).to(rows.dtype)

    def to_probabilities(self, outputs: Tensor) -> Tensor:
        if not self.config.task_class.has_classes:
            return outputs
        return outputs.sigmoid() if self.sigmoids else outputs.softmax(1)

    def from_probabilities(self, probabilities: Tensor) -> Tensor:
        if not self.config.task_class.has_classes:
            return probabilities
        inside = probabilities.clamp(1e-7, 1 - 1e-7)
        return inside.log() - (1 - inside).log() if self.sigmoids else inside.log()

    # Scaling, encoding, the loss and prediction

    def add_encoder(self) -> None:
        self.register_buffer("centre", torch.zeros(self.config.num_features))
        self.register_buffer("spread", torch.ones(self.config.num_features))
        if not self.config.task_class.has_classes:
            self.register_buffer("target_scaling", torch.tensor([0.0, 1.0]))
        sizes = [self.config.num_features, *self.config.hidden_sizes]
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes))

    def fit_scaling(self, bags: BagSet) -> None:
        centre, spread = centre_and_spread(bags, self.config.scaling)
        self.centre.copy_(torch.from_numpy(centre))
        self.spread.copy_(torch.from_numpy(spread))
        task = self.config.labels
        if not task.has_classes:
            scaling = task.target_scaling(task.encode(bags.labels, bags.ids))
            self.target_scaling.copy_(torch.tensor(scaling))

    def copy_scaling(self, other: "HierSelectForBagClassification") -> None:
        for name, buffer in other.named_buffers(recurse=False):
            self.get_buffer(name).copy_(buffer)

    def scale(self, instances: Tensor) -> Tensor:
        rows = (instances - self.centre) / self.spread
        return rows.clamp(-self.config.clip, self.config.clip) if self.config.clip else rows

    def encode(self, instances: Tensor) -> list[Tensor]:
        """Returns the instances' features after each layer."""
        rows = self.dropout(self.scale(instances), self.config.input_dropout)
        features = []
        for layer in self.layers:
            rows = torch.relu(layer(rows.to(cast(Tensor, layer.weight).dtype)))
            features.append(rows)
        return features

    def to_logits(self, outputs: Tensor) -> Tensor:
        """Converts a head's outputs to one logit per label, or to a value in the labels' units."""
        if not self.config.task_class.has_classes:
            return (
                outputs.to(self.target_scaling.dtype) * self.target_scaling[1]
                + self.target_scaling[0]
            )
        return torch.cat([-outputs, outputs], 1) / 2 if self.binary else outputs

    def bag_losses(
        self, verdict: Verdict, labels: Tensor, class_weights: Tensor | None = None
    ) -> Tensor:
        """One loss for each bag."""
        task, trained = self.config.task_class, verdict.trained or [(1.0, verdict.outputs)]
        parts = [
            weight * task.loss(self.to_logits(outputs), labels, class_weights)
            for weight, outputs in trained
        ]
        losses = torch.stack(parts).sum(0)
        # Standardised errors make the learning rate independent of the labels' units.
        return losses if task.has_classes else losses / self.target_scaling[1].square()

    def forward(
        self,
        instances: Tensor,
        lengths: Tensor | None = None,
        labels: Tensor | None = None,
        top_k: float | str | None = None,
    ) -> BagOutput:
        """Classify concatenated bags [N, features]. Without `lengths`, they are a single bag."""
        if top_k is not None and not self.faithful:
            raise InputError("Only a faithful model takes top_k.")
        if lengths is None:
            lengths = torch.tensor([len(instances)], device=instances.device)
        return self._forward_ragged(instances, Ragged(lengths, len(instances)), labels, top_k)

    def _forward_ragged(
        self, instances: Tensor, bags: Ragged, labels: Tensor | None, top_k: float | str | None
    ) -> BagOutput:
        verdict = self.classify(self.encode(instances), bags, top_k)
        loss = None if labels is None else self.bag_losses(verdict, labels).mean()
        return BagOutput(loss, self.to_logits(verdict.outputs), verdict.weights, verdict.scores)

    def outputs(
        self, bags: BagSet, top_k: float | str | None = None
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """Yields each bag's logits, instance weights and instance scores, in evaluation mode."""
        bags.check_width(self.config.num_features, "the model takes")
        for instances, lengths in bags.chunks(self.device):
            with torch.no_grad():
                output = self.eval()(instances, lengths, top_k=top_k)
            logits, weights, scores = (tensor.float().cpu().numpy() for tensor in output.values())
            cuts = lengths.cumsum(0)[:-1].tolist()
            yield from zip(logits, np.split(weights, cuts), np.split(scores, cuts), strict=True)

    def predict(self, bags: Any, top_k: float | str | None = None) -> Predictions:
        """Returns one record for each bag.

        Args:
            bags: Arrays of instances × features, or what `load_bags` returned.
            top_k: In a faithful model, how many instances to select: a count, a share or "all".

        Example:
            record = model.predict([np.random.rand(6, 166)])[0]
            print(record["label"], record["selected"])
        """
        given, task = BagSet.from_any(bags), self.config.labels
        records = Predictions(model=self)
        for row, output in enumerate(self.outputs(given, top_k)):
            record = bag_record(given.ids[row], task, self.faithful, *output)
            if given.coords is not None:
                coords = given.coords[row]
                record["coords"] = None if coords is None else coords[record["selected"]].tolist()
            records.append(record)
        return records


BagModel = HierSelectForBagClassification


class Ensemble(BagModel):
    """The class that `BagModel(config)` returns when `config.ensemble` is above 1."""

    @classmethod
    def of(cls, members: Sequence[BagModel]) -> "Ensemble":
        model = cls(with_ensemble_size(members[0].config, len(members)))
        model.members = nn.ModuleList(members)
        return model.eval()

    def add_encoder(self) -> None:
        """Adds nothing, because each member has its own encoder."""

    def build(self) -> None:
        config = with_ensemble_size(self.config, 1)
        self.members = nn.ModuleList(BagModel(config) for _ in range(self.config.ensemble))

    def _forward_ragged(
        self, instances: Tensor, bags: Ragged, labels: Tensor | None, top_k: float | str | None
    ) -> BagOutput:
        loss = None
        if labels is not None:  # Members train independently, as they do in `training.loop`.
            losses = [member(instances, bags.lengths, labels).loss for member in self.members]
            loss = torch.stack(losses).mean()
        return BagOutput(loss, *combine_members(self.members, instances, bags, top_k))
