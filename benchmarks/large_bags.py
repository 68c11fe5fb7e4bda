"""Trains with the defaults on 4 GB of feature files, with a signal in 1% of the instances."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

SHIFTED_FEATURES = 16


def write_bags(folder: Path, count: int, seed: int, args: argparse.Namespace) -> list[np.ndarray]:
    """Writes standard normal bags, and returns each one's shifted instances (none if negative)."""
    rng, planted = np.random.default_rng(seed), []
    folder.mkdir()
    for number in range(count):
        bag = rng.standard_normal((args.instances, args.features), dtype=np.float32)
        planted.append(rng.choice(len(bag), number % 2 * len(bag) // 100, replace=False))
        bag[planted[-1], :SHIFTED_FEATURES] += args.shift
        np.save(folder / f"slide{number}.npy", bag)
    rows = [f"slide{number},{number % 2}\n" for number in range(count)]
    folder.with_suffix(".csv").write_text("".join(["bag,label\n", *rows]))
    return planted


def run_cli(*arguments: object) -> list[dict]:
    program = [sys.executable, "-m", "hier_select", "bags", *map(str, arguments)]
    return [json.loads(line) for line in subprocess.check_output(program).splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bags", type=int, default=240)
    parser.add_argument("--test-bags", type=int, default=60)
    parser.add_argument("--instances", type=int, default=8000)
    parser.add_argument("--features", type=int, default=512)
    parser.add_argument("--shift", type=float, default=1.0, help="in standard deviations")
    args, recipe_flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        train, test, model = (Path(scratch, name) for name in ("train", "test", "model"))
        write_bags(train, args.bags, 0, args)
        planted = write_bags(test, args.test_bags, 1, args)
        data = ["--data.path", train.with_suffix(".csv"), "--data.features_dir", train]
        run_cli("train", *data, "--training.output_dir", model, *recipe_flags)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        records = run_cli("predict", model, test.with_suffix(".csv"), "--features-dir", test)
    pairs = list(zip(records, planted, strict=True))
    result = {
        "accuracy": np.mean([record["label"] == bool(len(keys)) for record, keys in pairs]),
        "key_instance_precision": np.mean([r["key_instance"] in keys for r, keys in pairs[1::2]]),
        "training_peak_gb": usage.ru_maxrss * 1024 / 1e9,  # Linux counts in KiB.
        "training_cpu_seconds": usage.ru_utime + usage.ru_stime,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
