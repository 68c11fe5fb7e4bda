"""The live review's speed: python -m benchmarks.live_review DATA [--rows 5000]

It starts the real server on the texts and the label names, and waits until the model has
read every row. It then sends decisions, and asks for the next cards while each refit is running.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd

DECISIONS = 20
NEXT_CARDS = {"view": {"show": "open", "sort": "suggested"}, "size": 4}


def ask(connection: HTTPConnection, token: str, action: str, **body: object) -> dict:
    headers = {"Authorization": f"Bearer {token}"}
    connection.request("POST", f"/api/{action}", json.dumps(body).encode(), headers)
    response = connection.getresponse()
    if response.status != 200:
        raise RuntimeError(response.read())
    return json.load(response)


def measure(address: str) -> None:
    parts, began = urlsplit(address), time.perf_counter()
    send = partial(ask, HTTPConnection(parts.netloc), parts.query.removeprefix("token="))
    for name, key, wanted in (("first model", "exists", 1), ("every row read", "read", None)):
        while (state := send("state"))["model"][key] < (wanted or state["total"]):
            time.sleep(0.2)
        print(f"Until {name}: {time.perf_counter() - began:.0f} s")
    time.sleep(4)  # The last fit to the newly read rows ends meanwhile.
    seconds = defaultdict(list)
    rows = send("rows", **NEXT_CARDS)["rows"]
    for _ in range(DECISIONS):
        first, second = rows[:2]
        generation, began = send("state")["model"]["generation"], time.perf_counter()
        send("decide", number=first["number"], answer={"label": first["answer"]}, revision=0)
        time.sleep(0.1)  # The refit has started by then.
        asked = time.perf_counter()
        rows = send("rows", **NEXT_CARDS)["rows"]
        seconds["The next four cards"].append(time.perf_counter() - asked)
        asked = time.perf_counter()
        send("decide", number=second["number"], answer={"label": second["answer"]}, revision=0)
        seconds["A decision"].append(time.perf_counter() - asked)
        while send("state")["model"]["generation"] == generation:
            time.sleep(0.05)
        seconds["A refit"].append(time.perf_counter() - began)
        while send("state")["model"]["is_fitting"]:
            time.sleep(0.05)
        seconds["A refit that waits for another"].append(time.perf_counter() - asked)
        rows = send("rows", **NEXT_CARDS)["rows"]
    for name, own in seconds.items():
        print(f"| {name} | {np.median(own):.3f} | {max(own):.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of Parquet files with `text` and `label`")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--project", type=Path, help="its cache of vectors is then reused")
    args = parser.parse_args()
    rows = pd.concat(map(pd.read_parquet, sorted(args.data.glob("*.parquet"))))
    with tempfile.TemporaryDirectory() as folder:
        rows.sample(args.rows, random_state=0)[["text"]].to_parquet(f"{folder}/rows.parquet")
        command = [sys.executable, "-m", "hier_select", "review", f"{folder}/rows.parquet"]
        command += ["--project", args.project or f"{folder}/project", "--port", "0", "--no-browser"]
        command += ["--labels", *sorted(set(rows["label"]))]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                measure(next(line for line in server.stderr if "Reviewing at" in line).split()[-1])
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
