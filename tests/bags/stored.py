"""Saves a tiny bag model of each newer kind that has none yet: python -m tests.bags.stored

Never rewrite a folder that has been released.
"""

import json
from pathlib import Path

from hier_select.bags.fitting import build_config, fit
from hier_select.bags.recipe import BagRecipe

from .test_models import QUICK, easy
from .test_training import amounts

FOLDER = Path(__file__).parent.parent / "fixtures" / "format-2-bags"
KINDS = {
    "ensemble": {"ensemble": 2, "pooling": {"k": 2, "hidden": 4}},
    "side_by_side": {"pooling": ["mean", "max", {"name": "attention", "hidden": 4}]},
    "transformer": {"architecture": "transformer", "pooling": {"hidden": 4}},
    "kernel": {"architecture": "kernel", "pooling": "mean"},
    "faithful_kernel": {"architecture": "kernel"},
    "regression": {"pooling": "mean"},
}


def train_kind(kind, bags, masks=None, **model):
    sections = {"model": KINDS[kind] | model}
    if "kernel" not in kind:
        sections = {
            "model": {"hidden_sizes": [12], "dropout": 0.1} | sections["model"],
            "training": QUICK | {"num_train_epochs": 25, "learning_rate": 0.015},
        }
    recipe = BagRecipe.parse(sections)
    return fit(build_config(recipe, bags), bags, recipe.training, masks)[0]


if __name__ == "__main__":
    for kind in KINDS:
        if not (FOLDER / kind).exists():
            model = train_kind(kind, amounts(12, 0) if kind == "regression" else easy(12))
            model.save_pretrained(FOLDER / kind)
            inputs = [bag.tolist() for bag in easy(2, seed=1).instances]
            if kind == "regression":
                inputs = [bag.tolist() for bag in amounts(2, 1).instances]
            answers = {"inputs": inputs, "records": model.predict(inputs)}
            (FOLDER / kind / "answers.json").write_text(json.dumps(answers))
