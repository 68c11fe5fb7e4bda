"""Builds a model's config from a recipe and its bags."""

import logging

from ...data.tasks import TASKS, Task
from ...data.tasks.classification import Classification
from ...data.tasks.multi_label import MultiLabel
from ...data.tasks.numbers import as_number
from ...data.tasks.regression import Regression
from ...errors import InputError
from ..configuration import ARCHITECTURES, HierSelectBagsConfig
from ..data.bagset import BagSet
from ..recipe import ModelSettings, Recipe, TrainingSettings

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


def _refuse_network_keys(recipe: Recipe) -> None:
    sections = (
        ("model", recipe.model, ModelSettings(), _NETWORK_MODEL_KEYS),
        ("training", recipe.training, TrainingSettings(), _NETWORK_TRAINING_KEYS),
    )
    for section, given, defaults, keys in sections:
        for key in keys:
            if getattr(given, key) != getattr(defaults, key):
                raise InputError(
                    f"{section}.{key} is for networks, and {recipe.model.architecture} is solved "
                    "in closed form. Remove the key, or choose another model.architecture."
                )


def build_config(recipe: Recipe, bags: BagSet) -> HierSelectBagsConfig:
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
