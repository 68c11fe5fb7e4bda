"""Rationales on ERASER Movies: each IMDB model is trained on, and scored on 30% of sentences."""

import argparse
import json
from pathlib import Path

import hier_select
from hier_select.processes import tune_allocator
from hier_select.recipe import read_sections

RECIPES = Path(__file__).parent.parent / "recipes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument(
        "--models", default="out/imdb-{}", help="where the IMDB recipes' models are"
    )
    parser.add_argument("--output", type=Path, default=Path("out/movies"))
    args = parser.parse_args()
    tune_allocator()
    paper = read_sections(RECIPES / "imdb" / "dmis_paper.yaml")["model"]["sentence_pooling"]
    runs = {
        **{f"faithful-{seed}": ("faithful", {"training.seed": seed}) for seed in (1, 2, 3)},
        "supervised": ("faithful", {"model.rationale_loss": 3.0}),
        "han": ("han", {"model.sentence_pooling": "attention"}),
        "paper": (
            "dmis_paper",
            {"model.sentence_pooling": paper | {"k": 0.3}, "model.faithful": False},
        ),
    }
    for name, (start, flags) in runs.items():
        folder = args.output / name
        place = {
            "data.path": args.data,
            "model.init_from": args.models.format(start),
            "training.output_dir": folder,
        }
        hier_select.train(read_sections(RECIPES / "movies" / "glove.yaml", place | flags))
        found = hier_select.evaluate(folder, args.data, rationales=True, top_k=0.3)
        print(json.dumps({"model": name, **found}), flush=True)


if __name__ == "__main__":
    main()
