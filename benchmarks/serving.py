"""Serving IMDB on one core: fastText, scikit-learn, our library and our export, side by side.

python -m benchmarks.serving IMDB MODEL [--others PYTHON FOLDER] [--neural --rows 200]

--others adds model2vec and SetFit: their environment, and what `embedding_rivals` saved there.
With --neural, MODEL's export in float32 and in int8 stand beside the library, and no rival does.
The systems take turns in each round, each in a new process. It needs Linux.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
import tomllib
from importlib import import_module, metadata
from pathlib import Path
from statistics import median

import pandas as pd
from packaging.requirements import Requirement

import hier_select
from hier_select.export.command import export

from .rivals import fit_fasttext, svm_pipeline

PACKAGE = "hier_select_model"
OTHERS = {"model2vec": "model2vec", "SetFit": "setfit"}
SERVED = Path(__file__).with_name("served.py")


def installed_bytes(requirements: list[str]) -> int:
    """Of these distributions and all that they require, as installed here."""
    waiting, files = list(requirements), {}
    for line in waiting:  # It grows as we go.
        requirement = Requirement(line)
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            found = metadata.distribution(requirement.name)
            if found.name not in files:
                files[found.name] = [Path(file.locate()) for file in found.files]
                waiting += found.requires or []
    return sum(file.stat().st_size for own in files.values() for file in own if file.exists())


def megabytes(system: str, model: Path) -> float:
    """The model, and the packages that serve it."""
    if system == "export":
        needs = tomllib.loads((model / "pyproject.toml").read_text())["project"]["dependencies"]
    else:
        needs = [
            {"fasttext": "fasttext-wheel", "library": "hier_select"}.get(system, "scikit-learn")
        ]
    files = [model] if model.is_file() else [file for file in model.glob("*") if file.is_file()]
    files += model.glob(f"{PACKAGE}/**/*.*")
    return (installed_bytes(needs) + sum(file.stat().st_size for file in files)) / 1e6


def rivals(train: pd.DataFrame, folder: Path) -> dict[str, tuple[str, Path]]:
    texts, labels = list(train["text"]), list(train["label"])
    fasttext = fit_fasttext(texts, [[label] for label in labels], "softmax")
    fasttext.save_model(str(folder / "fasttext.bin"))
    (folder / "svm.pickle").write_bytes(pickle.dumps(svm_pipeline(2).fit(texts, labels)))
    return {
        "fastText": ("fasttext", folder / "fasttext.bin"),
        "Bigram TF-IDF SVM": ("svm", folder / "svm.pickle"),
        "Its transform alone": ("transform", folder / "svm.pickle"),
    }


def serve(system: str, model: Path, texts: Path, other_python: str) -> dict:
    python = other_python if system in OTHERS.values() else sys.executable
    one_core = {min(os.sched_getaffinity(0))}
    began = time.perf_counter()
    with subprocess.Popen(
        [python, "-P", SERVED, system, model, texts],
        stdout=subprocess.PIPE,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        preexec_fn=lambda: os.sched_setaffinity(0, one_core),
    ) as process:
        process.stdout.readline()
        cold_start = time.perf_counter() - began
        return json.loads(process.stdout.read()) | {"cold_start": cold_start}


def changed_rationales(model: Path, project: Path, texts: list[str]) -> float:
    sys.path.insert(0, str(project))
    both = hier_select.predict(model, texts), import_module(PACKAGE).load().predict(texts)
    ours, theirs = ([[e["index"] for e in r["rationale"]] for r in records] for records in both)
    return sum(a != b for a, b in zip(ours, theirs, strict=True)) / len(texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="IMDB's train.parquet and test.parquet")
    parser.add_argument("model", type=Path)
    parser.add_argument("--others", nargs=2, default=("", ""), metavar=("PYTHON", "FOLDER"))
    parser.add_argument("--neural", action="store_true")
    parser.add_argument("--rows", type=int, default=25_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    train, test = (pd.read_parquet(args.data / f"{split}.parquet") for split in ("train", "test"))
    test = test.sample(args.rows, random_state=42)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "texts.json").write_text(json.dumps(list(test["text"])))
        systems = {} if args.neural else rivals(train.sample(frac=1, random_state=42), folder)
        python, saved = args.others
        if python:
            systems |= {name: (system, Path(saved, system)) for name, system in OTHERS.items()}
        systems["Our library"] = ("library", args.model)
        for name in ["Our export", "Our export, int8"][: 1 + args.neural]:
            export(str(args.model), str(folder / name), PACKAGE, int8=name.endswith("int8"))
            systems[name] = ("export", folder / name)
        rounds = [
            {
                name: serve(*system, folder / "texts.json", python)
                for name, system in systems.items()
            }
            for _ in range(args.rounds)
        ]
        print(
            "| | Accuracy | A second | Range | Latency, ms | Cold start, s | Peak MB | Size, MB |"
        )
        for name, system in systems.items():
            runs = [found[name] for found in rounds]
            rates = [run["rate"] for run in runs]
            latency, cold_start, peak = (
                median(run[key] for run in runs) for key in ("latency", "cold_start", "peak_mb")
            )
            labels = runs[0]["labels"]
            size = "" if name in OTHERS else f"{megabytes(*system):,.0f}"
            print(
                f"| {name} | {100 * (test['label'].head(len(labels)) == labels).mean():.1f} "
                f"| {median(rates):,.1f} | {min(rates):,.1f} to {max(rates):,.1f} "
                f"| {1000 * latency:.2f} | {cold_start:.2f} | {peak:,.0f} "
                f"| {size} |"
            )
        if args.neural:
            share = changed_rationales(args.model, folder / "Our export, int8", list(test["text"]))
            print(f"int8 changes {share:.1%} of the rationales.")


if __name__ == "__main__":
    main()
