"""Bags that have one feature file each."""

import csv
import json
import weakref

import h5py
import numpy as np
import pandas
import pytest
import safetensors.torch
import torch

import hier_select
from hier_select import InputError
from hier_select.bags import bagset, cross_validate, load_bags, train
from hier_select.bags import bagset as feature_files
from hier_select.bags.bagset import BagSet, centre_and_spread
from hier_select.bags.recipe import BagTrainingSettings
from hier_select.bags.steps import Steps

from .test_models import QUICK, easy, trained_on, write

ENDINGS = [".npy", ".npz", ".h5", ".safetensors", ".pt"]


def save(path, **arrays):
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    if path.suffix == ".npy":
        np.save(path, arrays["features"])
    elif path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    elif path.suffix == ".pt":
        torch.save(tensors, path)
    else:
        safetensors.torch.save_file(tensors, path)


def write_folder(folder, bags, endings=ENDINGS):
    """Gives the recipe's `data` section. Instance j of bag i lies at (i, 256 j)."""
    folder.mkdir()
    for i, bag in enumerate(bags.instances):
        coords = np.array([[i, 256 * j] for j in range(len(bag))])
        save(folder / f"b{i}{endings[i % len(endings)]}", features=bag, coords=coords)
    table = folder.with_suffix(".csv")
    table.write_text("bag,label\n" + "".join(f"b{i},{x}\n" for i, x in enumerate(bags.labels)))
    return {"path": str(table), "features_dir": str(folder)}


def recipe(data, output, **training):
    return {
        "data": data,
        "model": {"hidden_sizes": [12]},
        "training": QUICK | {"num_train_epochs": 2, "output_dir": output} | training,
    }


def weights(folder):
    return safetensors.torch.load_file(folder / "model.safetensors")


@pytest.mark.slow
@pytest.mark.parametrize("most", [None, 5])
def test_a_folder_and_a_table_give_the_same_model(most, tmp_path):
    bags = easy(20)
    folder = write_folder(tmp_path / "features", bags)
    table = {"path": write(tmp_path / "instances.csv", bags)}
    recipes = [
        recipe(data, tmp_path / name, max_instances_per_step=most)
        for name, data in (("a", folder), ("b", table), ("c", {}))
    ]
    train(recipes[0])
    train(recipes[1])
    train(recipes[2], load_bags(folder["path"], features_dir=tmp_path / "features"))
    for name in "bc":
        torch.testing.assert_close(
            weights(tmp_path / "a"), weights(tmp_path / name), atol=0, rtol=0
        )
    assert cross_validate(recipes[0]) == cross_validate(recipes[1])


def test_records_carry_coordinates_in_every_format(tmp_path, cli):
    data, model = write_folder(tmp_path / "features", easy(10)), tmp_path / "model"
    train(recipe(data, model))
    command = ["bags", "predict", model, data["path"], "--features-dir", data["features_dir"]]
    records = cli(*command, "--top-k", 2)
    wanted = [
        None if ENDINGS[i % 5] == ".npy" else [[i, 256 * j] for j in record["selected"]]
        for i, record in enumerate(records)
    ]
    assert [record["coords"] for record in records] == wanted
    assert len(wanted[1]) == 2
    assert cli("bags", "predict", model, data["features_dir"], "--top-k", 2) == records
    assert hier_select.predict(model, load_bags(data["features_dir"]), top_k=2) == records
    for name in ("out.csv", "out.parquet"):
        cli(*command, "--top-k", 2, "--output", tmp_path / name)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert [json.loads(row["coords"] or "null") for row in csv.DictReader(file)] == wanted
    assert np.stack(pandas.read_parquet(tmp_path / "out.parquet").coords[1]).tolist() == wanted[1]


def test_evaluate_agrees_with_the_records(tmp_path, cli):
    model = tmp_path / "model"
    train(recipe({"path": write(tmp_path / "train.csv", easy())}, model))
    test = easy(15, seed=1)
    test.labels[0] = 1  # so that some answer is wrong
    data = write_folder(tmp_path / "features", test)
    (result,) = cli("bags", "evaluate", model, data["path"], "--features-dir", data["features_dir"])
    answers = np.array([record["label"] for record in hier_select.predict(model, test.instances)])
    assert result["accuracy"] == np.mean(answers == test.labels) < 1
    assert (result["bags"], result["per_label"]["1"]["rows"]) == (15, 8)
    assert hier_select.evaluate(model, write(tmp_path / "test.csv", test)) == result
    assert "auc" not in hier_select.evaluate(model, load_bags(test.instances[:2], [1, 1]))
    with pytest.raises(InputError, match="No bag has a label"):
        hier_select.evaluate(model, test.instances)


def test_half_precision_and_unnamed_arrays(tmp_path):
    torch.save(torch.tensor([[1.5, 2]], dtype=torch.bfloat16), tmp_path / "a.pt")
    np.savez(tmp_path / "b.npz", np.array([[1.5, 2]], dtype=np.float16))
    bags = BagSet.from_any(load_bags(tmp_path))
    assert (bags.ids, [bag.tolist() for bag in bags.instances]) == (["a", "b"], [[[1.5, 2]]] * 2)


@pytest.mark.parametrize("ending", ENDINGS)
def test_every_damaged_file_is_named(ending, tmp_path):
    data = write_folder(tmp_path / "features", easy(4), [ending])
    cut, empty = (tmp_path / "features" / f"b{i}{ending}" for i in (1, 3))
    cut.write_bytes(cut.read_bytes()[:-20])
    empty.write_bytes(b"")
    with pytest.raises(InputError, match=rf"b1\{ending} is damaged.*b3\{ending} is damaged"):
        load_bags(data["path"], features_dir=data["features_dir"])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": [[1, np.nan, 3]]}, r"b1\.npz: feature 1 of instance 0"),
        ({"features": [1.0, 2, 3]}, r"b1\.npz has the shape \(3,\)"),
        ({"features": [[1.0, 2]]}, "b1 has 2 features, and most bags have 3"),
        ({"features": [[1j, 2, 3]]}, r"b1\.npz.*complex"),
        ({"x": [[1.0]], "y": [[1.0]]}, r"b1\.npz.*\(x, y\) is named features"),
        ({"features": [[1.0, 2, 3]], "coords": [[0, 0], [1, 1]]}, r"b1\.npz has 1 instances"),
    ],
)
def test_unusable_contents_are_named(arrays, message, tmp_path):
    write_folder(tmp_path / "features", easy(4), [".npz"])
    np.savez(tmp_path / "features/b1.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_bags(tmp_path / "features")


def test_only_plain_tensors_are_unpickled(tmp_path):
    torch.save({"features": pandas.DataFrame([[1.0]])}, tmp_path / "a.pt")
    np.save(tmp_path / "b.npy", np.array([[1.0]], dtype=object))
    with pytest.raises(InputError, match=r"a\.pt.*other than plain tensors.*b\.npy.*pickle"):
        load_bags(tmp_path)


def test_missing_extra_and_doubled_bags_are_named(tmp_path, cli, refusal):
    folder = tmp_path / "features"
    data = write_folder(folder, easy(6), [".npy"])
    command = ["bags", "cross-validate", "--training.folds=2", "--model.architecture=kernel"]
    assert "holds features, and no labels" in refusal(*command, "--data.path", folder)
    command += ["--data.path", data["path"]]
    assert "--data.features_dir" in refusal(*command)
    command += ["--data.features_dir", folder]
    np.save(folder / "spare.npy", np.ones((1, 3)))
    assert cli(*command)[0]["bags"] == 6
    assert "not used (1): spare.npy" in cli.stderr
    save(folder / "b2.h5", features=np.ones((1, 3)))
    assert "two files for one bag: b2.h5, b2.npy" in refusal(*command)
    (folder / "b4.npy").unlink()
    assert "(1): b4." in refusal(*command)
    with open(data["path"], "a") as table:
        table.write("b0,1\n")
    assert "Bag b0 is listed twice" in refusal(*command)


@pytest.mark.slow
def test_few_bags_are_in_memory_at_once(tmp_path, monkeypatch):
    data = write_folder(tmp_path / "features", easy(40), [".npy"])
    read, alive, counts = feature_files.read_feature_file, [], []

    def watched(path):
        matrix, coords = read(path)
        alive.append(weakref.ref(matrix))
        counts.append(sum(reference() is not None for reference in alive))
        return matrix, coords

    monkeypatch.setattr(feature_files, "read_feature_file", watched)
    monkeypatch.setattr(bagset, "CHUNK_INSTANCES", 8)
    train(recipe(data, tmp_path / "model", max_instances_per_step=8))
    assert 1 < max(counts) <= 4  # A bag has two instances or more.


def test_scaling_by_chunks_is_that_of_all_instances(monkeypatch):
    monkeypatch.setattr(bagset, "CHUNK_INSTANCES", 8)
    bags = easy()
    for bag in bags.instances:
        bag[:, 2] = 0.1
    rows = np.concatenate(bags.instances, dtype=np.float64)
    centre, spread = centre_and_spread(bags, "standard")
    assert centre == pytest.approx(rows.mean(0))
    assert spread == pytest.approx([*rows.std(0)[:2], 1])
    assert centre_and_spread(bags, "global")[1] == pytest.approx(np.sqrt(np.mean(rows**2)))


@pytest.mark.parametrize("ranks", [1, 2])
def test_steps_keep_to_both_bounds_and_miss_no_bag(ranks, caplog):
    bags = easy(41)
    bags.instances[3] = np.arange(300, dtype=np.float32).reshape(100, 3)
    settings = BagTrainingSettings(max_instances_per_step=12, per_device_train_batch_size=3)
    steps = Steps(bags, settings, ranks)
    for epoch in steps.plan(2, np.arange(41)):
        shares = [rows for step in epoch for rows in step]
        assert sorted(np.concatenate(shares)) == list(range(41))
        assert max(map(len, shares)) == 3
        assert max(sum(map(len, steps.read(rows, 0))) for rows in shares) == 12
    first, second = (set(steps.read(np.array([3]), step)[0][:, 0]) for step in (0, 1))
    assert len(first) == 12
    assert first != second
    steps.warn_of_subsampling()
    assert "over 12 instances (training.max_instances_per_step): 1." in caplog.text


@pytest.mark.slow
def test_cut_steps_find_a_signal_in_one_instance_of_a_hundred():
    rng, labels = np.random.default_rng(0), [0, 1] * 60
    bags = [rng.normal(size=(300, 16)) for _ in labels]
    for bag in bags[1::2]:
        bag[:3] += 1.25
    training = {"max_instances_per_step": 1200, "num_train_epochs": 10, "learning_rate": 3e-3}
    (model,) = trained_on(BagSet.of(bags[:80], labels[:80]), training, hidden_sizes=[64])
    records = model.predict(bags[80:])
    assert np.mean([record["key_instance"] < 3 for record in records[1::2]]) > 0.9
    assert np.mean(np.equal([record["label"] for record in records], labels[80:])) > 0.85
