import numpy as np
import pytest
import torch
from sklearn.model_selection import GridSearchCV, cross_val_score
from transformers import AutoModelForSequenceClassification

from benchmarks.synthetic_bags import with_defaults
from hier_select.bags import BagClassifier
from hier_select.bags.bagset import BagSet
from hier_select.bags.cross_validation import cross_validate, fold_masks
from hier_select.bags.fitting import build_config, fit
from hier_select.bags.recipe import BagRecipe
from hier_select.nn import pooling_names

QUICK = {
    "num_train_epochs": 25,
    "learning_rate": 0.03,
    "folds": 3,
    "disable_tqdm": True,
    "per_device_train_batch_size": 16,
}
ARCHITECTURES = ["mi_net", "instance", "ds", "rc", "bsn"]


def easy(count=60, seed=0, task="binary"):
    """Class c > 0 has one instance that is high in feature c - 1."""
    rng, bags, labels, keys = np.random.default_rng(seed), [], [], []
    for number in range(count):
        bag, label = (
            rng.normal(size=(rng.integers(2, 7), 3)),
            number % (2 if task == "binary" else 3),
        )
        present = (
            [c for c in (1, 2) if number >> (c - 1) & 1]
            if task == "multi_label"
            else [label][: bool(label)]
        )
        for row, c in enumerate(present):
            bag[row, c - 1] += 7
        bags.append(1000 + 50 * bag)
        labels.append(present if task == "multi_label" else label)
        keys.append(np.arange(len(bag)) < len(present))
    return BagSet.of(bags, labels, instance_labels=keys)


def recipe_of(training=None, **model):
    return BagRecipe.parse(
        {
            "model": {"hidden_sizes": [12, 12], "dropout": 0.1, **model},
            "training": QUICK | (training or {}),
        }
    )


def trained_on(bags, training=None, masks=None, stacked=True, **model):
    recipe = recipe_of(training, **model)
    return fit(build_config(recipe, bags), bags, recipe.training, masks, stacked)


def write(path, bags, columns="abc"):
    rows = [
        f"b{i},{label}," + ",".join(str(row["abc".index(c)]) for c in columns)
        for i, (bag, label) in enumerate(zip(bags.instances, bags.labels, strict=True))
        for row in bag
    ]
    path.write_text("\n".join([f"bag,label,{','.join(columns)}", *rows]))
    return path


@pytest.mark.slow
@pytest.mark.parametrize("task", ["binary", "three classes", "multi_label"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_learns_and_reloads(architecture, task, tmp_path):
    (model,) = trained_on(
        easy(task=task), architecture=architecture, pooling="max", similarity="max"
    )
    test = easy(seed=1, task=task)
    records = model.predict(test)
    assert (
        np.mean(
            [record["label"] == label for record, label in zip(records, test.labels, strict=True)]
        )
        > 0.8
    )
    model.save_pretrained(tmp_path)
    assert AutoModelForSequenceClassification.from_pretrained(tmp_path).predict(test) == records


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"pooling": "dmis"},
        {"pooling": "adaptive"},
        {"pooling": {"k": 0.4}},
        {"architecture": "instance"},
    ],
)
def test_the_selected_instances_give_the_same_answer(options):
    bags = easy()
    (model,) = trained_on(bags, {"num_train_epochs": 3}, **options)
    for bag, record in zip(bags.instances, model.predict(bags), strict=True):
        (again,) = model.predict([bag[record["selected"]]], top_k="all")
        assert record["faithful"]
        assert again["probabilities"] == pytest.approx(record["probabilities"], abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"pooling": name if name != "dmis" else {"noise": 0, "soft_above": 9}}
        for name in pooling_names()
    ]
    + [{"architecture": name, "pooling": "max"} for name in ARCHITECTURES[1:]],
    ids=str,
)
def test_stacked_folds_equal_folds_trained_one_by_one(options):
    bags, training = (
        easy(30),
        {
            "num_train_epochs": 2,
            "optim": "sgd",
            "max_grad_norm": 0.5,
            "per_device_train_batch_size": 3,
            "similarity_epochs": 1,
        },
    )
    masks = next(fold_masks(bags, recipe_of().training))
    both = [
        trained_on(bags, training, masks, stacked, dropout=0, **options)
        for stacked in (True, False)
    ]
    torch.testing.assert_close(
        *([model.state_dict() for model in models] for models in both), atol=1e-4, rtol=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["mi_net", "bsn"])
def test_a_fold_learns_nothing_from_its_held_out_bags(architecture):
    bags, changed = easy(), easy()
    masks = next(fold_masks(bags, recipe_of().training))
    for i in np.flatnonzero(~masks[0]):
        changed.instances[i], changed.labels[i] = (
            changed.instances[i] * 3 - 7,
            1 - changed.labels[i],
        )
    first, second = (
        trained_on(data, {"num_train_epochs": 3}, masks, architecture=architecture)
        for data in (bags, changed)
    )
    torch.testing.assert_close(first[0].state_dict(), second[0].state_dict(), atol=0, rtol=0)
    assert not torch.equal(first[1].centre, second[1].centre)


def test_folds_are_stratified_and_differ_by_repeat():
    first, second = fold_masks(easy(), recipe_of({"repeats": 2}).training)
    assert (~first).sum(0).tolist() == [1] * 60
    assert (~first)[:, ::2].sum(1).tolist() == [10, 10, 10]
    assert (first != second).any()


@pytest.mark.slow
def test_shuffled_labels_give_chance():
    bags = easy(200)
    result = cross_validate(recipe_of({"num_train_epochs": 10}), bags)
    assert min(result["accuracy"], result["auc"], result["key_instance_precision"]) > 0.95
    bags.labels = np.random.default_rng(0).permutation(bags.labels).tolist()
    assert cross_validate(recipe_of({"num_train_epochs": 10, "repeats": 2}), bags)[
        "accuracy"
    ] == pytest.approx(0.5, abs=0.09)


@pytest.mark.slow
def test_the_synthetic_task_with_the_defaults():
    result = with_defaults(seed=0)
    assert result["accuracy"] >= 0.95
    assert result["key_instance_precision"] >= 0.97


def test_a_huge_bag_beside_small_ones_is_not_padded():
    bags = easy(30)
    bags.instances[0] = np.tile(bags.instances[0][:2], (50_000, 1))
    with torch.profiler.profile(profile_memory=True) as profile:
        (model,) = trained_on(
            bags, {"num_train_epochs": 1, "use_cpu": True}, pooling={"hidden": 12}
        )
        model.predict(bags)
    assert max(event.self_cpu_memory_usage for event in profile.events()) < 4 * 100_000 * 12 * 4


@pytest.mark.slow
def test_the_commands(tmp_path, cli, refusal):
    flags = [
        "--data.path",
        write(tmp_path / "train.csv", easy()),
        "--model.hidden_sizes",
        "[16]",
        "--training.learning_rate",
        0.02,
    ]
    (result,) = cli("bags", "cross-validate", *flags, "--training.folds", 3)
    assert result["accuracy"] > 0.9 > 0.1 > result["accuracy_se"]
    cli("bags", "train", *flags, "--training.output_dir", tmp_path / "model")
    assert "overwrite_output_dir" in refusal(
        "bags", "train", *flags, "--training.output_dir", tmp_path / "model"
    )
    test = easy(10, seed=1)
    records = cli("bags", "predict", tmp_path / "model", write(tmp_path / "test.csv", test, "cab"))
    assert [(record["id"], record["label"]) for record in records] == [
        (f"b{i}", label) for i, label in enumerate(test.labels)
    ]
    assert [record["key_instance"] for record in records[1::2]] == [0] * 5
    assert "Bag b0" in refusal(
        "bags", "predict", tmp_path / "model", write(tmp_path / "few.csv", test, "ab")
    )
    (tmp_path / "wide.csv").write_text("1,b7,1,2,3,4\n")
    assert "Bag b7 has 4 features, and the model takes 3" in refusal(
        "bags", "predict", tmp_path / "model", tmp_path / "wide.csv"
    )
    assert "bags predict" in refusal("predict", tmp_path / "model", tmp_path / "test.csv")


@pytest.mark.slow
def test_scikit_learn():
    bags = easy()
    names = np.array(["no", "yes"])[bags.labels]
    estimator = BagClassifier(hidden_sizes=(16,), learning_rate=0.03, num_train_epochs=30)
    assert cross_val_score(estimator, bags.instances, names, cv=3, scoring="roc_auc").min() > 0.95
    search = GridSearchCV(estimator, {"learning_rate": [1e-9, 0.03]}, cv=2).fit(
        bags.instances, names
    )
    assert search.best_params_ == {"learning_rate": 0.03}
    assert search.predict(easy(4, seed=1).instances).tolist() == ["no", "yes", "no", "yes"]
    several = easy(task="multi_label")
    marks = np.array([[1 in label, False, 2 in label] for label in several.labels], dtype=int)
    assert (
        estimator.set_params(pooling="max", num_train_epochs=60)
        .fit(several.instances, marks)
        .score(several.instances, marks)
        > 0.9
    )
