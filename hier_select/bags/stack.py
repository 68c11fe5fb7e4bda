"""Trains several models of one shape at once: their stacked weights and their optimizers."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.sgd import sgd

from ..nn import Ragged
from .modeling import BagModel
from .recipe import BagTrainingSettings


class _LossModule(nn.Module):
    """Makes `forward` return one loss per bag, since `functional_call` can only call `forward`."""

    def __init__(self, model: BagModel) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, instances: Tensor, bags: Ragged, labels: Tensor, class_weights: Tensor | None
    ) -> Tensor:
        verdict = self.model.classify(self.model.encode(instances), bags, None)
        return self.model.bag_losses(verdict, labels, class_weights)


class Stack:
    """The models' parameters, stacked along a new first axis. Each model keeps a view of its slice.

    A single model is not stacked, because not every model can run under `vmap`.

    Args:
        models: Models with the same config.
        class_weights: [models, labels], or None.
        column_major: Stores the stacked matrices transposed, which is how `bmm` returns their
            gradients. That saves a transposing copy in each step, but changes the rounding.
    """

    def __init__(
        self, models: Sequence[BagModel], class_weights: Tensor | None, column_major: bool = False
    ) -> None:
        self.count, self.class_weights = len(models), class_weights
        self.column_major = column_major and self.count > 1
        wrapped = [_LossModule(model) for model in models]
        self.template = wrapped[0]
        self.parameters: dict[str, Tensor] = dict(self.template.named_parameters())
        if self.count == 1:
            return
        self.template = copy.deepcopy(self.template)
        self.parameters, buffers = torch.func.stack_module_state(wrapped)
        for stacked in self.parameters.values():
            if self.column_major and stacked.dim() == 3:
                stacked.data = stacked.data.mT.contiguous().mT
        for index, module in enumerate(wrapped):
            for name, parameter in module.named_parameters():
                parameter.data = self.parameters[name].data[index]
        # Only the scaling differs between folds. Temperatures follow the template's schedule.
        scaling = [name for name, _ in models[0].named_buffers("model", recurse=False)]
        self.buffers = {name: buffers[name] for name in scaling}

    def per_model(self, stacked: Tensor) -> tuple[Tensor, ...]:
        """Splits a parameter, or its gradient, into one flat tensor per model, in storage order."""
        if self.column_major and stacked.dim() == 3:
            stacked = stacked.mT
        return stacked.contiguous().view(self.count, -1).unbind()

    def losses(self, instances: Tensor, lengths: Tensor, labels: Tensor) -> Tensor:
        """Every model's loss on every bag, as [models, bags]."""
        batch, weights = (instances, Ragged(lengths, len(instances)), labels), self.class_weights
        if self.count == 1:
            return self.template(*batch, None if weights is None else weights[0])[None]

        def one(tensors: tuple[dict[str, Tensor], ...], class_weights: Tensor | None) -> Tensor:
            inputs = (*batch, class_weights)
            return torch.func.functional_call(self.template, tensors, inputs, tie_weights=False)

        over_models = torch.vmap(one, (0, None if weights is None else 0), randomness="same")
        return over_models((self.parameters, self.buffers), weights)

    def clear_gradients(self, set_to_none: bool) -> None:
        for parameter in self.parameters.values():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad.zero_()

    def clip_gradients(self, max_norm: float) -> None:
        """Clips each model by its own norm, so that no fold is affected by another's bags."""
        gradients = [p.grad for p in self.parameters.values() if p.grad is not None]
        norms = torch.stack([g.reshape(self.count, -1).norm(dim=1) for g in gradients]).norm(dim=0)
        scale = (max_norm / norms).clamp(max=1)
        for gradient in gradients:
            gradient.mul_(scale.view(-1, *[1] * (gradient.dim() - 1)))

    def unstack(self, models: Sequence[BagModel]) -> None:
        """Gives the models contiguous parameters again, which safetensors requires."""
        for model in models:
            for parameter in model.parameters():
                parameter.data = parameter.data.contiguous()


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

    def __init__(self, stack: Stack, settings: BagTrainingSettings) -> None:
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

    def __init__(self, stack: Stack, settings: BagTrainingSettings) -> None:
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
                sgd(  # The function behind `torch.optim.SGD`, which takes each model's own rate.
                    [values[i][model] for i in gradients],
                    [gradient[model] for gradient in gradients.values()],
                    [momenta[i][model] for i in gradients],
                    fused=True,
                    weight_decay=decay,
                    momentum=MOMENTUM,
                    lr=learning_rate / (1 + self.steps[model] / MI_NET_DECAY_STEPS),
                    dampening=0.0,
                    nesterov=True,
                    maximize=False,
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
