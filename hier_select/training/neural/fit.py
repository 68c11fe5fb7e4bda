"""Trains a model by gradient descent: one stage, or a selector's and then an encoder's."""

import logging
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from transformers import TrainerCallback, set_seed

from ...data.corpus import Corpus, RowFile
from ...data.marks import GOLD
from ...data.splits import Splits
from ...data.tasks import Task
from ...data.token_rows import TokenRow, logits_and_precision, token_batches, token_rows
from ...evaluation.report import Fitted, HeldOut
from ...linear.calibration import best_gain
from ...model import Model
from ...neural.encoders.backbone import Backbone
from ...neural.engine import TorchModel, engine_of, load
from ...neural.modeling import HierSelectForSequenceClassification as Classifier
from ...nn.cpu import cpu_has_bf16, denormals_flushed
from ...nn.selection import Adaptive
from ...recipe import Recipe
from ...runtime.engine import flat
from ...storage.folders import SELECTOR_STAGE, remove_checkpoints
from ...storage.loading import saved_config
from ...utils.atomic import STAGING
from ...utils.errors import InputError
from ...utils.processes import on_main_rank, on_several_machines
from ..starting_points import FitOptions
from .arguments import Arguments, build_arguments, training_values
from .checkpoints import check_resumable
from .factory import Built, add_reader
from .trainer import WITH_EVIDENCE, DocumentTrainer, TrainerRows


def calibrate(model: Classifier, rows: Iterable[TokenRow]) -> None:
    """Calibrate a model by temperature scaling (Guo et al. 2017), on its validation rows.

    Every vote gets the same gain, so the logits remain the mean of the same sentences' votes.
    """
    config, task, engine = model.config, model.config.labels, engine_of(model.eval())
    if not task.has_classes:
        return
    outputs, targets = [], []
    for batch in token_batches(rows):
        outputs.append((engine.run(batch), flat(batch)[2]))
        targets += [row.target for row in batch]

    def logits_at(gain: float) -> np.ndarray:
        if config.head != "mixture":
            return gain * np.concatenate([own.logits for own, _ in outputs])
        mixtures = [
            engine.pool(gain * own.votes, own.sentence_scores, own.sentence_weights, lengths)
            for own, lengths in outputs
        ]
        return np.concatenate([mixture.logits for mixture in mixtures])

    class_weights = np.array(config.class_weights or [1.0] * config.num_labels)
    gain = best_gain(task, logits_at, task.marks(np.stack(targets)), class_weights)
    config.logit_gain *= gain
    if model.encoder.is_linear:
        model.encoder.rescale(gain)
    if isinstance(model.pooling, Adaptive) and model.pools_votes:
        model.pooling.threshold.mul_(gain)  # It is a norm of summed votes.


logger = logging.getLogger(__name__)

Builder = Callable[[Recipe, Task, Corpus, Model | None], Built]

# Keys that start like this are about the machine or the whole run, so a first stage shares them.
_SHARED_KEYS = ("seed", "data_seed", "use_cpu", "device", "disable_tqdm", "ddp_", "full_det")
# They concern one start of a run, or are secret, so the saved recipe leaves them out.
_UNSAVED_KEYS = ("hub_token", "resume_from_checkpoint", "overwrite_output_dir", "device")


@dataclass
class Prepared:
    """The model and the data that the main rank prepares for all ranks."""

    built: Built
    sets: dict[str, TrainerRows]
    values: dict[str, Any]  # The training keys, with their defaults.
    recipe: dict[str, Any]  # The recipe to save.
    start: Path | None


def _resolved(recipe: Recipe, built: Built, training: dict[str, Any]) -> dict[str, Any]:
    """A recipe that trains the same model again."""
    settings, config = recipe.model, built.model.config
    ignored = built.tokenizer.text_encoder.options.ignore  # It may be `init_from`'s.
    only_given = settings.init_from or settings.encoder == "ngrams"
    model = settings.given() if only_given else settings.model_dump()
    if "per_label" in model:
        model["per_label"] = config.per_label
    for key in model.keys() & {"word_pooling", "sentence_pooling"}:
        model[key] = getattr(config, key)  # The config has every option spelt out.
    if config.encoder == "ngrams" and "sentence_pooling" in model:
        model["sentence_pooling"] = {"k": config.sentence_pooling["k"]}  # N-grams accept no more.
    if config.sentence_pooler and "word_pooling" not in settings.model_fields_set:
        model.pop("word_pooling", None)  # Naming one would replace the encoder's own.
    return {
        "data": recipe.data.model_dump() | {"ignore": list(ignored)},
        "model": model,
        "training": {
            key: getattr(value, "value", value)  # An enum is saved as its text.
            for key, value in training.items()
            if key not in _UNSAVED_KEYS
        },
    }


def _resumed(start: Path, built: Built, recipe: dict[str, Any]) -> Built:
    """The checkpoint's own model and tokenizer, which may be from an earlier release."""
    saved = load(start)
    check_resumable(start, saved.config, built.model.config, recipe)
    # `Trainer` loads the weights.
    return replace(built, model=Classifier(saved.config), tokenizer=saved.tokenizer)


def _checkpoint_metric(task: Task, splits: Splits, start: Path | None) -> str:
    """The metric that chooses the best checkpoint. With gold, it includes the evidence."""
    # A checkpoint of format 1 has no recipe, and its best score is that of the main metric.
    is_released = start is not None and not (start / "recipe.yaml").is_file()
    marked = any(row.gold for row in splits.held_out["validation"])
    return WITH_EVIDENCE if marked and not is_released else task.main_metric


def _starts_frozen(recipe: Recipe, built: Built) -> bool:
    """Whether the new layers train first, on the vectors of the frozen pretrained encoder."""
    is_tuned = built.model.encoder.pretrained and not built.model.config.freeze_encoder
    return is_tuned and bool(recipe.model.selector_training)


def _prepare(
    recipe: Recipe,
    splits: Splits,
    parent: Model | None,
    build: Builder,
    options: FitOptions,
    arguments: Arguments,
) -> Prepared:
    start, scratch = options.checkpoint, options.scratch or Path(str(arguments.output_dir))
    # Before format 3, the cut could separate equal texts. A resumed run must keep its own cut.
    is_older = start is not None and saved_config(start).get("text_rules", 1) == 1
    splits.cut_validation(recipe.data.validation_share, keeps_copies_together=not is_older)
    task = options.task or splits.task()
    splits.log_sizes()
    set_seed(arguments.seed)
    built = build(recipe, task, splits.train, parent)
    selections, built.reader_rows = (
        built.reader_rows,
        None,
    )  # The other ranks get a copy of `built`.
    if recipe.model.selector_training and not (start or _starts_frozen(recipe, built)):
        raise InputError("model.selector_training is for a pretrained encoder that is fine-tuned.")
    pretrained = built.model.config.has_pretrained_layers or bool(recipe.model.reader)
    if arguments.gradient_checkpointing and not pretrained:
        raise InputError("training.gradient_checkpointing needs a pretrained encoder or reader.")
    if arguments.bf16 and arguments.device.type == "cpu" and not cpu_has_bf16():
        logger.warning(
            "This CPU has no bf16 instructions, so training.bf16 makes training slower. "
            "Pass --training.bf16 false."
        )
    metric = _checkpoint_metric(task, splits, start)
    values = training_values(recipe.training, pretrained, metric, len(splits.train))
    resolved = _resolved(recipe, built, values)
    sets = {}
    if start:
        built = _resumed(start, built, resolved)
    for name, rows in {"train": splits.train, **splits.held_out}.items():
        encoder, per_label = built.tokenizer.text_encoder, built.model.config.per_label
        tokens: Iterable[TokenRow] = token_rows(rows, task, encoder, per_label)
        if name == "train" and selections is not None:
            tokens = selections
        # Ranks on other machines cannot read this machine's files, so they get the rows themselves.
        path = scratch / f"{name}.tokens"
        sets[name] = TrainerRows(list(tokens) if on_several_machines() else RowFile(tokens, path))
    sets["train"].are_selections = selections is not None and built.model.config.is_cascade
    if not start:  # Old checkpoints are removed only once the new run is sure to start.
        remove_checkpoints(Path(str(arguments.output_dir)))
    return Prepared(built, sets, values, resolved, start)


def _train_stage(
    model: Classifier,
    prepared: Prepared,
    values: dict[str, Any],
    start: Path | None,
    callbacks: Sequence[TrainerCallback],
) -> DocumentTrainer:
    arguments = build_arguments(values)
    staging = Path(str(arguments.output_dir), STAGING)
    on_main_rank(lambda: shutil.rmtree(staging, ignore_errors=True))
    built = prepared.built
    trainer = DocumentTrainer(
        model, arguments, built.tokenizer, prepared.sets, prepared.recipe, callbacks
    )
    with ExitStack() as stack, denormals_flushed():
        for module in model.modules():
            if isinstance(module, Backbone):
                stack.enter_context(module.cache())
        clock = trainer.train(resume_from_checkpoint=start and str(start)).metrics
    built.metrics["train_samples_per_second"] = clock["train_samples_per_second"]
    trainer.stop_if_diverged()
    if isinstance(model.pooling, Adaptive):
        # Training tracks the threshold under dropout. This sets it exactly, on validation rows.
        with model.eval().pooling.calibrating():
            logits_and_precision(engine_of(model), prepared.sets["validation"].rows)
    return trainer


def _selector_values(recipe: Recipe, prepared: Prepared) -> dict[str, Any]:
    given = {key: value for key, value in recipe.training.items() if key.startswith(_SHARED_KEYS)}
    given["output_dir"] = str(Path(prepared.values["output_dir"], SELECTOR_STAGE))
    given |= recipe.model.selector_training or {}
    if "learning_rate" in given:  # In this stage every layer that trains is a new one.
        given.setdefault("head_learning_rate", given["learning_rate"])
    metric = prepared.built.model.config.task_class.main_metric
    if prepared.values["metric_for_best_model"] == WITH_EVIDENCE:
        metric = WITH_EVIDENCE
    return training_values(given, False, metric, len(prepared.sets["train"]))


def _scored(trainer: DocumentTrainer, data: TrainerRows, name: str) -> HeldOut:
    """Score held-out rows. `Trainer` spreads them over the ranks, but drops sentences' scores."""
    if any(GOLD in row.marks for row in data.rows):
        logits, precision = logits_and_precision(engine_of(trainer.model.eval()), data.rows)
        return HeldOut(logits, np.stack([row.target for row in data.rows]), None, precision)
    output = trainer.predict(data, metric_key_prefix=name)
    return HeldOut(output.predictions, output.label_ids)


def descend(
    recipe: Recipe, splits: Splits, parent: Model | None, build: Builder, options: FitOptions
) -> Fitted:
    """Train what `build` makes by gradient descent. Only the main rank has the `splits`."""
    arguments, callbacks = build_arguments(training_values(recipe.training)), options.callbacks
    prepared = on_main_rank(lambda: _prepare(recipe, splits, parent, build, options, arguments))
    model, start = prepared.built.model, prepared.start
    if recipe.model.reader and not model.config.reader:
        _train_stage(model, prepared, _selector_values(recipe, prepared), start, callbacks)
        set_seed(prepared.values["seed"])
        model, start = add_reader(model, recipe.model.reader), None
    elif _starts_frozen(recipe, prepared.built) and (
        start is None or start.parent.name == SELECTOR_STAGE
    ):
        with model.encoder.words.temporarily_frozen():
            _train_stage(model, prepared, _selector_values(recipe, prepared), start, callbacks)
        start = None
    trainer = _train_stage(model, prepared, prepared.values, start, callbacks)
    calibrate(model, prepared.sets["validation"].rows)
    if model.config.strict and model.config.per_label:
        # With thresholds of 0, each label is scored on its own sentences while they are chosen.
        model.config.thresholds = [0.0] * model.config.num_labels
    held_out = {}
    for name in [name for name in prepared.sets if name != "train"]:
        held_out[name] = own = _scored(trainer, prepared.sets[name], name)
        if name == "validation":
            model.config.thresholds = model.config.labels.choose_thresholds(own.logits, own.targets)
    built = prepared.built
    return Fitted(
        Model(TorchModel(model.eval(), built.tokenizer)), prepared.recipe, held_out, built.metrics
    )
