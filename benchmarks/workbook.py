"""`predict --output X.xlsx` on 10,000 reviews, beside another checkout of this project.

python -m benchmarks.workbook IMDB OTHER_CHECKOUT

Each checkout trains its own model on 1,000 reviews. Each figure is a new process's, on two cores.
"""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import median

import pandas as pd

from .throughput import THIS_CHECKOUT, run


def cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("other", type=Path)
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    print("| Checkout | Seconds | CPU seconds | Megabytes |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for split, size in (("train", 1000), ("test", 10_000)):
            rows = pd.read_parquet(args.data / f"{split}.parquet").sample(size, random_state=42)
            rows[["text", "label"]].to_csv(folder / f"{split}.csv", index=False)
        for model, checkout in (("this", THIS_CHECKOUT), ("other", args.other)):
            run(
                checkout,
                2,
                folder,
                "train",
                "--data.path=train.csv",
                f"--training.output_dir={model}",
            )
            command, began = ("predict", model, "test.csv", "--output=a.xlsx"), cpu_seconds()
            seconds = median(run(checkout, 2, folder, *command)[0] for _ in range(args.rounds))
            cpu, size = (cpu_seconds() - began) / args.rounds, (folder / "a.xlsx").stat().st_size
            print(f"| {model} | {seconds:.1f} | {cpu:.1f} | {size / 1e6:.1f} |", flush=True)


if __name__ == "__main__":
    main()
