"""Checks that a checkpoint is complete, and was trained with this run's data and settings."""

import json
import logging
import zipfile
from pathlib import Path
from typing import Any

import torch
import yaml

from ...migrations.recipes import current_keys
from ...neural.configuration import HierSelectConfig
from ...storage.folders import SELECTOR_STAGE
from ...utils.errors import InputError
from .arguments import Arguments
from .factory import CHANGEABLE, FIXED

logger = logging.getLogger(__name__)

# Training keys with these prefixes affect paths, logging or speed, and not what is learnt.
_MAY_CHANGE_ON_RESUME = (
    *("output_dir", "disable_tqdm", "log", "report_to", "run_name", "project", "save_total_limit"),
    *("dataloader_num", "dataloader_pin", "dataloader_p", "per_device_eval", "eval_accumulation"),
    *("use_cpu", "device", "ddp_", "hub_", "push_to_hub", "gradient_checkpointing", "torch_"),
    *("folds", "repeats", "full_determinism", "early_stopping_patience", "metrics"),
)
_LENGTHS = ("num_train_epochs", "max_steps")
# The fingerprint of the rows checks the other data keys.
_DATA_KEYS = ("language", "backslash_escapes", "unit", "ignore", "task")
_LOCATIONS = ("encoder", "vectors", "reader", "init_from")  # The checkpoint holds their weights.


def _read_state(checkpoint: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Reads the trainer's and the scheduler's state.

    It checks the optimiser's file too, since `Trainer` would silently resume without it.
    """
    name = "trainer_state.json"
    try:
        trainer = json.loads((checkpoint / name).read_text("utf-8"))
        for name in ("optimizer.pt", "scheduler.pt"):
            with zipfile.ZipFile(checkpoint / name) as archive:
                if archive.testzip() is not None:
                    raise zipfile.BadZipFile
        return trainer, torch.load(checkpoint / name, weights_only=True)
    except (OSError, ValueError, RuntimeError, zipfile.BadZipFile):
        raise InputError(
            f"{checkpoint / name} is missing or damaged, so the run cannot go on as it was. Delete "
            "that checkpoint to resume an earlier one, or start from it with model.init_from."
        ) from None


def _recorded_settings(
    checkpoint: Path, config: HierSelectConfig, now: dict[str, Any]
) -> dict[str, Any]:
    """The recipe that a checkpoint was trained with, as far as the checkpoint tells."""
    trainer, scheduler = _read_state(checkpoint)
    if (checkpoint / "recipe.yaml").is_file():
        return current_keys(yaml.safe_load((checkpoint / "recipe.yaml").read_bytes()))
    # Checkpoints of format 1 have no recipe.
    training = dict(now["training"])
    if checkpoint.parent.name != SELECTOR_STAGE:
        training["per_device_train_batch_size"] = trainer["train_batch_size"]
        rates = scheduler.get("base_lrs")  # Pretrained layers come first, and new layers last.
        if rates and not (config.backbone and config.freeze_encoder):
            training["learning_rate"] = rates[0]
        if rates and config.has_pretrained_layers:
            training["head_learning_rate"] = rates[-1]
    return {**now, "training": training}


def _refuse_change(checkpoint: Path, key: str, before: object, after: object) -> None:
    if isinstance(before, dict) and isinstance(after, dict):
        for option in {**before, **after}:
            _refuse_change(checkpoint, f"{key}.{option}", before.get(option), after.get(option))
    elif before != after:
        raise InputError(
            f"{checkpoint} was trained with {key} {before}, and this run has {after}. Restore it "
            "to resume, or start a new run from that checkpoint with model.init_from."
        )


def check_resumable(
    checkpoint: Path, saved: HierSelectConfig, wanted: HierSelectConfig, recipe: dict[str, Any]
) -> None:
    """Refuse a checkpoint, whose config is `saved`, if it differs from this run's `wanted`."""
    for key in ("encoder", "task", *CHANGEABLE, *FIXED):
        _refuse_change(checkpoint, f"model.{key}", getattr(saved, key), getattr(wanted, key))
    recorded = _recorded_settings(checkpoint, saved, recipe)
    defaults = {field.name: field.default for field in Arguments.__dataclass_fields__.values()}
    for key in {**recorded["training"], **recipe["training"]}:
        before, after = (r["training"].get(key, defaults.get(key)) for r in (recorded, recipe))
        if key in _LENGTHS and 0 < before < after:
            logger.warning(
                "training.%s grows from %s to %s, and so does the schedule.", key, before, after
            )
        elif not key.startswith(_MAY_CHANGE_ON_RESUME):
            _refuse_change(checkpoint, f"training.{key}", before, after)
    if saved.data_fingerprint != wanted.data_fingerprint:
        raise InputError(
            f"The training rows are not those that {checkpoint} was trained on. Restore the data "
            "and the seed, or go on from it as a new run with model.init_from."
        )
    _refuse_change(checkpoint, "model.class_weights", saved.class_weights, wanted.class_weights)
    for key in _DATA_KEYS:
        before, after = recorded["data"].get(key), recipe["data"][key]
        if key == "ignore":  # An older recipe lacks the key.
            before = before or []
        elif key == "language":  # Its region changes nothing that is trained here.
            before, after = (str(tag).partition("-")[0] for tag in (before, after))
        _refuse_change(checkpoint, f"data.{key}", before, after)
    for key in recorded["model"].keys() & recipe["model"].keys() - {*CHANGEABLE, *FIXED}:
        before, after = recorded["model"][key], recipe["model"][key]
        moved = key in _LOCATIONS and before and after and Path(before).name == Path(after).name
        if not moved:
            _refuse_change(checkpoint, f"model.{key}", before, after)
