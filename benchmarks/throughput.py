"""The long commands of the default model, on one core and on two, beside another checkout.

python -m benchmarks.throughput DATA [OTHER_CHECKOUT]

DATA has the folders imdb, cuad and reuters21578. Each figure is a new process's wall time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

THIS_CHECKOUT = Path(__file__).parent.parent
REUTERS = ["--data.text_column=[title, text]", "--data.label_column=topics"]


def run(checkout: Path, cores: int, folder: Path, *words: str) -> tuple[float, dict]:
    """The seconds that the command takes, and its result."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    settings = {"PYTHONPATH": str(checkout.absolute()), "OMP_NUM_THREADS": str(cores)}
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "hier_select", *words],
        cwd=folder,
        env=os.environ | settings,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - began, json.loads(done.stdout)


def measure(data: Path, checkout: Path, core_counts: list[int], folder: Path) -> None:
    def train(corpus: str) -> list[str]:
        output = [f"--training.output_dir={corpus}", "--training.overwrite_output_dir=true"]
        return ["train", f"--data.path={data.absolute() / corpus}", *output]

    run(checkout, 2, folder, *train("imdb"), "--data.max_test_samples=10")
    commands = {
        "`predict`, 50,000 reviews": ["predict", "imdb", "reviews.parquet", "--output=a.parquet"],
        "`train` on CUAD": train("cuad"),
        "`train` on Reuters": [*train("reuters21578"), *REUTERS],
    }
    for name, words in commands.items():
        for cores in core_counts:
            seconds, result = run(checkout, cores, folder, *words)
            f1 = f"{100 * result['test_micro_f1']:.1f}" if "test_micro_f1" in result else ""
            print(f"| {checkout.name} | {name} | {cores} | {seconds:.1f} | {f1} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("other", type=Path, nargs="?")
    args = parser.parse_args()
    parts = [pd.read_parquet(args.data / f"imdb/{split}.parquet") for split in ("train", "test")]
    print("| Checkout | Command | Cores | Seconds | Micro F1 |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(parts)[["text"]].to_parquet(Path(folder, "reviews.parquet"), index=False)
        measure(args.data, THIS_CHECKOUT, [1, 2], Path(folder))
        if args.other:
            measure(args.data, args.other, [1], Path(folder))


if __name__ == "__main__":
    main()
