"""An exported package answers as its model does, without torch."""

import ast
import importlib
import json
import pickle
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from datasets import Dataset

import hier_select
from examples.generate_reviews import reviews
from hier_select import InputError, bags, frozen_encoder
from hier_select.cli import main
from hier_select.export import check, project
from hier_select.export.command import export
from hier_select.nn.pooling import POOLINGS, register_pooling

from .bags.test_models import easy
from .fixtures.make import UNUSUAL
from .models import (
    KINDS,
    QUESTION_KINDS,
    QUESTIONS,
    ROOT,
    TEXTS,
    dataset_for,
    recipe_for,
    rows_for,
    tiny_encoder,
)

pytestmark = pytest.mark.slow

AWKWARD = ["", "Zut! Ünïcode, 很好。<br />[UNK] isn't", ["Given.", "As sentences"], UNUSUAL]
BAG_MODELS = {
    "faithful": {},
    "attention": {"pooling": "attention"},
    "ensemble": {"ensemble": 2},
}


@pytest.fixture(scope="module")
def exported(stored, tmp_path_factory):
    """Gives the imported package of a model of any kind, exported once."""
    root = tmp_path_factory.mktemp("exports")

    def package(kind, folder=None, int8=False):
        name = f"exported_{kind}{'_int8' * int8}"
        if not (root / name).exists():
            export(str(folder or stored(kind)), str(root / name), name, int8)
            patch.syspath_prepend(root / name)
        return importlib.import_module(name)

    with pytest.MonkeyPatch.context() as patch:
        yield package


def assert_same(found, expected):
    """Numbers may differ by rounding, and nothing else may."""
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        for key in expected.keys() - {"words"}:  # Among equal words, rounding picks the heaviest.
            assert_same(found[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, abs=1e-4, rel=1e-4)
    else:
        assert found == expected


@pytest.mark.parametrize("kind", [*KINDS, *QUESTION_KINDS])
def test_each_kind_gives_the_librarys_records(stored, exported, kind):
    rows = QUESTIONS if kind in QUESTION_KINDS else TEXTS + AWKWARD
    model = exported(kind).load()
    for flags in ({"unselected": True}, {"top_k": 1}, {"all_sentences": True}):
        assert_same(model.predict(rows, **flags), hier_select.predict(stored(kind), rows, **flags))


@pytest.mark.parametrize("distill", [False, True])
def test_a_model_from_label_names_exports_with_its_warning(exported, tmp_path, distill):
    encoder = tiny_encoder("wordpiece", tmp_path / "encoder")
    recipe = {
        "data": {"labels": ["dreadful", "superb"]},
        "model": {"sentence_embeddings": encoder, "distill": distill},
        "training": {"output_dir": tmp_path / "m"},
    }
    hier_select.train(recipe, [{"text": text} for text in TEXTS])
    records = exported(f"names_{distill}", tmp_path / "m").load().predict(TEXTS)
    assert_same(records, hier_select.predict(tmp_path / "m", TEXTS))
    assert "not calibrated" in records[0]["warning"]


@pytest.mark.parametrize("kind", ["ngrams", "gru"])
def test_words_are_the_librarys(stored, exported, kind):
    records = exported(kind).load().predict(TEXTS), hier_select.predict(stored(kind), TEXTS)
    assert_same(*([entry["words"] for r in own for entry in r["rationale"]] for own in records))


@pytest.mark.parametrize("kind", ["ngrams", "gru"])
def test_a_package_loads_once_from_a_zip(exported, kind, tmp_path):
    package = exported(kind)
    name, root = package.__name__, Path(package.__file__).parent.parent
    archive = shutil.make_archive(tmp_path / name, "zip", root, name)
    program = f"""import json, pickle, sys
sys.path.insert(0, {archive!r})
from {name} import load
assert pickle.loads(pickle.dumps(load())) is load()
print(json.dumps(load().predict({TEXTS!r})))"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert json.loads(output) == package.load().predict(TEXTS)


def test_a_reader_runs_on_a_cached_graph_with_the_same_records(stored, cli, tmp_path, monkeypatch):
    folder, rows = stored("ngrams_reader"), tmp_path / "rows.parquet"
    pd.DataFrame({"text": TEXTS}).to_parquet(rows)
    monkeypatch.setenv("HIER_SELECT_CACHE", str(tmp_path / "cache"))
    expected = cli("predict", folder, rows)
    assert not list(tmp_path.rglob("*.onnx"))  # It is too small to gain from one.
    monkeypatch.setattr(frozen_encoder, "FEWEST_CACHED_WEIGHTS", 1)
    assert_same(cli("predict", folder, rows), expected)
    assert len(list(tmp_path.rglob("*.onnx"))) == 1
    assert main(["predict", str(stored("ngrams")), str(rows), "--int8"]) == 2


def test_a_reader_of_questions_runs_in_8_bits(stored):
    folder, rows = stored("questions_reader"), rows_for("questions_reader", 6, 1)
    exact, rounded = (hier_select.load(folder, int8=on).predict(rows) for on in (False, True))
    scores = [record["score"] for record in rounded]
    assert scores == pytest.approx([record["score"] for record in exact], abs=0.05)
    assert scores != [record["score"] for record in exact]


@pytest.mark.parametrize("kind", BAG_MODELS)
def test_bag_models_give_the_librarys_records(exported, tmp_path, kind):
    training = {"output_dir": tmp_path, "num_train_epochs": 3}
    bags.train({"model": BAG_MODELS[kind], "training": training}, easy(20))
    rows = list(easy(6).instances)
    model = exported(f"bags_{kind}", tmp_path).load()
    assert_same(model.predict(rows), hier_select.predict(tmp_path, rows))
    with pytest.raises(ValueError, match="features"):
        model.predict([np.zeros((2, 99))])


def test_int8_is_close_and_does_not_depend_on_batch_mates(stored, exported):
    package = exported("wordpiece", int8=True)
    graph = Path(package.__file__).parent / "model" / "sentences.onnx"
    assert b"MatMulInteger" in graph.read_bytes()
    together = package.load().predict(TEXTS, all_sentences=True)
    exact = hier_select.predict(stored("wordpiece"), TEXTS, all_sentences=True)
    for text, record, expected in zip(TEXTS, together, exact, strict=True):
        (alone,) = package.load().predict(text, all_sentences=True)
        assert alone["probabilities"] == pytest.approx(record["probabilities"], abs=1e-4)
        assert record["probabilities"] == pytest.approx(expected["probabilities"], abs=0.05)


@pytest.mark.parametrize(
    ("kind", "rows", "flags"),
    [
        ("ngrams", [3], {}),
        ("ngrams", [{"body": "Good."}], {}),
        ("ngrams", ["Good."], {"top_k": 0}),
        ("ngrams", ["Good."], {"min_score": 2}),
        ("questions", ["Good."], {}),
    ],
)
def test_errors_are_the_librarys(stored, exported, kind, rows, flags):
    with pytest.raises(InputError) as expected:
        hier_select.predict(stored(kind), rows, **flags)
    with pytest.raises(exported(kind).InputError) as found:
        exported(kind).load().predict(rows, **flags)
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize("kind", ["ngrams", "gru"])
def test_threads_pickles_and_processes(exported, kind):
    model = exported(kind).load()
    expected = [record["score"] for record in model.predict(pd.Series(TEXTS))]
    with ThreadPoolExecutor(4) as pool:
        found = [records[0]["score"] for records in pool.map(model.predict, TEXTS * 5)]
    assert found == pytest.approx(expected * 5, abs=1e-5)
    assert pickle.loads(pickle.dumps(model)).labels == ["neg", "pos"]

    def scores(batch):
        return {"score": [record["score"] for record in model.predict(batch["text"])]}

    mapped = Dataset.from_dict({"text": TEXTS}).map(scores, batched=True, num_proc=2)
    assert list(mapped["score"]) == pytest.approx(expected, abs=1e-5)


def test_it_installs_and_runs_where_there_is_no_torch(stored, tmp_path, cli):
    (report,) = cli("export", stored("ngrams"), tmp_path / "project", "--name", "review_model")
    assert report["same_rationale"] == report["checked_rows"]
    venv.create(tmp_path / "env", with_pip=True)
    programs = tmp_path / "env" / "bin"
    install = [programs / "pip", "install", tmp_path / "project"]  # unconstrained, as a user's
    subprocess.run(install, check=True, capture_output=True)
    installed = subprocess.check_output([programs / "pip", "freeze"], text=True)
    assert "numpy" in installed
    assert not any(name in installed for name in ("torch", "onnx", "transformers", "scipy"))

    def run(*words, **options):
        command = [programs / "review-model", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    pd.DataFrame({"Text": TEXTS}).to_csv(tmp_path / "rows.csv", sep=";", index=False)
    expected = hier_select.predict(stored("ngrams"), TEXTS)
    assert_same(list(map(json.loads, run("rows.csv").stdout.splitlines())), expected)
    assert json.loads(run(input="The soup was awful.\n").stdout)["label"] == "neg"
    missing = run("other.csv")
    assert (missing.returncode, missing.stdout) == (2, "")
    assert "other.csv" in missing.stderr


def test_the_runtime_imports_only_itself_and_the_exports_dependencies():
    imported, runtime = set(), ROOT / "hier_select/runtime"
    for path in runtime.rglob("*.py"):
        source = path.read_bytes()
        for node in ast.walk(ast.parse(source)):
            assert getattr(node, "level", 0) <= len(path.relative_to(runtime).parts)
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    expected = {"numpy", "onnxruntime", "regex", "sentencex", "tokenizers"}
    # An export requires these only if its model has fields.
    expected |= {"babel", "cleanco", "dateparser", "price_parser", "pycountry", "text_to_num"}
    assert imported - sys.stdlib_module_names == expected


def test_a_users_pooling_is_refused(tmp_path, refusal, own_registrations):
    register_pooling("mine")(type("Mine", (POOLINGS["mean"],), {"__module__": __name__}))
    recipe = recipe_for("han", tmp_path / "model", num_train_epochs=1)
    recipe["model"]["sentence_pooling"] = "mine"
    hier_select.train(recipe, dataset_for("han", 40))
    assert "Mine is your own code" in refusal("export", tmp_path / "model", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_other_refusals(stored, tmp_path, refusal):
    model, out = stored("ngrams"), tmp_path / "out"
    assert "is not empty" in refusal("export", model, model)
    assert "only n-grams" in refusal("export", model, out, "--int8")
    for name in ("my-model", "json", "class", "../up", "Numpy", "JSON", "yaml", "HuggingFace__Hub"):
        assert "cannot be the package's name" in refusal("export", model, out, "--name", name)
    assert list(tmp_path.iterdir()) == []


def test_a_package_that_answers_otherwise_is_not_kept(stored, tmp_path, refusal, monkeypatch):
    def spoil_and_check(loaded, root, name, int8):
        file = root / name / "model" / "bias.npy"
        np.save(file, np.load(file) + np.float32([0, 0.01]))
        return check.check_export(loaded, root, name, int8)

    monkeypatch.setattr("hier_select.export.command.check_export", spoil_and_check)
    assert "answers otherwise" in refusal("export", stored("ngrams"), tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_of_two_exports_to_one_folder_the_second_is_refused(stored, tmp_path, refusal, monkeypatch):
    def check_and_be_overtaken(*arguments):
        monkeypatch.undo()
        export(str(stored("ngrams")), str(tmp_path / "out"), "first", False)
        return check.check_export(*arguments)

    monkeypatch.setattr("hier_select.export.command.check_export", check_and_be_overtaken)
    assert "is not empty" in refusal("export", stored("ngrams"), tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "first",
        "README.md",
        "pyproject.toml",
    }


def test_onnx_runtime_may_be_installed_under_another_name(stored, tmp_path, monkeypatch):
    def version(name, original=metadata.version):
        return original("not-installed" if name == "onnxruntime" else name)

    monkeypatch.setattr(metadata, "version", version)
    project.write_project(hier_select.load(stored("gru")), tmp_path, "name", ["sentences"])
    assert f"onnxruntime>={onnxruntime.__version__}" in (tmp_path / "pyproject.toml").read_text()


def test_the_check_gives_no_notice_about_its_made_up_documents(tmp_path, caplog):
    recipe = {"training": {"output_dir": str(tmp_path / "model")}}
    hier_select.train(recipe, list(reviews(200, 0)))
    result = export(str(tmp_path / "model"), str(tmp_path / "out"), "quiet_export", False)
    assert result["same_rationale"] == result["checked_rows"]
    assert "unlike" not in caplog.text
