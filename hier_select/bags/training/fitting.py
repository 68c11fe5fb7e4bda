"""From a config to trained models: one, or one ensemble, for each fold."""

import copy

import numpy as np
import torch
from torch import nn

from ...config.bags import TrainingSettings
from ...nn.selection import Adaptive
from ..configuration import ARCHITECTURES, HierSelectBagsConfig
from ..data.bagset import BagSet
from ..ensemble import resized
from ..modeling import BagModel, Ensemble
from .checkpoints import Checkpoint
from .loop import Loop, Run, Watcher
from .ranks import Ranks
from .steps import Steps

STACK_INSTANCES = 400_000  # models × instances in one step, past which a stack only costs memory
STACK_BOUNDS = 4  # Nor may a stack's step be more than this many times a bounded step.


def _can_stack(run: Run, config: HierSelectBagsConfig, models: int) -> bool:
    room = min(STACK_INSTANCES, STACK_BOUNDS * run.steps.most_instances)
    return config.stackable and run.steps.largest * models <= room


def _initialise(model: BagModel, settings: TrainingSettings) -> BagModel:
    """Applies `training.weight_init`. Without it, the model keeps torch's default weights."""
    if settings.weight_init == "glorot":
        for layer in model.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
    return model


def _calibrate(model: BagModel, bags: BagSet) -> None:
    for pooling in model.modules():
        if isinstance(pooling, Adaptive):
            with pooling.calibrating():
                list(model.outputs(bags))


def _later_stages(run: Run, model: BagModel, mask: np.ndarray, validation: np.ndarray) -> BagModel:
    own = run.steps.bags.take(np.flatnonzero(mask))
    if (second := model.second_stage(own)) is not None:
        model = second
        Loop(run, [model], mask[None], validation[None]).train(run.steps.settings.similarity_epochs)
    _calibrate(model, own)
    return model


def _fit_folds(
    run: Run, config: HierSelectBagsConfig, masks: np.ndarray, validation: np.ndarray
) -> list[BagModel]:
    """Every fold starts from the same weights, and every member of an ensemble from others."""
    bags, settings, size = run.steps.bags, run.steps.settings, config.ensemble
    torch.manual_seed(settings.seed)
    starts = [
        _initialise(BagModel(resized(config, 1)), settings).to(run.ranks.device)
        for _ in range(size)
    ]
    models = []
    for mask in masks:
        members = copy.deepcopy(starts)
        members[0].fit_scaling(bags.take(np.flatnonzero(mask)))
        for member in members[1:]:
            member.copy_scaling(members[0])
        models += members
    if not starts[0].takes_steps:
        return [
            m.solve(bags.take(np.flatnonzero(own))) for m, own in zip(models, masks, strict=True)
        ]

    masks, validation = masks.repeat(size, axis=0), validation.repeat(size, axis=0)
    at_once = len(models) if _can_stack(run, config, len(models)) else 1
    for first in range(0, len(models), at_once):
        part = slice(first, first + at_once)
        Loop(run, models[part], masks[part], validation[part]).train(settings.num_train_epochs)
    for place, model in enumerate(models):
        torch.manual_seed(settings.seed)
        models[place] = _later_stages(run, model, masks[place], validation[place])
    if size == 1:
        return models
    return [Ensemble.of(models[first : first + size]) for first in range(0, len(models), size)]


def fit(
    config: HierSelectBagsConfig,
    bags: BagSet,
    settings: TrainingSettings,
    masks: np.ndarray | None = None,
    stacked: bool = True,
    watch: Watcher | None = None,
    validation: np.ndarray | None = None,
    checkpoint: Checkpoint | None = None,
) -> list[BagModel]:
    """One model for each row of `masks` [folds, bags], trained on the bags that it marks.

    `validation` marks those of them that only choose the epoch.
    """
    masks = np.ones((1, len(bags)), dtype=bool) if masks is None else masks
    validation = np.zeros_like(masks) if validation is None else validation
    ranks = Ranks.join(settings.use_cpu)
    run = Run(Steps(bags, settings, ranks.count), ranks, checkpoint, watch)
    if ARCHITECTURES[config.architecture].takes_steps:
        run.steps.warn_of_samples()
    # Cut steps follow the labels, so each fold needs its own.
    stacked = (
        stacked and not run.steps.are_cut and _can_stack(run, config, len(masks) * config.ensemble)
    )
    at_once, models = len(masks) if stacked else 1, []
    with torch.random.fork_rng():
        for first in range(0, len(masks), at_once):
            part = slice(first, first + at_once)
            models += _fit_folds(run, config, (masks & ~validation)[part], validation[part])
    return models
