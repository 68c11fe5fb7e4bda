"""Trains a model by gradient descent: one stage, or a cascade's two."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import set_seed

from ...config.training import Arguments, Recipe, build_arguments, training_values
from ...errors import InputError
from ...io.atomic import STAGING
from ...nn.process import cpu_has_bf16
from ...nn.selection import Adaptive
from ...tasks import Task
from ..encoders.backbone import Backbone
from ..inference import load
from ..modeling import HierSelectForSequenceClassification as Classifier
from . import questions
from .checkpoints import SELECTOR_STAGE, check_resumable, remove_checkpoints
from .factory import Built, add_reader, build_model
from .ranks import on_main_rank, on_several_machines
from .report import Fitted, HeldOut
from .sets import WITH_EVIDENCE, collate, has_gold, input_rows, logits_and_precision, stored
from .splits import Splits

logger = logging.getLogger(__name__)

# Keys about the machine and the run as a whole, which a cascade's selector stage shares.
_SHARED_KEYS = ("seed", "data_seed", "use_cpu", "disable_tqdm", "ddp_backend", "full_determinism")


@dataclass
class Prepared:
    """What the main rank hands to all ranks."""

    built: Built
    sets: dict[str, Dataset]
    values: dict[str, Any]  # the training keys, with their defaults
    recipe: dict[str, Any]  # resolved
    start: Path | None


def _resumed(start: Path, built: Built, recipe: dict[str, Any]) -> Built:
    """The checkpoint's own model and tokenizer, whatever this release would build."""
    model, tokenizer = load(start)
    check_resumable(start, model.config, built.model.config, recipe)
    model.config.triton = built.model.config.triton
    return Built(Classifier(model.config), tokenizer, built.facts)  # `Trainer` loads the weights.


def _deciding_metric(task: Task, splits: Splits, start: Path | None) -> str:
    """What chooses between checkpoints. With gold, an answer from nonsense must not win."""
    # The first release's checkpoints have no recipe, and their best score is the main metric's.
    is_released = start is not None and not (start / "recipe.yaml").is_file()
    marked = any(row.gold for row in splits.held_out["validation"])
    return WITH_EVIDENCE if marked and not is_released else task.main_metric


def prepare(
    recipe: Recipe, splits: Splits, arguments: Arguments, start: Path | None, scratch: Path
) -> Prepared:
    splits.cut_validation(recipe.data.validation_share)
    task = splits.task()
    splits.log_sizes()
    set_seed(arguments.seed)
    if recipe.model.encoder == "ngrams":  # The solver fits those, and their reader trains here.
        built, solved = questions.solve(recipe, task, splits.train, arguments)
    else:
        built, solved = build_model(recipe, task, splits.train), None
    pretrained = built.model.config.has_pretrained_layers or bool(recipe.model.reader)
    if arguments.gradient_checkpointing and not pretrained:
        raise InputError("training.gradient_checkpointing needs a pretrained encoder or reader.")
    if arguments.bf16 and arguments.device.type == "cpu" and not cpu_has_bf16():
        logger.warning(
            "This CPU has no bf16 instructions, so training.bf16 makes training slower. "
            "Pass --training.bf16 false."
        )
    metric = _deciding_metric(task, splits, start)
    values = training_values(recipe.training, pretrained, metric, len(splits.train))
    resolved = recipe.resolved(built.model.config, values)
    sets = {}
    if start:
        built = _resumed(start, built, resolved)
    for name, rows in {"train": splits.train, **splits.held_out}.items():
        by_label = built.model.config.per_label and rows.has_gold_by_label()
        inputs = input_rows(rows, task, built.tokenizer, by_label)
        if solved and name == "train":
            inputs = questions.shortlisted(inputs, solved.held_out_scores, recipe.model.shortlist)
        sets[name] = stored(inputs, task, scratch / f"{name}-tokens.arrow")
        if on_several_machines():
            sets[name] = Dataset(sets[name].data.table).with_format("numpy")  # sent whole
    if not start:  # Only now is it sure that a new run will take their place.
        remove_checkpoints(Path(str(arguments.output_dir)))
    return Prepared(built, sets, values, resolved, start)


@torch.no_grad()
def _calibrate_budget(model: Classifier, validation: Dataset) -> None:
    """Training tracks the threshold under dropout; this sets it exactly, on validation rows."""
    with model.eval().pooling.calibrating():
        for first in range(0, len(validation), 128):
            rows = range(first, min(first + 128, len(validation)))
            batch = collate([validation[row] for row in rows])
            model(**{name: tensor.to(model.device) for name, tensor in batch.items()})


def _train_stage(
    model: Classifier,
    prepared: Prepared,
    values: dict[str, Any],
    start: Path | None,
    callbacks: Sequence[Any],
) -> Any:
    from .trainer import DocumentTrainer  # slow to import, and n-gram models do without it

    arguments = build_arguments(values)
    staging = Path(str(arguments.output_dir), STAGING)
    on_main_rank(arguments, lambda: shutil.rmtree(staging, ignore_errors=True))
    built = prepared.built
    trainer = DocumentTrainer(
        model, arguments, built.tokenizer, prepared.sets, prepared.recipe, callbacks
    )
    with ExitStack() as stack:
        for module in model.modules():
            if isinstance(module, Backbone):
                stack.enter_context(module.cache())
        clock = trainer.train(resume_from_checkpoint=start and str(start)).metrics
    built.facts["train_samples_per_second"] = clock["train_samples_per_second"]
    trainer.stop_if_diverged()
    if isinstance(model.pooling, Adaptive):
        _calibrate_budget(model, prepared.sets["validation"])
    return trainer


def _selector_values(recipe: Recipe, prepared: Prepared) -> dict[str, Any]:
    given = {key: value for key, value in recipe.training.items() if key in _SHARED_KEYS}
    given["output_dir"] = str(Path(prepared.values["output_dir"], SELECTOR_STAGE))
    if recipe.model.selector_epochs:
        given["num_train_epochs"] = recipe.model.selector_epochs
    given |= recipe.model.selector_training or {}
    metric = prepared.built.model.config.task_class.main_metric
    if prepared.values["metric_for_best_model"] == WITH_EVIDENCE:
        metric = WITH_EVIDENCE
    return training_values(given, False, metric, len(prepared.sets["train"]))


def fit(recipe: Recipe, prepared: Prepared, callbacks: Sequence[Any]) -> Fitted:
    """Every rank calls it."""
    model, start = prepared.built.model, prepared.start
    if recipe.model.reader and not model.config.reader:
        _train_stage(model, prepared, _selector_values(recipe, prepared), start, callbacks)
        set_seed(prepared.values["seed"])
        model, start = add_reader(model, recipe.model.reader), None
    trainer = _train_stage(model, prepared, prepared.values, start, callbacks)
    if model.config.strict and model.config.per_label:
        # With every label given, each has its own best sentences, whatever the thresholds become.
        model.config.thresholds = [0.0] * model.config.num_labels
    held_out = {}
    for name in [name for name in prepared.sets if name != "train"]:
        output = trainer.predict(prepared.sets[name], metric_key_prefix=name)
        precision = None
        if has_gold(prepared.sets[name]):
            _, precision = logits_and_precision(model.eval(), prepared.sets[name])
        held_out[name] = HeldOut(output.predictions, output.label_ids, None, precision)
        if name == "validation":
            task = model.config.labels
            model.config.thresholds = task.choose_thresholds(output.predictions, output.label_ids)
    built = prepared.built
    return Fitted(model, built.tokenizer, prepared.recipe, held_out, built.facts)
