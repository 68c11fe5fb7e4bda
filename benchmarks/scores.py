"""Whether the default's score tells right answers from wrong ones, beside a bigram SVM's margin.

python -m benchmarks.scores DATA [--corpora NAME ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import hier_select

from .accuracy import SEED, read
from .rivals import svm_pipeline

# name: training rows, test rows, target accuracy
CORPORA = {
    "IMDB": (3000, 5000, 0.95),
    "AG-News": (None, None, 0.95),
    "NLBSE": (None, None, 0.9),
    "BBC-News": (300, None, 0.99),
    "Yelp-10k": (3000, None, 0.7),
    "Hyperpartisan": (None, None, 0.9),
}
COLUMNS = ["Accuracy", "AUC", "Answered", "SVM accuracy", "SVM AUC", "SVM answered", "Against"]


def sample(rows: pd.DataFrame, size: int | None) -> pd.DataFrame:
    return rows.iloc[np.random.default_rng(SEED).permutation(len(rows))[:size]].sort_index()


def figures(is_right: np.ndarray, scores: np.ndarray, target: float) -> list[float]:
    """Accuracy, AUC, and the largest share of rows, surest first, that reaches the target."""
    counts = np.arange(1, len(scores) + 1)
    accuracies = is_right[np.argsort(-scores, kind="stable")].cumsum() / counts
    answered = counts.max(where=accuracies >= target, initial=0) / len(scores)
    return [is_right.mean(), roc_auc_score(is_right, scores), answered]


def svm_answers(train: pd.DataFrame, test: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each test row's label, and how far that label's margin is ahead of the next."""
    texts, new = (rows["text"].str.replace("<br />", " ") for rows in (train, test))
    svm = svm_pipeline(2).fit(texts, list(train["label"]))
    margins = svm.decision_function(new)
    if margins.ndim == 1:
        margins = np.stack([-margins, margins], axis=1)
    second, best = np.sort(margins, axis=1)[:, -2:].T
    return svm.classes_[margins.argmax(axis=1)], best - second


def measure(data: Path, corpus: str) -> list[float]:
    train_rows, test_rows, target = CORPORA[corpus]
    train = sample(read(data, corpus, "train"), train_rows)[["text", "label"]]
    test = sample(read(data, corpus, "test"), test_rows)[["text", "label"]]
    with tempfile.TemporaryDirectory() as folder:
        hier_select.train({"training": {"output_dir": folder, "seed": SEED}}, train)
        records = hier_select.load(folder)(list(test["text"]))
    truth = test["label"].to_numpy(str)
    is_right = np.array([str(record["label"]) for record in records]) == truth
    ours = figures(is_right, np.array([record["score"] for record in records]), target)
    labels, margins = svm_answers(train, test)
    against = np.mean([any(e["against"] for e in record["rationale"]) for record in records])
    return [*ours, *figures(labels == truth, margins, target), against]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpora", nargs="+", default=list(CORPORA), choices=CORPORA)
    args = parser.parse_args()
    rows = {corpus: measure(args.data, corpus) for corpus in args.corpora}
    table = pd.DataFrame.from_dict(rows, orient="index", columns=COLUMNS)
    table.loc["Mean"] = table.mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
