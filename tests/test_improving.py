"""What follows a first model: doubtful labels, two models compared, groups, and unlike rows."""

import csv
import json
import logging
import random
import re
from datetime import date

import datasets
import numpy as np
import openpyxl
import pyarrow.parquet
import pytest

import hier_select
from examples.generate_reviews import write_csv
from hier_select import InputError
from hier_select.data.training_rows import UNLIKE

from .models import ROOT

STORED = ROOT / "tests/fixtures/format-3"
OTHER = {"pos": "neg", "neg": "pos"}
WORDS = {"pos": ["perfect", "superb", "lovely"], "neg": ["awful", "dreadful", "horrid"]}
DISHES = ["soup", "fish", "bread", "coffee"]


def reviews(count, seed, several=False):
    """Reviews on which every model is right. With `several`, each third one has both labels."""
    rng, rows = random.Random(seed), []
    for number in range(count):
        labels = ["neg", "pos"] if several and number % 3 == 0 else [["neg", "pos"][number % 2]]
        opinions = [f"The {rng.choice(DISHES)} was {rng.choice(WORDS[own])}." for own in labels * 2]
        text = " ".join([*opinions, f"We sat at table {1000 * seed + number}."])
        label = labels if several else labels[0]
        rows.append({"id": f"r{seed}-{number}", "text": text, "label": label})
    return rows


TRAIN, NEW = reviews(120, seed=0), reviews(80, seed=1)
FLIPPED = [3, 40, 77]


def train(folder, rows=None, **sections):
    return hier_select.train({**sections, "training": {"output_dir": str(folder)}}, rows)


def flipped(rows, places):
    return [
        {**row, "label": OTHER[row["label"]]} if place in places else row
        for place, row in enumerate(rows)
    ]


def page_data(path):
    html = path.read_text("utf-8")
    return json.loads(re.search(r'id="data"[^>]*>(.*?)</', html, re.S)[1]), html


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviews")
    train(folder, TRAIN)
    return folder


@pytest.fixture(scope="module")
def contrary(tmp_path_factory):
    """A model that has every answer the wrong way round."""
    folder = tmp_path_factory.mktemp("contrary")
    train(folder, flipped(TRAIN, range(len(TRAIN))))
    return folder


# Doubtful labels


@pytest.mark.slow
def test_cross_validation_finds_flipped_labels_and_its_page_opens_on_them(tmp_path, cli):
    write_csv(tmp_path / "a.csv", rows := flipped(TRAIN, FLIPPED))
    outputs = ["--output", tmp_path / "held.jsonl", "--html", tmp_path / "held.html"]
    flags = ["--data.path", tmp_path / "a.csv", "--training.folds", 3]
    (figures,) = cli("cross-validate", *flags, *outputs)
    records = list(map(json.loads, (tmp_path / "held.jsonl").read_text().splitlines()))
    assert [(r["id"], r["input_label"]) for r in records] == [(r["id"], r["label"]) for r in rows]
    assert np.mean([r["label"] == r["input_label"] for r in records]) == figures["accuracy"]
    assert np.bincount([record["fold"] for record in records]).tolist() == [40, 40, 40]
    doubts = [record["label_doubt"] for record in records]
    assert doubts == pytest.approx([1 - r["probabilities"][r["input_label"]] for r in records])
    assert sorted(np.argsort(doubts)[-3:]) == FLIPPED

    data, html = page_data(tmp_path / "held.html")
    assert {card["id"] for card in data["cards"][:3]} == {rows[place]["id"] for place in FLIPPED}
    assert "was trained on" not in html
    assert all(card["wrong"] and card["groups"][0]["selected"] for card in data["cards"][:3])


@pytest.mark.slow
def test_with_several_labels_a_missing_and_a_rare_label_are_doubted(tmp_path):
    rows = reviews(90, 0, several=True)
    place = next(place for place, row in enumerate(rows) if len(row["label"]) == 2)
    rows[place]["label"], rows[-1]["label"] = ["pos"], [*rows[-1]["label"], "rare"]
    recipe, files = {"training": {"folds": 3}}, (tmp_path / "a.parquet", tmp_path / "a.html")
    hier_select.cross_validate(recipe, rows, output=files[0], html=files[1])
    records = pyarrow.parquet.read_table(files[0]).to_pylist()
    assert records[-1]["probabilities"]["rare"] == 0  # Its fold had no other row of it.
    assert sorted(np.argsort([r["label_doubt"] for r in records])[-2:]) == [place, 89]
    first = {card["id"] for card in page_data(files[1])[0]["cards"][:2]}
    assert first == {rows[place]["id"], rows[-1]["id"]}


def test_cross_validation_never_replaces_its_data(tmp_path, refusal):
    write_csv(data := tmp_path / "a.csv", TRAIN)
    assert "a.csv" in refusal("cross-validate", "--data.path", data, "--output", data)


# Two models, and groups


@pytest.mark.slow
def test_against_gives_the_paired_difference_and_a_page_of_changes(model, contrary, tmp_path):
    rows = flipped(NEW, range(8))  # The contrary model is right on these alone.
    assert hier_select.evaluate(model, NEW)["accuracy"] == 1
    figures = hier_select.evaluate(model, rows, against=contrary, html=tmp_path / "a.html")
    gains = np.array([-1] * 8 + [1] * 72)
    assert (figures["accuracy"], figures["against_accuracy"]) == (0.9, 0.1)
    assert figures["accuracy_difference"] == pytest.approx(gains.mean())
    assert figures["accuracy_difference_se"] == pytest.approx(gains.std() / 80**0.5)
    assert (figures["mended_rows"], figures["broken_rows"]) == (72, 8)

    data, html = page_data(tmp_path / "a.html")
    assert "mends 72 and breaks 8 of 80 rows" in html
    assert [card["notes"][0][:6] for card in data["cards"]] == ["Broken"] * 8 + ["Mended"] * 72
    theirs = hier_select.predict(contrary, rows[:1])[0]["rationale"]
    asides = data["cards"][0]["groups"][0]["asides"]
    assert [sentence["index"] for _, sentence in asides] == [entry["index"] for entry in theirs]


def test_a_model_does_not_differ_from_itself(model):
    figures = hier_select.evaluate(model, flipped(NEW, range(8)), against=model)
    assert (figures["accuracy_difference"], figures["accuracy_difference_se"]) == (0, 0)


def test_what_cannot_be_compared_is_refused(model, tmp_path):
    with pytest.raises(InputError, match="different tasks"):
        hier_select.evaluate(model, NEW, against=STORED / "ngrams_regression")
    with pytest.raises(InputError, match="needs against"):
        hier_select.evaluate(model, NEW, html=tmp_path / "a.html")


def test_by_gives_each_groups_figure(model):
    sites = ["a"] * 20 + ["b"] * 50 + [None] * 10
    rows = [row | {"Site": own} for row, own in zip(flipped(NEW, range(5)), sites, strict=True)]
    assert hier_select.evaluate(model, rows, by="site")["by"] == {
        "(empty)": {"accuracy": 1, "accuracy_se": 0, "rows": 10},
        "a": {"accuracy": 0.75, "accuracy_se": pytest.approx(0.0968, abs=1e-4), "rows": 20},
        "b": {"accuracy": 1, "accuracy_se": 0, "rows": 50},
    }
    with pytest.raises(InputError, match="region"):
        hier_select.evaluate(model, rows, by="region")


def test_init_from_says_when_the_model_got_worse(model, tmp_path, caplog):
    splits = {"train": flipped(reviews(200, seed=2), range(200)), "test": NEW}
    figures = train(tmp_path, splits, model={"init_from": str(model)})
    assert figures["test_parent_accuracy"] == 1
    assert figures["test_accuracy_difference"] == pytest.approx(figures["test_accuracy"] - 1)
    warnings = [own.message for own in caplog.records if own.levelno == logging.WARNING]
    assert any("On 80 test rows" in own and "is worse by" in own for own in warnings)
    assert hier_select.evaluate(tmp_path, TRAIN)["rows_in_training"] == 120  # They are inherited.


def test_a_path_may_be_a_list(tmp_path):
    (tmp_path / "old").mkdir()
    write_csv(tmp_path / "old/train.csv", TRAIN[:50])
    write_csv(tmp_path / "old/test.csv", NEW)
    (tmp_path / "new.jsonl").write_text("\n".join(map(json.dumps, TRAIN[50:])))
    paths = [str(tmp_path / "old"), str(tmp_path / "new.jsonl")]
    assert train(tmp_path / "model", data={"path": paths})["test_accuracy"] == 1
    assert hier_select.evaluate(tmp_path / "model", TRAIN)["rows_in_training"] == 120
    with pytest.raises(InputError, match="twice"):
        train(tmp_path / "other", data={"path": [paths[1]] * 2})


@pytest.mark.slow
def test_the_baseline_does_not_see_what_is_ignored(tmp_path):
    rows = [
        {"text": f"Type: {row['label']}\nVisit {row['id']}.", "label": row["label"]} for row in NEW
    ]
    assert train(tmp_path / "a", rows)["validation_svm_accuracy"] == 1
    hidden = train(tmp_path / "b", rows, data={"ignore": ["^Type: .*", r"\d"]})
    assert hidden["validation_svm_accuracy"] < 0.6


# What a model remembers


def test_training_rows_get_a_warning_and_no_certificate(model, caplog):
    retyped = [row | {"text": row["text"].upper().replace(" ", "\r\n")} for row in TRAIN]
    figures = hier_select.evaluate(model, retyped, target_accuracy=0.9)
    assert (figures["rows_in_training"], figures["certified_min_score"]) == (120, None)
    assert "trained on all of these 120 rows" in caplog.text


def test_only_new_rows_are_certified(model, caplog):
    figures = hier_select.evaluate(model, NEW, target_accuracy=0.9)
    assert figures["certified_coverage"] == 1
    assert "rows_in_training" not in figures
    assert "trained on" not in caplog.text
    # Twenty new rows are too few for 90%, however many training rows come with them.
    mixed = hier_select.evaluate(model, TRAIN + NEW[:20], target_accuracy=0.9)
    assert mixed["certified_min_score"] is None


def test_rows_that_abstain_at_any_score_are_not_counted_as_answered(model):
    rows = NEW + [{"text": "", "label": "pos"}] * 20
    figures = hier_select.evaluate(model, rows, min_score=0.0, target_accuracy=0.9)
    assert figures["coverage"] == figures["certified_coverage"] == 0.8


def test_the_card_says_what_the_model_contains(model):
    card = (model / "README.md").read_text("utf-8")
    assert "A vocabulary of words from the training documents" in card
    assert "A hashed summary of the training rows" in card


def test_unlike_documents_get_one_notice(model, caplog):
    hier_select.predict(model, NEW)
    assert UNLIKE not in caplog.text
    tickets = [f"Printer {'x' * n} reports a paper jam in tray two." for n in range(600)]
    hier_select.predict(model, tickets)
    assert caplog.text.count(UNLIKE) == 1


# Kept columns, and data sets


def test_kept_columns_reach_every_format(tmp_path):
    rows = [row | {"Site": "=a", "day": date(2024, 5, 8), "stars": 2.0} for row in NEW[:2]]
    kept = {"site": "=a", "day": "2024-05-08", "stars": 2.0, "input_label": rows[0]["label"]}
    records = hier_select.predict(STORED / "ngrams", rows, keep=["site", "day", "stars", "label"])
    for ending in ("jsonl", "csv", "parquet", "xlsx", "txt"):
        records.save(tmp_path / f"a.{ending}")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    for row in (
        json.loads((tmp_path / "a.jsonl").read_text().splitlines()[0]),
        pyarrow.parquet.read_table(tmp_path / "a.parquet").to_pylist()[0],
        records.to_pandas().iloc[0].to_dict(),
        records.to_dataset()[0],
        *(dict(zip(*list(book[name].values)[:2], strict=True)) for name in ("Answers", "Table")),
    ):
        assert {key: row[key] for key in kept} == kept
    assert next(csv.DictReader((tmp_path / "a.csv").read_text().splitlines(True)))["site"] == "'=a"
    assert "  day: 2024-05-08\n" in (tmp_path / "a.txt").read_text()
    with pytest.raises(InputError, match="region"):
        hier_select.predict(STORED / "ngrams", rows, keep="region")


@pytest.mark.parametrize("kind", ["ngrams", "ngrams_labels", "ngrams_regression"])
def test_a_map_works_when_only_a_later_batch_has_a_warning(kind):
    model, texts = hier_select.load(STORED / kind), [NEW[0]["text"], NEW[1]["text"], ""]

    def answer(texts):
        answers = model.predict(texts).to_dataset().remove_columns("id")
        return answers.with_format("arrow")[:]

    dataset = datasets.Dataset.from_dict({"text": texts})
    options = {"batched": True, "batch_size": 1, "new_fingerprint": kind}
    mapped, records = dataset.map(answer, input_columns="text", **options), model.predict(texts)
    for key in ("label", "warning", "rationale"):
        assert mapped[key][:] == [record[key] for record in records]
    assert [bool(warning) for warning in mapped["warning"]] == [False, False, True]


# Labels that an LLM gave


def test_figures_against_an_llm_are_called_agreement(model, tmp_path):
    rows = [row | {"model_labelled": True} for row in NEW]
    figures = hier_select.evaluate(model, rows, against=model, by="label")
    assert not [key for key in (*figures, *figures["by"]["pos"]) if "accuracy" in key]
    assert (figures["agreement"], figures["model_labelled_rows"]) == (1, 80)
    with pytest.raises(InputError, match="people's labels"):
        hier_select.evaluate(model, rows, target_accuracy=0.9)
    assert train(tmp_path, rows)["validation_agreement"] == 1
    assert "80 of the training rows were model-labelled" in (tmp_path / "README.md").read_text()
