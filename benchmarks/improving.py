"""The figures of docs/improving.md: python -m benchmarks.improving DATA PART

PART is one of:
  walk      Runs the page's commands on NLBSE's issues.
  flipped   How many flipped labels `cross-validate` ranks first, beside two others. Needs cleanlab.
  checked   How the same doubt ranks the errors that people confirmed in IMDB's test split.
  unlike    How often `predict` says that documents are unlike the training rows.
"""

import argparse
import json
import shlex
import tempfile
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer

import hier_select
from hier_select import cli
from hier_select.data.source import Source
from hier_select.data.training_rows import Drift, summarise

from .accuracy import SEED, read

NOISE, SEEDS, MOST_ROWS = 0.05, (0, 1, 2), 3000
BATCH_SIZES, DRAWS = (20, 100, 500), 100


WALK = r"""
train --data.path issues.csv --training.output_dir out/first
evaluate out/first checked.csv --by repo
predict out/first tensorflow.csv --keep repo --output answers.xlsx
cross-validate --data.path issues.csv --html doubts.html --output held-out.csv
train --data.path issues.csv --data.path tensorflow.csv --training.output_dir out/second
evaluate out/second checked.csv --against out/first --by repo --html changes.html
train --data.path tensorflow.csv --model.init_from out/first --training.output_dir out/continued
evaluate out/continued checked.csv --against out/first
train --data.path issues.csv --data.path tensorflow.csv --training.output_dir out/third
    --data.ignore '["Type: <b>.*</b>", "(?i)### Issue type\\s+.*"]'
evaluate out/third checked.csv --against out/second --by repo
evaluate out/second checked.csv --target-accuracy 0.9
"""


def walk(data: Path, _: list[str]) -> None:
    train, test = (read(data, "NLBSE", split) for split in ("train", "test"))
    is_later = train["repo"] == "tensorflow/tensorflow"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, rows in {"issues": train[~is_later], "tensorflow": train[is_later]}.items():
            rows.to_csv(f"{name}.csv", index=False)
        test.to_csv("checked.csv", index=False)
        for command in WALK.replace("\n    ", " ").strip().splitlines():
            print(f"$ hier-select {command}", flush=True)
            cli.main(shlex.split(command))


def our_doubts(rows: pd.DataFrame) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "held-out.jsonl")
        hier_select.cross_validate(
            {"training": {"seed": SEED}}, rows[["text", "label"]], output=file
        )
        return np.array([json.loads(line)["label_doubt"] for line in file.open()])


def regression() -> tuple[TfidfVectorizer, LogisticRegression]:
    """A logistic regression, and its TF-IDF of words and word pairs."""
    words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), min_df=2)
    return words, LogisticRegression(C=10, max_iter=1000)


def regression_probabilities(texts: pd.Series, targets: np.ndarray) -> np.ndarray:
    """Each row's probabilities, from the fold that held it out."""
    (words, model), folds = regression(), KFold(5, shuffle=True, random_state=SEED)
    model = OneVsRestClassifier(model) if targets.ndim == 2 else model
    features = words.fit_transform(texts)
    return cross_val_predict(model, features, targets, cv=folds, method="predict_proba")


def with_noise(rows: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Give some rows another label or, with several labels, add or remove one."""
    rng = np.random.default_rng(seed)
    rows = rows.sample(min(len(rows), MOST_ROWS), random_state=seed).reset_index(drop=True)
    labels, names = list(rows["label"]), sorted(rows["label"].explode().dropna().unique())
    is_flipped = rng.permutation(len(rows)) < round(NOISE * len(rows))
    for place in np.flatnonzero(is_flipped):
        if isinstance(own := labels[place], str):
            labels[place] = str(rng.choice([name for name in names if name != own]))
        else:
            choices = own if len(own) and rng.random() < 0.5 else sorted(set(names) - set(own))
            labels[place] = sorted(set(own) ^ {str(rng.choice(choices))})
    return rows.assign(label=labels), is_flipped


def rivals_rankings(rows: pd.DataFrame) -> list[np.ndarray]:
    """The regression's ranking of all rows, and cleanlab's of those that it flags."""
    from cleanlab.filter import find_label_issues

    options = {"return_indices_ranked_by": "self_confidence", "n_jobs": 1}
    if isinstance(rows["label"][0], str):
        targets = pd.factorize(rows["label"], sort=True)[0]
        probabilities = regression_probabilities(rows["text"], targets)
        doubts = 1 - probabilities[np.arange(len(rows)), targets]
        return [np.argsort(-doubts), find_label_issues(targets, probabilities, **options)]
    from cleanlab.multilabel_classification.filter import find_label_issues as with_several

    marks = MultiLabelBinarizer().fit_transform(rows["label"])
    probabilities = regression_probabilities(rows["text"], marks)
    lists = [np.flatnonzero(row).tolist() for row in marks]
    doubts = np.abs(marks - probabilities).max(1)
    return [np.argsort(-doubts), with_several(lists, probabilities, **options)]


def flipped(data: Path, corpora: list[str]) -> None:
    print("| Corpus | Flipped | Ours | Logistic regression | cleanlab | Rows that cleanlab flags |")
    for corpus in corpora or ("IMDB", "Hallmarks"):
        found, clean = [], read(data, corpus, "train")
        for seed in SEEDS:
            rows, is_flipped = with_noise(clean, seed)
            rankings = [np.argsort(-our_doubts(rows)), *rivals_rankings(rows)]
            hits = [is_flipped[ranking[: is_flipped.sum()]].sum() for ranking in rankings]
            found.append([*hits, len(rankings[-1])])
        cells = [", ".join(map(str, column)) for column in zip(*found, strict=True)]
        print(f"| {corpus} | {is_flipped.sum()} | {' | '.join(cells)} |", flush=True)


def checked(data: Path, _: list[str]) -> None:
    """The checked rows are in the test split, so one fit on the training split holds all out."""
    train, rows = (read(data, "IMDB", split) for split in ("train", "test"))
    votes = pd.read_csv(data / "imdb_label_errors/checked.csv")
    places = pd.Index(rows["id"]).get_indexer(votes["id"])
    assert places.min() >= 0
    with tempfile.TemporaryDirectory() as folder:
        recipe = {"training": {"output_dir": folder, "seed": SEED}}
        hier_select.train(recipe, train[["text", "label"]])
        records = hier_select.predict(folder, rows[["text"]])
    ours = pd.DataFrame([record["probabilities"] for record in records]).to_numpy()
    rival = make_pipeline(*regression()).fit(train["text"], train["label"])
    is_given = rival.classes_ == rows["label"].to_numpy(object)[:, None]
    theirs, ours = rival.predict_proba(rows["text"])[~is_given], ours[~is_given]
    print(f"Checked: {len(votes)}. Errors: {votes['is_error'].sum()}.")
    print(f"Of the opposite class: {votes['is_flipped'].sum()}.")
    print("| Ranking | Errors in the first 1,310 | Median rank | AUC | Opposite class: the same |")
    for name, doubts in (("Logistic regression", theirs), ("Ours", ours)):
        ranks, cells = np.argsort(np.argsort(-doubts))[places] + 1, []
        for is_error in (votes["is_error"] > 0, votes["is_flipped"] > 0):
            own, auc = ranks[is_error], roc_auc_score(is_error, -ranks)
            cells.append(f"{(own <= len(votes)).sum()} | {np.median(own):.0f} | {auc:.2f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def notice_rates(name: str, train: pd.DataFrame, new: pd.DataFrame) -> None:
    """Print the share of random batches of each size that get the notice. No model is needed."""
    rng = np.random.default_rng(SEED)
    train, new = (
        list(Source(list(own["text"])).examples("all", quiet=True)) for own in (train, new)
    )
    config, cells = SimpleNamespace(training_rows=summarise(train)), []
    for size in BATCH_SIZES:
        notices = 0
        for _ in range(DRAWS):
            drift = Drift(config)
            list(drift.watch(new[place] for place in rng.permutation(len(new))[:size]))
            notices += drift.is_unlike()
        cells.append(f"{notices / DRAWS:.0%}")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def unlike(data: Path, _: list[str]) -> None:
    print(f"| Training rows, and new rows | {' | '.join(map(str, BATCH_SIZES))} |")
    train, test = (read(data, "NLBSE", split) for split in ("train", "test"))
    for repository in sorted(train["repo"].unique()):
        others = train[train["repo"] != repository]
        notice_rates(f"NLBSE, new {repository}", others, test[test["repo"] == repository])
    pairs = [("IMDB", "Yelp-10k"), ("AG-News", "BBC-News")]
    familiar = ("NLBSE", "IMDB", "Yelp-10k", "AG-News", "Banking77", "Reuters", "Hallmarks", "CUAD")
    for first, second in (*pairs, *zip(familiar, familiar, strict=True)):
        notice_rates(f"{first}, {second}", read(data, first, "train"), read(data, second, "test"))


def main() -> None:
    parts = {part.__name__: part for part in (walk, flipped, checked, unlike)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--corpora", nargs="+", default=[], help="for flipped")
    args = parser.parse_args()
    parts[args.part](args.data, args.corpora)


if __name__ == "__main__":
    main()
