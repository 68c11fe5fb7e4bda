"""What review buys: accuracy against rows corrected, least sure first beside random order.

python -m benchmarks.corrections DATA [--corpora IMDB Yelp-10k]

A model starts from a few labelled rows. In each round it answers a pool of further rows, some of
those get their gold labels as if a person had reviewed them, and it is trained again.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import hier_select

from .accuracy import read

FIRST_ROWS, POOL_ROWS, TEST_ROWS = 200, 3000, 2000
ROUNDS, ROWS_A_ROUND = 4, 100


def curve(rows: pd.DataFrame, test: pd.DataFrame, least_sure: bool) -> list[float]:
    """`rows` are in random order. Returns the accuracy before each round and after the last."""
    labelled, pool = rows[:FIRST_ROWS], rows[FIRST_ROWS:]
    accuracies = []
    for _ in range(ROUNDS + 1):
        with tempfile.TemporaryDirectory() as folder:
            hier_select.train({"training": {"output_dir": folder}}, labelled)
            accuracies.append(hier_select.evaluate(folder, test)["accuracy"])
            if least_sure:
                scores = [record["score"] for record in hier_select.predict(folder, pool["text"])]
                pool = pool.iloc[np.argsort(scores, kind="stable")]
        labelled, pool = pd.concat([labelled, pool[:ROWS_A_ROUND]]), pool[ROWS_A_ROUND:]
    return accuracies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpora", nargs="+", default=["IMDB", "Yelp-10k"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    for corpus in args.corpora:
        train, test = (read(args.data, corpus, s)[["text", "label"]] for s in ("train", "test"))
        test = test.sample(min(TEST_ROWS, len(test)), random_state=0)
        draws = [train.sample(FIRST_ROWS + POOL_ROWS, random_state=seed) for seed in args.seeds]
        for order, least_sure in (("random", False), ("least sure first", True)):
            means = np.mean([curve(rows, test, least_sure) for rows in draws], axis=0)
            cells = " | ".join(f"{100 * mean:.1f}" for mean in means)
            print(f"| {corpus}, {order} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
