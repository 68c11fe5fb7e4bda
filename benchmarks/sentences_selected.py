"""IMDB accuracy against the sentences selected, for fixed and adaptive K.

Each model is trained once. K is then varied at prediction, and an adaptive model's threshold is
set for each budget on training reviews.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch

from hier_select.data.source import Source
from hier_select.neural.engine import engine_of
from hier_select.neural.loading import load
from hier_select.nn import Ragged
from hier_select.nn.selection import Adaptive
from hier_select.processes import tune_allocator
from hier_select.runtime.examples import batches

from .plots import figure_of


def sentences_of(folder: str, data: str, split: str, every: int = 1) -> tuple:
    """The pooling, its inputs for a whole split, and the right classes."""
    saved = load(folder)
    model, tokenizer = saved.model, saved.tokenizer
    rows, outputs, lengths = list(Source(data).examples(split, labelled=True))[::every], [], []
    for batch in batches(rows, lambda row: len(row.document.text)):
        encoded = tokenizer.encode_documents([row.document for row in batch])
        outputs.append(engine_of(model).run(encoded))
        lengths += [len(document.lengths) for document in encoded]
    votes, scores = (
        torch.from_numpy(np.concatenate([getattr(o, name) for o in outputs]))
        for name in ("votes", "sentence_scores")
    )
    targets = model.config.labels.encode([row.label for row in rows], [row.id for row in rows])
    return model.pooling, (votes, Ragged(torch.tensor(lengths)), scores), targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("models", nargs="+", help="a dmis model and an adaptive one")
    parser.add_argument("--plot", type=Path, default=Path("docs/images/sentences.png"))
    args = parser.parse_args()
    tune_allocator()
    with figure_of(args.plot, 1) as (panel,):
        for folder in args.models:
            pooling, inputs, targets = sentences_of(folder, args.data, "test")
            adaptive, points = isinstance(pooling, Adaptive), []
            calibration = sentences_of(folder, args.data, "train", 10)[1] if adaptive else None
            for size in (1, 1.25, 1.5, 2, 3, 4, 6) if adaptive else (1, 2, 3, 4, 6):
                if adaptive:
                    pooling.budget = size
                    with pooling.calibrating():
                        pooling.select(*calibration)
                else:
                    pooling.k = size
                logits, weights, _ = pooling.select(*inputs)
                points.append(
                    (
                        (weights > 0).sum().item() / len(targets),
                        100 * np.mean(logits.argmax(1).numpy() == targets),
                    )
                )
            name = "adaptive K" if adaptive else "fixed K"
            print(json.dumps({name: np.round(points, 2).tolist()}), flush=True)
            panel.plot(*zip(*points, strict=True), "s--" if adaptive else "o-", label=name)
        panel.set(xlabel="mean sentences selected", ylabel="IMDB test accuracy (%)")


if __name__ == "__main__":
    main()
