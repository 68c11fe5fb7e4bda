"""What each fixed setting of the n-gram model contributes: python -m benchmarks.ablation DATA

Each row of the tables changes one setting. Only training splits are read: a fifth of the rows is
held out at a time, and the model is trained on the others.
"""

import argparse
import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from hier_select.data.folds import assign_folds
from hier_select.evaluation.report import HeldOut
from hier_select.linear import search
from hier_select.linear.weightings import MIXED, PHRASES, WORDS
from hier_select.recipe import Recipe, read_sections
from hier_select.training.specs import choose_spec, fit
from hier_select.training.train import splits_of

SEED = 42
# Each corpus, and how many of its five folds are held out.
CLASSIFICATION = {"ag_news": 2, "bbc_news": 2, "banking77": 1, "ledgar_1k": 2, "nlbse_issues": 2}
# These change only the choice among the fitted models, so the fits are reused.
CHOICES = {
    "The default": {},
    "Without `mixed`": {"linear.weightings.ONE_ANSWER": (WORDS, PHRASES)},
    "Without `words`": {"linear.weightings.ONE_ANSWER": (MIXED, PHRASES)},
    "Without `phrases`": {"linear.weightings.ONE_ANSWER": (MIXED, WORDS)},
    "No prior on the labels' shifts": {"linear.calibration._SHIFT_DEVIATION": 10},
}
FITS = {
    "Punctuation in `words`": {
        "linear.weightings.ONE_ANSWER": (MIXED, replace(WORDS, punctuation_scale=1), PHRASES)
    },
    "Count smoothing of 1": {"linear.fit.COUNT_SMOOTHING": 1},
    "The smallest ε": {"linear.fit.EPSILON_QUANTILE": 0},
    "Folds that separate neighbours": {"data.folds.RUNS_PER_STRATUM": 10**6},
}
MARKED = {"rationale_column": "label_rationales"}
QUESTIONS = {"query_column": "query", "max_train_samples": 600}
NO_POSITIONS = {"runtime.question_pairs._position_weights": lambda place: (0 * place,) * 3}
# Each case has its corpus, its number of held-out folds, its `data` keys and its change.
EVIDENCE = {
    "No hint from the label's name": ("unfair_tos", 3, {}, {"linear.label_names.HINT_STRENGTH": 0}),
    "No position features": ("evidence_inference", 1, QUESTIONS, NO_POSITIONS),
}


def folds_of(data: Path, corpus: str, count: int) -> Iterator[dict[str, pd.DataFrame]]:
    frame = pd.read_parquet(data / corpus / "train.parquet")
    groups = frame.get("doc_id", frame["text"])
    folds = assign_folds(frame["label"].astype(str), groups, 5, SEED)
    for fold in range(count):
        yield {"train": frame[folds != fold], "test": frame[folds == fold]}


def held_out(rows: dict[str, pd.DataFrame], changes: dict, **data: object) -> HeldOut:
    sections = {"data": data, "model": {"encoder": "ngrams"}, "training": {"seed": SEED}}
    recipe = Recipe.parse(read_sections(sections))
    with ExitStack() as stack:
        for name, value in changes.items():
            stack.enter_context(patch(f"hier_select.{name}", value))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        splits = splits_of(recipe, rows, SEED, scratch)
        if "label_rationales" in rows["test"]:  # Held-out evidence is read even if none trains.
            marked = Recipe.parse(read_sections({**sections, "data": MARKED}))
            (scratch / "marked").mkdir()
            splits.held_out = splits_of(marked, rows, SEED, scratch / "marked").held_out
        return fit(choose_spec(recipe), splits).held_out["test"]


def reusing_fits() -> dict:
    """A change that makes `fit_weights` remember its results, for one set of training rows."""
    fit_weights, results = search.fit_weights, {}

    def remembering(problem, weighting, corpus, targets, *options):
        key = (weighting, corpus.lengths.tobytes(), targets.tobytes())
        if key not in results:
            results[key] = list(fit_weights(problem, weighting, corpus, targets, *options))
        return results[key]

    return {"linear.search.fit_weights": remembering}


def accuracy_and_loss(result: HeldOut) -> tuple[float, float]:
    seen = result.targets >= 0
    losses = -log_softmax(result.logits, axis=1)[seen, result.targets[seen]]
    return 100 * np.mean(result.logits.argmax(1) == result.targets), losses.mean()


def classification(data: Path) -> None:
    table = {name: [] for name in CHOICES | FITS}
    for corpus, count in CLASSIFICATION.items():
        by_fold = {name: [] for name in table}
        for rows in folds_of(data, corpus, count):
            reuse = reusing_fits()
            for name, changes in (CHOICES | FITS).items():
                result = held_out(rows, changes | (reuse if name in CHOICES else {}))
                by_fold[name].append(accuracy_and_loss(result))
        for name in table:
            table[name].append(np.mean(by_fold[name], axis=0))
    print("| Change | " + " | ".join(CLASSIFICATION) + " | Mean | Log loss |")
    for name, cells in table.items():
        accuracy, loss = np.mean(cells, axis=0)
        accuracies = " | ".join(f"{cell[0]:.1f}" for cell in cells)
        print(f"| {name} | {accuracies} | {accuracy:.2f} | {loss:.3f} |", flush=True)


def evidence(data: Path) -> None:
    print("| Change | Corpus | Top sentence is gold, with the default | With the change |")
    for name, (corpus, count, keys, changes) in EVIDENCE.items():
        precisions = [
            [held_out(rows, own, **keys).evidence_precision for own in ({}, changes)]
            for rows in folds_of(data, corpus, count)
        ]
        default, changed = np.mean(precisions, axis=0)
        print(f"| {name} | {corpus} | {default:.3f} | {changed:.3f} |", flush=True)


def main() -> None:
    experiments = {f.__name__: f for f in (classification, evidence)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=experiments, default=list(experiments))
    args = parser.parse_args()
    logging.getLogger("hier_select").setLevel(logging.ERROR)
    for name in args.only:
        experiments[name](args.data)


if __name__ == "__main__":
    main()
