"""What a reviewer waits for, as a project grows: python -m benchmarks.review_size AG_NEWS

The texts are pairs of news items of one topic. The model is of words alone, has learnt from 200
decisions, and has read every row. Times are CPU time in one process, without the browser.
"""

import argparse
import logging
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from .review_order import decide, simulated_project

NEXT_CARDS = {"view": {"show": "open", "sort": "suggested"}, "size": 4}
TABLE = {"view": {"layout": "table", "label": "0", "sort": "unsure"}, "size": 50}


def seconds(work: Callable[[], object], rounds: int = 1) -> str:
    began = time.process_time()
    for _ in range(rounds):
        work()
    return f"{(time.process_time() - began) / rounds:.3f}"


def measure(news: pd.DataFrame, size: int) -> None:
    names, began = sorted(set(news["label"])), time.process_time()
    rows = news.sample(size, replace=True, random_state=0).reset_index(drop=True)
    rows["text"] += " " + rows.groupby("label")["text"].shift(fill_value="")
    labels, places = np.searchsorted(names, rows["label"]), iter(range(size))
    with simulated_project(rows, names, 0, {"model.sentence_embeddings": "none"}) as api:
        times = [f"{time.process_time() - began:.1f}"]

        def answer() -> None:
            decide(api, place := next(places), {"label": [int(labels[place])]})

        deciding = seconds(answer, 200)
        refitting = seconds(api.learner.refit)
        while api.learner.step():
            pass
        times += [deciding, seconds(lambda: api.rows(NEXT_CARDS), 10)]
        times += [seconds(lambda: api.rows(TABLE), 10), refitting]
        times += [seconds(lambda word=word: api.rows({"view": {"search": word}})) for word in "ab"]
    print(f"| {size:,} | {' | '.join(times)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[5000, 100_000])
    options = parser.parse_args()
    logging.getLogger("hier_select").setLevel(logging.ERROR)
    print("| Rows | Import | A decision | Next cards | Table | Refit | First search | Later ones |")
    for size in options.rows:
        measure(pd.read_parquet(options.data / "train.parquet"), size)


if __name__ == "__main__":
    main()
