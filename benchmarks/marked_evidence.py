"""What marking evidence buys: quality against the number of documents that have marks.

python -m benchmarks.marked_evidence DATA [--corpora cuad hoc contractnli]

Every row keeps its label. The marked documents are drawn from the training split.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from datasets import Dataset, DatasetDict

import hier_select
from hier_select.recipe import read_sections

RECIPES = Path(__file__).parent.parent / "recipes"
SEED = 42
# corpus: recipe, evidence column
CORPORA = {
    "cuad": ("cuad/supervised.yaml", "label_rationales"),
    "hoc": ("cuad/supervised.yaml", "label_rationales"),
    "contractnli": ("contractnli/supervised.yaml", "rationales"),
}


def with_marks(rows: pd.DataFrame, column: str, documents: int) -> Dataset:
    texts = rows["text"].drop_duplicates()
    marked = rows["text"].isin(texts.sample(frac=1, random_state=SEED)[:documents])
    kept = [cell if keep else None for cell, keep in zip(rows[column], marked, strict=True)]
    return Dataset.from_pandas(rows.assign(**{column: kept}), preserve_index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpora", nargs="+", default=list(CORPORA), choices=CORPORA)
    parser.add_argument("--documents", type=int, nargs="+", default=[0, 10, 50])
    args = parser.parse_args()
    for corpus in args.corpora:
        file, column = CORPORA[corpus]
        train, validation = (
            pd.read_parquet(args.data / corpus / f"{split}.parquet")
            for split in ("train", "validation")
        )
        for count in args.documents:
            splits = {
                "train": with_marks(train, column, count),
                "validation": with_marks(validation, column, 0),
            }
            with tempfile.TemporaryDirectory() as folder:
                flags = {"training.output_dir": folder, "training.seed": SEED}
                flags |= {} if count else {"model.rationale_loss": 0}
                hier_select.train(read_sections(RECIPES / file, flags), DatasetDict(splits))
                found = hier_select.evaluate(folder, args.data / corpus, rationales=True)
            score, evidence = (
                found.get("micro_f1", found["accuracy"]),
                found["evidence_precision_at_1"],
            )
            print(f"| {corpus} | {count} | {100 * score:.1f} | {evidence:.2f} |", flush=True)


if __name__ == "__main__":
    main()
