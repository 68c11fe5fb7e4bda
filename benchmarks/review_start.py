"""How long a new review keeps its reviewer waiting, beside another checkout of this project.

python -m benchmarks.review_start AG_NEWS OTHER_CHECKOUT

A new project of 5,000 articles starts from the labels' names, so no sentence vector is cached. The
encoder is, by a short first start. Times are seconds from starting the command.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import Request, urlopen

import pandas as pd

from .throughput import THIS_CHECKOUT

TOKEN = "a token for this benchmark"
POLL_SECONDS = 0.1


def model_state(address: str) -> dict:
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with urlopen(Request(f"{address}/api/state", b"{}", headers)) as response:
        return json.load(response)["model"]


def waits(checkout: Path, rows: pd.DataFrame, names: list[str], *flags: str) -> list[float]:
    """The seconds until the page opens, until it has a model, and until that has read all rows."""
    settings = {"PYTHONPATH": str(checkout.absolute()), "HIER_SELECT_TOKEN": TOKEN}
    command = [sys.executable, "-m", "hier_select", "review", "rows.csv", "--project", "project"]
    command += ["--no-browser", "--port", "0", *flags, "--labels", *names]
    with tempfile.TemporaryDirectory() as folder:
        rows[["text"]].to_csv(Path(folder, "rows.csv"), index=False)
        began = time.perf_counter()
        with subprocess.Popen(
            command, cwd=folder, env=os.environ | settings, stderr=subprocess.PIPE, text=True
        ) as server:
            try:
                lines = (re.search(r"http://[\d.:]+", line) for line in server.stderr)
                address, times = next(filter(None, lines))[0], [time.perf_counter() - began]
                while not model_state(address)["exists"]:
                    time.sleep(POLL_SECONDS)
                times.append(time.perf_counter() - began)
                while model_state(address)["read"] < len(rows):
                    time.sleep(5 * POLL_SECONDS)
                return [*times, time.perf_counter() - began]
            finally:
                server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("other", type=Path, nargs="?")
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    rows = pd.concat(map(pd.read_parquet, sorted(args.data.glob("*.parquet"))))[:5000]
    names = sorted(set(rows["label"]))
    systems = {"This": (THIS_CHECKOUT, []), "This, with --int8": (THIS_CHECKOUT, ["--int8"])}
    systems |= {"Other": (args.other, [])} if args.other else {}
    print("| Checkout | The page | The first model | All rows read |\n|---|---|---|---|")
    for _ in range(args.rounds):
        for name, (checkout, flags) in systems.items():
            waits(checkout, rows[:10], names, *flags)
            times = waits(checkout, rows, names, *flags)
            print(f"| {name} | {' | '.join(f'{seconds:.1f}' for seconds in times)} |", flush=True)


if __name__ == "__main__":
    main()
