"""Time and peak memory of the whole `predict` command, at a usual size and at ten times it."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from itertools import cycle, islice
from pathlib import Path

from hier_select.data.source import Source


def measure(name: str, model: str, texts: Iterable[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data, output = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        with data.open("w") as file:
            file.writelines(json.dumps({"text": text}) + "\n" for text in texts)
        start = time.perf_counter()
        command = [sys.executable, "-m", "hier_select", "predict", model, data, "--output", output]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        # The child's peak starts at this process's own size, so small peaks are upper bounds.
        _, status, usage = os.wait4(process.pid, 0)
    figures = {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_mb": usage.ru_maxrss / 1000,
    }
    print(
        json.dumps(
            {"input": name, "status": status, **{k: round(v, 1) for k, v in figures.items()}}
        ),
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="IMDB")
    parser.add_argument("model")
    parser.add_argument("--only", nargs="+", default=["words", "documents", "rows"])
    args = parser.parse_args()
    reviews = [row.document.text for row in Source(args.data).examples("test")]
    prose = " ".join(reviews[:5000])
    if "words" in args.only:
        measure("50,000 words", args.model, [" ".join(prose.split()[:50_000])])
    if "documents" in args.only:
        measure("one word", args.model, ["Start-up."])
        kinds = {
            "prose": prose,
            "no spaces": prose.replace(" ", ""),
            "unmatched quotes": "“a. " * 1_000_000,
        }
        for kind, text in kinds.items():
            for size in (100_000, 1_000_000, 4_000_000):
                measure(f"{size:,} characters, {kind}", args.model, [text[:size]])
    if "rows" in args.only:
        for count in (25_000, 250_000):
            measure(f"{count:,} reviews", args.model, islice(cycle(reviews), count))


if __name__ == "__main__":
    main()
