"""The `training` keys of a document recipe, and the recipe as a whole."""

import os
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field, PositiveInt
from transformers import TrainingArguments

from ..errors import InputError
from ..nn.ragged import ceil_div
from ..options import options_of
from .documents import DataSettings, ModelSettings

SMALL_CORPUS_ROWS = 5000
FEWEST_STEPS = 1000
# They concern one start of a run, or are secret, so the saved recipe leaves them out.
_UNSAVED_KEYS = ("hub_token", "resume_from_checkpoint", "overwrite_output_dir")


@dataclass
class Arguments(TrainingArguments):
    """`TrainingArguments`, and a few keys of our own."""

    head_learning_rate: float = 2e-3
    early_stopping_patience: int | None = 3
    overwrite_output_dir: bool = False
    folds: Annotated[int, Field(ge=2)] = 5
    repeats: PositiveInt = 1

    @property
    def resume(self) -> str | bool:
        """A checkpoint's path, True for the newest, or False."""
        value = self.resume_from_checkpoint or False
        return {"true": True, "false": False}.get(str(value).lower(), value)


def _training_keys(given: dict[str, Any], section: str) -> dict[str, Any]:
    training = dict(given)
    for key, value in training.items():
        if key.endswith("_strategy") and value is False:  # YAML reads a bare `no` as false.
            training[key] = "no"
    if isinstance(training.get("resume_from_checkpoint"), bool):
        training["resume_from_checkpoint"] = str(training["resume_from_checkpoint"]).lower()
    return options_of(Arguments).parse(training, section).given()


@dataclass
class Recipe:
    data: DataSettings
    model: ModelSettings
    training: dict[str, Any]  # only the keys given: the others depend on the data and the encoder

    @classmethod
    def parse(cls, sections: dict[str, Any]) -> "Recipe":
        model = ModelSettings.parse(sections["model"], "model")
        if model.selector_training:
            keys = _training_keys(model.selector_training, "model.selector_training")
            model.selector_training = {key: getattr(v, "value", v) for key, v in keys.items()}
        data = DataSettings.parse(sections["data"], "data")
        return cls(data, model, _training_keys(sections["training"], "training"))

    def resolved(self, config: Any, training: dict[str, Any]) -> dict[str, Any]:
        """A recipe that trains the same model again. `config` is that model's."""
        only_given = self.model.init_from or self.model.encoder == "ngrams"
        model = self.model.given() if only_given else self.model.model_dump()
        if "per_label" in model:
            model["per_label"] = config.per_label
        for key in model.keys() & {"word_pooling", "sentence_pooling"}:
            model[key] = getattr(config, key)  # with every option spelt out
        if config.shortlist and "sentence_pooling" in model:
            model["sentence_pooling"] = {"k": config.sentence_pooling["k"]}  # all that n-grams take
        if config.sentence_pooler and "word_pooling" not in self.model.model_fields_set:
            model.pop("word_pooling", None)  # Naming one would replace the encoder's own.
        return {
            "data": self.data.model_dump(),
            "model": model,
            "training": {
                key: getattr(value, "value", value)  # an enum's text
                for key, value in training.items()
                if key not in _UNSAVED_KEYS
            },
        }


def training_values(
    given: dict[str, Any], pretrained: bool = False, metric: str = "accuracy", rows: int = 1
) -> dict[str, Any]:
    """The given keys over defaults that suit the encoder, the task and the amount of data."""
    if pretrained:
        batch, rate, epochs = 16, 5e-5, 2
    else:
        # A small corpus needs smaller batches and more passes to get enough updates.
        batch, rate = 64 if rows >= SMALL_CORPUS_ROWS else 16, 4e-3
        epochs = min(30, max(4, ceil_div(FEWEST_STEPS * batch, rows)))
    values = {
        "output_dir": "out/model",
        "per_device_train_batch_size": batch,
        "per_device_eval_batch_size": 128,
        "learning_rate": rate,
        "num_train_epochs": epochs,
        "warmup_steps": 0.06 if pretrained else 0.02,
        "max_grad_norm": 1.0 if pretrained else 5.0,
        "eval_strategy": "epoch",
        "save_total_limit": 2,
        "logging_steps": 100,
        "metric_for_best_model": metric,
        "early_stopping_patience": max(3, epochs // 3),
        "report_to": "none",
        "seed": 42,
        **given,
    }
    values.setdefault("data_seed", values["seed"])
    evaluating = values["eval_strategy"] != "no"
    values.setdefault("save_strategy", values["eval_strategy"] if evaluating else "epoch")
    if values["eval_strategy"] == "steps" and values.get("eval_steps"):
        values.setdefault("save_steps", values["eval_steps"])
    saves_when_evaluating = evaluating and values["save_strategy"] == values["eval_strategy"]
    values.setdefault("load_best_model_at_end", saves_when_evaluating)
    is_error = str(values["metric_for_best_model"]).endswith(("mse", "mae", "loss", "error"))
    values.setdefault("greater_is_better", not is_error)
    return values


def build_arguments(values: dict[str, Any]) -> Arguments:
    cuda = torch.cuda.is_available()
    launched = "WORLD_SIZE" in os.environ
    machine = {
        "dataloader_pin_memory": cuda,
        # Accelerate joins CPU ranks only when told that they are CPU ranks.
        "use_cpu": not cuda and (launched or not torch.backends.mps.is_available()),
        # Some poolings ignore the context GRU, and some encoders have layers that we never use.
        "ddp_find_unused_parameters": True,
    }
    fixed = {"remove_unused_columns": False, "logging_nan_inf_filter": False, "hub_strategy": "end"}
    try:
        arguments = Arguments(**{**machine, **values, **fixed})
    except ValueError as error:
        raise InputError(f"The training section is not valid: {error}") from None
    if arguments.n_gpu > 1:
        arguments._n_gpu = 1  # DataParallel would cut a ragged batch apart. Launch ranks instead.
    return arguments
