"""Times hier_select and its baselines in turn on IMDB, and prints ratios, spread and memory.

Each system has a process of its own, with the same threads and allocator settings. After a
warm-up, the systems of a comparison alternate, so that a slow minute hits them alike.
"""

import argparse
import json
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import torch

from hier_select.utils.processes import tune_allocator

from . import workloads

_prepared: list[workloads.Workload] = []


def comparisons(args: argparse.Namespace) -> dict[str, dict[str, Callable[[], workloads.Workload]]]:
    """The first system of each is the baseline."""
    steps, explain = (partial(f, args) for f in (workloads.steps, workloads.explain))
    return {
        "train": {
            "packed HAN, step": partial(steps, False, True),
            "ours, step": partial(steps, True, True),
        },
        "predict": {
            "packed HAN, model only": partial(steps, False, False),
            "ours, model only": partial(steps, True, False),
        },
        "rationale": {
            "GloVe, text to label": partial(explain, args.faithful, 3000, False),
            "GloVe, text to record": partial(explain, args.faithful, 3000),
        },
    }


def _prepare(build: Callable[[], workloads.Workload], warm: bool) -> None:
    tune_allocator()
    _prepared.append(build())
    if warm and _prepared[0][0]:
        _prepared[0][1]()


def _measure() -> tuple[float, float]:
    """Documents a second, and peak megabytes. A workload of no rows reports its own rate."""
    rows, work = _prepared[0]
    start = time.perf_counter()
    result = work()
    rate = rows / (time.perf_counter() - start) if rows else result
    if torch.cuda.is_initialized():
        return rate, torch.cuda.max_memory_allocated() / 1e6
    child = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return rate, max(child, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) / 1000


def compare(
    systems: dict[str, Callable[[], workloads.Workload]], rounds: int, warm: bool
) -> dict[str, float]:
    with ExitStack() as stack:
        pools = {
            name: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            for name in systems
        }
        for ready in [pools[name].submit(_prepare, build, warm) for name, build in systems.items()]:
            ready.result()
        runs = [
            {name: pool.submit(_measure).result() for name, pool in pools.items()}
            for _ in range(rounds)
        ]
    for name in systems:
        ratios = [run[name][0] / run[next(iter(systems))][0] for run in runs]
        row = {
            "system": name,
            "per_second": round(median(run[name][0] for run in runs), 2),
            "ratio": round(median(ratios), 2),
            "ratio_range": [round(min(ratios), 2), round(max(ratios), 2)],
            "peak_mb": round(runs[-1][name][1]),
        }
        print(json.dumps(row), flush=True)
    return {name: median(run[name][0] for run in runs) for name in systems}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="IMDB's train.parquet and test.parquet")
    for name in ("han", "faithful"):
        parser.add_argument(
            f"--{name}", type=Path, default=Path(f"out/imdb-{name}"), help="a trained model"
        )
    parser.add_argument("--only", nargs="+", help="comparisons to run (default: all)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    chosen = comparisons(args)
    for name in args.only or chosen:
        compare(chosen[name], args.rounds, warm=True)


if __name__ == "__main__":
    main()
