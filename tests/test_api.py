"""Python can do all that the command line can."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from datasets import Dataset, DatasetDict
from transformers.pipelines.pt_utils import KeyDataset

import hier_select
from examples.generate_reviews import reviews
from hier_select import InputError, bags

from .bags.test_models import QUICK, easy
from .models import TEXTS, explainer, recipe_for, rows_for

pytestmark = pytest.mark.slow

FRAME = pd.DataFrame(reviews(12, seed=2), index=list("abcdefghijkl"))


@pytest.mark.parametrize(
    "data",
    [
        TEXTS,
        np.array(TEXTS),
        FRAME["text"],
        FRAME,
        FRAME.to_dict("records"),
        FRAME.assign(label=[{"not": "a label"}] * 12),
        KeyDataset(Dataset.from_pandas(FRAME), "text"),
        Dataset.from_pandas(FRAME),
        DatasetDict(test=Dataset.from_pandas(FRAME)),
    ],
    ids=lambda data: type(data).__name__,
)
def test_predict_takes_every_kind_of_data(stored, data):
    wanted = [record["rationale"] for record in explainer(stored("gru"))(TEXTS)]
    assert [record["rationale"] for record in hier_select.predict(stored("gru"), data)] == wanted


def test_the_pipeline_classifies_a_frames_rows(stored):
    assert [record["id"] for record in explainer(stored("gru"))(FRAME)] == list(FRAME["id"])


def test_to_pandas_keeps_the_index(stored):
    records = hier_select.predict(hier_select.load(stored("gru")), FRAME, top_k=1)
    table = records.to_pandas()
    assert list(table.index) == list(FRAME.index)
    assert table.loc["c", "rationale"] == records[2]["rationale"][0]["text"]
    assert table.loc["c", "p(pos)"] == records[2]["probabilities"]["pos"]
    assert pickle.loads(pickle.dumps(records)) == records


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet", "a.txt", "a.html"])
def test_save_writes_what_the_command_does(stored, corpus, tmp_path, cli, name):
    hier_select.predict(stored("gru"), corpus).save(tmp_path / name)
    cli("predict", stored("gru"), corpus, "--output", tmp_path / "command" / name)
    assert (tmp_path / name).read_bytes() == (tmp_path / "command" / name).read_bytes()


def test_a_wrong_option_is_named(stored):
    with pytest.raises(InputError, match="Did you mean 'text_column'"):
        hier_select.predict(stored("gru"), TEXTS, text_colum="body")


def test_threads_can_share_a_model(stored):
    model = hier_select.load(stored("wordpiece"))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(model, TEXTS * 4))
    assert found == [model(text) for text in TEXTS * 4]


def test_a_frame_trains_and_evaluates_as_its_file_does(tmp_path):
    frame = pd.DataFrame(reviews(60, 0))
    frame.to_csv(tmp_path / "a.csv")
    results = [
        hier_select.train(recipe_for("gru", tmp_path / name, max_steps=5), data)
        for name, data in (("a", frame), ("b", tmp_path / "a.csv"))
    ]
    assert results[0]["validation_calibration_error"] == results[1]["validation_calibration_error"]
    assert hier_select.evaluate(tmp_path / "a", frame) == hier_select.evaluate(
        tmp_path / "b", tmp_path / "a.csv"
    )


@pytest.mark.parametrize(
    ("kind", "metric"), [("ngrams", "accuracy"), ("ngrams_labels", "micro_f1")]
)
def test_cross_validate(kind, metric):
    result = hier_select.cross_validate({"training": {"folds": 2}}, rows_for(kind, 300, 0))
    assert min(result[metric], result[f"svm_{metric}"]) > 0.85 > result[f"majority_{metric}"]
    assert (result["rows"], result["folds"]) == (300, 2)


def test_cross_validating_shuffled_labels_gives_chance(cli, tmp_path):
    frame = pd.DataFrame(reviews(200, 0))
    frame.assign(label=np.random.default_rng(0).permutation(frame["label"])).to_csv(
        tmp_path / "a.csv"
    )
    (result,) = cli("cross-validate", "--data.path", tmp_path / "a.csv", "--training.folds=3")
    assert result["accuracy"] == pytest.approx(0.5, abs=3 * result["accuracy_se"])
    assert sum(n for row in result["confusion"].values() for n in row.values()) == 200


def test_cross_validating_a_neural_model():
    recipe = recipe_for("gru", "never-written", folds=2, eval_strategy="no", save_strategy="no")
    assert hier_select.cross_validate(recipe, reviews(400, 0))["accuracy"] > 0.75


def test_bags_from_python(tmp_path):
    given = easy()
    dataset = bags.load_bags(given.instances, given.labels)
    recipe = {"model": {"hidden_sizes": [12]}, "training": {**QUICK, "output_dir": tmp_path / "m"}}
    assert bags.cross_validate(recipe, dataset)["accuracy"] > 0.9
    bags.train(recipe, dataset)
    model = hier_select.load(tmp_path / "m")
    records = hier_select.predict(model, dataset)
    assert records == model.predict(dataset) == model.predict(given.instances)
    for name, read in (("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)):
        records.save(tmp_path / name)
        assert list(read(tmp_path / name)["key_instance"]) == list(
            records.to_pandas()["key_instance"]
        )


def test_each_record_keeps_its_index_under_list_operations(stored):
    records = hier_select.predict(stored("ngrams"), FRAME)
    others = hier_select.predict(stored("ngrams"), FRAME.set_index(FRAME.index.str.upper()))
    ids = dict(zip(FRAME.index, FRAME["id"], strict=True))
    records.sort(key=lambda record: record["score"])
    records.pop(3)
    records.reverse()
    records += others[:2]
    for changed in (records, records[::2], records + others, pickle.loads(pickle.dumps(records))):
        table = changed.to_pandas()
        assert [ids[name.lower()] for name in table.index] == list(table["id"])
    assert list(records.to_pandas().index[-2:]) == ["A", "B"]
    with pytest.raises(InputError, match="Only some"):
        (records + hier_select.predict(stored("ngrams"), TEXTS)).to_pandas()


def test_a_multi_index_is_kept(stored):
    frame = FRAME.set_index(["label", "id"])
    pd.testing.assert_index_equal(
        hier_select.predict(stored("ngrams"), frame).to_pandas().index, frame.index
    )


def test_a_question_is_refused_by_a_model_that_takes_none(stored):
    row = {"text": TEXTS[0], "query": "How was the soup?"}
    for kind in ("ngrams", "gru"):
        with pytest.raises(InputError, match="takes no questions"):
            hier_select.load(stored(kind))(row)
    assert len(hier_select.predict(stored("ngrams"), [row], text_column="text")) == 1


def test_the_terminal_is_quiet(corpus, tmp_path, cli):
    cli(
        "train", "--data.path", corpus, "--training.output_dir", tmp_path, "--training.max_steps", 2
    )
    noise = cli.stderr
    cli("predict", tmp_path, corpus)
    assert "it/s" not in noise + cli.stderr


@pytest.mark.parametrize(
    "imports",
    [
        "import hier_select, transformers",
        "import hier_select.neural.modeling, transformers",
    ],
)
def test_importing_registers_in_any_order_and_under_any_name(imports, stored, tmp_path):
    script = tmp_path / "hier-select.py"
    script.write_text(f"""{imports}
config = transformers.AutoConfig.from_pretrained({str(stored("gru"))!r})
print(config.label_values, hier_select.__version__)""")
    assert subprocess.check_output([sys.executable, script], text=True).startswith(
        "['neg', 'pos'] 0."
    )


def test_every_public_name_has_a_docstring_with_an_example():
    for package in (hier_select, bags, hier_select.nn):
        names = [name for name in package.__all__ if name != "RATIONALE_METRIC"]  # It is a path.
        assert [name for name in names if "xample" not in getattr(package, name).__doc__] == []
