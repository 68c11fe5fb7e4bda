"""Start-up and short runs of the default model, beside another checkout of this project.

python -m benchmarks.startup IMDB OTHER_CHECKOUT

Each figure is the wall time of a new process. The two checkouts take turns.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import pandas as pd

PYTHON_PROGRAM = "import hier_select; hier_select.load('model')('The soup was awful.')"
TRAIN = ["--data.path", "train.csv", "--training.output_dir", "model"]
STEPS = {
    "`train` on 1,000 reviews": [
        *("-m", "hier_select", "train", *TRAIN, "--training.overwrite_output_dir")
    ],
    "`predict` on two reviews": ["-m", "hier_select", "predict", "model", "two.csv"],
    "`load` and one answer in Python": ["-c", PYTHON_PROGRAM],
}


def seconds(checkout: Path, folder: Path, words: list[str]) -> float:
    environment = os.environ | {"PYTHONPATH": str(checkout.absolute())}
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, *words], cwd=folder, env=environment, check=True, capture_output=True
    )
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("other", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    rows = pd.read_parquet(args.data / "train.parquet").sample(1000, random_state=42)
    checkouts, times = (Path(__file__).parent.parent, args.other), defaultdict(list)
    for _ in range(args.rounds):
        for checkout in checkouts:
            with tempfile.TemporaryDirectory() as folder:
                rows[["text", "label"]].to_csv(Path(folder, "train.csv"), index=False)
                rows[["text"]].head(2).to_csv(Path(folder, "two.csv"), index=False)
                for name, words in STEPS.items():
                    times[name, checkout].append(seconds(checkout, Path(folder), words))
    print("| Median seconds | This checkout | The other | Ratio |")
    for name in STEPS:
        ours, theirs = (median(times[name, checkout]) for checkout in checkouts)
        print(f"| {name} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
