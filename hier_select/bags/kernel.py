"""Kernel ridge regression on bags. It has a closed-form solution, and needs no seed."""

import copy

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor, nn

from ..nn import Ragged
from ..nn.selection import count_or_share
from ..utils.errors import InputError
from .bagset import BagSet
from .configuration import HierSelectBagsConfig, register_architecture
from .modeling import BagModel, Verdict
from .recipe import resolve_bag_pooling

SHARPNESS = 4.0  # Two instances at the mean squared distance have the similarity exp(-4).
CHUNK_PAIRS = 1 << 20  # Instance pairs per chunk, few enough to stay in the CPU cache.


def summarise(rows: Tensor, bags: Ragged) -> Tensor:
    """Each feature's mean, maximum and minimum: [N, features] -> [B, 3 × features]."""
    by_bag = rows.split(bags.lengths.tolist())
    return torch.stack([torch.cat([bag.mean(0), bag.amax(0), bag.amin(0)]) for bag in by_bag])


class SummaryKernel(nn.Module):
    """A Laplace kernel between the summaries of two bags.

    k(A, B) = exp(-sum over j of w_j |summary_j(A) - summary_j(B)|)

    This is a Laplacian kernel in which w_j is proportional to the correlation of summary j with
    the labels, so uninformative summaries hardly add to the distance.
    """

    summaries: Tensor
    relevance: Tensor

    def __init__(self, references: int, features: int) -> None:
        super().__init__()
        self.register_buffer("summaries", torch.zeros(references, 3 * features))
        self.register_buffer("relevance", torch.zeros(3 * features))

    def fit(self, summaries: Tensor, targets: Tensor) -> Tensor:
        """Stores the training bags' summaries, and returns their kernel matrix."""
        self.summaries.copy_(summaries)
        deviations = summaries.double().std(0)
        # Constant summaries and constant labels get a weight of zero.
        inverse = torch.where(deviations > 1e-5, 1 / deviations, 0)
        labels = nn.functional.normalize(targets - targets.mean(0), dim=0)
        correlations = ((summaries - summaries.mean(0)) * inverse).T @ labels
        self.relevance.copy_(correlations.norm(dim=1) * inverse)
        distances = self._distances(summaries)
        mean_distance = distances.mean().item() or 1.0
        self.relevance.div_(mean_distance)
        return (-distances / mean_distance).exp()

    def _distances(self, summaries: Tensor) -> Tensor:
        weights = self.relevance.double()
        return torch.cdist(summaries * weights, self.summaries * weights, p=1)

    def forward(self, summaries: Tensor) -> Tensor:
        """Compare summaries [B, 3 × features] with the training bags', giving [B, references]."""
        return (-self._distances(summaries)).exp()


class InstanceKernel(nn.Module):
    """A Gaussian kernel between instances, averaged over a bag.

    k(a, B) = mean over b in B of exp(-gamma |a - b|²). k(A, B) is its mean over a in A.
    """

    instances: Tensor
    gamma: Tensor

    def __init__(self, lengths: list[int], features: int) -> None:
        super().__init__()
        self.lengths = lengths
        self.register_buffer("instances", torch.zeros(sum(lengths), features))
        self.register_buffer("gamma", torch.ones(()))

    def _references(self) -> Ragged:
        return Ragged(torch.tensor(self.lengths, device=self.instances.device))

    def fit(self, instances: Tensor) -> Tensor:
        """Stores the training bags' instances, and returns the bags' kernel matrix."""
        self.instances.copy_(instances)
        mean_squared_distance = 2 * instances.var(0).sum().item()
        self.gamma.fill_(SHARPNESS / (mean_squared_distance or 1.0))
        return self._references().mean(self.forward(instances))

    def forward(self, rows: Tensor) -> Tensor:
        """Compare instances [N, features] with the training bags, giving [N, references]."""
        stored, references, parts = self.instances.double(), self._references(), []
        stored_norms = stored.square().sum(1, keepdim=True)
        for chunk in rows.split(max(64, CHUNK_PAIRS // len(stored))):
            new = chunk.double()
            squared = torch.addmm(stored_norms + new.square().sum(1), stored, new.T, alpha=-2)
            parts.append(references.mean(squared.mul_(-self.gamma).exp_()).T)
        return torch.cat(parts)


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
    """Kernel ridge regression on bags.

    bag output = sum over the training bags B of a_B (summary kernel + instance kernel)(bag, B)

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
        """The targets [bags, outputs]: 1 or -1 for each label, or the standardised value."""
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
