"""N-grams with a pretrained reader or a shortlist, the frozen first stage, and calibration."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.special import expit
from transformers import TrainerCallback

import hier_select
from examples.generate_reviews import reviews, write_csv
from hier_select import InputError
from hier_select.data.tasks import TASKS
from hier_select.linear.calibration import best_gain
from hier_select.linear.head import HeadRows, fit_head
from hier_select.neural.encoders.backbone import Backbone

from ..documents.test_guarantee import check
from ..models import TEXTS, dataset_for, numbers, recipe_for, rows_for, train_kind

pytestmark = pytest.mark.slow

TWO_CLASSES = TASKS["classification"](["no", "yes"])


def backbone_changed(folder, encoder):
    original, saved = (load_file(path / "model.safetensors") for path in (encoder, folder))
    name = "encoder.layer.0.output.dense.weight"
    (own,) = [tensor for key, tensor in saved.items() if key.endswith(name)]
    return not own.equal(original[name])


@pytest.mark.parametrize(("kind", "most"), [("ngrams_shortlist", 4), ("ngrams_reader", 1)])
def test_a_long_document_costs_the_encoder_no_more(trained, monkeypatch, kind, most):
    model, seen, encode = hier_select.load(trained(kind)), [], Backbone._encode

    def counting(backbone, rows, types=None):
        seen.extend(rows)
        return encode(backbone, rows, types)

    monkeypatch.setattr(Backbone, "_encode", counting)
    filler = " ".join(f"We went there {number}." for number in range(2000))
    record = model(f"{filler} The soup was awful.")
    assert 0 < len(seen) <= most
    assert (record["label"], record["rationale"][-1]["text"]) == ("neg", "The soup was awful.")


def test_only_a_reader_that_is_not_frozen_changes(trained):
    frozen, tuned = trained("ngrams_reader"), trained("ngrams_tuned_reader")
    encoder = frozen.parent / "encoder-wordpiece"
    assert (backbone_changed(frozen, encoder), backbone_changed(tuned, encoder)) == (False, True)


@pytest.mark.parametrize("kind", ["ngrams_reader", "ngrams_shortlist", "ngrams_tuned_reader"])
def test_a_numeric_target_keeps_its_units(kind, tmp_path):
    recipe = recipe_for(kind, tmp_path / "model", tmp_path)
    metrics = hier_select.train(recipe, dataset_for("regression", 200))
    assert metrics["test_mse"] < metrics["test_majority_mse"] / 4
    assert 75 < check(hier_select.load(tmp_path / "model"), TEXTS[0])["label"] < 105


@pytest.mark.parametrize("kind", ["ngrams_reader", "ngrams_shortlist"])
def test_training_again_from_a_saved_model_keeps_its_encoder(trained, kind, tmp_path):
    recipe = {"model": {"init_from": str(trained(kind))}, "training": {"output_dir": tmp_path}}
    assert hier_select.train(recipe, dataset_for(kind, 60))["test_accuracy"] > 0.9
    old, new = (hier_select.load(folder).model.config for folder in (trained(kind), tmp_path))
    assert (new.reader, new.shortlist, new.backbone) == (old.reader, old.shortlist, old.backbone)


@pytest.mark.parametrize("kind", ["ngrams_reader", "ngrams_shortlist", "ngrams_tuned_reader"])
def test_the_saved_recipe_trains_the_same_model(trained, kind, cli, tmp_path):
    data = tmp_path / "rows"
    dataset_for(kind).save_to_disk(data)
    flags = [f"--data.path={data}", f"--training.output_dir={tmp_path / 'again'}"]
    cli("train", trained(kind) / "recipe.yaml", *flags)
    first, again = (hier_select.load(f)(TEXTS[0]) for f in (trained(kind), tmp_path / "again"))
    assert numbers(again) == pytest.approx(numbers(first), abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("ngrams_shortlist", {"strict": True}, "cannot be strict"),
        ("ngrams_shortlist", {"sentence_pooling": {"k": 5}}, "at most model.shortlist"),
        ("ngrams_reader", {"sentence_pooling": "adaptive"}, "need a fixed K"),
        ("ngrams_reader_labels", {"sentence_pooling": {"k": 0.5}}, "must be a count"),
    ],
)
def test_settings_that_would_break_the_guarantee_are_refused(kind, keys, message, tmp_path):
    recipe = recipe_for(kind, tmp_path / "model", tmp_path)
    recipe["model"] |= keys
    with pytest.raises(InputError, match=message):
        hier_select.train(recipe, rows_for(kind, 20, 0))


@pytest.mark.parametrize(("vectors_tell", "least_accuracy"), [(True, 0.95), (False, 0.65)])
def test_the_head_uses_the_vectors_only_as_far_as_they_help(vectors_tell, least_accuracy):
    rng, ones = np.random.default_rng(0), np.ones(400, int)
    signs = rng.choice([-1.0, 1.0], 400)
    margins = 0.5 * signs + rng.normal(0, 0.8, 400)  # They are right in about 73% of the rows.
    vectors = rng.normal(size=(400, 16)).astype(np.float32)
    vectors[:, 0] += 3 * signs * vectors_tell
    logits, targets = np.stack([-margins, margins], 1), np.stack([signs < 0, signs > 0], 1)
    rows = HeadRows(logits, targets, vectors, np.ones((400, 1), np.float32), ones)
    head, fold_heads = fit_head(TWO_CLASSES, rows, np.ones(2), np.arange(400) % 5)
    right = [own.logits(rows.take(m)).argmax(1) == (signs[m] > 0) for m, own in fold_heads]
    assert np.concatenate(right).mean() > least_accuracy
    assert (np.abs(head.weights).max() > 0.3) == vectors_tell


def test_the_first_stage_trains_only_the_new_layers(tmp_path):
    recipe = recipe_for("wordpiece", tmp_path / "model", tmp_path, max_steps=1)
    recipe["model"] |= {"selector_training": {"num_train_epochs": 2}}
    changed = []

    class Watch(TrainerCallback):
        def on_train_begin(self, args, state, control, model, **kwargs):
            self.before = {name: p.clone() for name, p in model.named_parameters()}

        def on_train_end(self, args, state, control, model, **kwargs):
            moved = [n for n, p in model.named_parameters() if not p.equal(self.before[n])]
            changed.append(({"head.weight"} <= {*moved}, any(".words." in n for n in moved)))

    recipe["training"]["warmup_steps"] = 0
    hier_select.train(recipe, dataset_for("gru", 40), callbacks=[Watch()])
    assert changed == [(True, False), (True, True)]


def test_the_gain_undoes_overconfidence():
    rng = np.random.default_rng(0)
    margins = rng.normal(0, 2, 4000)
    is_yes = rng.random(4000) < expit(margins)
    logits, targets = 5 * np.stack([-margins, margins], 1) / 2, np.stack([~is_yes, is_yes], 1)
    gain = best_gain(TWO_CLASSES, lambda gain: gain * logits, targets, np.ones(2))
    assert gain == pytest.approx(1 / 5, rel=0.1)


@pytest.mark.parametrize("kind", ["gru", "adaptive"])
def test_calibration_changes_the_scores_and_nothing_else(kind, tmp_path, monkeypatch):
    records = []
    for gain in (1.0, 0.25):
        monkeypatch.setattr("hier_select.training.neural.fit.best_gain", lambda *_, g=gain: g)
        train_kind(kind, tmp_path / str(gain), num_train_epochs=1)
        records.append(hier_select.predict(tmp_path / str(gain), TEXTS))
    for plain, calibrated in zip(*records, strict=True):
        votes = [[list(e["logits"].values()) for e in r["rationale"]] for r in (plain, calibrated)]
        np.testing.assert_allclose(np.array(votes[0]) / 4, votes[1], atol=1e-5)
        mean = torch.tensor(votes[1]).mean(0).softmax(0)
        assert numbers(calibrated) == pytest.approx(mean.tolist(), abs=1e-5)


@pytest.mark.parametrize(
    ("rows", "flags", "advice"),
    [
        (20, [], "data.labels"),
        (100, [], "--model.reader"),
        (100, ["--model.encoder=gru", "--training.max_steps=1"], "--model.encoder ngrams"),
    ],
)
def test_few_rows_get_advice(cli, tmp_path, rows, flags, advice):
    noisy = [
        row | {"label": "pos"} if n % 5 == 0 else row for n, row in enumerate(reviews(rows, 0))
    ]
    write_csv(tmp_path / "rows.csv", noisy)
    cli("train", f"--data.path={tmp_path}/rows.csv", *flags, f"--training.output_dir={tmp_path}/m")
    (line,) = [line for line in cli.stderr.splitlines() if "rows are few" in line]
    assert advice in line


def test_a_model_that_is_always_right_gets_no_advice(corpus, cli, tmp_path):
    (result,) = cli("train", f"--data.path={corpus}", f"--training.output_dir={tmp_path}")
    assert result["validation_accuracy"] == 1
    assert "rows are few" not in cli.stderr
