"""The live review's suggested order beside random order, with gold labels in place of a reviewer.

python -m benchmarks.review_order DATA --cache FOLDER [--corpora ...] [--seeds ...]

A project starts from the labels' names and a seeded sample of training rows. The model refits
after each round of decisions, and is then scored on rows that are not in the project.
"""

import argparse
import logging
import random
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from hier_select.review.api import Api
from hier_select.review.command import open_project
from hier_select.review.listing import View

from .embedding_cache import cache_embeddings

CORPORA = ("ag_news", "bbc_news", "banking77", "ledgar_1k", "cuad")
PROJECT_ROWS, TEST_ROWS = 1000, 1000
DECISIONS = (0, 25, 50, 75, 100, 150, 200)
CLAUSES = (
    ("Governing Law", "Non-Compete", "Insurance"),
    ("Anti-Assignment", "Cap On Liability", "Termination For Convenience"),
)
MAX_CONTRACT, PROJECT_CONTRACTS = 25_000, 100  # characters; contracts
YES_OR_NO = (0, 20, 40, 60, 80, 100)


@contextmanager
def simulated_project(
    rows: pd.DataFrame, names: Sequence[str], seed: int, flags: Mapping[str, str]
) -> Iterator[Api]:
    """A new project of the rows' texts, whose random order of rows is seeded."""
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder, patch("random.SystemRandom", lambda: chance):
        rows[["text"]].to_parquet(data := f"{folder}/rows.parquet", index=False)
        with open_project(Path(folder, "project"), data, names, flags=flags) as learner:
            learner.project.store.read("PRAGMA synchronous = OFF")  # Nothing must survive a crash.
            learner.is_read[:] = True  # The vectors are cached, so no fit needs to wait for them.
            yield Api(learner, Path(folder, "project"))


def decide(api: Api, place: int, answer: dict[str, Any]) -> None:
    number = api.project.rows[place].number
    api.project.decide(number, answer, api.project.decision_for_page(number)["revision"])


def refitted_logits(api: Api, test: pd.DataFrame) -> np.ndarray:
    api.learner.refit()
    model = api.learner.snapshot.model
    return model.engine.run(model.encoder.encode(list(test["text"]))).logits


def class_curve(rows: pd.DataFrame, test: pd.DataFrame, seed: int, sort: str | None) -> list[float]:
    """The accuracy after each number of `DECISIONS`. `rows` are in random order.

    As on the page, a confirmed answer is saved with the model's sentences.
    """
    names, accuracies = sorted({*rows["label"], *test["label"]}), []
    with simulated_project(rows, [name.replace("_", " ") for name in names], seed, {}) as api:
        for count in np.diff(DECISIONS, prepend=0):
            places = api.listing.next_rows(View(show="open", sort=sort), [], count).places
            for place, card in zip(places, api.page_rows.cards(places), strict=True):
                label = [names.index(rows["label"].iloc[place])]
                shown = card["groups"][0].selected if card["answer"] == label else []
                spans = [list(card["text"].spans[own.index]) for own in shown if not own.against]
                decide(api, place, {"label": label, "evidence": {"all": spans}})
            predicted = np.array(names)[refitted_logits(api, test).argmax(axis=1)]
            accuracies.append(np.mean(predicted == test["label"]))
    return accuracies


def _yes_or_no(api: Api, place: int, label: int, gold: list[Any] | None) -> None:
    """Answer one label. A yes keeps those of the card's sentences that are the clause."""
    (card,) = api.page_rows.cards(np.array([place]))
    found = [own for group in card["groups"] if group.label == label for own in group.selected]
    spans = [list(card["text"].spans[own.index]) for own in found or [card["closest"][label]]]
    ticks = [
        own for own in spans if any(own[0] < end and own[1] > start for start, end in gold or [])
    ]
    answer = api.project.decision_of(api.project.rows[place])
    labels, evidence, answered = vars(answer).values() if answer else ([], {}, [])
    labels, evidence = labels + [label] * bool(gold), evidence | {str(label): ticks}
    decide(api, place, {"label": labels, "evidence": evidence, "answered": [*answered, label]})


def clause_curve(
    rows: pd.DataFrame, test: pd.DataFrame, names: Sequence[str], seed: int, sort: str | None
) -> list[tuple[float, float]]:
    """Micro F1 and the share of right cells, after each number of `YES_OR_NO` decisions.

    The labels take turns in the view One label.
    """
    truth, figures = np.array([[name in own for name in names] for own in test["label"]]), []
    with simulated_project(rows, names, seed, {"data.task": "multi_label"}) as api:
        for done, wanted in zip((0, *YES_OR_NO), YES_OR_NO, strict=False):
            for label in np.arange(done, wanted) % len(names):
                view = View(layout="list", about=int(label), show="open", sort=sort)
                (place,) = api.listing.next_rows(view, [], 1).places
                gold = {
                    own["label"]: list(own["spans"]) for own in rows["label_rationales"].iloc[place]
                }
                _yes_or_no(api, place, int(label), gold.get(names[label]))
            logits = refitted_logits(api, test)
            found = api.learner.snapshot.task.decide(logits)
            f1 = 2 * (found & truth).sum() / (found.sum() + truth.sum())
            figures.append((f1, np.mean(found == truth)))
    return figures


def print_line(name: str, suggested: np.ndarray, by_chance: np.ndarray) -> None:
    """Both are [seeds, rounds]."""
    cells = [
        f"{100 * a:.1f}, {100 * b:.1f}"
        for a, b in zip(suggested.mean(0), by_chance.mean(0), strict=True)
    ]
    leads = 100 * (suggested - by_chance)[:, 1:].mean(axis=1)
    error = leads.std(ddof=1) / len(leads) ** 0.5
    print(f"| {name} | {' | '.join(cells)} | {leads.mean():+.1f} ± {error:.1f} |", flush=True)


def run_cuad(contracts: pd.DataFrame, seeds: Sequence[int], clauses: Sequence[int]) -> None:
    contracts = contracts[contracts["text"].str.len() <= MAX_CONTRACT]
    shuffled = [contracts.sample(frac=1, random_state=seed) for seed in seeds]
    draws = [(own[:PROJECT_CONTRACTS], own[PROJECT_CONTRACTS:]) for own in shuffled]
    for names in (CLAUSES[number] for number in clauses):
        shares = np.mean([[name in own for name in names] for own in contracts["label"]], axis=0)
        commonest = np.maximum(shares, 1 - shares).mean()
        print(f"{', '.join(names)}: {len(contracts)} contracts; commonest answer {commonest:.1%}")
        suggested, by_chance = (
            np.array(
                [
                    clause_curve(*draw, names, seed, sort)
                    for draw, seed in zip(draws, seeds, strict=True)
                ]
            )
            for sort in ("suggested", None)
        )
        for column, name in enumerate(("F1", "Right cells")):
            print_line(name, suggested[:, :, column], by_chance[:, :, column])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="for sentence embeddings")
    parser.add_argument("--corpora", nargs="+", default=CORPORA)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    parser.add_argument("--clauses", type=int, nargs="+", default=range(len(CLAUSES)))
    options = parser.parse_args()
    logging.getLogger("hier_select").setLevel(logging.ERROR)
    cache_embeddings(options.cache)
    for corpus in options.corpora:
        splits = {
            p.stem: pd.read_parquet(p) for p in sorted((options.data / corpus).glob("*.parquet"))
        }
        if corpus == "cuad":
            run_cuad(pd.concat(splits.values()), options.seeds, options.clauses)
            continue
        test = splits["test"].sample(frac=1, random_state=0)[:TEST_ROWS]
        draws = {
            s: splits["train"].sample(frac=1, random_state=s)[:PROJECT_ROWS] for s in options.seeds
        }
        curves = (
            np.array([class_curve(rows, test, seed, sort) for seed, rows in draws.items()])
            for sort in ("suggested", None)
        )
        print_line(corpus, *curves)


if __name__ == "__main__":
    main()
