"""Saves and restores the checkpoint from which an interrupted run resumes."""

import hashlib
import logging
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from ..storage.folders import refuse_overwrite
from ..utils.atomic import atomic_write, disk_errors
from ..utils.errors import InputError
from .bagset import BagSet
from .recipe import BagRecipe

logger = logging.getLogger(__name__)

NAME = "checkpoint.pt"
# These keys do not affect the weights. The bags are compared by their hash, not by their path.
_MAY_CHANGE_ON_RESUME = ("path", "features_dir", "output_dir", "use_cpu", "disable_tqdm")
_START_AGAIN = "start again with --training.overwrite_output_dir true"


def _fingerprint(bags: BagSet) -> str:
    digest = hashlib.sha256(repr((bags.labels, bags.groups, bags.shapes)).encode())
    for matrix in bags.instances:
        digest.update(matrix.tobytes())
    return digest.hexdigest()


def _read(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:  # `torch.load` does not look at the checksums.
                raise zipfile.BadZipFile
        saved = torch.load(path, map_location="cpu", weights_only=True)
        return {key: saved[key] for key in ("settings", "bags", "loops")}
    except (OSError, RuntimeError, LookupError, pickle.UnpicklingError, zipfile.BadZipFile):
        raise InputError(
            f"{path} is damaged, so the run cannot resume. Remove it, and train again."
        ) from None


def claim_folder(recipe: BagRecipe) -> None:
    """Refuses a used output folder, unless the recipe asks to resume or to overwrite."""
    settings, folder = recipe.training, Path(recipe.training.output_dir)
    resumes = settings.resume_from_checkpoint and (folder / NAME).exists()
    refuse_overwrite(folder, settings.overwrite_output_dir or resumes)
    if (folder / NAME).exists() and not (resumes or settings.overwrite_output_dir):
        raise InputError(
            f"{folder} holds an unfinished run. Continue with --training.resume_from_checkpoint "
            f"true, or {_START_AGAIN}."
        )


class Checkpoint:
    """The state of each training loop of a run, in order. Most runs have one loop."""

    def __init__(self, recipe: BagRecipe, bags: BagSet, ranks: int) -> None:
        self.path = Path(recipe.training.output_dir, NAME)
        self.settings = {"a process count of": ranks} | {
            f"{section}.{key}": value
            for section, keys in recipe.resolved().items()
            for key, value in keys.items()
            if key not in _MAY_CHANGE_ON_RESUME
        }
        self.bags = _fingerprint(bags)
        self.loops: dict[int, dict[str, Any]] = {}
        self._current = -1
        if recipe.training.resume_from_checkpoint:
            self._resume()

    def _resume(self) -> None:
        if not self.path.exists():
            logger.warning("There is no %s, so training starts from the beginning.", self.path)
            return
        saved = _read(self.path)
        for key, value in self.settings.items():
            if (before := saved["settings"].get(key)) != value:
                raise InputError(
                    f"{self.path} was trained with {key} {before}, and this run has {value}. "
                    f"Restore it to resume, or {_START_AGAIN}."
                )
        if saved["bags"] != self.bags:
            raise InputError(
                f"The bags are not those that {self.path} was trained on. Restore them to "
                f"resume, or {_START_AGAIN}."
            )
        logger.info("Resuming from %s.", self.path)
        self.loops = saved["loops"]

    def next_loop(self) -> dict[str, Any] | None:
        """Advances to the next loop, and returns its saved state if there is one."""
        self._current += 1
        return self.loops.get(self._current)

    def save(self, state: dict[str, Any]) -> None:
        self.loops[self._current] = state
        saved = {"settings": self.settings, "bags": self.bags, "loops": self.loops}
        with disk_errors(self.path.parent), atomic_write(self.path) as partial:
            torch.save(saved, partial)
