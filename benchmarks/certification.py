"""How often a certified threshold misses its target: python -m benchmarks.certification DATA

The default model trains once on each corpus. Each draw takes a sample of the test rows with
replacement and chooses a threshold from it. The whole test split then gives the true accuracy.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import hier_select
from hier_select.evaluation.certification import Outcomes, certify
from hier_select.runtime.decisions import as_list

from .accuracy import SEED, read

DRAWS, TRAINING_ROWS = 500, 3000
# Each corpus, its target, and the sizes of the samples.
CASES = {"IMDB": (0.95, [300, 1500]), "AG-News": (0.95, [1500]), "Hallmarks": (0.8, [1500])}


def outcomes_on_test(data: Path, corpus: str) -> Outcomes:
    train, test = (read(data, corpus, split)[["text", "label"]] for split in ("train", "test"))
    train = train.sample(min(len(train), TRAINING_ROWS), random_state=SEED)
    with tempfile.TemporaryDirectory() as folder:
        hier_select.train({"training": {"output_dir": folder, "seed": SEED}}, train)
        records = hier_select.predict(folder, test)
    given = [set(map(str, as_list(record["label"]))) for record in records]
    wrong = [own - set(as_list(true)) for own, true in zip(given, test["label"], strict=True)]
    columns = ([record["score"] for record in records], map(len, given), map(len, wrong))
    most_labels = len(records[0]["probabilities"]) if isinstance(records[0]["label"], list) else 1
    scores, given, wrong = (np.array(list(column)) for column in columns)
    return Outcomes(scores, given, wrong, most_labels)


def certified(sample: Outcomes, target: float) -> float | None:
    return certify(sample, target).min_score


def certified_at_every_look(sample: Outcomes, target: float) -> float | None:
    return certify(sample, target, every_look=True).min_score


def read_off_the_curve(sample: Outcomes, target: float) -> float | None:
    """The loosest threshold at which the sample itself reaches the target."""
    order = np.argsort(-sample.scores)
    errors = sample.wrong[order].cumsum() / sample.given[order].cumsum().clip(1)
    reached = sample.scores[order][errors <= 1 - target]
    return reached[-1] if len(reached) else None


def summary(outcomes: Outcomes, thresholds: list[float | None], target: float) -> str:
    """The mean share of rows answered, and the share of the draws that missed the target."""
    answered = np.array([outcomes.scores >= (np.inf if t is None else t) for t in thresholds])
    missed = answered @ outcomes.wrong > (1 - target) * (answered @ outcomes.given)
    return f"{answered.mean():.0%} | {missed.mean():.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    args, rng = parser.parse_args(), np.random.default_rng(SEED)
    print("| Corpus | Target | Rows | Answered, missed: certified | at every look | by the curve |")
    for corpus, (target, sizes) in CASES.items():
        outcomes = outcomes_on_test(args.data, corpus)
        for size in sizes:
            draws = rng.integers(len(outcomes.scores), size=(DRAWS, size))
            samples = [outcomes.take(rows) for rows in draws]
            cells = [
                summary(outcomes, [choose(sample, target) for sample in samples], target)
                for choose in (certified, certified_at_every_look, read_off_the_curve)
            ]
            print(f"| {corpus} | {target:.0%} | {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
