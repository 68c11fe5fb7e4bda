"""`train`: from a recipe to a finished model folder."""

import logging
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate.utils import broadcast_object_list
from huggingface_hub import upload_folder
from transformers import set_seed

from ..card import save_description
from ..documents.backbone import Backbone
from ..documents.modeling import HierSelectForSequenceClassification as Classifier
from ..documents.tokenizer import HierSelectTokenizer
from ..errors import InputError, listing
from ..labels import Labels
from ..metrics import choose_thresholds, task_metrics
from ..nn.selection import Adaptive
from ..recipe import Source, read_sections
from ..storage import STAGING, refuse_overwrite, remove_folder, whole_model
from . import data, factory
from .settings import Arguments, Recipe, build_arguments, training_values
from .trainer import DocumentTrainer, checkpoints

logger = logging.getLogger(__name__)
Result = TypeVar("Result")
SELECTOR_STAGE = "selector-stage"
# Keys about the machine and the run as a whole, which a cascade's selector stage shares.
_SHARED_KEYS = (
    "seed",
    "data_seed",
    "use_cpu",
    "disable_tqdm",
    "resume_from_checkpoint",
    "ddp_backend",
)


@dataclass
class Prepared:
    model: Classifier
    tokenizer: HierSelectTokenizer
    sets: dict[str, Any]
    cells: dict[str, list[Any]]  # each split's labels as the user wrote them
    facts: dict[str, float]


def _on_main_rank(arguments: Arguments, work: Callable[[], Result]) -> Result:
    """The other ranks receive the result, or the error, so none of them waits for ever."""
    if arguments.world_size == 1:
        return work()
    box: list[Any] = [None]
    if arguments.process_index == 0:
        try:
            box[0] = work()
        except InputError as error:
            box[0] = error
    result: Result = broadcast_object_list(box)[0]
    if isinstance(result, InputError):
        raise result
    return result


def _check_folder(arguments: Arguments) -> None:
    folder, resuming = Path(str(arguments.output_dir)), _resume_value(arguments)
    refuse_overwrite(
        folder, arguments.overwrite_output_dir or (bool(resuming) and bool(checkpoints(folder)))
    )
    left = [*checkpoints(folder), *checkpoints(folder / SELECTOR_STAGE)]
    if left and not resuming and not arguments.overwrite_output_dir:
        raise InputError(
            f"{folder} holds an unfinished run ({listing(path.name for path in left)}). Go on with "
            "--training.resume_from_checkpoint true, or start again with "
            "--training.overwrite_output_dir true."
        )


def _resume_value(arguments: Arguments) -> str | bool:
    value = arguments.resume_from_checkpoint or False
    return {"true": True, "false": False}.get(str(value).lower(), value)


def _prepare(recipe: Recipe, dataset: Any, arguments: Arguments) -> Prepared:
    _check_folder(arguments)
    supervised = recipe.model.rationale_loss > 0
    source = data.source_of(recipe.data, dataset, supervised)
    splits = data.read_splits(source, recipe.data, arguments.seed)
    rows = splits["train"]
    if supervised and not any(row.gold for row in rows):
        raise InputError(
            f"model.rationale_loss needs gold spans in the column {recipe.data.rationale_column!r}."
        )
    cells = {name: [row.label for row in split] for name, split in splits.items()}
    ids = [row.id for row in rows]
    labels = Labels.infer(cells["train"], ids, recipe.data.task)
    logger.info(
        "Task: %s. Rows: %s.", labels.task, listing(f"{len(v)} {k}" for k, v in cells.items())
    )
    shared = {
        **factory.task_config(recipe.model, labels, labels.encode(cells["train"], ids)),
        "text_column": list(source.text_column),
        "label_column": source.label_column,
        "label_separator": source.label_separator,
        "data_fingerprint": data.fingerprint(rows),
    }
    set_seed(arguments.seed)
    model, tokenizer, facts = factory.build_model(recipe, rows, shared)
    model.config.pad_token_id = tokenizer.pad_token_id
    sets = {name: data.encode_split(split, tokenizer, labels) for name, split in splits.items()}
    return Prepared(model, tokenizer, sets, cells, facts)


def _starting_point(model: Classifier, arguments: Arguments) -> str | None:
    """The checkpoint to resume from. A fresh start clears the way for its own."""
    folder, resuming = Path(str(arguments.output_dir)), _resume_value(arguments)
    shutil.rmtree(folder / STAGING, ignore_errors=True)
    if not resuming:
        for path in checkpoints(folder):
            remove_folder(path)
        return None
    found = checkpoints(folder) if resuming is True else [Path(resuming)]
    if not found:
        return None
    saved = Classifier.load(found[-1])
    if saved.config.data_fingerprint != model.config.data_fingerprint:
        raise InputError(
            f"The training rows are not those that {found[-1]} was trained on. Restore the data "
            "and the seed, or go on from it as a new run with model.init_from."
        )
    if {k: v.shape for k, v in saved.state_dict().items()} != {
        k: v.shape for k, v in model.state_dict().items()
    }:
        raise InputError(
            f"{found[-1]} was trained with another model section. Restore it to resume."
        )
    return str(found[-1])


def _fit(model: Classifier, prepared: Prepared, arguments: Arguments) -> DocumentTrainer:
    if arguments.gradient_checkpointing and not (model.config.backbone or model.config.reader):
        raise InputError("training.gradient_checkpointing needs a pretrained encoder or reader.")
    start = _on_main_rank(arguments, lambda: _starting_point(model, arguments))
    trainer = DocumentTrainer(model, arguments, prepared.tokenizer, prepared.sets)
    with ExitStack() as stack:
        for module in model.modules():
            if isinstance(module, Backbone):
                stack.enter_context(module.remembering())
        clock = trainer.train(resume_from_checkpoint=start).metrics
    prepared.facts["train_samples_per_second"] = clock["train_samples_per_second"]
    trainer.stop_if_diverged()
    if isinstance(model.pooling, Adaptive):
        _calibrate_budget(model, prepared.sets["validation"])
    return trainer


@torch.no_grad()
def _calibrate_budget(model: Classifier, validation: Any) -> None:
    """Training tracks the threshold under dropout; this sets it exactly, on validation rows."""
    collate = data.Collator()
    with model.eval().pooling.calibrating():
        for start in range(0, len(validation), 128):
            batch = collate(validation[start : start + 128])
            model(**{name: tensor.to(model.device) for name, tensor in batch.items()})


def _score(trainer: DocumentTrainer, model: Classifier, prepared: Prepared) -> dict[str, float]:
    metrics = {}
    for name in [name for name in ("validation", "test") if name in prepared.sets]:
        output: Any = trainer.predict(prepared.sets[name], metric_key_prefix=name)
        logits, targets = output.predictions, output.label_ids
        if name == "validation" and model.config.task == "multi_label":
            model.config.thresholds = choose_thresholds(
                model.config.labels.probabilities(logits), targets
            )
        found = task_metrics(model.config.labels, logits, targets, prepared.cells[name])
        metrics.update({f"{name}_{key}": value for key, value in found.items()})
    return metrics


def train(recipe: Source = None, dataset: Any = None) -> dict[str, Any]:
    """Trains a document model, saves it in `training.output_dir`, and returns its metrics.

    `recipe` is a YAML file or a dict. `dataset`, a `DatasetDict`, stands in for `data.path`.
    """
    began = time.perf_counter()
    parsed = Recipe.parse(read_sections(recipe))
    # Building arguments joins the ranks; the defaults that depend on the data come after it.
    arguments = build_arguments(training_values(parsed.training, False, "classification", 1))
    prepared = _on_main_rank(arguments, lambda: _prepare(parsed, dataset, arguments))
    model, folder = prepared.model, Path(str(arguments.output_dir))
    task, rows = model.config.task, len(prepared.sets["train"])

    if parsed.model.reader and not model.config.reader:
        stage = {key: value for key, value in parsed.training.items() if key in _SHARED_KEYS}
        stage["output_dir"] = str(folder / SELECTOR_STAGE)
        if parsed.model.selector_epochs:
            stage["num_train_epochs"] = parsed.model.selector_epochs
        if stage.get("resume_from_checkpoint"):
            stage["resume_from_checkpoint"] = "true"
        _fit(model, prepared, build_arguments(training_values(stage, False, task, rows)))
        set_seed(arguments.seed)
        model = factory.add_reader(model, parsed.model.reader)

    values = training_values(
        parsed.training, bool(model.config.backbone or model.config.reader), task, rows
    )
    arguments = build_arguments(values)
    trainer = _fit(model, prepared, arguments)
    seconds = time.perf_counter() - began
    metrics = {**_score(trainer, model, prepared), **prepared.facts, "train_seconds": seconds}

    if arguments.should_save:
        resolved = parsed.resolved(values)
        with whole_model(folder) as staging:
            model.save_pretrained(staging)
            prepared.tokenizer.save_pretrained(staging)
            save_description(staging, model.config, resolved, metrics)
            files = [file.name for file in staging.iterdir()]
        if (folder / SELECTOR_STAGE).exists():
            remove_folder(folder / SELECTOR_STAGE)
    if arguments.push_to_hub and trainer.is_world_process_zero():
        upload_folder(
            repo_id=str(trainer.hub_model_id),
            folder_path=folder,
            allow_patterns=files,
            token=arguments.hub_token,
            revision=arguments.hub_revision,
        )
    trainer.accelerator.wait_for_everyone()
    return {"output_dir": str(folder), **metrics}
