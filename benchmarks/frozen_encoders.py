"""Each way to run a frozen encoder, beside sentence-transformers on the same sentences.

OMP_NUM_THREADS=1 python -m benchmarks.frozen_encoders IMDB [--encoder NAME]

It needs `sentence-transformers`. Rates include tokenising. The two last columns are the largest
change in a unit vector: from torch's float32, and when a sentence is encoded alone.
"""

import argparse
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sentence_transformers import SentenceTransformer

import hier_select
from hier_select.nn.cpu import cpu_has_bf16
from hier_select.runtime.ragged import split

Embed = Callable[[list[str]], np.ndarray]
TURN = 200  # The paths take turns after this many sentences, so a slow minute hits them alike.


def systems(name: str, rows: pd.DataFrame, folder: Path) -> dict[str, Embed]:
    saved = str(folder / "model")
    recipe = {"model": {"sentence_embeddings": name}, "training": {"output_dir": saved}}
    hier_select.train(recipe, rows)
    explainer = hier_select.load(saved)

    def through(network: Callable, sentences: list[str]) -> np.ndarray:
        (document,) = explainer.encoder.encode([sentences])
        return network(split(document.ids, np.array(document.lengths)))[0]

    found = {"torch, float32": partial(through, hier_select.load(saved).model.encoder.words.embed)}
    if cpu_has_bf16():
        half = hier_select.load(saved).model.to(torch.bfloat16)
        found["torch, bf16"] = partial(through, half.encoder.words.embed)
    for kind in ("float32", "int8"):
        network = hier_select.load(saved, int8=kind == "int8").engine.network
        found[f"ONNX Runtime, {kind}"] = partial(through, network)
    prompt = explainer.encoder.options.prefix
    theirs = SentenceTransformer(name, device="cpu")
    found["sentence-transformers"] = partial(
        theirs.encode, prompt=prompt, normalize_embeddings=True
    )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", default="intfloat/e5-small-v2")
    parser.add_argument("--sentences", type=int, default=600)
    args = parser.parse_args()
    rows = pd.read_parquet(args.data / "train.parquet").sample(1000, random_state=42)
    pieces = rows["text"].str.replace("<br />", " ").str.split(r"(?<=[.!?]) +").explode()
    # A longer one could be cut in two, which sentence-transformers would not do.
    sentences = list(pieces[pieces.str.len().between(10, 300)].unique()[: args.sentences])
    print("| | Sentences a second | From float32 | Alone |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        paths = systems(args.encoder, rows.head(10), Path(folder))
        alone = {
            name: np.concatenate([embed([sentence]) for sentence in sentences[:20]])
            for name, embed in paths.items()
        }
        seconds, parts = Counter(), defaultdict(list)
        for first in range(0, len(sentences), TURN):
            for name, embed in paths.items():
                began = time.process_time()
                parts[name].append(embed(sentences[first : first + TURN]))
                seconds[name] += time.process_time() - began
    reference = np.concatenate(parts["torch, float32"])
    for name, own in parts.items():
        vectors, rate = np.concatenate(own), len(sentences) / seconds[name]
        changes = np.abs(vectors - reference).max(), np.abs(vectors[:20] - alone[name]).max()
        print(f"| {name} | {rate:.0f} | {changes[0]:.0e} | {changes[1]:.0e} |")


if __name__ == "__main__":
    main()
