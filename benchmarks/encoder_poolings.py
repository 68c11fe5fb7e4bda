"""Sentence poolings on one frozen pretrained encoder, on the rows of imdb/pretrained.yaml.

python -m benchmarks.encoder_poolings IMDB [--poolings NAME ...]

Each sentence is encoded once for all runs, which takes about 2 GB of memory. In the last run,
the scorer also learns from the sentences that an n-gram model selects in the training rows.
That run needs the folder IMDB to be named `imdb`.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import hier_select
from hier_select.neural.encoders.backbone import Backbone
from hier_select.recipe import read_sections

from .accuracy import read

RECIPE = Path(__file__).parent.parent / "recipes/imdb/pretrained.yaml"
POOLINGS = {name: {"name": name} for name in ("attention", "max", "mean")}
POOLINGS |= {f"DMIS-GS-{k}": {"name": "dmis", "k": k} for k in (1, 2, 3)}
GUIDED = "DMIS-GS-3, guided"
POOLINGS[GUIDED] = POOLINGS["DMIS-GS-3"]


def remembering(encode: Callable) -> Callable:
    states = {}

    def remembered(backbone: Backbone, rows: list, types: None = None) -> list:
        keys = [row.cpu().numpy().tobytes() for row in rows]
        if new := {key: row for key, row in zip(keys, rows, strict=True) if key not in states}:
            states.update(zip(new, encode(backbone, list(new.values())), strict=True))
        return [states[key] for key in keys]

    return remembered


def with_ngram_selections(data: str) -> dict:
    """The recipe's rows, with the default model's rationales as the training rows' evidence."""
    train, test = (read(Path(data).parent, "IMDB-1k", split) for split in ("train", "test"))
    with tempfile.TemporaryDirectory() as folder:
        hier_select.train({"training": {"output_dir": folder}}, train)
        records = hier_select.predict(folder, list(train["text"]))
        train["rationales"] = [[[s["start"], s["end"]] for s in r["rationale"]] for r in records]
    return {"train": train, "test": test}


def first_stage(data: str, name: str, seed: int) -> dict:
    """The metrics of the recipe without its fine-tuning."""
    recipe = read_sections(RECIPE, {"data.path": data})
    epochs = recipe["model"].pop("selector_training")["num_train_epochs"]
    recipe["model"] |= {"freeze_encoder": True, "sentence_pooling": POOLINGS[name]}
    rows = None
    if name == GUIDED:
        rows, recipe["data"], recipe["model"]["rationale_loss"] = with_ngram_selections(data), {}, 1
    with tempfile.TemporaryDirectory() as folder:
        recipe["training"] = {"output_dir": folder, "num_train_epochs": epochs, "seed": seed}
        return hier_select.train(recipe, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--poolings", nargs="*", default=list(POOLINGS), choices=POOLINGS)
    parser.add_argument("--seed", type=int, default=42)
    args = parser.parse_args()
    print("| Pooling | Validation | Test | Calibration error |\n|---|---|---|---|")
    with patch.object(Backbone, "_encode", remembering(Backbone._encode)):
        for name in args.poolings:
            found = first_stage(args.data, name, args.seed)
            cells = [f"{100 * found[f'{split}_accuracy']:.1f}" for split in ("validation", "test")]
            error = found["test_calibration_error"]
            print(f"| {name} | {' | '.join(cells)} | {error:.3f} |", flush=True)


if __name__ == "__main__":
    main()
