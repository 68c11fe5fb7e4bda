"""The default model's training time and peak memory, as the rows grow.

python -m benchmarks.training_scale IMDB [--rows 1000 25000 250000]

Past IMDB's own rows, each further review is half of one review and half of another with its label.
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


def write_rows(reviews: pd.DataFrame, count: int, path: Path) -> None:
    parts = [reviews.sample(min(count, len(reviews)), random_state=0).sort_index()]
    while sum(map(len, parts)) < count:
        others = reviews.groupby("label").sample(frac=1, random_state=len(parts))
        halves = zip(reviews["text"], others["text"], strict=True)
        parts.append(reviews.assign(text=[a[: len(a) // 2] + b[len(b) // 2 :] for a, b in halves]))
    pd.concat(parts)[:count].to_parquet(path, index=False, row_group_size=5000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("imdb", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 25_000, 250_000])
    args = parser.parse_args()
    reviews = pd.read_parquet(args.imdb / "train.parquet", columns=["text", "label"])
    reviews = reviews.sort_values("label", kind="stable", ignore_index=True)
    for count in args.rows:
        with tempfile.TemporaryDirectory() as folder:
            write_rows(reviews, count, Path(folder, "rows.parquet"))
            flags = [f"--data.path={folder}/rows.parquet", f"--training.output_dir={folder}/model"]
            began = time.perf_counter()
            command = [sys.executable, "-m", "hier_select", "train", *flags]
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit(f"Training on {count} rows failed.")
        seconds = {"seconds": time.perf_counter() - began, "cpu": usage.ru_utime + usage.ru_stime}
        print(json.dumps({"rows": count, **seconds, "peak_mb": usage.ru_maxrss / 1024}), flush=True)


if __name__ == "__main__":
    main()
