"""The training loop. All models get the same batches, and each masks out its held-out bags."""

import copy
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from torch import Tensor, distributed
from tqdm.auto import tqdm

from ..nn.selection import set_progress
from ..utils.errors import InputError
from ..utils.processes import on_main_rank, world_size
from .bagset import as_batch
from .checkpoints import Checkpoint
from .modeling import BagModel
from .stack import MiNetSgd, Stack, TorchOptimizer
from .steps import Step, Steps
from .validation import BestEpoch, validation_loss


@dataclass
class Ranks:
    """The processes of a launcher such as torchrun. Without one, there is a single rank."""

    device: torch.device
    number: int = 0
    count: int = 1

    @classmethod
    def join(cls, use_cpu: bool) -> "Ranks":
        cuda = torch.cuda.is_available() and not use_cpu
        if world_size() == 1:
            return cls(torch.device("cuda" if cuda else "cpu"))
        state = PartialState(cpu=not cuda)
        device = state.device if cuda else torch.device("cpu")
        return cls(device, state.process_index, state.num_processes)

    def sum_gradients(self, parameters: Sequence[Tensor], loss: Tensor) -> Tensor:
        """Gives every rank the sum of all ranks' gradients, and returns that of their losses."""
        if self.count == 1:
            return loss
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        flat = torch.cat([tensor.flatten() for tensor in (*gradients, loss.detach())])
        distributed.all_reduce(flat)
        summed = flat[:-1].split([parameter.numel() for parameter in parameters])
        for parameter, gradient in zip(parameters, summed, strict=True):
            parameter.grad = gradient.view_as(parameter)
        return flat[-1]


logger = logging.getLogger(__name__)

StepCallback = Callable[[int, Sequence[BagModel]], None]


@dataclass
class Run:
    """The objects that all training loops of one run share."""

    steps: Steps
    ranks: Ranks
    checkpoint: Checkpoint | None = None
    watch: StepCallback | None = None


class Loop:
    """Trains `models`. `masks` and `validation` [models, bags] select each model's bags."""

    def __init__(
        self, run: Run, models: Sequence[BagModel], masks: np.ndarray, validation: np.ndarray
    ) -> None:
        self.run, self.models, self.masks = run, models, masks
        self.bags, self.settings, self.device = run.steps.bags, run.steps.settings, run.ranks.device
        config = models[0].config
        targets = config.labels.encode(self.bags.labels, self.bags.ids)
        self.targets = torch.from_numpy(targets).to(self.device)
        self.class_weights = None
        if config.class_weights is not None:
            weights = [config.labels.class_weights(config.class_weights, targets[m]) for m in masks]
            self.class_weights = torch.tensor(weights, device=self.device)
        as_mi_net = self.settings.optim == "mi_net_sgd"
        # The other optimizers keep the row-major layout, so that their recipes keep their results.
        self.stack = Stack(models, self.class_weights, column_major=as_mi_net)
        self.optimizer = (MiNetSgd if as_mi_net else TorchOptimizer)(self.stack, self.settings)
        self.held_out = [self.bags.take(np.flatnonzero(mask)) for mask in validation if mask.any()]
        self.best = [BestEpoch() for _ in models]
        self.epoch = self.step = 0  # completed so far

    def train(self, epochs: int | None) -> None:
        plan = self.run.steps.plan(epochs, np.flatnonzero(self.masks.any(0)))
        total, checkpoint = sum(map(len, plan)), self.run.checkpoint
        if checkpoint and (state := checkpoint.next_loop()):
            self._restore(state)
        # Cross-validation (no checkpoint) has its own bar. None hides the bar without a terminal.
        hidden = self.settings.disable_tqdm or not checkpoint or self.run.ranks.number > 0 or None
        with tqdm(desc="Steps", total=total, initial=self.step, disable=hidden) as bar:
            while self.epoch < len(plan) and not all(best.stopped for best in self.best):
                for step in plan[self.epoch]:
                    self._take_step(step, total)
                    bar.update()
                self._validate()
                self.epoch += 1
                if checkpoint:
                    on_main_rank(lambda: checkpoint.save(self._state()))
        self._finish()

    def _take_step(self, step: Step, total: int) -> None:
        settings, ranks = self.settings, self.run.ranks
        set_progress(self.stack.template.train(), self.epoch, self.step, total)
        if ranks.count > 1:  # Reseeding gives each rank its own noise, with no state to save.
            seeds = np.random.SeedSequence([settings.seed, self.step, ranks.number])
            torch.manual_seed(int(seeds.generate_state(1)[0]))
        counts = self.masks[:, np.concatenate(step)].sum(1)  # each model's bags, over all ranks
        self.stack.clear_gradients(set_to_none=bool(counts.any()))
        if counts.any():
            loss = self._backward(step[ranks.number], counts)
            if not ranks.sum_gradients(list(self.stack.parameters.values()), loss).isfinite():
                raise InputError(
                    f"Training diverged at step {self.step}. Lower training.learning_rate."
                )
            if settings.max_grad_norm:
                self.stack.clip_gradients(settings.max_grad_norm)
        factor = 1 - self.step / total if settings.lr_scheduler_type == "linear" else 1
        self.optimizer.step(settings.learning_rate * factor, has_bags=counts > 0)
        if self.run.watch:
            self.run.watch(self.step, self.models)
        self.step += 1

    def _backward(self, rows: np.ndarray, counts: np.ndarray) -> Tensor:
        """Backpropagates this rank's part of the sum of the models' mean losses."""
        rows = rows[self.masks[:, rows].any(0)]
        if not len(rows):
            return torch.zeros((), device=self.device)
        batch = as_batch(self.run.steps.read(rows, self.step), self.device)
        losses = self.stack.losses(*batch, self.targets[rows])
        masked = losses.where(torch.from_numpy(self.masks[:, rows]).to(self.device), 0)
        loss = (masked.sum(1) / torch.from_numpy(counts.clip(1)).to(self.device)).sum()
        loss.backward()
        return loss

    def _validation_losses(self) -> list[float]:
        weights = [None] * len(self.models) if self.class_weights is None else self.class_weights
        each = zip(self.models, self.held_out, weights, strict=True)
        return [validation_loss(*one) for one in each]

    def _validate(self) -> None:
        if self.held_out:
            losses = on_main_rank(self._validation_losses)
            for best, model, loss in zip(self.best, self.models, losses, strict=True):
                best.update(model, self.epoch, loss, self.settings.early_stopping_patience)

    def _finish(self) -> None:
        self.stack.unstack(self.models)
        for model, best in zip(self.models, self.best, strict=True):
            if best.weights is not None:
                model.load_state_dict(best.weights)
                if self.run.checkpoint:
                    logger.info("Kept epoch %d of the %d trained.", best.epoch + 1, self.epoch)
            set_progress(model.eval(), self.epoch - 1, self.step - 1, self.step - 1)
            if not all(parameter.isfinite().all() for parameter in model.parameters()):
                raise InputError(
                    "Training diverged at its last step. Lower training.learning_rate."
                )

    def _state(self) -> dict[str, Any]:
        state = {
            "done": (self.epoch, self.step),
            "models": [model.state_dict() for model in self.models],
            "optimizer": self.optimizer.state_dict(),
            "best": [vars(best) for best in self.best],
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state() if self.device.type == "cuda" else None,
        }
        return copy.deepcopy(state)  # The checkpoint keeps it while the models change.

    def _restore(self, state: dict[str, Any]) -> None:
        self.epoch, self.step = state["done"]
        for model, weights in zip(self.models, state["models"], strict=True):
            model.load_state_dict(weights)
        self.optimizer.load_state_dict(state["optimizer"])
        self.best = [BestEpoch(**best) for best in state["best"]]
        torch.set_rng_state(state["random"])
        if self.device.type == "cuda" and state["cuda_random"] is not None:
            torch.cuda.set_rng_state(state["cuda_random"])
