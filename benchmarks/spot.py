"""Sentence polarity against SPOT's labels: negative, neutral or positive.

Macro F1 needs two cuts on the polarity. They are chosen on nine tenths of SPOT's reviews and
applied to the rest, in turn, so no sentence helps to choose its own.
"""

import argparse
import json
from itertools import combinations
from pathlib import Path

import numpy as np
from datasets import Dataset
from scipy.stats import spearmanr
from transformers import pipeline

import hier_select  # noqa: F401  (registers the pipeline)


def macro_f1(guess: np.ndarray, gold: np.ndarray) -> float:
    return float(
        np.mean(
            [
                2 * ((guess == c) & (gold == c)).sum() / ((guess == c).sum() + (gold == c).sum())
                for c in range(3)
            ]
        )
    )


def scored(model: str, rows: Dataset) -> dict[str, float]:
    records = pipeline("rationale-classification", model=model)(
        rows["sentences"], all_sentences=True
    )
    found = [
        (entry["polarity"], labels[entry["index"]] + 1, number % 10)
        for number, (record, labels) in enumerate(
            zip(records, rows["sentence_labels"], strict=True)
        )
        for entry in record["rationale"]
    ]
    polarity, gold, folds = np.array(found).T
    guess = np.zeros(len(gold))
    for fold in range(10):
        known = folds != fold
        pairs = combinations(np.quantile(polarity[known], np.linspace(0.05, 0.95, 19)), 2)
        cuts = max(
            pairs, key=lambda cuts: macro_f1(np.digitize(polarity[known], cuts), gold[known])
        )
        guess[~known] = np.digitize(polarity[~known], cuts)
    return {"macro_f1": macro_f1(guess, gold), "spearman": spearmanr(polarity, gold).statistic}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spot", type=Path, help="Parquet files with sentences and sentence_labels")
    parser.add_argument("models", nargs="+")
    args = parser.parse_args()
    for file in sorted(args.spot.glob("*.parquet")):
        for model in args.models:
            print(
                json.dumps(
                    {
                        "data": file.stem,
                        "model": model,
                        **scored(model, Dataset.from_parquet(str(file))),
                    }
                )
            )


if __name__ == "__main__":
    main()
