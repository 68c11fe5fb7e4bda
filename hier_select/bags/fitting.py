"""Builds a config from a recipe, and trains one model or one ensemble for each fold."""

import copy
import logging

import numpy as np
import torch
from torch import nn

from ..data.tasks import TASKS, Task
from ..data.tasks.classification import Classification
from ..data.tasks.multi_label import MultiLabel
from ..data.tasks.numbers import as_number
from ..data.tasks.regression import Regression
from ..nn.cpu import denormals_flushed
from ..nn.selection import Adaptive
from ..utils.errors import InputError
from .bagset import BagSet
from .checkpoints import Checkpoint
from .configuration import ARCHITECTURES, HierSelectBagsConfig
from .ensemble import with_ensemble_size
from .loop import Loop, Ranks, Run, StepCallback
from .modeling import BagModel, Ensemble
from .recipe import BagModelSettings, BagRecipe, BagTrainingSettings
from .steps import Steps

logger = logging.getLogger(__name__)

_NETWORK_MODEL_KEYS = (
    "hidden_sizes",
    "dropout",
    "input_dropout",
    "soft_loss",
    "similarity",
    "ensemble",
    "class_weights",
)
_NETWORK_TRAINING_KEYS = (
    "num_train_epochs",
    "similarity_epochs",
    "per_device_train_batch_size",
    "max_instances_per_step",
    "early_stopping_patience",
    "weight_init",
    "optim",
    "learning_rate",
    "lr_scheduler_type",
    "weight_decay",
    "max_grad_norm",
)


def _guess_task(labels: list[object]) -> type[Task]:
    if any(isinstance(label, list) for label in labels):
        return MultiLabel
    numbers = [as_number(label) for label in labels]
    are_decimals = None not in numbers and any(isinstance(number, float) for number in numbers)
    if are_decimals and 2 * len(set(numbers)) > len(numbers):
        logger.info("The labels are decimal numbers, mostly distinct, so the task is regression.")
        return Regression
    return Classification


def _refuse_network_keys(recipe: BagRecipe) -> None:
    sections = (
        ("model", recipe.model, BagModelSettings(), _NETWORK_MODEL_KEYS),
        ("training", recipe.training, BagTrainingSettings(), _NETWORK_TRAINING_KEYS),
    )
    for section, given, defaults, keys in sections:
        for key in keys:
            if getattr(given, key) != getattr(defaults, key):
                raise InputError(
                    f"{section}.{key} is for networks, and {recipe.model.architecture} is solved "
                    "in closed form. Remove the key, or choose another model.architecture."
                )


def build_config(recipe: BagRecipe, bags: BagSet) -> HierSelectBagsConfig:
    kind = TASKS[recipe.data.task] if recipe.data.task else _guess_task(bags.labels)
    task = kind.from_cells(bags.labels, bags.ids)
    task.always_one_label = False  # Fitting this rule on all bags would leak held-out labels.
    keys = recipe.model.model_dump()
    if not ARCHITECTURES[recipe.model.architecture].takes_steps:
        _refuse_network_keys(recipe)
        keys["hidden_sizes"] = []
    return HierSelectBagsConfig(
        **keys,
        **task.config(),
        num_features=bags.width,
        feature_names=bags.feature_names,
        bag_column=recipe.data.bag_column,
        label_column=recipe.data.label_column,
    )


# Limits on models × instances in a stacked step. Above them, stacking only costs memory.
MAX_STACK_INSTANCES = 400_000
MAX_STACK_FACTOR = 4  # a multiple of `training.max_instances_per_step`


def _can_stack(run: Run, config: HierSelectBagsConfig, models: int) -> bool:
    limit = min(MAX_STACK_INSTANCES, MAX_STACK_FACTOR * run.steps.max_instances)
    return config.stackable and run.steps.largest_step * models <= limit


def _initialise(model: BagModel, settings: BagTrainingSettings) -> BagModel:
    """Applies `training.weight_init`. Without it, the model keeps torch's default weights."""
    if settings.weight_init == "glorot":
        for layer in model.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
    return model


def _calibrate_adaptive_k(model: BagModel, bags: BagSet) -> None:
    for pooling in model.modules():
        if isinstance(pooling, Adaptive):
            with pooling.calibrating():
                list(model.outputs(bags))


def _finish_model(run: Run, model: BagModel, mask: np.ndarray, validation: np.ndarray) -> BagModel:
    train_bags = run.steps.bags.take(np.flatnonzero(mask))
    if (second := model.second_stage(train_bags)) is not None:
        model = second
        Loop(run, [model], mask[None], validation[None]).train(run.steps.settings.similarity_epochs)
    _calibrate_adaptive_k(model, train_bags)
    return model


def _fit_folds(
    run: Run, config: HierSelectBagsConfig, masks: np.ndarray, validation: np.ndarray
) -> list[BagModel]:
    """Train a model for each fold.

    All folds share their initial weights. The members of an ensemble have different ones.
    """
    bags, settings, size = run.steps.bags, run.steps.settings, config.ensemble
    torch.manual_seed(settings.seed)
    initial = [
        _initialise(BagModel(with_ensemble_size(config, 1)), settings).to(run.ranks.device)
        for _ in range(size)
    ]
    models = []
    for mask in masks:
        members = copy.deepcopy(initial)
        members[0].fit_scaling(bags.take(np.flatnonzero(mask)))
        for member in members[1:]:
            member.copy_scaling(members[0])
        models += members
    if not initial[0].takes_steps:
        return [
            m.solve(bags.take(np.flatnonzero(mask))) for m, mask in zip(models, masks, strict=True)
        ]

    masks, validation = masks.repeat(size, axis=0), validation.repeat(size, axis=0)
    stack_size = len(models) if _can_stack(run, config, len(models)) else 1
    for first in range(0, len(models), stack_size):
        part = slice(first, first + stack_size)
        Loop(run, models[part], masks[part], validation[part]).train(settings.num_train_epochs)
    for index, model in enumerate(models):
        torch.manual_seed(settings.seed)
        models[index] = _finish_model(run, model, masks[index], validation[index])
    if size == 1:
        return models
    return [Ensemble.of(models[first : first + size]) for first in range(0, len(models), size)]


def fit(
    config: HierSelectBagsConfig,
    bags: BagSet,
    settings: BagTrainingSettings,
    masks: np.ndarray | None = None,
    stacked: bool = True,
    watch: StepCallback | None = None,
    validation: np.ndarray | None = None,
    checkpoint: Checkpoint | None = None,
) -> list[BagModel]:
    """Trains one model for each row of `masks` [folds, bags], on the bags where it is true.

    `validation`, of the same shape, sets some of those bags aside to choose the best epoch.
    `watch` is called after each step, with the step number and the models.
    """
    masks = np.ones((1, len(bags)), dtype=bool) if masks is None else masks
    validation = np.zeros_like(masks) if validation is None else validation
    ranks = Ranks.join(settings.use_cpu)
    run = Run(Steps(bags, settings, ranks.count), ranks, checkpoint, watch)
    if ARCHITECTURES[config.architecture].takes_steps:
        run.steps.warn_of_subsampling()
    # Size-limited batches depend on the labels, so folds cannot share them.
    stacked = (
        stacked
        and not run.steps.size_limited
        and _can_stack(run, config, len(masks) * config.ensemble)
    )
    stack_size, models = len(masks) if stacked else 1, []
    with torch.random.fork_rng(), denormals_flushed():
        for first in range(0, len(masks), stack_size):
            part = slice(first, first + stack_size)
            models += _fit_folds(run, config, (masks & ~validation)[part], validation[part])
    return models
