"""Top sentences from the labels' names, and a label added to a trained model: docs/label-names.md.

python -m benchmarks.label_names_more DATA OUT --cache FOLDER [--parts cuad_short ...]

The models stay in OUT, so that their rationales can be read.
"""

import argparse
import json
import logging
from pathlib import Path

import numpy as np
import pandas as pd

from .embedding_cache import cache_embeddings, load_encoder_once
from .label_names import Data, train

SHORT = 45_000  # Characters. Encoding is nearly all of the cost, and grows with the length.
UNLABELLED_DOCUMENTS = {"cuad": 40, "unfair_tos": 20}  # The first short ones of the training split.
NEW_LABEL_ROWS, UNLABELLED_ROWS = 8, 1000


def short(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["text"].str.len() < SHORT]


def top_sentences(root: Path, out: Path, corpus: str, only_short: bool) -> None:
    data = Data.read(root / corpus)
    rows = short(data.train)[: UNLABELLED_DOCUMENTS[corpus]][["text"]]
    test = short(data.test) if only_short else data.test
    keys = {"labels": data.names, "task": "multi_label", "rationale_column": "label_rationales"}
    found = train(rows, test, str(out / corpus), data=keys)
    figures = {
        name: round(found[f"test_{name}"], 3) for name in ("evidence_precision_at_1", "micro_f1")
    }
    every_label = data.test["label"].str.len()[test.index].mean() / len(data.names)
    print(corpus, len(test), "documents:", figures, flush=True)
    print(f"  Micro F1 of giving every label: {2 * every_label / (1 + every_label):.3f}")


def new_label(root: Path, out: Path) -> None:
    """Each of AG News's labels in turn is left out of a model, and then added to it."""
    data, results = Data.read(root / "ag_news"), []
    half = len(data.train) // 2
    first, later = data.train[:half], data.train[half:]

    def run(case: tuple[str, str], label: str, rows: pd.DataFrame, folder: str, **recipe) -> None:
        train(rows, data.test, str(out / folder), **recipe)
        table = json.loads((out / folder / "metrics.json").read_bytes())["test_per_label"]
        old = np.mean([own["recall"] for name, own in table.items() if name != label])
        results.append([*case, 100 * old, 100 * table.get(label, {}).get("recall", np.nan)])

    for label in data.names:
        old_rows = first[first["label"] != label]
        few = later[later["label"] == label][:NEW_LABEL_ROWS]
        unlabelled = later.drop(few.index)[:UNLABELLED_ROWS][["text"]]
        old_names = {"labels": [name for name in data.names if name != label]}
        for kind, keys in (("default", {}), ("data.labels", old_names)):
            run((kind, "before"), label, old_rows, "old", data=keys)
            adding = {"data": {"labels": [label]}, "model": {"init_from": str(out / "old")}}
            run((kind, "name and unlabelled rows"), label, unlabelled, "new", **adding)
            run((kind, "name and 8 rows alone"), label, few, "new", **adding)
    table = pd.DataFrame(results, columns=["model", "case", "old labels' recall", "new label's"])
    print(table.groupby(["model", "case"], sort=False).mean().round(1).to_string(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parts = ["cuad_short", "unfair_tos", "new_label", "cuad"]
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    options = parser.parse_args()
    logging.getLogger("hier_select").setLevel(logging.ERROR)
    cache_embeddings(options.cache)
    load_encoder_once()
    for part in options.parts:
        if part == "new_label":
            new_label(options.data, options.out)
        else:
            corpus = part.removesuffix("_short")
            top_sentences(options.data, options.out, corpus, only_short=corpus != part)


if __name__ == "__main__":
    main()
