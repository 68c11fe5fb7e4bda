"""`transformers.Trainer`, with pooling schedules, two learning rates and atomic checkpoints."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm
from transformers import (
    EarlyStoppingCallback,
    Trainer,
    TrainerCallback,
    TrainerControl,
    TrainerState,
)
from transformers.trainer_callback import PrinterCallback, ProgressCallback

from ...data.corpus import RowFile
from ...data.token_rows import TokenRow, logits_and_precision
from ...evaluation.library_metrics import with_library_metrics
from ...neural.batch import flat_inputs
from ...neural.encoders.backbone import Backbone
from ...neural.engine import engine_of
from ...neural.modeling import HierSelectForSequenceClassification as Classifier
from ...neural.tokenizer import HierSelectTokenizer
from ...nn.selection import set_progress
from ...storage.folders import remove_old, write_recipe
from ...utils.atomic import STAGING, disk_errors, flush, private_like, remove_folder
from ...utils.errors import InputError
from .arguments import Arguments


@dataclass
class TrainerRows:
    """A map-style data set. Its items have `input_ids`, by which `Trainer` can group them."""

    rows: RowFile[TokenRow] | list[TokenRow]
    are_selections: bool = False  # Each row has only its selected sentences.

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, number: int) -> dict[str, Any]:
        row = self.rows[number]
        return {"input_ids": row.ids, "row": row, "is_selection": self.are_selections}


def collate(items: Sequence[dict[str, Any]]) -> dict[str, torch.Tensor]:
    """Concatenates the rows, so that nothing is padded."""
    rows = [item["row"] for item in items]
    marks = np.concatenate([row.marks.ravel() for row in rows], dtype=np.float32)
    labels = np.stack([row.target for row in rows])
    inputs = flat_inputs(rows)
    if items[0].get("is_selection"):
        inputs["selection"] = torch.ones(len(inputs["sentence_lengths"]), dtype=torch.bool)
    return inputs | {"marked": torch.from_numpy(marks), "labels": torch.from_numpy(labels)}


WITH_EVIDENCE = "answer_and_evidence"  # The mean of the main metric and the precision at 1.


class Schedule(TrainerCallback):
    """Derives the temperature and the noise from the step number, so a resumed run repeats them."""

    def on_step_begin(
        self, args: Arguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        set_progress(kwargs["model"], int(state.epoch + 1e-9), state.global_step, state.max_steps)
        entropy = np.random.SeedSequence([args.seed, args.process_index, state.global_step])
        torch.manual_seed(int(entropy.generate_state(1)[0]))


def _bar(name: str, total: int, done: int, args: Arguments, state: TrainerState) -> tqdm:
    shown = state.is_world_process_zero and not args.disable_tqdm
    # None hides it where there is no terminal.
    return tqdm(desc=name, total=total, initial=done, disable=None if shown else True)


class Progress(TrainerCallback):
    """Bars on standard error. The training bar shows the latest loss and validation metric."""

    scoring_bar: tqdm | None = None

    def on_train_begin(
        self, args: Arguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        self.figures: dict[str, str] = {}
        self.bar = _bar("Training", state.max_steps, state.global_step, args, state)

    def on_step_end(
        self, args: Arguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        self.bar.update()

    def on_prediction_step(
        self, args: Arguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        if self.scoring_bar is None:
            self.scoring_bar = _bar("Scoring", len(kwargs["eval_dataloader"]), 0, args, state)
            self.scoring_bar.leave = False
        self.scoring_bar.update()

    def on_evaluate(self, *args: Any, **kwargs: Any) -> None:
        if self.scoring_bar is not None:
            self.scoring_bar.close()
        self.scoring_bar = None

    on_predict = on_evaluate

    def on_log(
        self,
        args: Arguments,
        state: TrainerState,
        control: TrainerControl,
        logs: Any = None,
        **kwargs: Any,
    ) -> None:
        for key in logs.keys() & {"loss", f"eval_{args.metric_for_best_model}"}:
            self.figures[key] = f"{logs[key]:.4g}"
        self.bar.set_postfix(self.figures, refresh=False)

    def on_train_end(
        self, args: Arguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        self.bar.close()


class DocumentTrainer(Trainer):
    """The `Trainer` of document models, with ragged batches and atomic checkpoints.

    `recipe` is saved in each checkpoint, so that resuming can refuse a changed one.
    """

    args: Arguments
    optimizer: Any

    def __init__(
        self,
        model: Classifier,
        args: Arguments,
        tokenizer: HierSelectTokenizer,
        sets: dict[str, TrainerRows],
        recipe: dict[str, Any],
        callbacks: Sequence[TrainerCallback] = (),
    ) -> None:
        super().__init__(
            model=model,
            args=args,
            processing_class=tokenizer,
            data_collator=collate,
            train_dataset=sets["train"],
            eval_dataset=sets["validation"],
            compute_metrics=self._metrics,
            callbacks=[Schedule(), Progress(), *callbacks],
        )
        self.remove_callback(PrinterCallback)
        self.remove_callback(ProgressCallback)
        if args.early_stopping_patience and args.load_best_model_at_end:
            self.add_callback(EarlyStoppingCallback(args.early_stopping_patience))
        self._recipe = recipe
        self._staging: Path | None = None

    def _metrics(self, output: Any) -> dict[str, Any]:
        task, scored = self.model.config.labels, (output.predictions, output.label_ids)
        return with_library_metrics(task.metrics(*scored), self.args.metrics, task, *scored)

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> Any:
        """Adds the evidence precision, if that helps to choose the checkpoint."""
        output = super().evaluation_loop(*args, **kwargs)
        config, metrics = self.model.config, output.metrics
        task = config.task_class
        score = metrics.get(f"eval_{task.main_metric}")
        if score is not None and "evidence" in str(self.args.metric_for_best_model):
            precision = (
                logits_and_precision(engine_of(self.model), self.eval_dataset.rows)[1] or 0.0
            )
            if task.lower_is_better:  # R² is on the same scale as the precision.
                score = 1 - score / config.target_scale**2
            metrics["eval_evidence_precision_at_1"] = precision
            metrics[f"eval_{WITH_EVIDENCE}"] = (score + precision) / 2
        return output

    def _parameter_groups(self, model: Classifier) -> list[dict[str, Any]]:
        """Pretrained layers use `learning_rate`, and new layers use `head_learning_rate`."""
        backbones = [module for module in model.modules() if isinstance(module, Backbone)]
        pretrained = {parameter for module in backbones for parameter in module.parameters()}
        decaying = set(self.get_decay_parameter_names(model))
        groups = defaultdict(list)
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                is_new = parameter not in pretrained
                rate = self.args.head_learning_rate if is_new else self.args.learning_rate
                decay = self.args.weight_decay if name in decaying else 0.0
                groups[rate, decay].append(parameter)
        return [
            {"params": parameters, "lr": rate, "weight_decay": decay}
            for (rate, decay), parameters in groups.items()
        ]

    def create_optimizer(self, model: Any = None) -> Any:
        if self.optimizer is None and self.model.config.has_pretrained_layers:
            kind, options = self.get_optimizer_cls_and_kwargs(self.args, self.model)
            self.optimizer = kind(self._parameter_groups(self.model), **options)
        return super().create_optimizer()

    def floating_point_ops(self, inputs: object) -> int:
        return 0  # The stock estimate is for transformers, and walks every parameter each step.

    def stop_if_diverged(self) -> None:
        if not all(parameter.isfinite().all() for parameter in self.model.parameters()):
            raise InputError(
                f"Training diverged by step {self.state.global_step}: its weights are no longer "
                "finite. Earlier checkpoints are kept. Lower training.learning_rate."
            )

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if self.is_in_train:
            self.stop_if_diverged()
        super().log(logs, start_time)

    def _get_output_dir(self, trial: object) -> str:
        return str(self._staging or self.args.output_dir)

    def _publish(self, staged: Path, final: Path) -> None:
        """Completes a staged checkpoint, and renames it to its final name."""
        self.state.save_to_json(str(staged / "trainer_state.json"))
        write_recipe(staged, self._recipe)
        (staged / "training_args.bin").unlink(missing_ok=True)  # Nothing reads this pickle.
        flush(staged)
        private_like(staged, final.parent / "config.json")  # That of a model which it replaces.
        if final.exists():
            remove_folder(final)
        staged.rename(final)

    def _save_checkpoint(self, model: Classifier, trial: object) -> None:
        """Writes to a staging folder and renames it. Only then are older checkpoints removed."""
        self.stop_if_diverged()
        folder = Path(str(self.args.output_dir))
        name, best = (
            f"checkpoint-{step}" for step in (self.state.global_step, self.state.best_global_step)
        )
        self._staging = staging = folder / STAGING
        try:
            with disk_errors(folder):
                super()._save_checkpoint(model, trial)
            self.accelerator.wait_for_everyone()
            if best == name or (folder / best).is_dir():
                self.state.best_model_checkpoint = str(folder / best)
            if self.args.should_save:
                self._publish(staging / name, folder / name)
                remove_old(folder, {name, best}, self.args.save_total_limit)
        finally:
            self._staging = None
            if self.args.should_save:
                shutil.rmtree(staging, ignore_errors=True)
        self.accelerator.wait_for_everyone()
