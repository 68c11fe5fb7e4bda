"""Training on a GPU. `make gpu-check` runs these, with the other tests that are marked `gpu`."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import hier_select

from .bags.test_models import easy, trained_on
from .models import TEXTS, numbers, train_kind

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("precision", [{}, {"bf16": True}, {"fp16": True}], ids=str)
@pytest.mark.parametrize("kind", ["gru", "wordpiece", "ngrams_tuned_reader"])
def test_a_model_trained_on_a_gpu_learns_and_answers_alike_on_a_cpu(kind, precision, tmp_path):
    assert train_kind(kind, tmp_path / "model", tmp_path, **precision)["test_accuracy"] > 0.7
    on_cpu, on_gpu = (hier_select.load(tmp_path / "model", d)(TEXTS) for d in ("cpu", "cuda"))
    np.testing.assert_allclose(list(map(numbers, on_cpu)), list(map(numbers, on_gpu)), atol=1e-3)


def test_bags():
    (model,) = trained_on(easy(), pooling="max")
    assert model.device.type == "cuda"
    assert [record["label"] for record in model.predict(easy(4, seed=1))] == [0, 1, 0, 1]


def test_with_full_determinism_a_resumed_run_ends_with_the_same_weights(tmp_path):
    options = {"num_train_epochs": 2, "load_best_model_at_end": False, "full_determinism": True}
    try:
        train_kind("gru", tmp_path / "a", **options)
        first = min((tmp_path / "a").glob("checkpoint-*"), key=lambda path: int(path.name[11:]))
        shutil.copytree(first, tmp_path / "b" / first.name)
        train_kind("gru", tmp_path / "b", resume_from_checkpoint=True, **options)
    finally:
        torch.use_deterministic_algorithms(False)
    weights = [load_file(tmp_path / name / "model.safetensors") for name in "ab"]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
