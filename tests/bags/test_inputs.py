"""Half precision, a leading batch axis, and the range of seeds."""

import json

import numpy as np
import pytest
import torch

from hier_select import InputError
from hier_select.bags import BagClassifier, BagModel, cross_validate, load_bags
from hier_select.bags.bagset import BagSet

from ..models import ROOT
from .test_models import easy

STORED = [
    *sorted((ROOT / "tests/fixtures/format-1").glob("bags-*")),
    *sorted((ROOT / "tests/fixtures/format-2-bags").iterdir()),
]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_half_precision_predicts_as_float32_does(folder, dtype):
    full = BagModel.from_pretrained(folder)
    noise = torch.randn(5, 4, full.config.num_features, generator=torch.Generator().manual_seed(0))
    scaled = full.members[0] if full.config.ensemble > 1 else full
    bags = BagSet.of((scaled.centre + scaled.spread * noise).numpy())
    top_k = "all" if full.faithful else None  # Rounding may reorder nearly equal scores.

    def logits(model):
        return np.stack([output[0] for output in model.outputs(bags, top_k)])

    half = BagModel.from_pretrained(folder, dtype=dtype)
    assert logits(half) == pytest.approx(logits(full), abs=0.06, rel=1e-3)
    for model in (half, full.to(dtype)):
        assert np.isfinite(logits(model)).all()
        assert len(json.loads(json.dumps(model.predict(bags)))) == 5


@pytest.mark.parametrize("shape", [(5, 3), (1, 3), (5, 1)])
def test_a_leading_batch_axis_is_dropped(shape, tmp_path):
    features = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    coords = np.arange(2 * len(features)).reshape(-1, 2)
    np.save(tmp_path / "a.npy", features[None])
    np.savez(tmp_path / "b.npz", features=features[None], coords=coords[None])
    torch.save({"features": torch.tensor(features[None])}, tmp_path / "c.pt")
    bags = BagSet.from_any(load_bags(tmp_path))
    for matrix in (*bags.instances, *BagSet.of([features[None]]).instances):
        assert matrix.tolist() == features.tolist()
    assert bags.coords[1].tolist() == coords.tolist()


def test_two_bags_in_one_array_are_refused():
    with pytest.raises(InputError, match=r"shape \(2, 5, 3\)"):
        BagSet.of([np.ones((2, 5, 3))])


@pytest.mark.parametrize(
    ("seed", "reason"), [(-1, "greater than or equal to 0"), (2**32, "less than 4294967296")]
)
def test_a_seed_out_of_range_is_refused(seed, reason):
    bags, message = easy(12), f"training.seed cannot be {seed}: .*{reason}"
    with pytest.raises(InputError, match=message):
        cross_validate({"training": {"seed": seed}}, bags)
    with pytest.raises(InputError, match=message):
        BagClassifier(seed=seed).fit(bags.instances, bags.labels)


def test_the_largest_seed_repeats_in_cross_validation():
    recipe = {
        "data": {"validation_share": 0.3},
        "model": {"hidden_sizes": [4]},
        "training": {"seed": 2**32 - 1, "folds": 2, "repeats": 2, "num_train_epochs": 1},
    }
    assert cross_validate(recipe, easy(12)) == cross_validate(recipe, easy(12))
