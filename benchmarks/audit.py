"""Whether the live review's audit holds on new rows, after the suggested order and at every look.

python -m benchmarks.audit DATA --cache FOLDER [--projects 40] [--words-only]

Each project takes other rows of AG News. Gold labels stand in for a reviewer, who first decides
suggested rows, then audits, and looks at the result after every answer. The truth is the model's
accuracy on the test rows. For comparison, a sample of the rows that are left is scored too.
"""

import argparse
import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from hier_select.review.api import Api
from hier_select.review.audit import run_audit
from hier_select.review.listing import View

from .embedding_cache import cache_embeddings
from .review_order import decide, simulated_project

ROWS, SUGGESTED, ROUNDS, AUDITED = 600, 150, 3, 300
TARGETS = (0.8, 0.85, 0.9)


def _decide(api: Api, labels: np.ndarray, places: np.ndarray) -> None:
    for place in places:
        decide(api, place, {"label": [int(labels[place])]})


def _review(api: Api, labels: np.ndarray, test: pd.DataFrame) -> dict[str, float]:
    learner, project, listing, size = api.learner, api.project, api.listing, len(labels)
    for _ in range(ROUNDS):
        learner.finished()
        view, count = View(show="open", sort="suggested"), size * SUGGESTED // ROWS // ROUNDS
        _decide(api, labels, listing.next_rows(view, [], count).places)
    left = np.flatnonzero(~project.is_answered)
    project.draw_audit(size * AUDITED // ROWS)
    _, snapshot = learner.finished()
    assert snapshot is not None
    model = snapshot.model
    logits = model.engine.run(model.encoder.encode(list(test["text"]))).logits
    is_right = np.array(model.task.labels_of(logits)) == test["label"].to_numpy()
    scores, truth = model.task.scores(logits), is_right.mean()
    snapshot.read(project.rows, left)
    result = {"missed": False, "certified": False, "false": False}
    for look, place in enumerate(project.sample.places):
        if not project.is_answered[place]:
            _decide(api, labels, np.array([place]))
        audit = run_audit(project, snapshot, TARGETS[look % len(TARGETS)])
        (estimate,) = audit.estimates
        result["missed"] |= not estimate.low <= truth <= estimate.high
        if audit.min_score is not None:
            result["certified"] = True
            reached = is_right[scores >= audit.min_score].mean()
            result["false"] |= reached < TARGETS[look % len(TARGETS)]
    return result | {
        "new rows": truth,
        "audit": estimate.value,
        "width": estimate.high - estimate.low,
        "rows that are left": np.mean(snapshot.logits[left].argmax(axis=1) == labels[left]),
    }


def simulate(
    rows: pd.DataFrame, test: pd.DataFrame, seed: int, flags: Mapping[str, str]
) -> dict[str, float]:
    """One project's figures. `missed` and `false` say whether any look misled."""
    names = sorted(set(test["label"]))
    with simulated_project(rows, names, seed, flags) as api:
        return _review(api, np.searchsorted(names, rows["label"]), test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="for sentence embeddings")
    parser.add_argument("--projects", type=int, default=40)
    parser.add_argument("--words-only", action="store_true")
    options = parser.parse_args()
    logging.getLogger("hier_select").setLevel(logging.ERROR)
    cache_embeddings(options.cache)
    train, test = (
        pd.read_parquet(options.data / f"ag_news/{s}.parquet") for s in ("train", "test")
    )
    flags = {"model.sentence_embeddings": "none"} if options.words_only else {}
    found = [
        simulate(train.sample(ROWS, random_state=seed), test, seed, flags)
        for seed in range(options.projects)
    ]
    print(pd.DataFrame(found).astype(float).mean().round(3).to_string())


if __name__ == "__main__":
    main()
