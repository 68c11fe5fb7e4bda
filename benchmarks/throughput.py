"""The long commands of the default model, on one core and on two, beside another checkout.

python -m benchmarks.throughput DATA [OTHER_CHECKOUT]

DATA has the folders imdb, cuad and reuters21578. Each figure is a new process's wall time,
and the systems take turns in each round. The checkouts' folders need different names.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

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


def summary(runs: Sequence[tuple[float, dict]]) -> str:
    """The median seconds, their range, and the micro F1 of a training run."""
    seconds, result = [taken for taken, _ in runs], runs[0][1]
    f1 = f", F1 {100 * result['test_micro_f1']:.1f}" if "test_micro_f1" in result else ""
    return f"{median(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f}){f1}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("other", type=Path, nargs="?")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a word of the commands to time, such as train")
    args = parser.parse_args()
    systems = {"This, 1 core": (THIS_CHECKOUT, 1), "This, 2 cores": (THIS_CHECKOUT, 2)}
    if args.other:
        systems["Other, 1 core"] = (args.other, 1)

    def train(corpus: str) -> list[str]:
        output = [f"--training.output_dir={corpus}", "--training.overwrite_output_dir=true"]
        return ["train", f"--data.path={args.data.absolute() / corpus}", *output]

    commands = {
        "`predict`, 50,000 reviews": ["predict", "imdb", "reviews.parquet", "--output=a.parquet"],
        "`train` on CUAD": train("cuad"),
        "`train` on Reuters": [*train("reuters21578"), *REUTERS],
    }
    commands = {name: words for name, words in commands.items() if args.only in name}
    parts = [pd.read_parquet(args.data / f"imdb/{split}.parquet") for split in ("train", "test")]
    print(f"| Command | {' | '.join(systems)} |\n|---{'|---' * len(systems)}|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        pd.concat(parts)[["text"]].to_parquet(folder / "reviews.parquet", index=False)
        # Each checkout predicts with a model that it trained itself.
        for checkout in {checkout for checkout, _ in systems.values()}:
            own = folder / checkout.name
            own.mkdir()
            (own / "reviews.parquet").symlink_to(folder / "reviews.parquet")
            if any("predict" in name for name in commands):
                run(checkout, 2, own, *train("imdb"), "--data.max_test_samples=10")
        for name, words in commands.items():
            rounds = [
                [run(root, cores, folder / root.name, *words) for root, cores in systems.values()]
                for _ in range(args.rounds)
            ]
            cells = map(summary, zip(*rounds, strict=True))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
