"""The `training` keys that every document model has, with or without gradient descent."""

from typing import Annotated

from pydantic import Field, PositiveInt

from ..options import Options

Seed = Annotated[int, Field(ge=0, lt=2**32)]  # numpy and liblinear accept no others.


class RunSettings(Options):
    """They have the names and meanings of `TrainingArguments`, where it has them."""

    output_dir: str = "out/model"
    overwrite_output_dir: bool = False
    resume_from_checkpoint: str | None = None
    seed: Seed = 42
    data_seed: Seed | None = None
    folds: Annotated[int, Field(ge=2)] = 5
    repeats: PositiveInt = 1
    metrics: str | list[str] | None = None
    use_cpu: bool = False
    disable_tqdm: bool | None = None
    log_level: str = "passive"
    report_to: str | list[str] | None = None
    push_to_hub: bool = False
    hub_model_id: str | None = None
    hub_token: str | None = None
    hub_private_repo: bool | None = None
    hub_revision: str | None = None

    @property
    def resume(self) -> str | bool:
        """A checkpoint's path, True for the newest checkpoint, or False."""
        value = self.resume_from_checkpoint or False
        return {"true": True, "false": False}.get(str(value).lower(), value)
