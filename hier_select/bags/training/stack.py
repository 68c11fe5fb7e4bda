"""Trains several models of the same shape at once, by stacking their weights."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...nn import Ragged
from ..modeling import BagModel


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
