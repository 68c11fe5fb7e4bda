"""Time and peak memory of the whole `predict` command, at a usual size and at ten times it."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from itertools import cycle, islice
from pathlib import Path

from hier_select.data.source import Source

# A child's peak starts at its parent's size, so a small process starts the command.
LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss / 1000:.0f}")"""


def measure(name: str, model: str, texts: Iterable[str], as_files: bool = False) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data, output = Path(folder, "in" if as_files else "in.jsonl"), Path(folder, "out.parquet")
        if as_files:
            data.mkdir()
            for number, text in enumerate(texts):
                (data / f"{number}.html").write_text(f"<p>{text}</p>", "utf-8")
        else:
            with data.open("w") as file:
                file.writelines(json.dumps({"text": text}) + "\n" for text in texts)
        command = [sys.executable, "-m", "hier_select", "predict", model, data, "--output", output]
        figures = subprocess.check_output([sys.executable, "-c", LAUNCHER, *command], text=True)
    print(f"| {name} | {figures.strip()} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="IMDB")
    parser.add_argument("model")
    parser.add_argument("--only", nargs="+", default=["documents", "rows", "files"])
    args = parser.parse_args()
    reviews = [row.document.text for row in Source(args.data).examples("test")]
    print("| Input | CPU seconds | Peak MB |\n|---|---|---|")
    if "documents" in args.only:
        prose = " ".join(reviews[:5000])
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
    if "files" in args.only:
        for count in (2500, 25_000):
            measure(f"{count:,} HTML files", args.model, reviews[:count], as_files=True)


if __name__ == "__main__":
    main()
