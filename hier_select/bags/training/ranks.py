"""The processes of a launcher such as torchrun. Without one, there is a single rank."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from torch import Tensor, distributed

from ...errors import InputError

Result = TypeVar("Result")


@dataclass
class Ranks:
    device: torch.device
    number: int = 0
    count: int = 1

    @classmethod
    def join(cls, use_cpu: bool) -> "Ranks":
        cuda = torch.cuda.is_available() and not use_cpu
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            return cls(torch.device("cuda" if cuda else "cpu"))
        state = PartialState(cpu=not cuda)
        device = state.device if cuda else torch.device("cpu")
        return cls(device, state.process_index, state.num_processes)

    def on_main(self, work: Callable[[], Result]) -> Result:
        """The other ranks receive the result, or the error, so none of them waits for ever."""
        if self.count == 1:
            return work()
        box: list[Any] = [None]
        if self.number == 0:
            try:
                box[0] = work()
            except (InputError, OSError) as error:
                box[0] = error
        distributed.broadcast_object_list(box)
        result: Result = box[0]
        if isinstance(result, Exception):
            raise result
        return result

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
