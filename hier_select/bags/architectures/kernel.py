"""Kernel ridge regression on bags. It has a closed-form solution, and needs no seed."""

import copy

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor, nn

from ...errors import InputError
from ...nn import Ragged
from ...nn.selection import count_or_share
from ..configuration import HierSelectBagsConfig, register_architecture
from ..data.bagset import BagSet
from ..kernels import InstanceKernel, SummaryKernel, summarise
from ..modeling import BagModel, Verdict
from ..recipe import resolve_bag_pooling

# These two were chosen on the five classical sets.
SUMMARY_SHARE = 0.35
RIDGE = 0.01
MAX_BAGS = 10_000  # Fitting inverts a matrix of bags × bags.
MAX_STORED_INSTANCES = 8192  # The training bags share this budget equally.
MIN_STORED_PER_BAG = 16  # A bag's share is never smaller than this.


def _solve(kernel: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the dual coefficients [bags, outputs] and the leave-one-out predictions."""
    ridge = RIDGE * torch.eye(len(kernel), device=kernel.device)
    inverse = torch.linalg.inv(kernel + 1 + ridge)  # Adding 1 to a kernel gives it a bias.
    weights = inverse @ targets
    return weights, targets - weights / inverse.diagonal()[:, None]


@register_architecture("kernel")
class KernelRidge(BagModel):
    """bag output = sum over the training bags B of a_B (summary kernel + instance kernel)(bag, B)

    An instance's vote comes from a second regression, on the instance kernel alone. With the
    pooling `mean` the prediction is the bag output. With `dmis` it is the mean of the k votes that
    agree best with the bag output, which makes the model faithful.
    """

    can_be_faithful = True
    takes_steps = False
    stackable = False
    # Large coefficients of both signs cancel, so none of them may be rounded to half precision.
    _keep_in_fp32_modules_strict = ["*"]  # noqa: RUF012

    @classmethod
    def check(cls, config: HierSelectBagsConfig) -> None:
        k = config.pooling.get("k", 1) if isinstance(config.pooling, dict) else 1
        if config.pooling not in (resolve_bag_pooling("mean"), resolve_bag_pooling({"k": k})):
            raise InputError("kernel takes the pooling mean, or dmis with no option but k.")

    def build(self) -> None:
        lengths = self.config.reference_lengths or [1]  # Before `solve` it has no training bags.
        self.summary_kernel = SummaryKernel(len(lengths), self.config.num_features)
        self.instance_kernel = InstanceKernel(lengths, self.config.num_features)
        self.add_head(len(lengths))  # for the bag output
        self.add_head(len(lengths))  # for the votes

    def encode(self, instances: Tensor) -> list[Tensor]:
        # asinh shrinks outliers as clipping would, but preserves their order.
        return [self.scale(instances).asinh()]

    def _head(self, number: int, similarities: Tensor) -> Tensor:
        """Applies a head in float64, because large weights of both signs cancel."""
        weight, bias = (parameter.double() for parameter in self.heads[number].parameters())
        return nn.functional.linear(similarities, weight, bias).float()

    def _agreement(self, votes: Tensor, bag_outputs: Tensor) -> Tensor:
        """Scores each vote by its negative loss against the label predicted for its bag."""
        task, answers = self.config.task_class, self.to_logits(bag_outputs)
        if task.has_classes:
            answers = answers > 0 if task.several_labels else answers.argmax(1)
        return -task.loss(self.to_logits(votes), answers)

    def classify(self, layers: list[Tensor], bags: Ragged, top_k: float | str | None) -> Verdict:
        (rows,) = layers
        by_instance = self.instance_kernel(rows)
        by_summary = self.summary_kernel(summarise(rows, bags))
        mixed = torch.lerp(bags.mean(by_instance), by_summary, SUMMARY_SHARE)
        bag_outputs, votes = self._head(0, mixed), self._head(1, by_instance)
        scores = self._agreement(votes, bags.spread(bag_outputs))
        if not self.faithful:
            return Verdict(bag_outputs, bags.softmax(scores), scores)
        k = self.config.pooling["k"] if top_k is None else top_k
        weights = bags.share(bags.top(scores, count_or_share(k)))
        return Verdict(bags.weighted_sum(votes, weights), weights, scores)

    def _ridge_targets(self, targets: np.ndarray) -> Tensor:
        """[bags, outputs]: 1 or -1 for each label, or the standardised regression target."""
        task = self.config.labels
        if not task.has_classes:
            mean, deviation = self.target_scaling.tolist()
            return torch.tensor((targets[:, None] - mean) / deviation).double()
        signs = torch.tensor(2.0 * task.marks(targets) - 1).double()
        return signs[:, 1:] if self.binary else signs

    def _logit_scale(self, leave_one_out: Tensor, targets: np.ndarray) -> float:
        """Returns the factor that calibrates ridge outputs as logits, by leave-one-out loss."""
        task, labels = self.config.task_class, torch.from_numpy(targets).to(self.device)
        if not task.has_classes:
            return 1.0

        def loss(scale: float) -> float:
            return task.loss(self.to_logits(scale * leave_one_out), labels).mean().item()

        return float(minimize_scalar(loss, bounds=(0.1, 10), method="bounded").x)

    @torch.no_grad()
    def solve(self, bags: BagSet) -> BagModel:
        if len(bags) > MAX_BAGS:
            raise InputError(
                f"kernel takes up to {MAX_BAGS:,} training bags, and there are {len(bags):,}. "
                "Choose another model.architecture."
            )
        per_bag = max(MIN_STORED_PER_BAG, MAX_STORED_INSTANCES // len(bags))
        summaries, stored = [], []
        for instances, lengths in bags.chunks(self.device):
            (rows,) = self.encode(instances)
            summaries.append(summarise(rows, Ragged(lengths)))
            for bag in rows.split(lengths.tolist()):
                stored.append(
                    bag[torch.linspace(0, len(bag) - 1, min(per_bag, len(bag))).round().long()]
                )
        config = copy.deepcopy(self.config)
        config.reference_lengths = [len(bag) for bag in stored]
        model = KernelRidge(config).to(self.device).eval()
        model.copy_scaling(self)

        targets = config.labels.encode(bags.labels, bags.ids)
        ridge_targets = self._ridge_targets(targets).to(self.device)
        by_instance = model.instance_kernel.fit(torch.cat(stored))
        by_summary = model.summary_kernel.fit(torch.cat(summaries), ridge_targets)
        mixed = torch.lerp(by_instance, by_summary, SUMMARY_SHARE)
        for head, kernel in zip(model.heads, (mixed, by_instance), strict=True):
            weights, leave_one_out = _solve(kernel, ridge_targets)
            weights *= self._logit_scale(leave_one_out, targets)
            head.load_state_dict({"weight": weights.T, "bias": weights.sum(0)})
        return model
