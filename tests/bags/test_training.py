"""Groups, validation, class weights, regression, resuming and several ranks."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pandas
import pytest
import torch

import hier_select
from hier_select import InputError
from hier_select.bags import BagClassifier, cross_validate, cross_validation, load_bags, train
from hier_select.bags.bagset import BagSet
from hier_select.bags.checkpoints import Checkpoint
from hier_select.bags.cross_validation import fold_masks
from hier_select.bags.fitting import build_config, fit
from hier_select.bags.validation import cut_validation, validation_loss

from ..models import ROOT
from .test_folders import recipe, weights, write_folder
from .test_models import ARCHITECTURES, QUICK, easy, recipe_of, trained_on, write


def with_patients(path):
    """Adds a column of numbers, in which every three bags share a value."""
    table = pandas.read_csv(path)
    table.assign(patient=table.bag.str[1:].astype(int) // 3).to_csv(path, index=False)
    return str(path)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["table", "folder", "dataset", "parquet"])
def test_no_group_is_on_both_sides(source, tmp_path, monkeypatch):
    bags, given, cuts = easy(48), None, []
    data = {"path": write(tmp_path / "bags.csv", bags)}
    if source == "folder":
        data = write_folder(tmp_path / "features", bags, [".npy"])
    data |= {"path": with_patients(data["path"]), "group_column": "patient"}
    if source in ("dataset", "parquet"):
        given, data = load_bags(data["path"], group_column="patient"), {}
    if source == "parquet":
        given.to_parquet(tmp_path / "bags.parquet")
        given = tmp_path / "bags.parquet"

    def watched(config, bags, settings, masks, validation):
        assert config.num_features == 3
        cuts.extend(masks.astype(int) + validation)  # 0 is test, 1 train and 2 validation.
        return fit(config, bags, settings, masks, validation=validation)

    monkeypatch.setattr(cross_validation, "fit", watched)
    cross_validate(recipe(data | {"validation_share": 0.2}, "unused", repeats=2), given)
    assert [set(sides) for sides in cuts] == [{0, 1, 2}] * 6
    assert not np.ptp(np.reshape(cuts, (6, 16, 3)), axis=2).any()


def test_unusable_groups_are_refused(tmp_path):
    path = tmp_path / "bags.csv"
    path.write_text("bag,label,patient,x\na,0,p,1\na,0,q,2\n")
    with pytest.raises(InputError, match="in two groups: 'p' and 'q'"):
        load_bags(path, group_column="patient")
    with pytest.raises(InputError, match="no column 'site'"):
        load_bags(path, group_column="site")
    path.write_text("0,a,1\n1,b,2\n")
    with pytest.raises(InputError, match="no named columns"):
        load_bags(path, group_column="patient")


@pytest.mark.parametrize("patience", [None, 2])
def test_each_fold_keeps_its_best_epoch(patience):
    bags = BagSet.of(np.random.default_rng(0).normal(size=(40, 2, 20)), [0, 1] * 20)
    # The labels are arbitrary, so the models soon overfit.
    training = {"num_train_epochs": 30, "learning_rate": 0.1, "per_device_train_batch_size": 40}
    parsed = recipe_of(training | {"early_stopping_patience": patience}, pooling="mean")
    config, masks = build_config(parsed, bags), next(fold_masks(bags, parsed.training))
    validation = np.stack([cut_validation(bags, config.labels, mask, 0.3, 0) for mask in masks])
    assert (validation.sum(1).tolist(), (validation & ~masks).any()) == ([8, 8, 8], False)
    held, history = [bags.take(np.flatnonzero(mask)) for mask in validation], []

    def losses(models):
        return [validation_loss(*pair, None) for pair in zip(models, held, strict=True)]

    def watch(step, models):
        history.append(losses(models))

    models = fit(config, bags, parsed.training, masks, watch=watch, validation=validation)
    assert (len(history) < 30) == bool(patience)
    for kept, curve in zip(losses(models), np.transpose(history), strict=True):
        waited = [epoch - curve[: epoch + 1].argmin() for epoch in range(len(curve))]
        seen = waited.index(patience) + 1 if patience else len(curve)
        assert kept == curve[:seen].min() < curve[-1]


def test_validation_bags_teach_nothing_and_are_reported(tmp_path):
    bags = easy(40)
    result = train(recipe({}, tmp_path, early_stopping_patience=1), bags)
    model = hier_select.load(tmp_path)
    held = cut_validation(bags, model.config.labels, np.ones(40, dtype=bool), 0.1, 42)
    scored = hier_select.evaluate(model, bags.take(np.flatnonzero(held)))
    assert (scored["bags"], scored["calibration_error"]) == (
        4,
        result["validation_calibration_error"],
    )
    rows = np.concatenate(bags.take(np.flatnonzero(~held)).instances)
    assert model.centre.tolist() == pytest.approx(rows.mean(0))


@pytest.mark.parametrize(("wanted", "share"), [(None, 0.2), ("balanced", 0.5), ({"b": 16}, 0.8)])
def test_class_weights_move_the_prior(wanted, share):
    """The bags are all alike, so the best probability is the class's share of the weight."""
    bags = [np.ones((1, 2))] * 20
    estimator = BagClassifier(
        hidden_sizes=[4], pooling="mean", dropout=0, learning_rate=0.1, class_weights=wanted
    )
    estimator.fit(bags, ["a"] * 16 + ["b"] * 4)
    assert estimator.predict_proba(bags[:1])[0, 1] == pytest.approx(share, abs=0.03)


def amounts(count, seed):
    """The label is linear in the mean of the first feature, and far from 0."""
    rng = np.random.default_rng(seed)
    bags = [rng.normal(size=(4, 3)) / 2 + rng.normal(size=3) for _ in range(count)]
    return BagSet.of(bags, [5000 + 100 * bag[:, 0].mean() for bag in bags])


@pytest.mark.parametrize("task", ["three classes", "multi_label", "regression"])
def test_a_stack_weighs_and_scales_each_fold_by_its_own_bags(task):
    bags = amounts(20, 0) if task == "regression" else easy(20, task=task)
    options = {} if task == "regression" else {"class_weights": "balanced"}
    masks = np.arange(20) % np.array([[3], [5]]) != 1
    training = {"num_train_epochs": 2, "optim": "sgd"}
    stacked, alone = (
        [
            model.state_dict()
            for model in trained_on(bags, training, masks, s, pooling="max", dropout=0, **options)
        ]
        for s in (True, False)
    )
    torch.testing.assert_close(stacked, alone, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "transformer", "kernel"])
def test_regression(architecture, tmp_path):
    keys = {"model": {"architecture": architecture, "pooling": "mean"}, "training": {}}
    if architecture != "kernel":
        keys["model"] |= {"hidden_sizes": [16], "dropout": 0}
        keys["training"] = QUICK | {"num_train_epochs": 25, "learning_rate": 0.01}
    keys["training"]["output_dir"] = tmp_path
    train(keys, amounts(60, 0))
    test = amounts(30, 1)
    errors = [record["label"] for record in hier_select.predict(tmp_path, test)] - np.array(
        test.labels
    )
    assert np.mean(errors**2) < 0.25 * np.var(test.labels)
    assert hier_select.evaluate(tmp_path, test)["mse"] == pytest.approx(np.mean(errors**2), 1e-3)


def test_whole_numbers_are_amounts_only_on_request(tmp_path, cli, refusal):
    bags = amounts(45, 0)
    bags.labels = [round(label) for label in bags.labels]
    command = ["bags", "cross-validate", "--data.path", write(tmp_path / "bags.csv", bags)]
    command += ["--model.architecture", "kernel"]
    assert "data.task to regression" in refusal(*command)
    (result,) = cli(*command, "--data.task", "regression")
    assert 0 < result["mse_se"] < result["mse"] < 0.3 * np.var(bags.labels)


def interrupt(keys, bags, monkeypatch, saves):
    save, saved = Checkpoint.save, []

    def save_then_stop(self, state):
        save(self, state)
        saved.append(state)
        if len(saved) == saves:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_then_stop)
        with pytest.raises(KeyboardInterrupt):
            train(keys, bags)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "training", "saves"),
    [
        ({}, {"max_instances_per_step": 5}, 2),
        ({"ensemble": 2}, {"early_stopping_patience": 2}, 2),
        ({"ensemble": 2, "pooling": "adaptive"}, {"optim": "sgd"}, 5),
        ({"architecture": "bsn"}, {"similarity_epochs": 3}, 5),
        ({"ensemble": 2}, {"optim": "mi_net_sgd", "weight_init": "glorot"}, 2),
    ],
)
def test_a_resumed_run_ends_as_an_unbroken_one(model, training, saves, tmp_path, monkeypatch):
    whole, broken = (recipe({}, tmp_path / n, num_train_epochs=4, **training) for n in "ab")
    whole["model"] = broken["model"] = {"hidden_sizes": [12], **model}
    train(whole, easy(20))
    interrupt(broken, easy(20), monkeypatch, saves)
    broken["training"]["resume_from_checkpoint"] = True
    interrupt(broken, easy(20), monkeypatch, 1)
    loops = torch.load(tmp_path / "b/checkpoint.pt")["loops"].values()
    assert sum(loop["done"][0] for loop in loops) == saves + 1  # It did not start again.
    train(broken, easy(20))
    torch.testing.assert_close(weights(tmp_path / "a"), weights(tmp_path / "b"), atol=0, rtol=0)
    assert not (tmp_path / "b/checkpoint.pt").exists()


def test_resuming_refuses_another_run(tmp_path, monkeypatch):
    interrupt(recipe({}, tmp_path), easy(20), monkeypatch, 1)
    with pytest.raises(InputError, match="unfinished run"):
        train(recipe({}, tmp_path), easy(20))
    with pytest.raises(InputError, match=r"training\.learning_rate 0\.03, and this run has 0\.5"):
        train(recipe({}, tmp_path, resume_from_checkpoint=True, learning_rate=0.5), easy(20))
    resuming, changed = recipe({}, tmp_path, resume_from_checkpoint=True), easy(20)
    changed.instances[7][0, 0] += 1
    with pytest.raises(InputError, match="bags are not those"):
        train(resuming, changed)
    (tmp_path / "checkpoint.pt").write_bytes((tmp_path / "checkpoint.pt").read_bytes()[:-99])
    with pytest.raises(InputError, match=r"checkpoint\.pt is damaged"):
        train(resuming, easy(20))


@pytest.mark.slow
def test_two_ranks_train_as_one_with_twice_the_batch(tmp_path):
    data = write_folder(tmp_path / "features", easy(23), [".npy"]) | {"validation_share": 0.2}
    one, two = (
        recipe(data, str(tmp_path / name), per_device_train_batch_size=size, optim="sgd")
        for name, size in (("one", 2), ("two", 1))
    )
    one["model"] = two["model"] = {"hidden_sizes": [12], "dropout": 0, "pooling": {"noise": 0}}
    train(one)
    (tmp_path / "two.yaml").write_text(json.dumps(two))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launch += ["--master-addr", "127.0.0.1", "--master-port", port]
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [*launch, "-m", "hier_select", "bags", "train", tmp_path / "two.yaml"],
        cwd=ROOT,
        env=os.environ | loopback,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["output_dir"] == str(tmp_path / "two")
    torch.testing.assert_close(
        weights(tmp_path / "one"), weights(tmp_path / "two"), atol=1e-4, rtol=1e-4
    )
