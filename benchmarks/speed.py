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

import hier_select
from hier_select.utils.processes import tune_allocator

from . import workloads

_prepared: list[workloads.Workload] = []


def comparisons(args: argparse.Namespace) -> dict[str, dict[str, Callable[[], workloads.Workload]]]:
    """The first system of each is the baseline."""
    steps, explain, flat = (
        partial(f, args) for f in (workloads.steps, workloads.explain, workloads.flat)
    )
    reviews, long, bf16 = (96,), (4, 5000), args.bf16
    return {
        "train": {
            "packed HAN, step": partial(steps, False, True),
            "ours, step": partial(steps, True, True),
        },
        "epoch": {
            "packed HAN, step": partial(steps, False, True),
            "ours, whole epoch": partial(workloads.epoch, args),
        },
        "predict": {
            "packed HAN, model only": partial(steps, False, False),
            "ours, model only": partial(steps, True, False),
        },
        "rationale": {
            "GloVe, text to label": partial(explain, args.faithful, (3000,), False),
            "GloVe, text to record": partial(explain, args.faithful, (3000,)),
        },
        "cascade": {
            "full encoder": partial(flat, reviews, bf16),
            **{
                f"cascade, K={k}": partial(explain, args.cascade, reviews, True, k, bf16)
                for k in args.k
            },
        },
        "long": {
            "full encoder, 5,000 words": partial(flat, long, bf16),
            "cascade, 5,000 words": partial(explain, args.cascade, long, bf16=bf16),
        },
        "gradients": {
            "encoder with integrated gradients": partial(workloads.integrated_gradients, args, 2),
            "cascade": partial(explain, args.cascade, (2,)),
        },
        "command": {"hier-select predict": partial(workloads.command, args)},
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


def plot(path: Path, rates: dict[str, float], args: argparse.Namespace) -> None:
    """Accuracy on the rows that the cascade was tested on, against the rates just measured."""
    from .plots import figure_of

    rows = workloads.subset(args.data / "test.parquet", args.test_samples, 42)

    def accuracy(folder: Path, k: int | None = None) -> float:
        with torch.autocast("cpu", enabled=args.bf16 and k is not None):
            return 100 * hier_select.evaluate(folder, rows, top_k=k)["accuracy"]

    flat = 100 * json.loads((args.flat / "metrics.json").read_text())["accuracy"]
    cascade = [(rates[f"cascade, K={k}"], accuracy(args.cascade, k)) for k in args.k]
    glove = (rates["GloVe, text to record"], accuracy(args.faithful))
    print(json.dumps({"full encoder": flat, "cascade": cascade, "GloVe": glove}))
    with figure_of(path, 1) as (panel,):
        panel.plot(rates["full encoder"], flat, "s", label="MiniLM, every token")
        panel.plot(*zip(*cascade, strict=True), "o-", label="cascade")
        for k, point in zip(args.k, cascade, strict=True):
            panel.annotate(f"K={k}", point, (6, 2), textcoords="offset points")
        panel.plot(*glove, "^", label="GloVe, K=3 (trained on more reviews)")
        panel.set(xscale="log", xlabel="reviews a second", ylabel="IMDB accuracy (%)")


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
    parser.add_argument("--vectors", default="glove.6B.50d")
    for name in ("han", "faithful", "cascade", "flat"):
        parser.add_argument(
            f"--{name}", type=Path, default=Path(f"out/imdb-{name}"), help="a trained model"
        )
    parser.add_argument("--only", nargs="+", help="comparisons to run (default: all)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--k", type=int, nargs="+", default=[1, 2, 4], help="for the cascade")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--bf16", action="store_true", help="for the cascade and the full encoder")
    parser.add_argument("--plot", type=Path, help="needs the rationale and cascade comparisons")
    parser.add_argument(
        "--test-samples", type=int, default=4000, help="as the flat model was tested"
    )
    args = parser.parse_args()
    chosen, rates = comparisons(args), {}
    for name in args.only or chosen:
        rates |= compare(chosen[name], args.rounds, warm=name != "command")
    if args.plot:
        plot(args.plot, rates, args)


if __name__ == "__main__":
    main()
