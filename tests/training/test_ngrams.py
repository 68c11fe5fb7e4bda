"""The default model: linear votes over n-grams."""

import json
import random

import numpy as np
import pytest
import torch
import transformers
import yaml
from safetensors.torch import load_file

import hier_select
from examples.generate_reviews import reviews, write_csv
from hier_select import InputError
from hier_select.linear import search
from hier_select.neural.encoders.backbone import Backbone
from hier_select.neural.engine import engine_of
from hier_select.recipe import Recipe, read_sections
from hier_select.runtime.text.sentences import Document
from hier_select.training.specs import choose_spec

from ..models import (
    NGRAM_KINDS,
    QUESTIONS,
    TEXTS,
    dataset_for,
    explainer,
    is_opinion,
    recipe_for,
    rows_for,
)


def train(folder, rows, model=None, **data):
    return hier_select.train(
        {"data": data, "model": model, "training": {"output_dir": folder}}, rows
    )


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.mark.parametrize(
    ("flags", "encoder"),
    [
        ({}, "ngrams"),
        ({"model.sentence_pooling.k": 2, "model.strict": True, "training.seed": 1}, "ngrams"),
        ({"model.sentence_pooling": "adaptive", "model.class_weights": "balanced"}, "ngrams"),
        ({"model.vectors": None}, "gru"),
        ({"model.hidden_size": 50}, "gru"),
        ({"model.faithful": False}, "gru"),
        ({"model.sentence_pooling": "attention"}, "gru"),
        ({"model.sentence_pooling.noise": 1}, "gru"),
        ({"training.learning_rate": 0.1}, "ngrams"),
        ({"training.max_steps": 5}, "ngrams"),
        ({"training.resume_from_checkpoint": True}, "ngrams"),
    ],
)
def test_what_auto_stands_for(flags, encoder):
    assert choose_spec(Recipe.parse(read_sections(None, flags))).recipe.model.encoder == encoder


@pytest.mark.parametrize("key", [{"logging_steps": 5}, {"run_name": "a"}, {"save_total_limit": 1}])
def test_no_training_key_chooses_the_model(key, caplog):
    recipe = choose_spec(Recipe.parse(read_sections({"training": key}))).recipe
    assert recipe.model.encoder == "ngrams"
    assert f"Not used by an n-gram model, which a solver fits: training.{min(key)}" in caplog.text


@pytest.mark.slow
def test_the_default_keeps_its_accuracy_on_real_reviews(real_data, tmp_path):
    limits = {"max_train_samples": 1000, "max_test_samples": 2000}
    result = train(tmp_path, real_data / "imdb", **limits)
    assert result["test_accuracy"] > max(0.85, result["test_svm_accuracy"])
    assert result["test_calibration_error"] < 0.05


def test_keys_that_ngrams_cannot_use_are_refused_or_named(caplog):
    with pytest.raises(InputError, match=r"cannot take this model\.vectors"):
        choose_spec(Recipe.parse(read_sections({"model": {"encoder": "ngrams", "vectors": "v"}})))
    choose_spec(Recipe.parse(read_sections({"model": {"encoder": "ngrams", "dropout": 0.1}})))
    assert "Not used by an n-gram model, which a solver fits: model.dropout" in caplog.text


@pytest.mark.slow
def test_with_no_flags_it_learns_selects_opinions_and_can_be_trained_again(cli, corpus, tmp_path):
    (result,) = cli("train", "--data.path", corpus, "--training.output_dir", tmp_path / "a")
    assert "Encoder: ngrams" in cli.stderr
    assert min(result["test_accuracy"], result["validation_accuracy"]) > 0.95
    records = cli("predict", tmp_path / "a", corpus)
    sides = [(e, r["label"]) for r in records for e in r["rationale"] if not e["against"]]
    assert np.mean([is_opinion(entry["text"], label) for entry, label in sides]) > 0.75
    assert yaml.safe_load((tmp_path / "a/recipe.yaml").read_text())["model"] == {
        "encoder": "ngrams"
    }
    cli("train", tmp_path / "a/recipe.yaml", "--training.output_dir", tmp_path / "b")
    torch.testing.assert_close(*(load_file(tmp_path / name / "model.safetensors") for name in "ab"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "metric", "low", "high"),
    [
        ("ngrams_strict", "accuracy", 0.85, 1),
        ("ngrams_share", "accuracy", 0.9, 1),
        ("ngrams_adaptive", "accuracy", 0.9, 1),
        ("ngrams_embeddings", "accuracy", 0.9, 1),
        ("ngrams_labels", "micro_f1", 0.95, 1),
        ("ngrams_regression", "mae", 0, 5),
    ],
)
def test_other_kinds_learn(trained, kind, metric, low, high):
    assert low <= metrics(trained(kind))[f"test_{metric}"] <= high


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*NGRAM_KINDS, "questions", "questions_new", "questions_reader"])
@pytest.mark.parametrize("with_gradients", [False, True])
def test_the_torch_model_gives_the_runtimes_outputs(trained, kind, with_gradients):
    rows = QUESTIONS if kind.startswith("questions") else [{"text": text} for text in TEXTS]
    documents = [Document([row["text"]], row.get("query")) for row in rows]
    runtime = hier_select.load(trained(kind), "cpu")
    wanted = runtime.engine.run(runtime.encoder.encode(documents))
    model = transformers.AutoModelForSequenceClassification.from_pretrained(trained(kind))
    tokenizer = transformers.AutoTokenizer.from_pretrained(trained(kind))
    with torch.set_grad_enabled(with_gradients):
        found = model(**tokenizer(documents, padding=True, return_tensors="pt"))
    for name in ("logits", "sentence_weights", "sentence_scores", "votes"):
        np.testing.assert_allclose(found[name].detach(), getattr(wanted, name), atol=1e-4)
    assert found.logits.requires_grad == (with_gradients and kind != "questions_reader")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ngrams", "ngrams_strict", "ngrams_share", "ngrams_regression"])
def test_the_folds_are_scored_as_the_saved_model_would_score_them(kind, tmp_path, monkeypatch):
    """Each fold is given the final model, so its held-out figures must be that model's own."""
    rows, fit_weights, whole = rows_for(kind, 80, 0), search.fit_weights, {}
    cross_validate = search._cross_validate

    def remember(problem, weightings, corpus, targets, masks):
        whole.update(corpus=corpus, targets=targets)
        return cross_validate(problem, weightings, corpus, targets, masks)

    monkeypatch.setattr(search, "_cross_validate", remember)
    monkeypatch.setattr(search, "fit_weights", lambda p, w, *_: fit_weights(p, w, **whole))
    result = hier_select.train(recipe_for(kind, tmp_path), rows)
    metric = "mse" if kind.endswith("regression") else "calibration_error"
    wanted = hier_select.evaluate(tmp_path, rows)[metric]
    assert result[f"validation_{metric}"] == pytest.approx(wanted, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ngrams", "ngrams_labels"])
def test_words_carry_their_exact_part_of_the_vote(trained, kind):
    pipe = explainer(trained(kind))
    record = pipe([["was awful awful"]])[0]
    (entry,) = record.get("label_rationales", {}).get("neg", record["rationale"])
    ids = np.array(pipe.tokenizer("was awful awful")["input_ids"])
    parts = engine_of(pipe.model).token_votes(ids, np.array([3]), np.array([0]), [])
    assert parts.sum() + pipe.model.encoder.bias[0].item() == pytest.approx(
        entry["logits"]["neg"], abs=1e-5
    )
    assert [word["vote"] for word in entry["words"]] == pytest.approx(parts[parts > 0])
    assert sum(word["weight"] for word in entry["words"]) == pytest.approx(1)
    assert max(entry["words"], key=lambda word: word["weight"])["text"] == "awful"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ngrams", "ngrams_labels", "ngrams_regression"])
def test_fitting_in_parts_gives_nearly_the_same_votes(trained, kind, tmp_path, monkeypatch):
    whole = trained(kind)
    monkeypatch.setattr("hier_select.linear.solver._MAX_SOLVER_VALUES", 15_000)
    hier_select.train(recipe_for(kind, tmp_path), dataset_for(kind))
    votes = []
    for pipe in (explainer(whole), explainer(tmp_path)):
        inputs = pipe.tokenizer(TEXTS, padding=True, return_tensors="pt").to(pipe.device)
        votes.append(pipe.model(**inputs).votes[:, 0].tolist())
    assert 0.9 < np.corrcoef(votes)[0, 1] < 0.9999


@pytest.mark.slow
@pytest.mark.parametrize(("name", "clause"), [("Insurance", "insured"), ("Audit", "auditors")])
def test_a_labels_name_decides_between_clauses_that_always_come_together(tmp_path, name, clause):
    both = "The goods are insured. The auditors may visit. "
    rows = [
        {"text": both * (n % 2) + row["text"], "label": [row["label"], *[name] * (n % 2)]}
        for n, row in enumerate(reviews(80, 0))
    ]
    train(tmp_path, rows, {"sentence_pooling": {"k": 1}})
    (record,) = hier_select.predict(tmp_path, [both + TEXTS[0]])
    assert clause in record["label_rationales"][name][0]["text"]


def test_ratings(tmp_path):
    rows = [{**row, "label": 5 if row["label"] == "pos" else 1} for row in reviews(80, 0)]
    rows += [{"text": f"It was so so, {n} times.", "label": 3} for n in range(20)]
    assert train(tmp_path, rows, task="rating")["validation_mse"] < 3
    records = hier_select.predict(tmp_path, ["It was so so.", "The soup was awful."])
    assert [record["label"] for record in records] == [3, 1]
    assert records[1]["rationale"][0]["polarity"] < -0.3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("good", "bad", "letters", "stop"),
    [("好吃", "难吃", "我们今天去了这家店", "。"), ("อร่อย", "แย่มาก", "กขคงจฉชซ", "\n\n")],
)
def test_scripts_without_spaces(tmp_path, good, bad, letters, stop):
    rng = random.Random(0)

    def text(word):
        fill = ["".join(rng.choices(letters, k=6)) for _ in range(6)]
        return stop.join([*fill[:4], fill[4] + word + fill[5]]) + stop

    rows = [{"text": text(word), "label": word} for word in [good, bad] * 30]
    assert train(tmp_path, rows)["validation_accuracy"] == 1
    (entry,) = explainer(tmp_path)(text(bad), top_k=1)["rationale"]
    assert bad in entry["text"]


@pytest.mark.parametrize("texts", [["good", "bad"], ["", "", "", ""], ["good", "bad", "good"]])
def test_next_to_no_data_still_gives_a_model(tmp_path, texts):
    train(tmp_path, [{"text": text, "label": n % 2} for n, text in enumerate(texts)])
    record = explainer(tmp_path)("good")
    assert record["label"] == 0 or record["score"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.slow
def test_init_from_keeps_what_the_saved_model_knew(trained, tmp_path):
    def about(word, label):
        return [
            {"text": f"We sat at table {n}. The soup was {word}.", "label": label} for n in range(8)
        ]

    rows = about("awful", "no") + about("lovely", "yes") + about("scrumptious", "yes")
    train(tmp_path, rows, {"init_from": trained("ngrams")})
    texts = [f"The fish was {word}." for word in ("horrid", "dreadful", "superb", "scrumptious")]
    assert [record["label"] for record in explainer(tmp_path)(texts)] == ["no", "no", "yes", "yes"]


@pytest.mark.slow
def test_init_from_with_a_neural_key_is_refused(trained):
    model = {"init_from": trained("ngrams"), "sentence_pooling": "attention"}
    with pytest.raises(InputError, match=r"cannot take this model\.sentence_pooling"):
        choose_spec(Recipe.parse(read_sections({"model": model})))


@pytest.mark.slow
def test_adaptive_k_keeps_to_its_budget(trained):
    records = explainer(trained("ngrams_adaptive"))([row["text"] for row in reviews(200, 7)])
    assert np.mean([len(record["rationale"]) for record in records]) == pytest.approx(1.5, abs=0.25)


def test_each_distinct_sentence_is_embedded_once(tmp_path, monkeypatch):
    seen, encode = [], Backbone._encode
    monkeypatch.setattr(
        Backbone,
        "_encode",
        lambda self, rows, _: seen.extend(tuple(r.tolist()) for r in rows) or encode(self, rows),
    )
    hier_select.train(recipe_for("ngrams_embeddings", tmp_path / "m", tmp_path), reviews(60, 0))
    assert len(seen) == len(set(seen)) > 50
    assert load_file(tmp_path / "m/model.safetensors")["encoder.dense_weights"].abs().max() > 0


@pytest.mark.slow
def test_a_fresh_model_learns_under_the_stock_trainer(tmp_path):
    rows = reviews(200, 0)
    model, tokenizer = hier_select.new_model(None, rows)
    encoded = [{**tokenizer(row["text"]), "label": int(row["label"] == "pos")} for row in rows]
    arguments = transformers.TrainingArguments(
        tmp_path, learning_rate=0.1, report_to="none", use_cpu=True
    )
    trainer = transformers.Trainer(
        model, arguments, train_dataset=encoded, processing_class=tokenizer
    )
    trainer.train()
    trainer.save_model(tmp_path / "model")
    assert hier_select.evaluate(tmp_path / "model", dataset_for("gru"))["accuracy"] > 0.85


@pytest.mark.slow
def test_scores_are_calibrated_on_noisy_labels(tmp_path):
    def noisy(count, seed):
        rng, flipped = random.Random(seed), {"pos": "neg", "neg": "pos"}
        return [
            {**row, "label": flipped[row["label"]]} if rng.random() < 0.2 else row
            for row in reviews(count, seed)
        ]

    result = train(tmp_path, {"train": noisy(1000, 0), "test": noisy(1000, 1)})
    assert result["test_calibration_error"] < 0.07
    assert 0.7 < result["test_accuracy"] < 0.85


@pytest.mark.slow
def test_min_score(trained, tmp_path, cli):
    data = write_csv(
        tmp_path / "a.csv",
        [{"text": t, "label": "neg"} for t in ("We went.", "Awful, horrid soup.")],
    )
    unsure, sure = cli("predict", trained("ngrams"), data)
    cut = (unsure["score"] + sure["score"]) / 2
    records = cli("predict", trained("ngrams"), data, "--min-score", cut)
    assert [(r["abstained"], r["label"]) for r in records] == [
        (True, unsure["label"]),
        (False, "neg"),
    ]
    (result,) = cli("evaluate", trained("ngrams"), data, "--min-score", cut)
    assert (result["coverage"], result["answered_accuracy"]) == (0.5, 1)
