"""What document and bag models share as Hugging Face models: format checks and strict loading."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from safetensors import SafetensorError
from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel

from .errors import InputError, listing, unknown
from .labels import Labels
from .recipe import missing_file

FORMAT_VERSION = 1
PROBLEM_TYPES = {"multi_label": "multi_label_classification", "regression": "regression"}


class Config(PreTrainedConfig):
    format_version: int = FORMAT_VERSION
    task: str = "classification"
    label_values: list[Any] | None = None  # the user's own values; id2label holds their names
    thresholds: list[float] | None = None
    always_one_label: bool = False
    pad_token_id: int | None = None
    if TYPE_CHECKING:
        id2label: Any
        label2id: Any

    def __post_init__(self, **kwargs: Any) -> None:
        if not isinstance(self.format_version, int) or self.format_version > FORMAT_VERSION:
            raise InputError(
                f"This model has format {self.format_version}, and this hier_select reads up to "
                f"format {FORMAT_VERSION}. Upgrade hier_select."
            )
        # transformers keeps any keyword. A saved file may hold some of its own; a caller may not.
        if self.transformers_version is None:
            names = [field.name for field in dataclasses.fields(self)]
            for key in kwargs:
                if not hasattr(type(self), key) and not key.startswith(("_", "attn_")):
                    raise unknown("configuration key", key, names)
        if self.label_values is not None and "num_labels" not in kwargs:
            self.id2label = self.id2label or dict(enumerate(map(str, self.label_values)))
            self.label2id = self.label2id or {name: int(i) for i, name in self.id2label.items()}
        self.problem_type = PROBLEM_TYPES.get(self.task, "single_label_classification")
        super().__post_init__(**kwargs)

    @property
    def labels(self) -> Labels:
        names = [self.id2label[i] for i in range(self.num_labels)]
        own = self.label_values or []
        values = own if list(map(str, own)) == names else names
        return Labels(self.task, values, self.thresholds, self.always_one_label)


class Model(PreTrainedModel):
    accepts_loss_kwargs = False

    def post_init(self) -> None:
        super().post_init()
        # transformers asks only direct children which weights they tie, and encoders lie deeper.
        for name, module in self.named_modules():
            if name and isinstance(module, PreTrainedModel):
                tied = module.all_tied_weights_keys.items()
                self.all_tied_weights_keys.update({f"{name}.{k}": f"{name}.{v}" for k, v in tied})

    def _init_weights(self, module: nn.Module) -> None:
        # transformers guards torch.nn.init here, so weights already loaded stay as they are.
        if isinstance(module, nn.Embedding):
            nn.init.normal_(module.weight, std=0.1)
        elif hasattr(module, "reset_parameters"):
            module.reset_parameters()  # type: ignore[operator]

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Any:
        """Never reads a pickle, and never fills a missing weight with random numbers."""
        wants_info = kwargs.pop("output_loading_info", False)
        kwargs["use_safetensors"] = True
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
        folder = Path(name)
        if folder.is_dir() and not (folder / "config.json").is_file():
            saved = listing(sorted(folder.glob("checkpoint-*")))
            hint = f" Its training did not finish. Resume it, or use: {saved}." if saved else ""
            raise InputError(f"{name} is not a model folder: it has no config.json.{hint}")
        if not folder.is_dir() and (str(name).count("/") != 1 or folder.parent.is_dir()):
            raise missing_file(folder)
        try:
            kind = PreTrainedConfig.get_config_dict(str(name))[0].get("model_type")
            if kind != cls.config_class.model_type:
                raise InputError(
                    f"{name} holds a model of type {kind!r}. `predict` and `evaluate` take "
                    "'hier_select' models, and `bags predict` takes 'hier_select_bags' models."
                )
            model: Self = cls.from_pretrained(str(name))
        except InputError:
            raise
        except (OSError, ValueError, TypeError, KeyError, RuntimeError, SafetensorError) as error:
            raise InputError(f"The model {name} is damaged or out of reach: {error}") from None
        return model
