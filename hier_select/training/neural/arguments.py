"""`TrainingArguments` for a neural model, with defaults that suit its encoder and its data."""

from dataclasses import dataclass, replace
from typing import Any

from transformers import TrainingArguments

from ...recipe import Recipe, RunSettings
from ...runtime.selection import ceil_div
from ...utils.errors import InputError
from ...utils.options import options_of
from ...utils.processes import choose_device

SMALL_CORPUS_ROWS = 5000
FEWEST_STEPS = 1000
_RUN = RunSettings()


@dataclass
class Arguments(TrainingArguments):
    """The arguments of `Trainer`, with a few keys of our own."""

    head_learning_rate: float = 2e-3
    early_stopping_patience: int | None = 3
    overwrite_output_dir: bool = _RUN.overwrite_output_dir
    folds: int = _RUN.folds
    repeats: int = _RUN.repeats
    metrics: str | list[str] | None = None


def _checked(given: dict[str, Any], section: str) -> dict[str, Any]:
    """Checks the keys and their types, and returns the given ones."""
    # YAML reads a bare `no` as false.
    strategies = {key: "no" for key in given if key.endswith("_strategy") and given[key] is False}
    trainers = {key: value for key, value in given.items() if key != "device"}
    return given | options_of(Arguments).parse(trainers | strategies, section).given()


def with_checked_keys(recipe: Recipe) -> Recipe:
    """Return the recipe with `Trainer`'s keys checked, in both stages of training."""
    model = recipe.model
    if model.selector_training:
        keys = _checked(model.selector_training, "model.selector_training")
        plain = {key: getattr(value, "value", value) for key, value in keys.items()}
        model = model.model_copy(update={"selector_training": plain})
    return replace(recipe, model=model, training=_checked(recipe.training, "training"))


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
        "output_dir": _RUN.output_dir,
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
        "seed": _RUN.seed,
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
    """Make `Trainer`'s arguments. Under a launcher, this also joins the ranks."""
    values = dict(values)
    named = values.pop("device", None)
    device = choose_device("cpu" if values.pop("use_cpu", False) else named)
    machine = {
        "dataloader_pin_memory": device == "cuda",
        "use_cpu": device == "cpu",  # Accelerate joins CPU ranks only when told that they are.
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
