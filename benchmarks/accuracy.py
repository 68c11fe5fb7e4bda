"""Accuracy and training time on twelve corpora, beside what users would try instead.

python -m benchmarks.accuracy DATA [--corpora NAME ...] [--systems NAME ...]

DATA has a folder of splits for each corpus. Results are kept in --output, so a second call adds
to the table. Time is the process's CPU seconds from the rows in memory to a trained model, and
`rate` is the test documents a CPU second. SetFit needs an environment of its own, which has
`setfit`, `transformers<5` and `pandas`, and does not need hier_select.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from .rivals import RIVALS

# name: folder, text columns, label column, training rows, test rows
CORPORA = {
    "IMDB": ("imdb", ["text"], "label", None, None),
    "IMDB-1k": ("imdb", ["text"], "label", 1000, 2000),
    "Hyperpartisan": ("hyperpartisan", ["title", "text"], "label", None, None),
    "Yelp-10k": ("yelp_10k", ["text"], "label", None, None),
    "Reuters": ("reuters21578", ["title", "text"], "topics", None, None),
    "Hallmarks": ("hoc", ["text"], "label", None, None),
    "CUAD": ("cuad", ["text"], "label", None, None),
    # The corpora below did not choose the default's settings.
    "AG-News": ("ag_news", ["text"], "label", None, None),
    "BBC-News": ("bbc_news", ["text"], "label", None, None),
    "Banking77": ("banking77", ["text"], "label", None, None),
    "LEDGAR-1k": ("ledgar_1k", ["text"], "label", None, None),
    "NLBSE": ("nlbse_issues", ["text"], "label", None, None),
}
READER = yaml.safe_load((Path(__file__).parent.parent / "recipes/imdb/reader.yaml").read_text())
E5 = READER["model"]["reader"]
OURS = {
    "Default": {},
    "Reader": READER["model"],
    "Shortlist": {"sentence_embeddings": E5, "shortlist": 5},
    "Every sentence": {"sentence_embeddings": E5},
    "Strict": {"strict": True},
    "GRU": {"encoder": "gru"},
}
SEED = 42


def read(data: Path, corpus: str, split: str) -> pd.DataFrame:
    """One `text` column, and labels as strings or lists of them."""
    folder, columns, label, train_rows, test_rows = CORPORA[corpus]
    frame = pd.read_parquet(data / folder / f"{split}.parquet")
    if size := {"train": train_rows, "test": test_rows}[split]:
        # These are the rows that `data.max_train_samples` and `data.max_test_samples` take.
        frame = frame.iloc[np.random.default_rng(SEED).permutation(len(frame))[:size]].sort_index()
    frame["text"] = frame[columns].fillna("").agg("\n\n".join, axis=1)
    frame["label"] = [list(x) if isinstance(x, np.ndarray) else str(x) for x in frame[label]]
    return frame


def score(predicted: list, truth: list) -> float:
    """Accuracy, or micro F1 for lists of labels."""
    predicted = [list(map(str, x)) if isinstance(x, list) else str(x) for x in predicted]
    if not isinstance(truth[0], list):
        return float(np.mean(np.array(predicted) == np.array(truth)))
    binarizer = MultiLabelBinarizer().fit(predicted + truth)
    return f1_score(binarizer.transform(truth), binarizer.transform(predicted), average="micro")


def run_ours(system: str, train: pd.DataFrame, test: pd.DataFrame, folder: Path) -> dict:
    import hier_select

    train_model = hier_select.train  # Imports are no part of the time.
    training = {"output_dir": folder, "overwrite_output_dir": True, "seed": SEED}
    began = time.process_time()
    train_model({"model": OURS[system], "training": training}, train[["text", "label"]])
    seconds = time.process_time() - began
    model = hier_select.load(folder)
    began = time.process_time()
    found = hier_select.evaluate(model, test[["text", "label"]])
    rate = len(test) / (time.process_time() - began)
    result = {"score": found.get("micro_f1", found["accuracy"]), "seconds": seconds, "rate": rate}
    if "calibration_error" in found:
        result["calibration_error"] = found["calibration_error"]
    return result


def run_rival(system: str, train: pd.DataFrame, test: pd.DataFrame) -> dict:
    train = train.sample(frac=1, random_state=SEED)  # fastText needs its rows shuffled.
    texts, new = (list(part["text"].str.replace("<br />", " ")) for part in (train, test))
    began = time.process_time()
    predict = RIVALS[system](texts, list(train["label"]))
    seconds = time.process_time() - began
    predicted = list(predict(new))
    rate = len(test) / (time.process_time() - began - seconds)
    return {"score": score(predicted, list(test["label"])), "seconds": seconds, "rate": rate}


def print_table(folder: Path) -> None:
    systems = [*OURS, *RIVALS]
    print("| Corpus | " + " | ".join(systems) + " |\n|---" + "|---" * len(systems) + "|")
    for corpus in CORPORA:
        cells = []
        for system in systems:
            path = folder / f"{corpus}-{system}.json"
            found = json.loads(path.read_text()) if path.exists() else None
            cells.append(f"{100 * found['score']:.1f} ({found['seconds']:.0f} s)" if found else "")
        print(f"| {corpus} | " + " | ".join(cells) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpora", nargs="*", default=list(CORPORA), choices=CORPORA)
    parser.add_argument("--systems", nargs="*", default=[*OURS, *RIVALS])
    parser.add_argument("--output", type=Path, default=Path("out/accuracy"))
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    for corpus in args.corpora:
        train, test = (read(args.data, corpus, split) for split in ("train", "test"))
        for system in args.systems:
            name = f"{corpus}-{system}"
            if system == "SetFit" and len(train) > 2000:
                continue  # It is made for small corpora.
            if system in OURS:
                result = run_ours(system, train, test, args.output / name)
            else:
                result = run_rival(system, train, test)
            (args.output / f"{name}.json").write_text(json.dumps(result))
            print(name, json.dumps(result), flush=True)
    print_table(args.output)


if __name__ == "__main__":
    main()
