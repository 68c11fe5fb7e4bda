"""`hier-select serve` under 16 callers: python -m benchmarks.http_callers IMDB MODEL

Each caller is a thread with a connection of its own, and sends its next request when it has the
answer to the last.
"""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd

# Callers, reviews in a request, and reviews in all.
LOADS = [(1, 1, 1000), (16, 1, 3200), (16, 32, 10_240)]


def latencies(port: int, bodies: list[str]) -> list[float]:
    seconds = []
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for body in bodies:
            began = time.perf_counter()
            connection.request("POST", "/predict", body.encode())
            response = connection.getresponse()
            content = response.read()
            seconds.append(time.perf_counter() - began)
            if response.status != 200:
                raise RuntimeError(content)
    return seconds


def measure(port: int, texts: list[str], callers: int, size: int) -> None:
    bodies = [json.dumps({"inputs": texts[i : i + size]}) for i in range(0, len(texts), size)]
    began = time.perf_counter()
    with ThreadPoolExecutor(callers) as pool:
        parts = pool.map(partial(latencies, port), (bodies[i::callers] for i in range(callers)))
        median, slow = 1000 * np.percentile(np.concatenate(list(parts)), [50, 99])
    rate = len(texts) / (time.perf_counter() - began)
    print(f"| {callers} | {size} | {rate:,.0f} | {median:.1f} | {slow:.1f} |", flush=True)


def measure_beside_a_large_request(port: int, texts: list[str]) -> None:
    """One caller's latency while another's request of 5,000 reviews runs."""
    seconds: list[float] = []
    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(latencies, port, [json.dumps({"inputs": texts[:5000]})])
        while not large.done():
            seconds += latencies(port, [json.dumps({"inputs": texts[len(seconds) % len(texts)]})])
    median, slowest = 1000 * np.percentile(seconds, [50, 100])
    print(
        f"Beside a request of {large.result()[0]:.1f} s, {len(seconds)} small ones took "
        f"{median:.1f} ms at the median, and {slowest:.0f} ms at most."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    args = parser.parse_args()
    texts = list(pd.read_parquet(args.data / "test.parquet").sample(frac=1, random_state=42).text)
    command = [sys.executable, "-m", "hier_select", "serve", args.model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stderr if line.startswith("Serving at"))
            print(
                "| Callers | Reviews a request | Reviews a second | Median ms | 99th percentile |"
            )
            port = int(line.rsplit(":", 1)[1])
            for callers, size, total in LOADS:
                measure(port, texts[:total], callers, size)
            measure_beside_a_large_request(port, texts)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
