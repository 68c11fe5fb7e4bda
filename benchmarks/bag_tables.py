"""The paper's Tables 1 to 3 and Figures 4 and 5, as Markdown rows and plots."""

import argparse
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler

from hier_select.bags import cross_validation as validation
from hier_select.bags.bagset import BagSet
from hier_select.bags.fitting import build_config, fit
from hier_select.bags.reading import CATALOG, read_bags
from hier_select.bags.recipe import BagDataSettings, BagRecipe, BagTrainingSettings
from hier_select.bags.validation import key_precision
from hier_select.nn import Ragged
from hier_select.nn.ragged import ceil_div
from hier_select.nn.selection import instance_norm
from hier_select.recipe import read_sections
from hier_select.utils.processes import tune_allocator

from .key_instances import DETECTORS
from .shallow_bags import BASELINES

RECIPES = Path(__file__).parent.parent / "recipes" / "bags"
# MI-Net's learning rate and L2 penalty for each classical set.
CLASSIC = {
    "musk1": (5e-4, 0.005),
    "musk2": (5e-4, 0.03),
    "fox": (1e-4, 0.01),
    "tiger": (5e-4, 0.005),
    "elephant": (1e-4, 0.005),
}
NEWSGROUPS = [name for name in CATALOG if name not in CLASSIC]
NETWORKS = {
    **{f"DMIS-GS-{k}": ("dmis", {"model.pooling.k": k}) for k in (1, 2, 3)},
    "MI-Soft": ("mi_soft", {}),
    "MI-Max": ("mi_max", {}),
    "MI-Mean": ("mi_mean", {}),
    "MI-Net-DS": ("ds", {}),
    "MI-Net-RC": ("rc", {}),
    "MI-LSE": ("mi_lse", {}),
    "Instance-level": ("instance", {}),
    "BSN": ("bsn", {}),
}
SCHEDULES = [
    (5, 0.9, 0.1),
    (1, 0.9, 0.1),
    (10, 0.9, 0.1),
    (5, 0.5, 0.1),
    (5, 0.95, 0.1),
    (5, 0.9, 0.5),
    (5, 0.9, 0.01),
]


def bags_of(args: argparse.Namespace, name: str) -> BagSet:
    path = next(args.data.rglob(f"{name}.mat")) if args.data else name
    return read_bags(BagDataSettings(path=str(path)), labelled=True)


def our_recipe(args: argparse.Namespace, file: str, flags: dict | None = None) -> BagRecipe:
    folds = {
        "training.seed": args.seed,
        "training.folds": args.folds,
        "training.repeats": args.repeats,
        "training.disable_tqdm": True,
    }
    return BagRecipe.parse(read_sections(RECIPES / f"{file}.yaml", {**folds, **(flags or {})}))


def paper_recipe(args: argparse.Namespace, name: str, file: str, flags: dict) -> BagRecipe:
    """A recipe of recipes/bags/paper/, with MI-Net's learning rate and penalty for this set.

    The learning rate is multiplied by the batch size, so that an epoch moves the weights as far.
    """
    rate, penalty = CLASSIC.get(name, (1e-3, 0.001))
    scaled = {
        "model.scaling": "standard" if name in CLASSIC else "none",
        "training.per_device_train_batch_size": args.batch_size,
        "training.learning_rate": rate * args.batch_size,
        "training.weight_decay": 2 * penalty,
        # Clipping keeps training stable at the larger learning rate.
        "training.max_grad_norm": 5.0 if args.batch_size > 1 else None,
    }
    return our_recipe(args, f"paper/{file}", scaled | flags)


def splits(args: argparse.Namespace, bags: BagSet) -> Iterable[np.ndarray]:
    settings = BagTrainingSettings(seed=args.seed, folds=args.folds, repeats=args.repeats)
    return validation.fold_masks(bags, settings)


def shallow(args: argparse.Namespace, method: str, bags: BagSet) -> dict[str, float]:
    labels, correct, precisions = np.array(bags.labels), [], []
    for masks in splits(args, bags):
        predicted, scores = np.zeros(len(bags)), {}
        for mask in masks:
            train, test = (bags.take(np.flatnonzero(part)).instances for part in (mask, ~mask))
            if not bags.keys:  # The newsgroups' TF-IDF features stay unscaled.
                scaler = StandardScaler().fit(np.concatenate(train))
                train, test = (
                    [(bag - scaler.mean_.astype("f")) / scaler.scale_.astype("f") for bag in part]
                    for part in (train, test)
                )
            predicted[~mask], found = BASELINES[method](train, labels[mask], test)
            scores.update(zip(np.flatnonzero(~mask), found or [], strict=False))
        correct.append(predicted == labels)
        if bags.keys:
            precisions.append(key_precision(bags, [scores[i] for i in range(len(bags))]))
    result = {
        "accuracy": np.mean(correct),
        "accuracy_se": validation.standard_error(np.array(correct), masks),
    }
    return result | ({"key_instance_precision": np.mean(precisions)} if precisions else {})


def detect(args: argparse.Namespace, method: str, bags: BagSet) -> dict[str, float]:
    labels, precisions = np.array(bags.labels), []
    for masks in splits(args, bags):
        scores = {}
        for mask in masks:
            train, test = (bags.take(np.flatnonzero(part)).instances for part in (mask, ~mask))
            found = DETECTORS[method](train, labels[mask], test)
            scores.update(zip(np.flatnonzero(~mask), found, strict=True))
        precisions.append(key_precision(bags, [scores[i] for i in range(len(bags))]))
    return {"key_instance_precision": np.mean(precisions)}


def print_row(name: str, results: Iterable[dict[str, float]]) -> None:
    start = time.process_time()  # `results` is computed as it is read.
    means, errors = (
        100 * np.array([(found["accuracy"], found["accuracy_se"]) for found in results]).T
    )
    overall = np.linalg.norm(errors) / len(errors)
    cells = [f"{mean:.1f} ± {error:.1f}" for mean, error in zip(means, errors, strict=True)]
    print(
        f"| {name} | {' | '.join(cells)} | {means.mean():.1f} ± {overall:.1f} | "
        f"{time.process_time() - start:.0f} s |",
        flush=True,
    )


def table1(args: argparse.Namespace) -> None:
    sets = {name: bags_of(args, name) for name in args.sets}
    for row in args.only or ["best", "best_faithful", "classic", *NETWORKS, *BASELINES]:
        if row in BASELINES:
            print_row(row, (shallow(args, row, bags) for bags in sets.values()))
            continue
        recipes = {
            name: paper_recipe(args, name, *NETWORKS[row])
            if row in NETWORKS
            else our_recipe(args, row)
            for name in sets
        }
        print_row(row, (validation.cross_validate(recipes[name], sets[name]) for name in sets))


def table2(args: argparse.Namespace) -> None:
    sets = {name: bags_of(args, name) for name in ("fox", "tiger", "elephant")}
    for normalize in ("instance_norm", False):
        for schedule in SCHEDULES:
            options = zip(
                ("normalize", "temperature", "decay", "min_temperature"),
                (normalize, *schedule),
                strict=True,
            )
            flags = {f"model.pooling.{key}": value for key, value in options}
            results = (
                validation.cross_validate(paper_recipe(args, name, "dmis", flags), sets[name])
                for name in sets
            )
            print_row(f"{schedule}, {'normalised' if normalize else 'raw'}", results)


def table3(args: argparse.Namespace) -> None:
    columns = {
        "newsgroups": lambda bags: validation.cross_validate(our_recipe(args, "newsgroups"), bags),
        "DMIS-GS-1": lambda bags: validation.cross_validate(
            paper_recipe(args, "newsgroups", "dmis", {}), bags
        ),
        "mi-SVM": lambda bags: shallow(args, "mi-SVM", bags),
        **{name: partial(detect, args, name) for name in DETECTORS},
        "sum": lambda bags: {
            "key_instance_precision": key_precision(bags, [m.sum(1) for m in bags.instances])
        },
    }
    for column in args.only or columns:
        results = [columns[column](bags_of(args, name)) for name in NEWSGROUPS]
        found = [result["key_instance_precision"] for result in results]
        summary = f"mean {np.mean(found):.3f} ± {np.std(found, ddof=1) / len(found) ** 0.5:.3f}"
        cells = " | ".join(f"{value:.2f}" for value in found)
        accuracy = np.mean([result.get("accuracy", np.nan) for result in results])
        print(
            f"| {column} | {cells} | {summary} | accuracy {accuracy:.3f} |",
            flush=True,
        )


def _train_first_fold(
    args: argparse.Namespace, name: str, file: str, flags: dict
) -> tuple[list[float], torch.Tensor, Ragged]:
    """Trains the first fold. Returns the held-out entropy by epoch, and the final scores."""
    bags, recipe, entropies = bags_of(args, name), paper_recipe(args, name, file, flags), []
    mask = next(validation.fold_masks(bags, recipe.training))[:1]
    held_out, all_bags = (
        bags.batch(rows, torch.device("cpu"))
        for rows in (np.flatnonzero(~mask[0]), range(len(bags)))
    )

    @torch.no_grad()
    def watch(step: int, models: list) -> None:
        if (step + 1) % ceil_div(len(bags), args.batch_size):
            return
        weights = Ragged(held_out[1]).softmax(models[0].eval()(*held_out).scores)
        entropies.append(torch.special.entr(weights).sum().item() / len(held_out[1]))

    (model,) = fit(build_config(recipe, bags), bags, recipe.training, mask, watch=watch)
    return entropies, model(*all_bags).scores.detach(), Ragged(all_bags[1])


def _epoch_accuracies(args: argparse.Namespace, name: str) -> tuple[np.ndarray, np.ndarray]:
    """DMIS-GS-1's right answers [epochs, folds] on the test folds, and those folds' sizes."""
    bags, recipe = bags_of(args, name), paper_recipe(args, name, *NETWORKS["DMIS-GS-1"])
    config, masks = build_config(recipe, bags), next(iter(splits(args, bags)))
    targets, right = config.labels.encode(bags.labels, bags.ids), []

    def watch(step: int, models: list) -> None:
        if (step + 1) % ceil_div(len(bags), args.batch_size) == 0:
            logits = validation.held_out([model.eval() for model in models], bags, masks)[0]
            right.append((~masks & config.labels.is_right(logits, targets)).sum(1))

    settings = recipe.training.model_copy(update={"seed": args.seed * 1000})  # as in Table 1
    fit(config, bags, settings, masks, watch=watch)
    return np.array(right), (~masks).sum(1)


def epochs(args: argparse.Namespace) -> None:
    """What choosing the epoch on the test folds would give. Those figures are too high."""
    rows: dict[str, list[float]] = {"Last epoch": [], "Each set's best": [], "Each fold's best": []}
    for name in args.sets:
        right, sizes = _epoch_accuracies(args, name)
        totals = (right[-1].sum(), right.sum(1).max(), right.max(0).sum())
        for row, total in zip(rows.values(), totals, strict=True):
            row.append(100 * total / sizes.sum())
    for title, row in rows.items():
        print(f"| {title} |", *(f"{value:.1f} |" for value in (*row, np.mean(row))))


def figure4(args: argparse.Namespace) -> None:
    from .plots import figure_of

    with figure_of(args.plots / "entropy.png", 2) as panels:
        for panel, name in zip(panels, ("musk1", "elephant"), strict=True):
            for row in ("MI-Soft", "DMIS-GS-1"):
                entropies = _train_first_fold(args, name, *NETWORKS[row])[0]
                panel.plot(
                    np.arange(1, len(entropies) + 1),
                    entropies,
                    "-" if "GS" in row else "--",
                    label=row,
                )
            panel.set(title=name.upper(), xlabel="epoch", ylabel="held-out weight entropy (nats)")


def figure5(args: argparse.Namespace) -> None:
    from .plots import figure_of

    with figure_of(args.plots / "scores.png", 2) as panels:
        for name in ("fox", "tiger", "elephant"):
            for panel, normalize in zip(panels, (False, "instance_norm"), strict=True):
                flags = {"model.pooling.normalize": normalize}
                _, scores, bags = _train_first_fold(args, name, "dmis", flags)
                panel.hist(
                    instance_norm(scores, bags) if normalize else scores,
                    40,
                    density=True,
                    log=not normalize,
                    histtype="step",
                    label=name.upper(),
                )
                panel.set(
                    title="with normalisation" if normalize else "without normalisation",
                    xlabel="instance score",
                    ylabel="density",
                )


def common_options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument(
        "--data", type=Path, help="a folder that holds the .mat files (default: download)"
    )
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument(
        "--batch-size", type=int, default=32, help="for the papers' recipes; the papers use 1"
    )
    return parser


def main() -> None:
    experiments = {f.__name__: f for f in (table1, table2, table3, epochs, figure4, figure5)}
    parser = argparse.ArgumentParser(description=__doc__, parents=[common_options()])
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--only", nargs="+", help="rows of table1, or columns of table3")
    parser.add_argument("--sets", nargs="+", default=list(CLASSIC), help="columns of table1")
    parser.add_argument("--plots", type=Path, default=Path("docs/images"))
    args = parser.parse_args()
    tune_allocator()
    experiments[args.experiment](args)


if __name__ == "__main__":
    main()
