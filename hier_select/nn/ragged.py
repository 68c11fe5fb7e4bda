"""Ragged batches, in which the bags' instances are concatenated without padding."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from ..runtime.selection import ceil_div as ceil_div
from ..runtime.selection import count_of as count_of


class Ragged:
    """Maps N concatenated rows to B bags. Every bag has at least one row.

    Args:
        lengths: The number of rows in each bag.
        total: Their sum. Passing it avoids a device synchronisation.

    Example:
        bags = Ragged(torch.tensor([2, 1]))
        bags.sum(torch.tensor([1.0, 2.0, 5.0]))  # tensor([3., 5.])
    """

    def __init__(self, lengths: Tensor, total: int | None = None) -> None:
        self.lengths = lengths  # [B]
        self.index = torch.repeat_interleave(lengths, output_size=total)  # [N], each row's bag

    def __len__(self) -> int:
        return self.lengths.shape[0]

    @cached_property
    def starts(self) -> Tensor:
        return self.lengths.cumsum(0) - self.lengths

    @cached_property
    def position(self) -> Tensor:
        """Each row's index within its bag."""
        rows = torch.arange(len(self.index), device=self.index.device)
        return rows - self.spread(self.starts)

    def spread(self, per_bag: Tensor) -> Tensor:
        """Repeat each bag's value for its rows: [B, ...] -> [N, ...]."""
        return per_bag.index_select(0, self.index)

    def sum(self, rows: Tensor) -> Tensor:
        """Sum each bag's rows in at least float32: [N, ...] -> [B, ...]."""
        wide = rows.to(torch.promote_types(rows.dtype, torch.float32))
        total = wide.new_zeros(len(self), *rows.shape[1:]).index_add(0, self.index, wide)
        return total.to(rows.dtype) if rows.is_floating_point() else total

    def mean(self, rows: Tensor) -> Tensor:
        if rows.dtype == torch.float16:  # A large bag's sum would overflow.
            return self.mean(rows.float()).half()
        return self.sum(rows) / self.lengths.view(-1, *[1] * (rows.dim() - 1))

    def max(self, rows: Tensor) -> Tensor:
        index = self.index.view(-1, *[1] * (rows.dim() - 1)).expand(rows.shape)
        lowest = rows.new_full((len(self), *rows.shape[1:]), -torch.inf)
        return lowest.scatter_reduce(0, index, rows, "amax")

    def weighted_sum(self, rows: Tensor, weights: Tensor) -> Tensor:
        """Sum each bag's rows [N, D] with weights [N], giving [B, D]."""
        if rows.is_cpu and rows.dtype == torch.float32 and not torch.is_grad_enabled():
            # One pass with no [N, D] temporary. Its backward pass is slow, so only here.
            indices = torch.arange(len(rows))
            return embedding_bag(
                indices, rows, self.starts, mode="sum", per_sample_weights=weights.float()
            )
        return self.sum(rows * weights.to(rows.dtype).unsqueeze(1))

    def softmax(self, scores: Tensor) -> Tensor:
        """The softmax within each bag, in at least float32."""
        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        exponentials = (scores - self.spread(self.max(scores.detach()))).exp()
        return exponentials / self.spread(self.sum(exponentials))

    def rank(self, scores: Tensor) -> Tensor:
        """Ranks each bag's rows from 0, highest score first. Ties go to the earlier row."""
        by_score = scores.argsort(dim=0, descending=True, stable=True)
        order = by_score.gather(0, self.index[by_score].argsort(dim=0, stable=True))
        return torch.zeros_like(order).scatter(0, order, self.position)

    def top(self, scores: Tensor, k: float) -> Tensor:
        """A mask of each bag's best rows: `k` of them, or that share if `k` is a float."""
        counts: int | Tensor = count_of(k, self.spread(self.lengths))
        return self.rank(scores) < counts

    def share(self, mask: Tensor) -> Tensor:
        """Equal weights over each bag's masked rows."""
        return mask / self.spread(self.sum(mask).clamp(min=1))

    def repeat(self, times: int) -> "Ragged":
        return Ragged(self.lengths.repeat(times), len(self.index) * times)
