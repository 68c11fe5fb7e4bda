"""Two measures of how like each training bag a bag is. Both give float64."""

import torch
from torch import Tensor, nn

from ..nn import Ragged

SHARPNESS = 4.0  # Two instances at the mean squared distance have the similarity exp(-4).
CHUNK_PAIRS = 1 << 20  # This many stay in a processor's cache.


def summarise(rows: Tensor, bags: Ragged) -> Tensor:
    """[N, features] -> [B, 3 × features]: each feature's mean, maximum and minimum."""
    by_bag = rows.split(bags.lengths.tolist())
    return torch.stack([torch.cat([bag.mean(0), bag.amax(0), bag.amin(0)]) for bag in by_bag])


class SummaryKernel(nn.Module):
    """k(A, B) = exp(-sum over j of w_j |summary_j(A) - summary_j(B)|)

    w_j grows with summary j's correlation with the labels. Much as in a forest of random trees,
    bags are alike when few telling summaries separate them.
    """

    summaries: Tensor
    relevance: Tensor

    def __init__(self, references: int, features: int) -> None:
        super().__init__()
        self.register_buffer("summaries", torch.zeros(references, 3 * features))
        self.register_buffer("relevance", torch.zeros(3 * features))

    def fit(self, summaries: Tensor, targets: Tensor) -> Tensor:
        """Takes the training bags, and returns the kernel among them."""
        self.summaries.copy_(summaries)
        deviations = summaries.double().std(0)
        # A summary that varies only by rounding, or a label that no bag has, tells nothing.
        inverse = torch.where(deviations > 1e-5, 1 / deviations, 0)
        labels = nn.functional.normalize(targets - targets.mean(0), dim=0)
        correlations = ((summaries - summaries.mean(0)) * inverse).T @ labels
        self.relevance.copy_(correlations.norm(dim=1) * inverse)
        distances = self._distances(summaries)
        unit = distances.mean().item() or 1.0
        self.relevance.div_(unit)
        return (-distances / unit).exp()

    def _distances(self, summaries: Tensor) -> Tensor:
        weights = self.relevance.double()
        return torch.cdist(summaries * weights, self.summaries * weights, p=1)

    def forward(self, summaries: Tensor) -> Tensor:
        """[B, 3 × features] -> [B, references]"""
        return (-self._distances(summaries)).exp()


class InstanceKernel(nn.Module):
    """k(a, B) = mean over b in B of exp(-gamma |a - b|²). A bag's is the mean of its instances'."""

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
        """Takes the training bags' instances, and returns the kernel among those bags."""
        self.instances.copy_(instances)
        mean_squared_distance = 2 * instances.var(0).sum().item()
        self.gamma.fill_(SHARPNESS / (mean_squared_distance or 1.0))
        return self._references().mean(self.forward(instances))

    def forward(self, rows: Tensor) -> Tensor:
        """[N, features] -> [N, references]"""
        held, references, parts = self.instances.double(), self._references(), []
        held_norms = held.square().sum(1, keepdim=True)
        for chunk in rows.split(max(64, CHUNK_PAIRS // len(held))):
            new = chunk.double()
            squared = torch.addmm(held_norms + new.square().sum(1), held, new.T, alpha=-2)
            parts.append(references.mean(squared.mul_(-self.gamma).exp_()).T)
        return torch.cat(parts)
