"""The BiGRU through torch's own packed kernel, which on a CUDA device is cuDNN's."""

import warnings

import torch
from torch import Tensor
from torch.backends import cudnn

from .ragged import Ragged

# Our weights are stacked by direction, so cuDNN copies them on each call. They are small.
warnings.filterwarnings("ignore", "RNN module weights are not part of single", module=__name__)


def packed_states(x: Tensor, sequences: Ragged, weights: list[Tensor]) -> Tensor:
    """Run cuDNN's GRU on `BiGRU`'s four `weights`: [N, inputs] -> [N, 2 * hidden]."""
    # A packed batch holds every sequence's first row, longest sequence first, then every second.
    rows_per_step = torch.bincount(sequences.position)
    step_starts = rows_per_step.cumsum(0) - rows_per_step
    rank = sequences.lengths.argsort(descending=True, stable=True).argsort()
    slots = step_starts[sequences.position] + sequences.spread(rank)
    packed = x.index_select(0, slots.argsort())

    first_state = x.new_zeros(2, len(sequences), weights[1].shape[2])
    by_direction = [weight[direction] for direction in (0, 1) for weight in weights]
    # TensorFloat-32 is cuDNN's default, and too coarse for answers that must repeat to 1e-4.
    with cudnn.flags(cudnn.enabled, cudnn.benchmark, deterministic=True, allow_tf32=False):
        states, _ = torch.gru(
            packed,
            rows_per_step.cpu(),
            first_state,
            by_direction,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=True,
        )
    return states.index_select(0, slots)
