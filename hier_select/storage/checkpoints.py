"""Lists a run's checkpoints, removes old ones, and finds the one to resume."""

from pathlib import Path

from ..atomic import remove_folder
from ..errors import InputError, listing, missing_file
from ..recipe import RunSettings
from .folders import refuse_overwrite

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
