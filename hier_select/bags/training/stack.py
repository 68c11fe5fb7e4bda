"""Models of one shape, trained at once as stacked weights."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...nn import Ragged
from ..modeling import BagModel


class _Losses(nn.Module):
    """`functional_call` calls `forward`, and training needs one loss a bag."""

    def __init__(self, model: BagModel) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, instances: Tensor, bags: Ragged, labels: Tensor, class_weights: Tensor | None
    ) -> Tensor:
        verdict = self.model.classify(self.model.encode(instances), bags, None)
        return self.model.bag_losses(verdict, labels, class_weights)


class Stack:
    """The models' tensors, stacked. Each model keeps a view of its own slice.

    A single model is left as it is, since not every model can run under `vmap`.
    """

    def __init__(self, models: Sequence[BagModel], class_weights: Tensor | None) -> None:
        """`class_weights` is [models, labels]."""
        self.count, self.class_weights = len(models), class_weights
        wrapped = [_Losses(model) for model in models]
        self.template = wrapped[0]
        self.parameters: dict[str, Tensor] = dict(self.template.named_parameters())
        if self.count == 1:
            return
        self.template = copy.deepcopy(self.template)
        self.parameters, buffers = torch.func.stack_module_state(wrapped)
        for place, module in enumerate(wrapped):
            for name, parameter in module.named_parameters():
                parameter.data = self.parameters[name].data[place]
        # Temperatures follow the template's schedule; only the scaling differs between folds.
        scaling = [name for name, _ in models[0].named_buffers("model", recurse=False)]
        self.buffers = {name: buffers[name] for name in scaling}

    def losses(self, instances: Tensor, lengths: Tensor, labels: Tensor) -> Tensor:
        """[models, bags]"""
        batch, weights = (instances, Ragged(lengths, len(instances)), labels), self.class_weights
        if self.count == 1:
            return self.template(*batch, None if weights is None else weights[0])[None]

        def one(tensors: tuple[dict[str, Tensor], ...], own_weights: Tensor | None) -> Tensor:
            inputs = (*batch, own_weights)
            return torch.func.functional_call(self.template, tensors, inputs, tie_weights=False)

        over_models = torch.vmap(one, (0, None if weights is None else 0), randomness="same")
        return over_models((self.parameters, self.buffers), weights)

    def clip_gradients(self, most: float) -> None:
        """Each model by its own norm, so that no fold feels another's bags."""
        gradients = [p.grad for p in self.parameters.values() if p.grad is not None]
        norms = torch.stack([g.reshape(self.count, -1).norm(dim=1) for g in gradients]).norm(dim=0)
        scale = (most / norms).clamp(max=1)
        for gradient in gradients:
            gradient.mul_(scale.view(-1, *[1] * (gradient.dim() - 1)))
