"""Ensembles, poolings side by side, the transformer and the kernel model."""

import json

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification

import hier_select
from benchmarks.key_instances import DETECTORS
from hier_select import InputError
from hier_select.bags import cross_validate, kernel, train
from hier_select.bags.bagset import BagSet
from hier_select.bags.ensemble import SideBySide
from hier_select.nn import Ragged

from ..models import ROOT
from .stored import FOLDER, KINDS, train_kind
from .test_models import easy, trained_on, write


@pytest.mark.slow
@pytest.mark.parametrize("task", ["binary", "three classes", "multi_label"])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "regression"])
def test_each_kind_learns_reloads_and_keeps_its_promises(kind, task, tmp_path):
    # Two labels can need two instances.
    selects = kind in ("transformer", "faithful_kernel")
    options = {"pooling": {"k": 2}} if selects and task == "multi_label" else {}
    model, test = train_kind(kind, easy(task=task), **options), easy(24, seed=1, task=task)
    records = model.predict(test)
    right = [record["label"] == label for record, label in zip(records, test.labels, strict=True)]
    assert np.mean(right) > 0.7
    model.save_pretrained(tmp_path)
    assert AutoModelForSequenceClassification.from_pretrained(tmp_path).predict(test) == records
    for bag, record in zip(test.instances[:6], records, strict=False):
        probabilities = pytest.approx(record["probabilities"], abs=1e-5)
        assert model.predict([bag[::-1]])[0]["probabilities"] == probabilities
        assert record["faithful"] == (kind not in ("side_by_side", "kernel"))
        if record["faithful"]:
            assert len(record["selected"]) <= 2
            (again,) = model.predict([bag[record["selected"]]], top_k="all")
            assert again["probabilities"] == probabilities


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_model_gives_its_stored_answers(kind):
    stored = json.loads((FOLDER / kind / "answers.json").read_text())
    records = hier_select.predict(FOLDER / kind, stored["inputs"])
    for record, wanted in zip(records, stored["records"], strict=True):
        for key, value in wanted.items():
            assert record[key] == pytest.approx(value, abs=1e-2 if kind == "regression" else 1e-4)


@pytest.mark.parametrize("kind", ["ensemble", "kernel"])
def test_a_fold_learns_nothing_from_its_held_out_bags(kind):
    bags, changed, masks = easy(16), easy(16), np.arange(16) // 4 != np.array([[0], [1]])
    for i in range(4):
        changed.instances[i], changed.labels[i] = changed.instances[i] * 3, 1 - changed.labels[i]
    first, second = (train_kind(kind, data, masks).state_dict() for data in (bags, changed))
    torch.testing.assert_close(first, second, atol=0, rtol=0)


@pytest.mark.parametrize("architecture", ["mi_net", "bsn"])
def test_an_ensemble_averages_members_that_trained_alone(architecture, tmp_path):
    bags, training = easy(20), {"num_train_epochs": 2, "optim": "sgd", "similarity_epochs": 1}
    options = {"architecture": architecture, "pooling": "max", "dropout": 0}
    trained_on(bags, training, ensemble=3, **options)[0].save_pretrained(tmp_path)
    ensemble, (alone,) = hier_select.load(tmp_path, "cpu"), trained_on(bags, training, **options)
    batch = bags.batch(range(20), "cpu")
    logits = torch.stack([member(*batch).logits for member in ensemble.members])
    torch.testing.assert_close(ensemble(*batch).logits, logits.mean(0))
    torch.testing.assert_close(logits[0], alone.cpu()(*batch).logits, atol=1e-4, rtol=1e-4)
    assert (logits[0] - logits[1]).abs().max() > 0.01


def test_poolings_side_by_side():
    pooling = SideBySide(1, ["mean", "max"])
    pooling.join.weight.data = torch.tensor([[1.0, 100.0]])
    pooled = pooling(torch.tensor([[1.0], [3.0], [5.0]]), Ragged(torch.tensor([2, 1])))
    assert pooled.vectors.tolist() == [[302], [505]]
    assert pooled.weights.tolist() == [0.25, 0.75, 1]


def test_a_list_of_poolings_as_a_flag(tmp_path, cli, refusal):
    command = ["bags", "train", "--data.path", write(tmp_path / "bags.csv", easy(8))]
    command += ["--model.pooling", "[mean, {k: 2}]", "--training.output_dir", tmp_path / "model"]
    assert "one pooling" in refusal(*command, "--model.architecture", "instance")
    cli(*command, "--training.num_train_epochs", 1)
    mean, dmis = hier_select.load(tmp_path / "model").config.pooling
    assert (mean["name"], dmis["name"], dmis["k"]) == ("mean", "dmis", 2)


def test_a_faithful_transformer_scores_in_context_and_votes_without():
    (model,) = trained_on(easy(20), {"num_train_epochs": 1}, architecture="transformer")
    (bag,) = easy(1, seed=1).instances
    ((_, _, together),) = model.outputs(BagSet.of([bag]))
    votes, _, apart = zip(*model.outputs(BagSet.of(bag[:, None])), strict=True)
    assert np.abs(together - np.ravel(apart)).max() > 1e-3
    ((logits, _, _),) = model.outputs(BagSet.of([bag]), top_k="all")
    assert logits == pytest.approx(np.mean(votes, axis=0), abs=1e-5)


def test_the_closed_form_for_a_left_out_bag():
    points = torch.randn(6, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    similarities, targets = (-torch.cdist(points, points)).exp(), points[:, :2].sign()
    weights, _ = kernel._solve(similarities[1:, 1:], targets[1:])
    _, left_out = kernel._solve(similarities, targets)
    torch.testing.assert_close(left_out[0], (similarities[0, 1:] + 1) @ weights)


def test_the_kernel_sees_a_spike_among_instances_that_it_does_not_keep(monkeypatch):
    monkeypatch.setattr(kernel, "MAX_STORED_INSTANCES", 1)
    rng, labels = np.random.default_rng(0), [0, 1] * 30
    bags = [rng.normal(size=(200, 4)) for _ in labels]
    for bag in bags[1::2]:
        bag[1, 0] += 8
    model = train_kind("kernel", BagSet.of(bags[:40], labels[:40]))
    assert model.config.reference_lengths == [kernel.MIN_STORED_PER_BAG] * 40
    assert [record["label"] for record in model.predict(bags[40:])] == labels[40:]


def test_the_kernel_on_bags_that_are_all_alike():
    model = train_kind("kernel", BagSet.of([np.ones((2, 3))] * 8, [0, 0, 0, 1] * 2))
    (record,) = model.predict([np.ones((1, 3))])
    assert record["label"] == 0
    assert 0.5 < record["score"] < 0.8


@pytest.mark.parametrize(
    ("section", "keys", "message"),
    [
        ("model", {"ensemble": 2}, "model.ensemble is for networks"),
        ("training", {"learning_rate": 0.1}, "training.learning_rate is for networks"),
        ("model", {"pooling": "max"}, "takes the pooling mean"),
        ("model", {"pooling": {"noise": 1}}, "no option but k"),
    ],
)
def test_the_kernel_refuses_keys_that_it_would_ignore(section, keys, message):
    recipe = {"model": {"architecture": "kernel"}, "training": {}}
    recipe[section] |= keys
    with pytest.raises(InputError, match=message):
        cross_validate(recipe, easy())


def test_a_saved_recipe_trains_the_same_kernel_model(tmp_path, cli):
    data = {"path": write(tmp_path / "bags.csv", easy(12))}
    model, first = {"architecture": "kernel"}, tmp_path / "a"
    train({"data": data, "model": model, "training": {"output_dir": first}})
    cli("bags", "train", first / "recipe.yaml", "--training.output_dir", tmp_path / "b")
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in "ab"}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["best", "best_faithful"])
def test_the_best_recipes_on_elephant(name, real_data, cli):
    flags = ["--data.path", real_data / "bags/classic/elephant.mat", "--training.repeats", 1]
    (result,) = cli("bags", "cross-validate", ROOT / f"recipes/bags/{name}.yaml", *flags)
    assert result["accuracy"] > 0.87


@pytest.mark.parametrize("name", DETECTORS)
def test_the_rival_detectors_find_key_instances(name):
    rng, labels = np.random.default_rng(0), np.arange(80) % 2
    bags = [rng.normal(size=(6, 10)) for _ in labels]
    for bag in bags[1::2]:
        bag[2] += 3
    scores = DETECTORS[name](bags[:60], labels[:60], bags[60:])
    least = 0.9 if name == "KI-SVM" else 0.6  # Chance is 1 in 6.
    assert np.mean([bag.argmax() == 2 for bag in scores[1::2]]) >= least
