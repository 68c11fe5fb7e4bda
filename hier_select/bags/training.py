"""Trains bag models: one, or one for each fold as a single stack of weights."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..config.bags import Recipe, TrainingSettings
from ..errors import InputError
from ..nn import Ragged
from ..nn.pooling import pooling_class
from ..nn.ragged import ceil_div
from ..nn.selection import Adaptive, set_progress
from ..tasks.classification import Classification
from ..tasks.multi_label import MultiLabel
from .configuration import HierSelectBagsConfig
from .data.bagset import BagSet
from .modeling import BagModel

DEFAULT_STEPS = 2000
Watcher = Callable[[int, Sequence[BagModel]], None]


def build_config(recipe: Recipe, bags: BagSet) -> HierSelectBagsConfig:
    has_lists = any(isinstance(label, list) for label in bags.labels)
    task = (MultiLabel if has_lists else Classification).from_cells(bags.labels, bags.ids)
    task.always_one_label = False  # A rule fitted on every bag would reach the held-out folds.
    return HierSelectBagsConfig(
        **recipe.model.model_dump(),
        **task.config(),
        num_features=bags.width,
        feature_names=bags.feature_names,
        bag_column=recipe.data.bag_column,
        label_column=recipe.data.label_column,
    )


class _Losses(nn.Module):
    """`functional_call` calls `forward`, and training needs one loss a bag."""

    def __init__(self, model: BagModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, instances: Tensor, bags: Ragged, labels: Tensor) -> Tensor:
        verdict = self.model.classify(self.model.encode(instances), bags, None)
        return self.model.bag_losses(verdict, labels)


class _Stack:
    """The models' tensors stacked fold by fold. Each model keeps a view of its own slice."""

    def __init__(self, models: Sequence[BagModel]) -> None:
        self.template = _Losses(copy.deepcopy(models[0]).train())
        wrapped = [_Losses(model) for model in models]
        self.parameters, self.buffers = torch.func.stack_module_state(wrapped)
        for fold, module in enumerate(wrapped):
            for name, parameter in module.named_parameters():
                parameter.data = self.parameters[name].data[fold]
        # Temperatures follow the template's schedule; only the scaling differs between folds.
        self.buffers = {name: self.buffers[name] for name in ("model.centre", "model.spread")}

    def losses(self, *batch: Any) -> Tensor:
        def one(parameters: dict[str, Tensor], buffers: dict[str, Tensor]) -> Any:
            return torch.func.functional_call(
                self.template, (parameters, buffers), batch, tie_weights=False
            )

        losses: Tensor = torch.vmap(one, randomness="same")(self.parameters, self.buffers)
        return losses


def _optimizer(
    named: Iterable[tuple[str, Tensor]], settings: TrainingSettings
) -> torch.optim.Optimizer:
    parameters = dict(named)
    groups = [
        {
            "params": [p for name, p in parameters.items() if name.endswith("bias") == bias],
            "weight_decay": decay,
        }
        for bias, decay in ((False, settings.weight_decay), (True, 0.0))
    ]
    if settings.optim == "sgd":
        return torch.optim.SGD(groups, settings.learning_rate, momentum=0.9, nesterov=True)
    return torch.optim.AdamW(groups, settings.learning_rate, fused=True)


def _clip(optimizer: torch.optim.Optimizer, folds: int, most: float) -> None:
    """Each fold by its own norm, so that none feels another's bags."""
    parameters = (p for group in optimizer.param_groups for p in group["params"])
    gradients = [p.grad for p in parameters if p.grad is not None]
    norms = torch.stack([g.reshape(folds, -1).norm(dim=1) for g in gradients]).norm(dim=0)
    scale = (most / norms).clamp(max=1)
    for gradient in gradients:
        gradient.mul_(scale.view(-1, *[1] * (gradient.dim() - 1)))


def _batches(count: int, size: int, epochs: int, seed: int) -> Iterator[tuple[int, np.ndarray]]:
    generator = np.random.default_rng(seed)
    for epoch in range(epochs):
        for rows in np.array_split(generator.permutation(count), ceil_div(count, size)):
            yield epoch, rows


def _train_loop(
    models: Sequence[BagModel],
    bags: BagSet,
    masks: np.ndarray,
    settings: TrainingSettings,
    epochs: int | None,
    watch: Watcher | None = None,
) -> None:
    """All folds walk the same batches, and each takes its loss from its own training bags."""
    first, size = models[0], settings.per_device_train_batch_size
    device, steps_per_epoch = first.device, ceil_div(len(bags), size)
    epochs = epochs or min(50, max(3, ceil_div(DEFAULT_STEPS, steps_per_epoch)))
    steps = epochs * steps_per_epoch
    targets = torch.from_numpy(first.config.labels.encode(bags.labels, bags.ids)).to(device)
    stack = _Stack(models) if len(models) > 1 else None
    alone = _Losses(first)
    parameters = stack.parameters.items() if stack else first.named_parameters()
    optimizer = _optimizer(parameters, settings)
    for step, (epoch, rows) in enumerate(_batches(len(bags), size, epochs, settings.seed)):
        set_progress(stack.template if stack else first.train(), epoch, step, steps)
        left = 1 - step / steps if settings.lr_scheduler_type == "linear" else 1
        for group in optimizer.param_groups:
            group["lr"] = settings.learning_rate * left
        rows = rows[masks[:, rows].any(0)]
        optimizer.zero_grad(set_to_none=len(rows) > 0)
        if len(rows):
            instances, lengths = bags.batch(rows, device)
            batch = (instances, Ragged(lengths, len(instances)), targets[rows])
            losses = stack.losses(*batch) if stack else alone(*batch)[None]  # [folds, bags]
            mask = torch.from_numpy(masks[:, rows]).to(device)
            loss = (losses.where(mask, 0).sum(1) / mask.sum(1).clamp(min=1)).sum()
            if not loss.isfinite():
                raise InputError(f"Training diverged at step {step}. Lower training.learning_rate.")
            loss.backward()
            if settings.max_grad_norm:
                _clip(optimizer, len(models), settings.max_grad_norm)
        optimizer.step()
        if watch:
            watch(step, models)
    for model in models:
        set_progress(model.eval(), epoch, step, step)
        if not all(parameter.isfinite().all() for parameter in model.parameters()):
            raise InputError("Training diverged at its last step. Lower training.learning_rate.")


def fit(
    config: HierSelectBagsConfig,
    bags: BagSet,
    settings: TrainingSettings,
    masks: np.ndarray | None = None,
    stacked: bool = True,
    watch: Watcher | None = None,
) -> list[BagModel]:
    """One model for each row of `masks` [folds, bags], trained on the bags that it marks."""
    masks = np.ones((1, len(bags)), dtype=bool) if masks is None else masks
    if len(masks) > 1 and not (stacked and pooling_class(config.pooling).stackable):
        return [fit(config, bags, settings, mask[None])[0] for mask in masks]
    device = "cuda" if torch.cuda.is_available() and not settings.use_cpu else "cpu"
    folds = [bags.take(np.flatnonzero(mask)) for mask in masks]
    with torch.random.fork_rng():
        torch.manual_seed(settings.seed)
        start = BagModel(config).to(device)
        models = [copy.deepcopy(start) for _ in masks]
        for model, fold in zip(models, folds, strict=True):
            model.fit_scaling(np.concatenate(fold.instances))
        _train_loop(models, bags, masks, settings, settings.num_train_epochs, watch)
        for i, fold in enumerate(folds):
            torch.manual_seed(settings.seed)
            if (second := models[i].second_stage(fold)) is not None:
                models[i] = second
                _train_loop([second], bags, masks[i : i + 1], settings, settings.similarity_epochs)
            for pooling in models[i].poolings:
                if isinstance(pooling, Adaptive):
                    with pooling.calibrating():
                        list(models[i].outputs(fold))
    return models
