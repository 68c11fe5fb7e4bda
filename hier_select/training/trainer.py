"""`transformers.Trainer`, with schedules, two learning rates and checkpoints that are whole."""

import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm
from transformers import EarlyStoppingCallback, Trainer, TrainerCallback
from transformers.trainer_callback import PrinterCallback, ProgressCallback

from ..errors import InputError
from ..metrics import task_metrics
from ..nn.selection import set_progress
from ..storage import STAGING, disk_errors, flush, remove_folder
from .data import Collator
from .settings import Arguments


def checkpoints(folder: Path) -> list[Path]:
    """Oldest first."""
    steps = {path: path.name.removeprefix("checkpoint-") for path in folder.glob("checkpoint-*")}
    return sorted((p for p in steps if steps[p].isdigit()), key=lambda path: int(steps[path]))


class Schedule(TrainerCallback):
    """Derives the temperature and the noise from the step number, so a resumed run repeats them."""

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        set_progress(kwargs["model"], int(state.epoch + 1e-9), state.global_step, state.max_steps)
        entropy = np.random.SeedSequence([args.seed, args.process_index, state.global_step])
        torch.manual_seed(int(entropy.generate_state(1)[0]))


class Progress(ProgressCallback):
    """Logs go to standard error: standard output is the result's."""

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if state.is_world_process_zero:
            shown = (
                f"{k} {v:.4g}" for k, v in logs.items() if isinstance(v, float) and "_per_" not in k
            )
            tqdm.write(", ".join(shown), file=sys.stderr)


class DocumentTrainer(Trainer):
    args: Arguments
    optimizer: Any

    def __init__(self, model: Any, args: Arguments, tokenizer: Any, sets: dict[str, Any]) -> None:
        super().__init__(
            model=model,
            args=args,
            processing_class=tokenizer,
            data_collator=Collator(),
            train_dataset=sets["train"],
            eval_dataset=sets["validation"],
            compute_metrics=lambda p: task_metrics(model.config.labels, p.predictions, p.label_ids),
            callbacks=[Schedule()],
        )
        self.remove_callback(PrinterCallback)
        self.remove_callback(ProgressCallback)
        if not args.disable_tqdm:
            self.add_callback(Progress())
        if args.early_stopping_patience and args.load_best_model_at_end:
            self.add_callback(EarlyStoppingCallback(args.early_stopping_patience))
        self._staging: Path | None = None

    def create_optimizer(self, model: Any = None) -> Any:
        """Pretrained layers learn at `learning_rate`, and new ones beside them faster."""
        owner: Any = self.model
        if self.optimizer is None and (owner.config.backbone or owner.config.reader):
            decaying = set(self.get_decay_parameter_names(owner))
            groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
            for name, parameter in owner.named_parameters():
                if parameter.requires_grad:
                    rate = (
                        self.args.learning_rate
                        if ".model." in name
                        else self.args.head_learning_rate
                    )
                    decay = self.args.weight_decay if name in decaying else 0.0
                    groups.setdefault((rate, decay), []).append(parameter)
            kind, options = self.get_optimizer_cls_and_kwargs(self.args, owner)
            listed = [
                {"params": p, "lr": rate, "weight_decay": d} for (rate, d), p in groups.items()
            ]
            self.optimizer = kind(listed, **options)
        return super().create_optimizer()

    def floating_point_ops(self, inputs: Any) -> int:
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

    def _get_output_dir(self, trial: Any) -> str:
        return str(self._staging or self.args.output_dir)

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        """Writes aside and renames, and only then drops older checkpoints."""
        self.stop_if_diverged()
        folder, name = Path(str(self.args.output_dir)), f"checkpoint-{self.state.global_step}"
        self._staging = staging = folder / STAGING
        try:
            with disk_errors(folder):
                super()._save_checkpoint(model, trial)
            self.accelerator.wait_for_everyone()
            best = folder / f"checkpoint-{self.state.best_global_step}"
            if best.name == name or best.is_dir():
                self.state.best_model_checkpoint = str(best)
            if self.args.should_save:
                self.state.save_to_json(str(staging / name / "trainer_state.json"))
                (staging / name / "training_args.bin").unlink(missing_ok=True)  # an unread pickle
                flush(staging / name)
                if (folder / name).exists():
                    remove_folder(folder / name)
                (staging / name).rename(folder / name)
                others = [
                    path for path in checkpoints(folder) if path.name not in (name, best.name)
                ]
                spare = (
                    (self.args.save_total_limit or len(others) + 2)
                    - 1
                    - (best.name != name and best.is_dir())
                )
                for path in others[: len(others) - max(spare, 0)]:
                    remove_folder(path)
        finally:
            self._staging = None
            if self.args.should_save:
                shutil.rmtree(staging, ignore_errors=True)
        self.accelerator.wait_for_everyone()
