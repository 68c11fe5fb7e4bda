"""The keys of a document recipe, with their defaults. docs/recipes.md describes each."""

import os
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from transformers import TrainingArguments

from ..errors import InputError
from ..labels import Task
from ..nn.pooling import resolve_pooling
from ..options import checked

Share = Annotated[float, Field(ge=0, lt=1)]


@dataclass
class DataSettings:
    path: str | None = None
    name: str | None = None
    revision: str | None = None
    data_dir: str | None = None
    text_column: str | list[str] = "text"
    label_column: str = "label"
    label_separator: str | None = None
    rationale_column: str = "rationales"
    task: Task | None = None
    encoding: str = "utf-8"
    language: str = "en"
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    max_train_samples: PositiveInt | None = None
    max_test_samples: PositiveInt | None = None


@dataclass
class ModelSettings:
    encoder: str = "gru"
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
    selector_epochs: PositiveInt | None = None
    triton: bool = False
    init_from: str | None = None


@dataclass
class Arguments(TrainingArguments):
    """`TrainingArguments`, and three keys of our own."""

    head_learning_rate: float = 2e-3
    early_stopping_patience: int | None = 3
    overwrite_output_dir: bool = False


@dataclass
class Recipe:
    data: DataSettings
    model: ModelSettings
    training: dict[str, Any]  # only the keys given: the others depend on the data and the encoder
    given_model_keys: frozenset[str]

    @classmethod
    def parse(cls, sections: dict[str, Any]) -> "Recipe":
        data = DataSettings(**checked(DataSettings, sections["data"], "data"))
        model = ModelSettings(**checked(ModelSettings, sections["model"], "model"))
        model.word_pooling = resolve_pooling(model.word_pooling, "attention")
        model.sentence_pooling = resolve_pooling(model.sentence_pooling)
        # YAML reads a bare `no` as false.
        training = {
            key: "no" if key.endswith("_strategy") and value is False else value
            for key, value in sections["training"].items()
        }
        return cls(
            data, model, checked(Arguments, training, "training"), frozenset(sections["model"])
        )

    def resolved(self, training: dict[str, Any]) -> dict[str, Any]:
        """A recipe that trains the same model again."""
        model = asdict(self.model)
        if self.model.init_from:
            model = {key: model[key] for key in model if key in self.given_model_keys}
        passing = ("hub_token", "resume_from_checkpoint", "overwrite_output_dir")
        kept = {key: getattr(v, "value", v) for key, v in training.items() if key not in passing}
        return {"data": asdict(self.data), "model": model, "training": kept}


def training_values(
    given: dict[str, Any], pretrained: bool, task: str, rows: int
) -> dict[str, Any]:
    """The given keys over defaults that suit the encoder, the task and the amount of data."""
    if pretrained:
        batch, rate, epochs = 16, 5e-5, 2
    else:
        # A small corpus needs smaller batches and more passes to get enough updates.
        batch, rate = (64, 4e-3) if rows >= 5000 else (16, 4e-3)
        epochs = min(30, max(4, -(-1000 * batch // rows)))
    metric = {"multi_label": "micro_f1", "regression": "mse"}.get(task, "accuracy")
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
    values.setdefault(
        "load_best_model_at_end", values["save_strategy"] == values["eval_strategy"] != "no"
    )
    values.setdefault(
        "greater_is_better",
        not str(values["metric_for_best_model"]).endswith(("mse", "mae", "loss")),
    )
    return values


def build_arguments(values: dict[str, Any]) -> Arguments:
    cuda = torch.cuda.is_available()
    machine = {
        "dataloader_pin_memory": cuda,
        # Accelerate joins CPU ranks only when told that they are CPU ranks.
        "use_cpu": not cuda
        and ("WORLD_SIZE" in os.environ or not torch.backends.mps.is_available()),
        "ddp_find_unused_parameters": False,
    }
    fixed = {"remove_unused_columns": False, "logging_nan_inf_filter": False, "hub_strategy": "end"}
    try:
        arguments = Arguments(**{**machine, **values, **fixed})
    except ValueError as error:
        raise InputError(f"The training section is not valid: {error}") from None
    if arguments.n_gpu > 1:
        arguments._n_gpu = 1  # DataParallel would cut a ragged batch apart. Launch ranks instead.
    return arguments
