"""The Hugging Face base classes that document models and bag models share."""

import dataclasses
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.utils.logging import set_tqdm_hook

from ..nn.selection import Dmis
from ..utils.errors import InputError, unknown
from .config import TaskConfig
from .loading import folder_errors, saved_config, weights_mismatch


@contextmanager
def without_weight_bars() -> Iterator[None]:
    """Hides transformers' bars for loading and writing weights. Downloads keep theirs."""
    previous = set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **{**kwargs, "disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(previous)


class Config(TaskConfig, PreTrainedConfig):
    """Base class of our transformers configs, which refuse a misspelt key."""

    if TYPE_CHECKING:  # transformers makes each subclass a dataclass that accepts any keyword.

        def __init__(self, **keys: Any) -> None: ...

    def __post_init__(self, **kwargs: Any) -> None:
        self.check_format()
        # transformers accepts any keyword. A saved file may have extra keys, but a caller may not.
        if self.transformers_version is None:
            names = [field.name for field in dataclasses.fields(self)]
            for key in kwargs:
                if not hasattr(type(self), key) and not key.startswith(("_", "attn_")):
                    raise unknown("configuration key", key, names)
        if self.label_values is not None and "num_labels" not in kwargs:
            self.id2label = self.id2label or dict(enumerate(map(str, self.label_values)))
            self.label2id = self.label2id or {name: int(i) for i, name in self.id2label.items()}
        self.problem_type = self.task_class.problem_type
        super().__post_init__(**kwargs)


class PretrainedBase(PreTrainedModel):
    """Base class of our transformers models, which load only safetensors and only whole."""

    accepts_loss_kwargs = False

    def post_init(self) -> None:
        super().post_init()
        for name, module in self.named_modules():
            # transformers looks for tied weights only in direct children, and ours are deeper.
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
        """Load a model. It never reads a pickle, or fills a missing weight at random."""
        wants_info = kwargs.pop("output_loading_info", False)
        kwargs["use_safetensors"] = True
        with without_weight_bars():
            model, info = super().from_pretrained(name, *args, output_loading_info=True, **kwargs)
        mismatched = sorted([*info["missing_keys"], *info["unexpected_keys"]])
        if mismatched and not kwargs.get("ignore_mismatched_sizes"):
            raise weights_mismatch(name, mismatched)
        return (model, info) if wants_info else model

    @classmethod
    def load(cls, name: str | Path) -> Self:
        """Load a model as `from_pretrained` does, but raise `InputError` for a bad folder."""
        kind = saved_config(name).get("model_type")
        if kind != cls.config_class.model_type:
            raise InputError(
                f"{name} holds a model of type {kind!r}. `predict` and `evaluate` take "
                "'hier_select' models, and `bags predict` takes 'hier_select_bags' models."
            )
        with folder_errors(name):
            model: Self = cls.from_pretrained(str(name))
        return model
