"""MILNET's sentence convolutions, over ragged sequences."""

import torch
from torch import Tensor, nn

from .ragged import Ragged


class RaggedCNN(nn.Module):
    """Convolutions of widths 3, 4 and 5, centred on each token: [N, inputs] -> [N, 3 * maps].

    A window sees zeros beyond its own sequence, never a neighbour's tokens.
    """

    WIDTHS = (3, 4, 5)

    def __init__(self, inputs: int, maps: int) -> None:
        super().__init__()
        self.filters = nn.ModuleList(nn.Linear(width * inputs, maps) for width in self.WIDTHS)

    def forward(self, x: Tensor, sequences: Ragged) -> Tensor:
        total, inputs = x.shape
        shifts = torch.arange(-2, 3, device=x.device)
        place = sequences.position.unsqueeze(1) + shifts
        inside = (place >= 0) & (place < sequences.spread(sequences.lengths).unsqueeze(1))
        rows = torch.arange(total, device=x.device).unsqueeze(1) + shifts
        padded = torch.cat([x, x.new_zeros(1, inputs)])
        windows = padded.index_select(0, torch.where(inside, rows, total).flatten()).view(total, -1)
        maps = [
            layer(windows.narrow(1, (2 - (width - 1) // 2) * inputs, width * inputs))
            for width, layer in zip(self.WIDTHS, self.filters, strict=True)
        ]
        return torch.cat(maps, 1).relu_()
