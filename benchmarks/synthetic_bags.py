"""The paper's synthetic task: its Figure 3, and the default settings over ten seeds."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch

from hier_select import register_pooling
from hier_select.bags.bagset import BagSet
from hier_select.bags.fitting import build_config, fit
from hier_select.bags.recipe import BagRecipe
from hier_select.bags.validation import bag_metrics
from hier_select.nn import Pooled, Pooling, Ragged
from hier_select.recipe import read_sections

PAPER_RECIPE = Path(__file__).parent.parent / "recipes" / "bags" / "synthetic.yaml"


def synthetic(count: int, seed: int) -> BagSet:
    """Bags of ten points around (2, 1). In every second bag, one is around (1, 2) instead."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 2
    keys = np.zeros((count, 10), dtype=bool)
    keys[np.arange(count), rng.integers(10, size=count)] = labels
    points = np.where(keys[..., None], (1.0, 2.0), (2.0, 1.0)) + rng.normal(
        0, 0.1**0.5, (count, 10, 2)
    )
    return BagSet.of(points, labels, instance_labels=keys)


def evaluate(model: torch.nn.Module, bags: BagSet) -> dict[str, float]:
    logits, _, scores = zip(*model.outputs(bags), strict=True)
    weights = torch.tensor(np.stack(scores)).softmax(1)[np.stack(bags.keys)]
    return {
        **bag_metrics(model.config.labels, bags, np.stack(logits), scores),
        "key_weight": weights.mean().item(),
    }


def with_defaults(seed: int) -> dict[str, float]:
    train, recipe = synthetic(10_000, 2 * seed), BagRecipe.parse({"training": {"seed": seed}})
    return evaluate(
        fit(build_config(recipe, train), train, recipe.training)[0], synthetic(2000, 2 * seed + 1)
    )


class Oracle(Pooling):
    """MI-Mu: the first instance has weight mu, and the other nine share the rest."""

    def __init__(self, dim: int, mu: float = 1.0) -> None:
        super().__init__(dim)
        self.mu = mu

    def forward(
        self, values: torch.Tensor, bags: Ragged, keys: torch.Tensor | None = None
    ) -> Pooled:
        weights = torch.where(bags.position == 0, self.mu, (1 - self.mu) / 9)
        return Pooled(bags.weighted_sum(values, weights), weights, weights.clamp(min=1e-9).log())


def key_first(bags: BagSet) -> BagSet:
    """Moves each bag's key instance to the front, where `Oracle` expects it."""
    orders = [np.argsort(~key, kind="stable") for key in bags.keys]
    moved = [
        [values[order] for values, order in zip(part, orders, strict=True)]
        for part in (bags.instances, bags.keys)
    ]
    return BagSet(bags.ids, moved[0], bags.labels, moved[1])


def learning_curve(flags: dict, seed: int) -> tuple[list[float], dict[str, float]]:
    """Returns the test accuracy at every 15th step, and the final metrics."""
    train, test = key_first(synthetic(10_000, 2 * seed)), key_first(synthetic(2000, 2 * seed + 1))
    recipe, points = (
        BagRecipe.parse(read_sections(PAPER_RECIPE, {**flags, "training.seed": seed})),
        [],
    )
    batch = test.batch(range(len(test)), torch.device("cpu"))

    @torch.no_grad()
    def watch(step: int, models: list) -> None:
        if step % 15 == 0:
            points.append(np.mean(models[0].eval()(*batch).logits.argmax(1).numpy() == test.labels))

    (model,) = fit(build_config(recipe, train), train, recipe.training, watch=watch)
    return points, evaluate(model, test)


def figure(path: Path, seeds: int) -> None:
    from .plots import figure_of

    register_pooling("oracle")(Oracle)
    rows = {
        f"MI-Mu{mu}": {"model.pooling": {"name": "oracle", "mu": mu}}
        for mu in (1.0, 0.7, 0.5, 0.3, 0.1)
    }
    rows |= {"MI-Soft": {"model.pooling": {"name": "attention", "hidden": 32}}, "DMIS-GS": {}}
    with figure_of(path, 2) as (left, right):
        for name, flags in rows.items():
            runs = [learning_curve(flags, seed) for seed in range(1 if "Mu" in name else seeds)]
            finals = {
                key: [round(run[1][key], 3) for run in runs] for key in ("accuracy", "key_weight")
            }
            print(json.dumps({"model": name, **finals}), flush=True)
            points = np.median([run[0] for run in runs], axis=0)
            left.plot(15 * np.arange(len(points)), points, ":" if "Mu" in name else "-", label=name)
            if "Mu" not in name:
                right.scatter(
                    [name] * seeds,
                    finals["key_weight"],
                    color="C0",
                    label="ours, one point per seed" if flags else None,
                )
        right.scatter(
            ["MI-Soft", "DMIS-GS"], [0.68, 0.92], color="C3", marker="x", label="the paper's"
        )
        left.set(xlabel="step", ylabel="test accuracy")
        right.set(ylabel="mean weight of the key instance", ylim=(0, 1.05), xlim=(-0.5, 1.5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["defaults", "figure"])
    parser.add_argument("--plot", type=Path, default=Path("docs/images/synthetic.png"))
    args = parser.parse_args()
    if args.experiment == "figure":
        figure(args.plot, seeds=5)
        return
    for seed in range(10):
        print(json.dumps({"seed": seed, **with_defaults(seed)}), flush=True)


if __name__ == "__main__":
    main()
