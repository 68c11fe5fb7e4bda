"""Dropout that needs a quarter of the random numbers."""

import torch
from torch import Tensor, nn

from .ragged import ceil_div


class Dropout(nn.Dropout):
    """Dropout that is faster on a CPU, since one 64-bit draw decides four units."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or self.p == 0 or input.device.type != "cpu":
            return super().forward(input)
        bits = torch.empty(ceil_div(input.numel(), 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: input.numel()].view(input.shape)
        keep = draws.ge_(min(round(self.p * 2**16) - 2**15, 2**15 - 1))
        return input * keep.to(input.dtype).div_(1 - self.p)
