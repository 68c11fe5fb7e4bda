import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
import yaml
from datasets import Dataset
from safetensors.torch import load_file
from scipy.special import logit

import hier_select
from examples.generate_reviews import reviews, write_csv
from hier_select import InputError
from hier_select.data.tasks.multi_label import MultiLabel
from hier_select.neural.configuration import HierSelectConfig
from hier_select.neural.encoders.backbone import Backbone
from hier_select.nn import Pooled, Pooling
from hier_select.recipe import Recipe, read_sections
from hier_select.training.specs import choose_spec

from ..models import ROOT, TEXTS, dataset_for, explainer, is_opinion, recipe_for, train_kind


def weights(folder):
    return load_file(folder / "model.safetensors")


def train(folder, dataset=None, kind="gru", model=None, data=None, **training):
    recipe = recipe_for(kind, folder / "model", folder, **{"num_train_epochs": 1, **training})
    recipe["model"].update(model or {})
    return hier_select.train({**recipe, "data": data}, dataset or dataset_for(kind, 60))


def test_launcher_configs_load():
    from accelerate.commands.config.config_args import load_config_from_file

    configs = [
        load_config_from_file(str(path)) for path in sorted(ROOT.glob("recipes/accelerate/*.yaml"))
    ]
    assert [(config.num_machines, config.num_processes) for config in configs] == [
        (1, 1),
        (1, 4),
        (2, 8),
    ]


def test_the_defaults_learn_and_select_opinions(cli, corpus, tmp_path):
    (result,) = cli(
        "train",
        "--data.path",
        corpus,
        "--training.output_dir",
        tmp_path,
        "--training.num_train_epochs",
        8,
    )
    assert result["test_accuracy"] > 0.9
    assert cli("evaluate", tmp_path, corpus)[0]["accuracy"] == result["test_accuracy"]
    records = cli("predict", tmp_path, corpus)
    assert [record["id"] for record in records] == [row["id"] for row in reviews(41, 1)]
    assert (
        np.mean([is_opinion(e["text"], r["label"]) for r in records for e in r["rationale"]]) > 0.6
    )
    assert f"{result['test_accuracy']:.4g}" in (tmp_path / "README.md").read_text()
    assert {path.suffix for path in tmp_path.iterdir() if path.is_file()} == {
        ".json",
        ".safetensors",
        ".yaml",
        ".md",
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "metric", "low", "high"),
    [
        ("han", "accuracy", 0.85, 1),
        ("milnet", "accuracy", 0.85, 1),
        ("per_label", "micro_f1", 0.9, 1),
        ("regression", "mae", 0, 5),
    ],
)
def test_other_kinds_learn(trained, kind, metric, low, high):
    assert low <= json.loads((trained(kind) / "metrics.json").read_text())[f"test_{metric}"] <= high


@pytest.mark.slow
def test_the_saved_recipe_trains_the_same_weights_whatever_the_test_split(cli, tmp_path):
    write_csv(tmp_path / "data/train.csv", reviews(60, 0))
    hier_select.train({**recipe_for("gru", tmp_path / "a"), "data": {"path": tmp_path / "data"}})
    write_csv(tmp_path / "data/test.csv", reviews(20, 9))
    cli("train", tmp_path / "a/recipe.yaml", "--training.output_dir", tmp_path / "b")
    torch.testing.assert_close(weights(tmp_path / "a"), weights(tmp_path / "b"), atol=0, rtol=0)


@pytest.mark.slow
def test_early_stopping_keeps_the_best_checkpoint(tmp_path):
    train(tmp_path, num_train_epochs=30, early_stopping_patience=2)
    last = max((tmp_path / "model").glob("checkpoint-*"), key=lambda path: int(path.name[11:]))
    state = json.loads((last / "trainer_state.json").read_text())
    assert state["epoch"] < 30
    best = tmp_path / f"model/checkpoint-{state['best_global_step']}"
    torch.testing.assert_close(weights(tmp_path / "model"), weights(best))


@pytest.mark.slow
def test_frozen_vectors_stay_and_coverage_is_reported(tmp_path):
    (tmp_path / "v.txt").write_text("the 1 2 3\nsoup 4 5 6\n")
    result = train(tmp_path, model={"vectors": str(tmp_path / "v.txt"), "freeze_embeddings": True})
    pipe = explainer(tmp_path / "model")
    table = pipe.model.encoder.embedding.weight
    assert table[pipe.tokenizer.convert_tokens_to_ids("soup")].tolist() == [4, 5, 6]
    assert not table.requires_grad
    assert result["vector_word_coverage"] == 2 / (len(table) - 2)


@pytest.mark.slow
def test_a_frozen_encoder_encodes_each_sentence_once(tmp_path, monkeypatch):
    seen, encode = [], Backbone._encode

    def counting(self, rows, types=None):
        if self._cache_file:
            seen.extend(tuple(row.tolist()) for row in rows)
        return encode(self, rows)

    monkeypatch.setattr(Backbone, "_encode", counting)
    train(tmp_path, kind="wordpiece", model={"freeze_encoder": True}, num_train_epochs=2)
    assert len(seen) == len(set(seen)) > 50
    name = "encoder.layer.0.output.dense.weight"
    assert weights(tmp_path / "model")[f"encoder.words.model.{name}"].equal(
        weights(tmp_path / "encoder-wordpiece")[name]
    )


@pytest.mark.slow
def test_a_pretrained_encoder_has_its_own_rate_and_needs_no_outside_file(tmp_path):
    train(
        tmp_path,
        kind="wordpiece",
        learning_rate=1e-6,
        bf16=True,
        use_cpu=True,
        gradient_checkpointing=True,
    )
    name = "encoder.layer.0.output.dense.weight"
    moved = (
        weights(tmp_path / "model")[f"encoder.words.model.{name}"]
        - weights(tmp_path / "encoder-wordpiece")[name]
    )
    assert 0 < moved.abs().max() < 1e-5
    shutil.rmtree(tmp_path / "encoder-wordpiece")
    assert len(explainer(tmp_path / "model")(TEXTS[0])["rationale"]) == 3


@pytest.mark.slow
@pytest.mark.parametrize("same_labels", [True, False])
def test_init_from(trained, tmp_path, same_labels):
    rows = [
        {**row, "label": row["label"] if same_labels else row["label"] + "itive"}
        for row in reviews(40, 3)
    ]
    training = {"output_dir": tmp_path, "max_steps": 1, "learning_rate": 0.0}
    hier_select.train(
        {"model": {"init_from": trained("gru")}, "training": training}, Dataset.from_list(rows)
    )
    old, new = weights(trained("gru")), weights(tmp_path)
    assert old["encoder.embedding.weight"].equal(new["encoder.embedding.weight"])
    assert old["head.weight"].equal(new["head.weight"]) == same_labels


@pytest.mark.slow
def test_rare_classes_ratings_and_an_unseen_test_label(tmp_path, caplog):
    dataset = dataset_for("gru", 100)
    for name, odd in (("train", [3]), ("test", [4])):
        stars = odd + [5 if label == "pos" else 1 for label in dataset[name]["label"][1:]]
        dataset[name] = dataset[name].remove_columns("label").add_column("label", stars)
    result = train(tmp_path, dataset, data={"task": "rating"}, model={"class_weights": "balanced"})
    pipe = explainer(tmp_path / "model")
    assert pipe.model.config.label_values == [1, 3, 5]
    assert pipe.model.config.class_weights[1] == 30
    assert "single training row: 3" in caplog.text
    assert "unseen in training count as errors: 4" in caplog.text
    errors = (
        np.array([r["label"] for r in pipe(dataset["test"]["text"])]) - dataset["test"]["label"][:]
    )
    assert (result["test_accuracy"], result["test_mse"]) == pytest.approx(
        (np.mean(errors == 0), np.mean(errors[1:] ** 2))
    )


@pytest.mark.slow
def test_gold_spans_teach_the_scorer(tmp_path):
    rows = reviews(200, 0)
    for number, row in enumerate(rows):
        row["text"] += " It is closed every Sunday evening."
        row["rationales"] = ["Sunday evening"] if number % 2 else []
    train(
        tmp_path,
        Dataset.from_list(rows),
        model={"rationale_loss": 20.0},
        num_train_epochs=3,
        load_best_model_at_end=False,
    )
    records = explainer(tmp_path / "model")([row["text"] for row in rows[:20]], top_k=1)
    assert {record["rationale"][0]["text"] for record in records} == {
        "It is closed every Sunday evening."
    }


@pytest.mark.slow
def test_adaptive_keeps_to_its_budget(trained):
    records = explainer(trained("adaptive"))([row["text"] for row in reviews(200, 7)])
    counts = [len(record["rationale"]) for record in records]
    assert np.mean(counts) == pytest.approx(1.5, abs=0.4)
    assert len(set(counts)) > 1


@pytest.mark.slow
def test_each_label_has_its_own_sentence(trained):
    record = explainer(trained("per_label"))(
        "We went there on Monday. The soup was awful. The fish was lovely."
    )
    assert record["label"] == ["neg", "pos"]
    assert {
        name: [e["index"] for e in entries] for name, entries in record["label_rationales"].items()
    } == {"neg": [1], "pos": [2]}


def test_a_users_pooling_works_at_both_levels(tmp_path, own_registrations):
    @hier_select.register_pooling("last")
    class Last(Pooling):
        selects = True

        def forward(self, values, bags, keys=None):
            scores = bags.position.float()
            weights = bags.share(bags.top(scores, 1))
            return Pooled(bags.weighted_sum(values, weights), weights, scores)

    train(tmp_path, model={"word_pooling": "last", "sentence_pooling": "last"})
    (entry,) = explainer(tmp_path / "model")("One is here. Two is there")["rationale"]
    assert [word["text"] for word in entry["words"]] == ["there"]


def test_trackers_get_the_metrics(tmp_path, monkeypatch):
    logged = {}

    class Tracker(transformers.TrainerCallback):
        def on_log(self, args, state, control, logs, **others):
            logged.update(logs)

    monkeypatch.setitem(transformers.integrations.INTEGRATION_TO_CALLBACK, "tensorboard", Tracker)
    assert (
        train(tmp_path, report_to="tensorboard")["validation_accuracy"] == logged["eval_accuracy"]
    )


def test_push_to_hub_uploads_the_finished_folder(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(
        transformers.Trainer,
        "init_hf_repo",
        lambda self, token=None: vars(self).update(hub_model_id="me/model", push_in_progress=None),
    )
    monkeypatch.setattr(
        "hier_select.training.train.create_repo",
        lambda name, **options: SimpleNamespace(repo_id=f"me/{name}"),
    )
    monkeypatch.setattr(
        "hier_select.training.train.upload_folder", lambda **call: calls.append(call)
    )
    train(tmp_path, push_to_hub=True)
    assert [call["repo_id"] for call in calls] == ["me/model"]
    assert {"config.json", "model.safetensors", "tokenizer.json", "README.md"} <= set(
        calls[0]["allow_patterns"]
    )


@pytest.mark.slow
def test_a_diverged_run_stops(tmp_path):
    with pytest.raises(InputError, match="diverged"):
        train_kind("regression", tmp_path, learning_rate=1e30)
    assert not (tmp_path / "config.json").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--data.text_column", "review"], "Available: id, text, label"),
        (["--data.path", "{corpus}/trian.csv"], "test.csv, train.csv"),
        (["--model.encodr", "gru"], "Did you mean 'encoder'"),
        (["--training.learning_rat", "1"], "Did you mean 'learning_rate'"),
        (["--modle.encoder", "gru"], "data, model, training"),
        (["--model.dropout", "much"], "model.dropout cannot be 'much'"),
        (["--model.sentence_pooling", "mean", "--model.faithful", "true"], "pooling that selects"),
        (["--model.vectors", "glove.6B.55d"], "glove.6B.50d"),
    ],
)
def test_mistakes_get_status_2(refusal, corpus, tmp_path, flags, message):
    flags = [flag.format(corpus=corpus) for flag in flags]
    assert message in refusal(
        "train", "--data.path", corpus, "--training.output_dir", tmp_path, *flags
    )


def test_a_recipe_runs_no_code(refusal, tmp_path):
    (tmp_path / "r.yaml").write_text(f"data: !!python/object/apply:os.mkdir ['{tmp_path}/ran']")
    assert "not plain YAML" in refusal("train", tmp_path / "r.yaml")
    assert not (tmp_path / "ran").exists()


def test_yamls_exponents_are_numbers():
    recipe = Recipe.parse(
        read_sections(yaml.safe_load("training: {learning_rate: 1e-3, eval_strategy: no}"))
    )
    assert choose_spec(recipe).recipe.training == {"learning_rate": 0.001, "eval_strategy": "no"}


def test_a_misspelt_config_key_is_refused():
    with pytest.raises(InputError, match="hidden_size"):
        HierSelectConfig(hiden_size=3)


def test_multi_label_metrics_and_thresholds():
    gold, logits = np.array([[1, 0], [1, 1]]), np.array([[2.0, 2.0], [2.0, -2.0]])
    task = MultiLabel(["a", "b"])
    found = task.metrics(logits, gold, [["a"], ["a", "b", "new"]])
    assert found == pytest.approx({"micro_f1": 4 / 7, "macro_f1": 1 / 3, "accuracy": 0})
    assert task.choose_thresholds(logit([[0.22, 0.1], [0.3, 0.21]]), gold) == [0.2, 0.2]
