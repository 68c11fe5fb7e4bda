"""The bag similarity network's representation: a bag as its similarities to the training bags."""

import torch
from torch import Tensor, nn

from ..nn import Pooled, Ragged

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
        """Takes the references, and standardises on them: raw inner products are huge and alike."""
        self.features.copy_(features)
        among = self.forward(features, bags).vectors
        self.centre.copy_(among.mean(0))
        self.spread.copy_((among - self.centre).norm(dim=1).mean().clamp(min=1e-6))

    def _nearest(self, rows: Tensor) -> Tensor:
        """[n, width] -> [n, references]. The search needs no gradient; only its winners do."""
        with torch.no_grad():
            best = [ref[(ref @ rows.T).max(0).indices] for ref in self.features.split(self.lengths)]
        return torch.einsum("nw,rnw->nr", rows, torch.stack(best))

    def forward(self, features: Tensor, bags: Ragged) -> Pooled:
        nearest = torch.cat([self._nearest(rows) for rows in features.split(CHUNK_ROWS)])
        sign = -1 if self.pooling == "min" else 1
        pooled = bags.mean(nearest) if self.pooling == "mean" else sign * bags.max(sign * nearest)
        scores = nearest.detach().mean(1) / self.spread
        return Pooled((pooled - self.centre) / self.spread, bags.softmax(scores), scores)
