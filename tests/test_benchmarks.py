"""The benchmarks' baselines are right. Nothing here is timed."""

import numpy as np
import pytest
import torch

from benchmarks import gpu_check, packed_han, table4
from benchmarks.shallow_bags import BASELINES
from examples.generate_reviews import reviews
from hier_select.neural.batch import flat_inputs
from hier_select.neural.engine import load

from .models import TEXTS
from .nn.reference import NAMES

pytestmark = pytest.mark.slow


def test_table_4_on_made_up_files_in_tangs_layout(tmp_path, capsys):
    for seed, split in enumerate(["train", "dev", "test"]):
        lines = [
            f"u\t\tp\t\t{1 + 4 * (row['label'] == 'pos')}\t\t"
            f"{row['text'].replace('. ', ' . <sssss> ')}\n"
            for row in reviews(20, seed)
        ]
        (tmp_path / f"yelp-2013-seg-20-20.{split}.ss").write_text("".join(lines))
    flags = [
        "--model.vectors=null",
        "--model.hidden_size=4",
        "--training.max_steps=2",
        "--training.disable_tqdm=true",
    ]
    table4.main([str(tmp_path), "--output", str(tmp_path / "out"), *flags])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
    assert [row[0] for row in rows] == list(table4.MODELS)
    for _, accuracy, mse in rows:  # Every error is four stars wide.
        assert float(mse) == pytest.approx(16 * (1 - float(accuracy) / 100))


def test_the_packed_han_computes_what_ours_does(stored):
    saved = load(stored("han"))
    ours, tokenizer = saved.model, saved.tokenizer
    ours.config.logit_gain = 1.0  # The packed HAN is not calibrated.
    theirs = packed_han.PackedHAN(len(tokenizer), 8, 2, hidden=6).eval()
    theirs.embedding, theirs.head = ours.encoder.embedding, ours.head
    for level, gru, pooling in (
        (theirs.words, ours.encoder.words, ours.encoder.pooling),
        (theirs.sentences, ours.context, ours.pooling),
    ):
        level.project, level.context = pooling.scorer.project, pooling.scorer.out
        level.gru.load_state_dict(
            {
                b + end: gru.get_parameter(a)[i]
                for a, b in NAMES.items()
                for i, end in enumerate(("", "_reverse"))
            }
        )
    encoded = tokenizer.encode_documents(TEXTS)
    batch = {
        **flat_inputs(encoded),
        "labels": torch.arange(12) % 2,
    }
    torch.testing.assert_close(theirs(*packed_han.collate(batch, "cpu")), ours(**batch).loss)


@pytest.mark.parametrize("name", BASELINES)
def test_shallow_baselines_learn(name):
    rng, labels = np.random.default_rng(0), np.arange(100) % 2
    bags = [rng.normal(size=(8, 6)) + rng.choice([-5, 5], (8, 1)) for _ in labels]
    for bag, label in zip(bags, labels, strict=True):
        bag[:3, :2] += label * np.array([4, -4])
    decided, _ = BASELINES[name](bags[:60], labels[:60], bags[60:])
    assert np.mean(decided == labels[60:]) > 0.8


def test_the_gru_paths_that_the_gpu_check_times_compute_the_same():
    paths = gpu_check.gru_paths(torch.device("cpu"), sentences=9, hidden=6)
    assert list(paths) == ["nn.GRU, packed", "default", "our steps"]
    for forward in paths.values():
        torch.testing.assert_close(forward().square().sum(), paths["default"]().square().sum())


def test_the_gpu_check_stops_without_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="no CUDA GPU"):
        gpu_check.main()
