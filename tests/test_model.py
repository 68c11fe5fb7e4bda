"""The one `Model` and the one `fit`, through their public names."""

import json
import os
import pickle
import pickletools
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import transformers

import hier_select
from examples.generate_reviews import reviews
from hier_select import InputError, frozen_encoder
from hier_select.data.cache import files_of
from hier_select.recipe import Recipe, read_sections
from hier_select.runtime.exported.graph import Graph
from hier_select.training.specs import choose_spec
from hier_select.utils.options import RawFlag

from .models import ROOT, TEXTS, numbers

STORED = ROOT / "tests/fixtures/format-3"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ngrams", "ngrams_embeddings", "ngrams_reader", "gru"])
def test_every_entry_point_gives_the_same_records(kind, cli, tmp_path):
    pd.DataFrame({"text": TEXTS}).to_csv(tmp_path / "rows.csv", index=False)
    model = hier_select.load(STORED / kind)
    assert isinstance(model, hier_select.Model)
    records = model.predict(TEXTS)
    assert records == model(TEXTS) == hier_select.predict(model, tmp_path / "rows.csv")
    assert records == cli("predict", STORED / kind, tmp_path / "rows.csv")
    pipeline = transformers.pipeline("rationale-classification", model=str(STORED / kind))
    np.testing.assert_allclose(
        list(map(numbers, pipeline(TEXTS))), list(map(numbers, records)), atol=1e-5
    )


@pytest.mark.parametrize("kind", ["ngrams", "ngrams_embeddings", "gru"])
def test_a_saved_or_pickled_model_keeps_its_answers(kind, tmp_path):
    model = hier_select.load(STORED / kind)
    model.save(tmp_path / "copy")
    with pytest.raises(InputError, match="already holds"):
        model.save(tmp_path / "copy")
    pickled = pickle.dumps(model)
    assert hier_select.load(tmp_path / "copy")(TEXTS) == model(TEXTS)
    assert pickle.loads(pickled)(TEXTS) == model(TEXTS)
    names = [value for _, value, _ in pickletools.genops(pickled) if isinstance(value, str)]
    assert [name for name in names if "hier_select" in name] == ["hier_select"]


def test_calling_a_model_never_reads_a_file(tmp_path):
    (tmp_path / "secret.txt").write_text("The soup was awful.")
    record = hier_select.load(STORED / "ngrams")(str(tmp_path / "secret.txt"))
    assert "soup" not in json.dumps(record)


@pytest.mark.parametrize("text", ["", "?!", "Привет, как твои дела сегодня"])
def test_a_text_that_the_model_cannot_read_abstains_at_any_score(text):
    model = hier_select.load(STORED / "ngrams")
    unread, read = model([text, "The soup was awful."], min_score=0.0)
    assert (unread["abstained"], read["abstained"]) == (True, False)


def test_a_misspelt_option_or_a_missing_device_is_named():
    with pytest.raises(InputError, match="min_score"):
        hier_select.predict(STORED / "ngrams", TEXTS, minscore=0.5)
    with pytest.raises(InputError, match="cannot use the device 'tpu'"):
        hier_select.load(STORED / "gru", "tpu")


def test_apples_device_is_used_only_on_request(monkeypatch):
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    from hier_select.training.neural.arguments import build_arguments, training_values

    assert build_arguments(training_values({})).device.type == "cpu"


def test_logits_are_not_passed_off_as_embeddings():
    folder = str(STORED / "gru")
    with pytest.raises(InputError, match="no embeddings"):
        transformers.pipeline("feature-extraction", model=folder)("The soup was awful.")
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS[0], return_tensors="pt")
    logits = transformers.AutoModel.from_pretrained(folder)(**inputs).logits
    wanted = numbers(hier_select.load(folder)(TEXTS[0]))
    assert logits.softmax(1)[0].tolist() == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize(
    ("recipe", "kind"),
    [
        ({}, "Ngrams"),
        ({"training": {"learning_rate": 0.1, "num_train_epochs": 9}}, "Ngrams"),
        ({"model": {"sentence_embeddings": "e5", "shortlist": 5}}, "Ngrams"),
        ({"data": {"labels": ["a", "b"]}}, "LabelNames"),
        ({"data": {"query_column": "q"}, "model": {"reader": "e5"}}, "Questions"),
        ({"model": {"reader": "e5"}}, "Reader"),
        ({"model": {"reader": "e5", "encoder": "gru", "vectors": "glove"}}, "Reader"),
        ({"model": {"vectors": "glove"}}, "Neural"),
    ],
)
def test_the_kind_of_model_that_a_recipe_chooses(recipe, kind):
    assert type(choose_spec(Recipe.parse(read_sections(recipe)))).__name__ == kind


def test_a_stored_recipes_keys_are_migrated():
    model = {"encoder": "bert", "selector_epochs": 3, "triton": True}
    recipe = Recipe.parse(read_sections({"data": {"language": "English"}, "model": model}))
    assert (recipe.data.language, recipe.model.selector_training) == ("en", {"num_train_epochs": 3})


def test_a_parent_is_never_dropped_in_silence():
    model = {"init_from": STORED / "ngrams", "sentence_pooling": "attention"}
    with pytest.raises(InputError, match=r"cannot take this model\.sentence_pooling"):
        hier_select.train({"model": model}, reviews(20, 0))


def test_the_estimator_reads_sets_and_missing_labels():
    rows = reviews(60, 0)
    texts, labels = [row["text"] for row in rows], [row["label"] for row in rows]
    gaps = [np.nan if number % 6 == 0 else label for number, label in enumerate(labels)]
    one = hier_select.DocumentClassifier().fit(texts, gaps)
    assert list(one.classes_) == ["neg", "pos"]
    assert one.score(texts, gaps) > 0.9
    sets = [{label, "review"} for label in labels]
    several = hier_select.DocumentClassifier().fit(texts, sets)
    assert list(several.classes_) == ["neg", "pos", "review"]
    assert set(several.explain(texts[:1])[0]["label"]) == sets[0]
    assert several.score(texts, sets) > 0.9


@pytest.mark.slow
def test_an_encoders_cached_graph_needs_no_torch_and_survives_damage(tmp_path, monkeypatch):
    folder = STORED / "ngrams_embeddings"
    wanted = list(map(numbers, hier_select.load(folder)(TEXTS)))
    monkeypatch.setenv("HIER_SELECT_CACHE", str(tmp_path))
    monkeypatch.setattr(frozen_encoder, "FEWEST_CACHED_WEIGHTS", 1)
    np.testing.assert_allclose(
        list(map(numbers, hier_select.load(folder)(TEXTS))), wanted, atol=1e-5
    )
    program = f"""import sys, hier_select, hier_select.frozen_encoder as encoders
encoders.FEWEST_CACHED_WEIGHTS = 1
print(hier_select.load({str(folder)!r})({TEXTS[0]!r})["score"], "torch" in sys.modules)"""
    score, has_torch = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT).split()
    assert (float(score), has_torch) == (pytest.approx(max(wanted[0]), abs=1e-5), b"False")

    (graph,) = tmp_path.rglob("*.onnx")
    sentences = [np.arange(length) % 7 for length in range(30, 1, -1)] * 2
    alone = [Graph(graph, 1)([own])[0][0] for own in sentences[:29]] * 2
    np.testing.assert_allclose(Graph(graph, 1, at_once=2)(sentences)[0], alone, atol=1e-5)
    assert os.name != "posix" or (tmp_path / "encoders").stat().st_mode & 0o077 == 0
    kept = shutil.copytree(graph.parent, tmp_path / "kept")
    graph.write_bytes(b"damaged")
    monkeypatch.setattr(
        frozen_encoder,
        "_write_graph",
        lambda entry, *_: shutil.copytree(kept, entry, dirs_exist_ok=True),
    )
    assert numbers(hier_select.load(folder)(TEXTS[0])) == pytest.approx(wanted[0], abs=1e-5)
    assert graph.read_bytes() != b"damaged"


def test_a_hub_model_is_known_by_its_commit_whichever_files_that_snapshot_has(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert files_of("owner/encoder") is None
    main = tmp_path / "models--owner--encoder/refs/main"
    main.parent.mkdir(parents=True)
    main.write_text("a" * 40)
    first = files_of("owner/encoder")
    assert first
    assert files_of("owner/encoder") == first
    main.write_text("b" * 40)
    assert files_of("owner/encoder") not in (None, first)


@pytest.mark.parametrize(
    ("flag", "patterns"), [("[0-9]+", ["[0-9]+"]), (r"['a\d', 'b']", [r"a\d", "b"]), ("[]", [])]
)
def test_ignore_takes_one_pattern_or_a_list(flag, patterns):
    assert Recipe.parse(read_sections(None, {"data.ignore": RawFlag(flag)})).data.ignore == patterns


def test_an_output_never_replaces_a_document_that_a_table_names(tmp_path):
    (tmp_path / "page.html").write_text("<p>The soup was awful.</p>")
    (tmp_path / "rows.csv").write_text("file\npage.html\n")
    options = {"file_column": "file", "html": tmp_path / "page.html"}
    with pytest.raises(InputError, match="would be overwritten"):
        hier_select.predict(STORED / "ngrams", tmp_path / "rows.csv", **options)
    assert (tmp_path / "page.html").read_text() == "<p>The soup was awful.</p>"
