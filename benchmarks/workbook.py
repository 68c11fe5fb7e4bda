"""`predict --output X.xlsx` on 10,000 reviews, beside another checkout of this project.

python -m benchmarks.workbook IMDB OTHER_CHECKOUT

Each checkout trains its own model on 1,000 reviews. They take turns, on two cores.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import pandas as pd

from .throughput import THIS_CHECKOUT, run, summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("other", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    print("| Checkout | Seconds | Megabytes |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for split, size in (("train", 1000), ("test", 10_000)):
            rows = pd.read_parquet(args.data / f"{split}.parquet").sample(size, random_state=42)
            rows[["text", "label"]].to_csv(folder / f"{split}.csv", index=False)
        checkouts, runs = {"this": THIS_CHECKOUT, "other": args.other}, defaultdict(list)
        for model, checkout in checkouts.items():
            flags = ["--data.path=train.csv", f"--training.output_dir={model}"]
            run(checkout, 2, folder, "train", *flags)
        for model, checkout in [*checkouts.items()] * args.rounds:
            words = ["predict", model, "test.csv", f"--output={model}.xlsx"]
            runs[model].append(run(checkout, 2, folder, *words))
        for model, own in runs.items():
            size = (folder / f"{model}.xlsx").stat().st_size
            print(f"| {model} | {summary(own)} | {size / 1e6:.1f} |")


if __name__ == "__main__":
    main()
