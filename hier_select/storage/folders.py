"""Locks a run's output folder, and saves a finished model in it atomically."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import yaml
from filelock import FileLock, Timeout

from ..atomic import STAGING, disk_errors, flush
from ..errors import InputError
from .card import model_card
from .config import TaskConfig

LOCK = ".lock"


class Saveable(Protocol):
    def save_pretrained(self, save_directory: Path, /) -> object: ...


class SaveableModel(Saveable, Protocol):
    @property
    def config(self) -> TaskConfig: ...


@contextmanager
def locked(folder: Path, setting: str = "--training.output_dir") -> Iterator[None]:
    """Keeps other runs out of `folder`. The system frees the lock if this process dies."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"training.output_dir must be a folder, and {folder} is a file.")
    was_there = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it, or choose another {setting}."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot remove an open file, and it does no harm.
            (folder / LOCK).unlink()
        lock.release()
        if not was_there:
            with suppress(OSError):  # It is removed only if the run left nothing.
                folder.rmdir()


def refuse_overwrite(folder: Path, allowed: bool) -> None:
    taken = [name for name in ("config.json", "README.md") if (folder / name).exists()]
    # A card beside staged files is what a killed save left, not a user's own file.
    if taken == ["README.md"] and (folder / STAGING).exists():
        return
    if taken and not allowed:
        what = "a finished model" if "config.json" in taken else "a README.md"
        raise InputError(
            f"{folder} already holds {what}. Choose another --training.output_dir, "
            "or replace it with --training.overwrite_output_dir true."
        )


def write_recipe(folder: Path, recipe: dict[str, Any]) -> None:
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False), "utf-8")


def save_model(
    folder: Path,
    model: SaveableModel,
    tokenizer: Saveable | None,
    recipe: dict[str, Any],
    metrics: dict[str, Any],
) -> list[str]:
    """Writes a model to a staging folder, moves it into `folder`, and returns the file names."""
    staging = folder / STAGING
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        with disk_errors(folder):
            model.save_pretrained(staging)
            if tokenizer is not None:
                tokenizer.save_pretrained(staging)
            write_recipe(staging, recipe)
            (staging / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n", "utf-8")
            model_card(model.config, recipe, metrics).save(staging / "README.md")
        flush(staging)
        # Without its config a folder is no model, so old and new files never load as one.
        (folder / "config.json").unlink(missing_ok=True)
        files = sorted(staging.iterdir(), key=lambda file: file.name == "config.json")
        for file in files:
            file.replace(folder / file.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return [file.name for file in files]
