"""The optimizers of a stack of models."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..recipe import TrainingSettings
from .stack import Stack

MOMENTUM = 0.9
MI_NET_DECAY_STEPS = 10_000  # MI-Net's code passes `decay=1e-4` to Keras's SGD.


def _decay_groups(stack: Stack, weight_decay: float) -> list[tuple[list[Tensor], float]]:
    """The weights and the biases, each with its weight decay. Biases have none."""
    weights = [p for name, p in stack.parameters.items() if not name.endswith("bias")]
    biases = [p for name, p in stack.parameters.items() if name.endswith("bias")]
    return [(weights, weight_decay), (biases, 0.0)]


class TorchOptimizer:
    """AdamW or Nesterov SGD over the whole stack.

    A model that has no bag in a step still takes it, with a zero gradient, so its momentum and
    weight decay apply.
    """

    def __init__(self, stack: Stack, settings: TrainingSettings) -> None:
        groups = [
            {"params": parameters, "weight_decay": decay}
            for parameters, decay in _decay_groups(stack, settings.weight_decay)
        ]
        self.optimizer: torch.optim.Optimizer
        if settings.optim == "sgd":
            self.optimizer = torch.optim.SGD(groups, momentum=MOMENTUM, nesterov=True)
        else:
            self.optimizer = torch.optim.AdamW(groups, fused=True)

    def step(self, learning_rate: float, has_bags: np.ndarray) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        self.optimizer.step()

    def state_dict(self) -> dict[str, Any]:
        return self.optimizer.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state)


class MiNetSgd:
    """Nesterov SGD as MI-Net's Keras code runs it, with the rate divided by 1 + step / 10,000.

    Each model counts its own steps, and skips those in which it has no bag. A fold therefore gets
    exactly the updates that its training bags alone would give it.
    """

    def __init__(self, stack: Stack, settings: TrainingSettings) -> None:
        self.stack = stack
        self.groups = _decay_groups(stack, settings.weight_decay)
        self.steps = [0] * stack.count
        # The fused kernel takes flat tensors: one for each parameter of each model.
        self.values = [[stack.per_model(p.detach()) for p in group] for group, _ in self.groups]
        self.momenta = [
            [[torch.zeros_like(value) for value in values] for values in group]
            for group in self.values
        ]

    def step(self, learning_rate: float, has_bags: np.ndarray) -> None:
        models = np.flatnonzero(has_bags).tolist()
        for (parameters, decay), values, momenta in zip(
            self.groups, self.values, self.momenta, strict=True
        ):
            gradients = {
                i: self.stack.per_model(p.grad)
                for i, p in enumerate(parameters)
                if p.grad is not None
            }
            for model in models if gradients else ():
                # `torch.optim.SGD(fused=True)` runs this kernel, but with one rate for all models.
                torch._fused_sgd_(
                    [values[i][model] for i in gradients],
                    [gradient[model] for gradient in gradients.values()],
                    [momenta[i][model] for i in gradients],
                    weight_decay=decay,
                    momentum=MOMENTUM,
                    lr=learning_rate / (1 + self.steps[model] / MI_NET_DECAY_STEPS),
                    dampening=0.0,
                    nesterov=True,
                    maximize=False,
                    is_first_step=False,
                )
        for model in models:
            self.steps[model] += 1

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "momenta": self.momenta}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.steps = list(state["steps"])
        for group, saved_group in zip(self.momenta, state["momenta"], strict=True):
            for momenta, saved in zip(group, saved_group, strict=True):
                for momentum, value in zip(momenta, saved, strict=True):
                    momentum.copy_(value)
