"""The processes of a launcher such as torchrun. Without one, there is a single rank."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from accelerate import PartialState
from torch import Tensor, distributed

from ...processes import world_size


@dataclass
class Ranks:
    device: torch.device
    number: int = 0
    count: int = 1

    @classmethod
    def join(cls, use_cpu: bool) -> "Ranks":
        cuda = torch.cuda.is_available() and not use_cpu
        if world_size() == 1:
            return cls(torch.device("cuda" if cuda else "cpu"))
        state = PartialState(cpu=not cuda)
        device = state.device if cuda else torch.device("cpu")
        return cls(device, state.process_index, state.num_processes)

    def sum_gradients(self, parameters: Sequence[Tensor], loss: Tensor) -> Tensor:
        """Gives every rank the sum of all ranks' gradients, and returns that of their losses."""
        if self.count == 1:
            return loss
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        flat = torch.cat([tensor.flatten() for tensor in (*gradients, loss.detach())])
        distributed.all_reduce(flat)
        summed = flat[:-1].split([parameter.numel() for parameter in parameters])
        for parameter, gradient in zip(parameters, summed, strict=True):
            parameter.grad = gradient.view_as(parameter)
        return flat[-1]
