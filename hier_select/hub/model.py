"""The base of both models: strict loading, and quiet saving."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError
from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.utils.logging import set_tqdm_hook

from ..errors import InputError, listing, missing_file
from ..nn.selection import Dmis

_FOLDER_FAULTS = (OSError, ValueError, TypeError, LookupError, AttributeError, RuntimeError)


@contextmanager
def without_weight_bars() -> Iterator[None]:
    """Hides transformers' bars for loading and writing weights. Downloads keep theirs."""
    previous = set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **{**kwargs, "disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(previous)


@contextmanager
def _folder_faults(name: str | Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*_FOLDER_FAULTS, SafetensorError) as error:
        raise InputError(f"The model {name} is damaged or out of reach: {error}") from None


def saved_config(name: str | Path) -> dict[str, Any]:
    """The config of a model folder or a Hub id, as plain data."""
    folder = Path(name)
    if folder.is_dir() and not (folder / "config.json").is_file():
        saved = listing(sorted(folder.glob("checkpoint-*")))
        hint = f" Its training did not finish. Resume it, or use: {saved}." if saved else ""
        raise InputError(f"{name} is not a model folder: it has no config.json.{hint}")
    if not folder.is_dir() and (str(name).count("/") != 1 or folder.parent.is_dir()):
        raise missing_file(folder)
    with _folder_faults(name):
        return {**PreTrainedConfig.get_config_dict(str(name))[0]}


class Model(PreTrainedModel):
    accepts_loss_kwargs = False

    def post_init(self) -> None:
        super().post_init()
        for name, module in self.named_modules():
            # transformers asks only direct children which weights they tie; encoders lie deeper.
            if name and isinstance(module, PreTrainedModel):
                for copy, original in module.all_tied_weights_keys.items():
                    self.all_tied_weights_keys[f"{name}.{copy}"] = f"{name}.{original}"
            if isinstance(module, Dmis):
                module.follow_own_schedule()

    def _init_weights(self, module: nn.Module) -> None:
        # transformers guards torch.nn.init here, so weights already loaded stay as they are.
        if isinstance(module, nn.Embedding):
            nn.init.normal_(module.weight, std=0.1)
        elif hasattr(module, "reset_parameters"):
            module.reset_parameters()  # type: ignore[operator]

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:
        with without_weight_bars():
            super().save_pretrained(save_directory, *args, **kwargs)
        # safetensors makes its files private, whatever the umask is.
        config = Path(save_directory, "config.json")
        if config.exists():
            for weights in config.parent.glob("model*.safetensors"):
                shutil.copymode(config, weights)

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Any:
        """Never reads a pickle, and never fills a missing weight with random numbers."""
        wants_info = kwargs.pop("output_loading_info", False)
        kwargs["use_safetensors"] = True
        with without_weight_bars():
            model, info = super().from_pretrained(name, *args, output_loading_info=True, **kwargs)
        strays = sorted([*info["missing_keys"], *info["unexpected_keys"]])
        if strays and not kwargs.get("ignore_mismatched_sizes"):
            raise InputError(
                f"The model in {name} is damaged: its weights and its config.json disagree "
                f"about {listing(strays, 5)}. Copy the folder again, or use a checkpoint."
            )
        return (model, info) if wants_info else model

    @classmethod
    def load(cls, name: str | Path) -> Self:
        """`from_pretrained`, with every fault of the folder as an `InputError`."""
        kind = saved_config(name).get("model_type")
        if kind != cls.config_class.model_type:
            raise InputError(
                f"{name} holds a model of type {kind!r}. `predict` and `evaluate` take "
                "'hier_select' models, and `bags predict` takes 'hier_select_bags' models."
            )
        with _folder_faults(name):
            model: Self = cls.from_pretrained(str(name))
        return model
