"""A run's output folder: its lock, its checkpoints, and saving a finished model atomically."""

import json
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import yaml
from filelock import FileLock, Timeout

from ..recipe import RunSettings
from ..utils.atomic import (
    COMPLETE,
    STAGING,
    disk_errors,
    finish_save,
    flush,
    private_like,
    remove_folder,
)
from ..utils.errors import InputError, listing, missing_file
from .config import TaskConfig

LOCK = ".lock"


class SaveableModel(Protocol):
    """A document model or a bag model."""

    @property
    def config(self) -> TaskConfig: ...

    def save_pretrained(self, save_directory: Path, /) -> object: ...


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
        finish_save(folder)
        yield
    finally:
        with suppress(OSError):  # Windows cannot remove an open file, and it does no harm.
            (folder / LOCK).unlink()
        lock.release()
        if not was_there:
            with suppress(OSError):  # It is removed only if the run left nothing.
                folder.rmdir()


def _is_users_recipe(folder: Path) -> bool:
    """Whether the folder has a recipe.yaml that no run wrote, or one with a person's comments."""
    if not (folder / "recipe.yaml").is_file():
        return False
    lines = (folder / "recipe.yaml").read_bytes().splitlines()
    has_comments = any(re.match(rb"""[^'"]*(?<!\S)#\s""", line) for line in lines)
    return has_comments or not (folder / "metrics.json").exists()


def refuse_overwrite(folder: Path, allowed: bool) -> None:
    """Refuses to save over a model unless that is `allowed`, and over a user's recipe always."""
    taken = [name for name in ("config.json", "README.md") if (folder / name).exists()]
    # A card beside staged files is what a killed save left, not a user's own file.
    if taken == ["README.md"] and (folder / STAGING).exists():
        return
    if _is_users_recipe(folder):
        raise InputError(
            f"{folder / 'recipe.yaml'} is your own recipe, and the model's own would replace "
            "it. Move or rename it, or choose another --training.output_dir."
        )
    if taken and not allowed:
        what = "a finished model" if "config.json" in taken else "a README.md"
        raise InputError(
            f"{folder} already holds {what}. Choose another --training.output_dir, "
            "or replace it with --training.overwrite_output_dir true."
        )


def write_recipe(folder: Path, recipe: dict[str, Any]) -> None:
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False), "utf-8")


def _describe(
    folder: Path, model: SaveableModel, recipe: dict[str, Any], metrics: dict[str, Any]
) -> None:
    from .card import model_card  # It is slow to import.

    write_recipe(folder, recipe)
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n", "utf-8")
    model_card(model.config, recipe, metrics).save(folder / "README.md")


def save_model(
    folder: Path,
    model: SaveableModel,
    recipe: dict[str, Any] | None = None,
    metrics: dict[str, Any] | None = None,
) -> list[str]:
    """Saves a model in `folder`, and returns its files' names.

    After a crash at any point, either the old model or the new one loads. Files that replace
    others are no more readable than those were.
    """
    staging, complete, config = folder / STAGING, folder / COMPLETE, folder / "config.json"
    finish_save(folder)
    had_model = config.exists()
    for leftover in (staging, complete):
        shutil.rmtree(leftover, ignore_errors=True)
    staging.mkdir(stat.S_IRWXU, parents=True)
    try:
        with disk_errors(folder):
            model.save_pretrained(staging)
            if recipe is not None:
                _describe(staging, model, recipe, metrics or {})
        flush(staging)
        files = list(staging.iterdir())
        for file in files:
            replaced = folder / file.name
            private_like(file, replaced if replaced.exists() else config)
        staging.rename(complete)
        config.unlink(missing_ok=True)  # From here on, the folder's model is the new one.
        finish_save(folder)
    finally:
        finish_save(folder)  # Ctrl-C may have come between two moves.
        for leftover in (staging, complete):
            shutil.rmtree(leftover, ignore_errors=True)
    if recipe is None and had_model:  # These would describe the model that was replaced.
        for name in ("recipe.yaml", "metrics.json", "README.md"):
            (folder / name).unlink(missing_ok=True)
    return sorted(file.name for file in files)


SELECTOR_STAGE = "selector-stage"  # The checkpoints of a run's first stage, if it has two.


def checkpoints(folder: Path) -> list[Path]:
    """The checkpoints in `folder`, oldest first."""
    steps = {path: path.name.removeprefix("checkpoint-") for path in folder.glob("checkpoint-*")}
    return sorted((p for p in steps if steps[p].isdigit()), key=lambda path: int(steps[path]))


def remove_checkpoints(folder: Path) -> None:
    for path in [*checkpoints(folder), *folder.glob(SELECTOR_STAGE)]:
        remove_folder(path)


def remove_old(folder: Path, protected: set[str], limit: int | None) -> None:
    """Keeps the `protected` names, and the newest others up to `limit` checkpoints in all."""
    saved = checkpoints(folder)
    if limit:
        removable = [path for path in saved if path.name not in protected]
        for path in removable[: max(len(saved) - limit, 0)]:
            remove_folder(path)


def checkpoint_to_resume(settings: RunSettings) -> Path | None:
    """Return the checkpoint to resume, if any. Refuse a folder that another run has used."""
    folder = Path(settings.output_dir)
    saved = [*checkpoints(folder / SELECTOR_STAGE), *checkpoints(folder)]
    refuse_overwrite(folder, settings.overwrite_output_dir or bool(settings.resume and saved))
    if isinstance(settings.resume, str):
        if not Path(settings.resume).is_dir():
            raise missing_file(Path(settings.resume))
        return Path(settings.resume)
    if settings.resume:
        return saved[-1] if saved else None
    if saved and not settings.overwrite_output_dir:
        raise InputError(
            f"{folder} holds an unfinished run ({listing(path.name for path in saved)}). Go on "
            "with --training.resume_from_checkpoint true, or start again with "
            "--training.overwrite_output_dir true."
        )
    return None
