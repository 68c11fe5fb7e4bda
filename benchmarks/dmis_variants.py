"""Chooses among readings of DMIS-GS-1 that the paper's text allows, by nested cross-validation.

The ten test folds are merged into five blocks. For each pair of blocks, one model trains on the
other three. That gives every block a four-fold inner cross-validation which never sees its bags.
The variant with the best inner accuracy is then trained and scored on that block's test folds.
"""

import argparse
from itertools import combinations
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from hier_select import register_pooling
from hier_select.bags.bagset import BagSet
from hier_select.bags.cross_validation import fold_masks
from hier_select.bags.fitting import build_config, fit
from hier_select.nn import Pooled, Ragged
from hier_select.nn.selection import Dmis, Normalization, gumbel_like
from hier_select.utils.processes import tune_allocator

from .bag_tables import CLASSIC, bags_of, common_options, paper_recipe

BLOCKS = 5
INNER_SETS = ("musk1", "fox", "tiger", "elephant")  # MUSK2 would cost more than these together.
VARIANTS = {
    "the recipe": {},
    "detached deviation": {"normalize": True},
    "soft forward pass": {"soft": True},
    "scorer of width 32": {"hidden": 32},
    "sigmoid in the scorer": {"activation": "sigmoid"},
    "ReLU in the scorer": {"activation": "relu"},
    "noise after the temperature": {"noise_at": "tempered"},
    "noise on log sigmoid(s)": {"noise_at": "log_sigmoid"},
    "soft, noise after the temperature": {"soft": True, "noise_at": "tempered"},
    "soft, noise on log sigmoid(s)": {"soft": True, "noise_at": "log_sigmoid"},
}


class DmisVariant(Dmis):
    """DMIS-GS-1 on the paper's schedule for the classical sets. Evaluation is always hard."""

    def __init__(
        self,
        dim: int,
        hidden: int = 100,
        activation: Literal["tanh", "sigmoid", "relu"] = "tanh",
        noise_at: Literal["normalized", "tempered", "log_sigmoid"] = "normalized",
        soft: bool = False,
        normalize: Normalization = "instance_norm",
    ) -> None:
        super().__init__(dim, 1, hidden, normalize, 5.0, 0.9, 0.1, "epoch")
        self.activation, self.noise_at, self.soft = activation, noise_at, soft

    def forward(self, values: Tensor, bags: Ragged, keys: Tensor | None = None) -> Pooled:
        hidden = self.scorer.project(values if keys is None else keys)
        scores = self.scorer.out(getattr(torch, self.activation)(hidden)).squeeze(1)
        if not self.training:
            return self.select(values, bags, scores)
        noise = gumbel_like(scores)
        if self.noise_at == "tempered":  # The draws then sharpen as the temperature falls.
            logits = self.normalized(scores, bags) / self.temperature + noise
        elif self.noise_at == "log_sigmoid":  # Equations 8, 9 and 16 as printed.
            logits = (nn.functional.logsigmoid(scores) + noise) / self.temperature
        else:
            logits = (self.normalized(scores, bags) + noise) / self.temperature
        weights = bags.softmax(logits)
        if not self.soft:
            weights = bags.share(bags.top(logits.detach(), 1)) + (weights - weights.detach())
        return Pooled(bags.weighted_sum(values, weights), weights, scores)


def outer_folds(args: argparse.Namespace, name: str, bags: BagSet) -> np.ndarray:
    """Each bag's test fold, as in the first repeat of Table 1."""
    return next(fold_masks(bags, paper_recipe(args, name, "dmis", {}).training)).argmin(0)


def correct_answers(
    args: argparse.Namespace, name: str, bags: BagSet, variant: str, masks: np.ndarray
) -> np.ndarray:
    """Trains a model for each mask, and returns [models, bags]: 1 or 0 if held out, else NaN."""
    recipe = paper_recipe(args, name, "dmis", {})
    recipe.model.pooling = {"name": "dmis_variant", **VARIANTS[variant]}
    correct = np.full(masks.shape, np.nan)
    models = fit(build_config(recipe, bags), bags, recipe.training, masks)
    for row, mask, model in zip(correct, masks, models, strict=True):
        held_out = bags.take(np.flatnonzero(~mask))
        row[~mask] = np.equal([r["label"] for r in model.predict(held_out)], held_out.labels)
    return correct


def inner_accuracy(args: argparse.Namespace, name: str, variant: str) -> np.ndarray:
    """For each block, the accuracy of a cross-validation over the other blocks."""
    bags, pairs = bags_of(args, name), list(combinations(range(BLOCKS), 2))
    blocks = outer_folds(args, name, bags) % BLOCKS
    masks = np.array([~np.isin(blocks, pair) for pair in pairs])
    correct = correct_answers(args, name, bags, variant, masks)
    return np.array(
        [
            np.nanmean(correct[[block in pair for pair in pairs]][:, blocks != block])
            for block in range(BLOCKS)
        ]
    )


def outer_accuracy(args: argparse.Namespace, name: str, chosen: list[str]) -> float:
    """The accuracy over the test folds, each with the variant that its block chose."""
    bags, correct = bags_of(args, name), []
    folds = outer_folds(args, name, bags)
    for variant in dict.fromkeys(chosen):
        numbers = [fold for fold in range(args.folds) if chosen[fold % BLOCKS] == variant]
        masks = folds != np.array(numbers)[:, None]
        correct.append(correct_answers(args, name, bags, variant, masks))
    return float(np.nanmean(np.concatenate(correct)))


def print_row(name: str, accuracies: list[float]) -> None:
    cells = [f"{100 * value:.1f}" for value in (*accuracies, np.mean(accuracies))]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def choose_variants(args: argparse.Namespace) -> list[str]:
    """Prints each variant's inner accuracy, and returns the best variant for each block."""
    by_variant = []
    for variant in VARIANTS:
        accuracies = np.array([inner_accuracy(args, name, variant) for name in INNER_SETS])
        print_row(variant, accuracies.mean(1).tolist())
        by_variant.append(accuracies.mean(0))
    chosen = [list(VARIANTS)[best] for best in np.argmax(by_variant, 0)]
    print("Chosen for each block:", chosen, flush=True)
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, parents=[common_options()])
    parser.add_argument("--test-batch-size", type=int, default=1, help="for the chosen variants")
    args = parser.parse_args()
    tune_allocator()
    register_pooling("dmis_variant")(DmisVariant)
    chosen = choose_variants(args)
    args.batch_size = args.test_batch_size
    print_row("test folds", [outer_accuracy(args, name, chosen) for name in CLASSIC])


if __name__ == "__main__":
    main()
