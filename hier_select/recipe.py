"""A document recipe: its keys and their defaults, read from YAML, a dict or flags."""

import copy
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, NonNegativeFloat, PositiveInt

from .data.settings import DataSettings
from .migrations.recipes import upgraded
from .utils.errors import InputError, missing_file, unknown
from .utils.options import Options

Share = Annotated[float, Field(ge=0, lt=1)]


class ModelSettings(Options):
    """The `model` keys. docs/reference.md describes each."""

    encoder: str = "auto"
    sentence_embeddings: str | None = None
    distill: bool = False
    strict: bool = False
    vectors: str | None = None
    embedding_size: PositiveInt = 100
    hidden_size: PositiveInt = 50
    max_vocab_size: PositiveInt = 50_000
    word_pooling: str | dict[str, Any] = "attention"
    sentence_pooling: str | dict[str, Any] = "dmis"
    faithful: bool | None = None
    head: Literal["linear", "mixture"] = "linear"
    per_label: bool = False
    dropout: Share = 0.3
    word_dropout: Share = 0.25
    freeze_embeddings: bool = False
    freeze_encoder: bool = False
    soft_loss: NonNegativeFloat = 1.0
    rationale_loss: NonNegativeFloat = 0.0
    class_weights: Literal["balanced"] | dict[str | int, NonNegativeFloat] | None = None
    reader: str | None = None
    shortlist: PositiveInt = 8
    selector_training: dict[str, Any] | None = None
    init_from: str | None = None
    field_teacher: str | None = "deepset/tinyroberta-squad2"


Seed = Annotated[int, Field(ge=0, lt=2**32)]  # numpy and liblinear accept no others.


class RunSettings(Options):
    """The `training` keys that every kind of model has. Most are `TrainingArguments`' too."""

    output_dir: str = "out/model"
    overwrite_output_dir: bool = False
    resume_from_checkpoint: str | None = None
    seed: Seed = 42
    data_seed: Seed | None = None
    folds: Annotated[int, Field(ge=2)] = 5
    repeats: PositiveInt = 1
    metrics: str | list[str] | None = None
    device: Literal["cpu", "cuda", "mps"] | None = None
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
    def device_name(self) -> str | None:
        return "cpu" if self.use_cpu else self.device

    @property
    def resume(self) -> str | bool:
        """A checkpoint's path, True for the newest checkpoint, or False."""
        value = self.resume_from_checkpoint or False
        return {"true": True, "false": False}.get(str(value).lower(), value)


def _run_settings(training: dict[str, Any]) -> RunSettings:
    own = {key: value for key, value in training.items() if key in RunSettings.model_fields}
    return RunSettings.parse(own, "training")


@dataclass
class Recipe:
    """A recipe's three sections."""

    data: DataSettings
    model: ModelSettings
    # Only the keys that were given, since the defaults depend on the data and the encoder.
    training: dict[str, Any]

    @classmethod
    def parse(cls, sections: dict[str, Any]) -> "Recipe":
        """Check the keys. Those that only `Trainer` has are left to `choose_spec`."""
        sections = upgraded(sections)
        model = ModelSettings.parse(sections["model"], "model")
        data, training = DataSettings.parse(sections["data"], "data"), dict(sections["training"])
        if isinstance(training.get("resume_from_checkpoint"), bool):
            training["resume_from_checkpoint"] = str(training["resume_from_checkpoint"]).lower()
        return cls(data, model, training | _run_settings(training).given())

    @property
    def run(self) -> RunSettings:
        return _run_settings(self.training)

    @property
    def needs_trainer(self) -> bool:
        """Whether anything is trained by gradient descent. `model.encoder` must be settled."""
        model = self.model
        is_frozen = model.freeze_encoder and not self.data.query_column
        return model.encoder != "ngrams" or (bool(model.reader) and not is_frozen)

    @property
    def uses_gold(self) -> bool:
        """Whether training reads the evidence that people marked."""
        if self.model.encoder != "ngrams" or "rationale_loss" in self.model.model_fields_set:
            return self.model.rationale_loss > 0
        return "rationale_column" in self.data.model_fields_set or bool(self.data.query_column)


SECTIONS = ("data", "model", "training")
RecipeSource = str | os.PathLike[str] | Mapping[str, Any] | None


def read_sections(source: RecipeSource, flags: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Read a recipe, and override its keys with `flags`, which are dotted, such as `data.path`."""
    given: Any = source
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if not path.is_file():
            raise missing_file(path)
        try:
            given = yaml.safe_load(path.read_bytes())
        except yaml.YAMLError as error:
            raise InputError(f"{path} is not plain YAML: {error}") from None
    if not isinstance(given or {}, Mapping):
        raise InputError(f"A recipe is a mapping with the sections {', '.join(SECTIONS)}.")
    recipe: dict[str, Any] = {section: {} for section in SECTIONS}
    for section, keys in (given or {}).items():
        if section not in SECTIONS:
            raise unknown("recipe section", section, SECTIONS)
        if not isinstance(keys or {}, Mapping):
            raise InputError(f"The recipe's {section} section must hold keys and values.")
        recipe[section] = copy.deepcopy(dict(keys or {}))
    for name, value in (flags or {}).items():
        _set_flag(recipe, name, value)
    for keys in recipe.values():
        for key, value in keys.items():
            if isinstance(value, os.PathLike):
                keys[key] = os.fspath(value)
            elif isinstance(value, list):
                keys[key] = [os.fspath(x) if isinstance(x, os.PathLike) else x for x in value]
    return recipe


def _set_flag(recipe: dict[str, Any], name: str, value: Any) -> None:
    section, _, key = name.partition(".")
    if section not in SECTIONS:
        raise unknown("recipe section", section, SECTIONS)
    key, _, option = key.partition(".")
    if option:
        options = recipe[section].get(key) or {}
        options = {"name": str(options)} if isinstance(options, str) else options
        if not isinstance(options, dict):
            raise InputError(f"{section}.{key} has no options, so --{name} means nothing.")
        # One pooling's options mean nothing to another.
        renamed = option == "name" and options.get("name", value) != value
        value = {**({} if renamed else options), option: value}
    recipe[section][key] = value
