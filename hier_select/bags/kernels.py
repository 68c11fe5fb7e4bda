"""Two kernels between a bag and the training bags. Both return float64."""

import torch
from torch import Tensor, nn

from ..nn import Ragged

SHARPNESS = 4.0  # Two instances at the mean squared distance have the similarity exp(-4).
CHUNK_PAIRS = 1 << 20  # Instance pairs per chunk, few enough to stay in the CPU cache.


def summarise(rows: Tensor, bags: Ragged) -> Tensor:
    """[N, features] -> [B, 3 × features]: each feature's mean, maximum and minimum."""
    by_bag = rows.split(bags.lengths.tolist())
    return torch.stack([torch.cat([bag.mean(0), bag.amax(0), bag.amin(0)]) for bag in by_bag])


class SummaryKernel(nn.Module):
    """k(A, B) = exp(-sum over j of w_j |summary_j(A) - summary_j(B)|)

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
        """[B, 3 × features] -> [B, references]"""
        return (-self._distances(summaries)).exp()


class InstanceKernel(nn.Module):
    """k(a, B) = mean over b in B of exp(-gamma |a - b|²). k(A, B) is its mean over a in A."""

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
        """[N, features] -> [N, references]"""
        stored, references, parts = self.instances.double(), self._references(), []
        stored_norms = stored.square().sum(1, keepdim=True)
        for chunk in rows.split(max(64, CHUNK_PAIRS // len(stored))):
            new = chunk.double()
            squared = torch.addmm(stored_norms + new.square().sum(1), stored, new.T, alpha=-2)
            parts.append(references.mean(squared.mul_(-self.gamma).exp_()).T)
        return torch.cat(parts)
