"""The seven models of the paper's Table 4, on each corpus of ratings given.

A corpus is a folder of Tang et al.'s .ss files, or anything that `data.path` takes. Further
arguments are recipe keys, written --section.key=VALUE.
"""

import argparse
from pathlib import Path

import hier_select
from hier_select.recipe import read_sections
from hier_select.utils.options import RawFlag
from hier_select.utils.processes import tune_allocator

RECIPES = Path(__file__).parent.parent / "recipes"
MODELS = {
    "MILNET": ("milnet", {}),
    "HN-Mean": ("hn_mean", {}),
    "HN-Max": ("hn_max", {}),
    "HAN": ("han", {}),
    **{
        f"DMIS-GS-{k}": ("dmis_paper", {"model.word_pooling.k": k, "model.sentence_pooling.k": k})
        for k in (1, 2, 3)
    },
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--output", type=Path, default=Path("out/table4"))
    args, rest = parser.parse_known_args(argv)
    given = {
        key: RawFlag(value)
        for key, value in (flag.removeprefix("--").split("=", 1) for flag in rest)
    }
    for name, (recipe, flags) in MODELS.items():
        cells = []
        for corpus in args.corpora:
            place = {
                "data.path": corpus,
                "data.task": "rating",
                "training.output_dir": args.output / Path(corpus).name / name,
            }
            found = hier_select.train(
                read_sections(RECIPES / "imdb" / f"{recipe}.yaml", flags | place | given)
            )
            cells += [f"{100 * found['test_accuracy']:.1f}", f"{found['test_mse']:.3f}"]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    tune_allocator()
    main()
