"""The live review's suggested order beside random order, with gold labels in place of a reviewer.

python -m benchmarks.review_order DATA --cache FOLDER [--corpora ...] [--seeds ...] [--develop]

A project starts from the labels' names and a seeded sample of training rows. The model refits
after every ROWS_A_ROUND decisions, and is then scored on rows that are not in the project.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from hier_select.review.command import open_project
from hier_select.review.listing import Listing, View

from .embedding_cache import cache_embeddings, load_encoder_once
from .label_names import Data

CORPORA = ("ag_news", "bbc_news", "banking77", "ledgar_1k")
PROJECT_ROWS, TEST_ROWS = 1000, 1000
ROUNDS, ROWS_A_ROUND = 8, 25
SHOWN_ROUNDS = [0, 2, 4, 8]


def curve(
    rows: pd.DataFrame, test: pd.DataFrame, names: list[str], sort: str | None
) -> list[float]:
    """The accuracy before each round and after the last. `rows` are in random order."""
    accuracies, documents = [], None
    with tempfile.TemporaryDirectory() as folder:
        rows[["text"]].to_parquet(Path(folder, "rows.parquet"), index=False)
        with open_project(Path(folder, "project"), f"{folder}/rows.parquet", names) as learner:
            project, listing = learner.project, Listing(learner)
            project.store.read("PRAGMA synchronous = OFF")  # Nothing here needs to survive a crash.
            learner.is_read[:] = True  # The vectors are cached, so no fit needs to wait for them.
            for _ in range(ROUNDS + 1):
                learner.refit()
                model = learner.snapshot.explainer
                documents = documents or model.encoder.encode(list(test["text"]))
                predicted = np.array(names)[model.engine.run(documents).logits.argmax(axis=1)]
                accuracies.append(np.mean(predicted == test["label"]))
                for place in listing.next_rows(
                    View(show="open", sort=sort), [], ROWS_A_ROUND
                ).places:
                    label = names.index(rows["label"].iloc[place])
                    project.decide(project.rows[place].number, {"label": [label]}, 0)
    return accuracies


def draw(data: Data, seed: int, develop: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = data.train.sample(frac=1, random_state=seed)
    if not develop:
        return rows[:PROJECT_ROWS], data.test.sample(frac=1, random_state=0)[:TEST_ROWS]
    held_out = min(TEST_ROWS, len(rows) // 3)
    return rows[held_out:][:PROJECT_ROWS], rows[:held_out]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="for sentence embeddings")
    parser.add_argument("--corpora", nargs="+", default=CORPORA)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--develop", action="store_true", help="score on held-out training rows")
    options = parser.parse_args()
    logging.getLogger("hier_select").setLevel(logging.ERROR)
    cache_embeddings(options.cache)
    load_encoder_once()
    for corpus in options.corpora:
        data = Data.read(options.data / corpus)
        draws = [draw(data, seed, options.develop) for seed in options.seeds]
        random, suggested = (
            100 * np.array([curve(*rows, data.names, sort) for rows in draws])
            for sort in (None, "suggested")
        )
        cells = [f"{suggested[:, n].mean():.1f}, {random[:, n].mean():.1f}" for n in SHOWN_ROUNDS]
        leads = (suggested - random)[:, 1:].mean(axis=1)
        error = leads.std(ddof=1) / len(leads) ** 0.5
        print(f"| {corpus} | {' | '.join(cells)} | {leads.mean():+.1f} ± {error:.1f} |", flush=True)


if __name__ == "__main__":
    main()
