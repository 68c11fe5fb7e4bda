"""`data.labels`: a model from the labels' names. These tests download all-MiniLM-L6-v2."""

import json
import os
import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.svm import LinearSVC

import hier_select
from examples.generate_messages import REQUESTS, messages, write_messages
from hier_select.data.corpus import Corpus
from hier_select.data.marks import GOLD, NOT_GOLD
from hier_select.data.named_labels import descriptions_of, usable_descriptions
from hier_select.data.splits import Splits
from hier_select.data.tasks import TASKS
from hier_select.linear.few_shot.features import FeatureRows, Linear
from hier_select.linear.few_shot.several_labels import label_corrections
from hier_select.linear.few_shot.solver import svm_correction
from hier_select.linear.matrices import Matrices
from hier_select.linear.model import NOT_CALIBRATED
from hier_select.recipe import Recipe
from hier_select.runtime.examples import Example
from hier_select.runtime.text.sentences import Document
from hier_select.training import label_names
from hier_select.training.label_names import MULTILINGUAL_ENCODER
from hier_select.training.specs import choose_spec, fit
from hier_select.utils.errors import InputError

from ..models import manual

pytestmark = pytest.mark.slow

NAMES = list(REQUESTS)
ROWS, TEST = messages(80, 0), messages(40, 1)
TEXTS = [{"text": row["text"]} for row in ROWS]


@pytest.fixture(scope="module", autouse=True)
def encoder_loads_once():
    load, loaded = label_names.sentence_encoder, {}

    def cached(recipe, name):
        if name not in loaded:
            loaded[name] = load(recipe, name)
        return loaded[name]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(label_names, "sentence_encoder", cached)
        yield


def train(folder, rows, model=None, **data):
    sections = {"data": {"labels": NAMES, **data}, "model": model or {}}
    return hier_select.train({**sections, "training": {"output_dir": str(folder)}}, rows)


def test_the_how_to_page_runs_and_claims_nothing_unmeasured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_messages(tmp_path)
    page, scope = manual("label-names.md", "Start from the labels' names"), {}
    for code in re.findall(r"^```python\n(.*?)^```", page, re.M | re.S):
        exec(code, scope)
    record, model = scope["record"], scope["model"]
    rationale = [sentence["text"] for sentence in record["rationale"]]
    assert f"`{record['label']} {rationale}`" in page
    assert record["warning"] == NOT_CALIBRATED
    (again,) = hier_select.predict(model, [{"text": rationale}], all_sentences=True)
    assert again["probabilities"] == pytest.approx(record["probabilities"], abs=1e-5)
    assert list(json.loads((tmp_path / "out/messages/metrics.json").read_bytes())) == [
        "train_seconds"
    ]
    card = (tmp_path / "out/messages/README.md").read_text("utf-8")
    assert "not calibrated" in card
    assert "accuracy was not measured" in card
    assert hier_select.evaluate(model, TEST)["accuracy"] == 1

    small = tmp_path / "out/small"
    assert hier_select.load(small).is_plain_ngrams
    assert hier_select.evaluate(small, TEST)["accuracy"] == 1


def test_labelled_rows_overrule_the_names_and_give_a_validation_figure(tmp_path):
    swap = {"Billing": "Login", "Login": "Billing"}
    rows, test = (
        [{**row, "label": swap.get(row["label"], row["label"])} for row in part]
        for part in (ROWS, TEST)
    )
    found = train(tmp_path, {"train": rows[:40] + TEXTS[40:], "test": test}, {"distill": True})
    assert (found["validation_accuracy"], found["test_accuracy"]) == (1, 1)
    by_label = json.loads((tmp_path / "metrics.json").read_bytes())["validation_per_label"]
    assert sum(own["rows"] for own in by_label.values()) == 40
    assert hier_select.predict(tmp_path, TEST[:1])[0]["warning"] is None


def answers(folder, rows):
    return [record["label"] for record in hier_select.predict(folder, rows)]


@pytest.mark.parametrize("labelled", [0, 8])
def test_a_large_class_is_not_split_among_the_names(tmp_path, labelled):
    pool = messages(240, 3)
    rows = [row for row in pool if row["label"] == "Delivery"]
    rows += [row for row in ROWS if row["label"] != "Delivery"][:9]
    train(tmp_path, rows[:labelled] + [{"text": row["text"]} for row in rows[labelled:]])
    assert set(answers(tmp_path, rows[:-9])) == {"Delivery"}


def test_a_label_that_never_occurs_gets_no_row(tmp_path):
    train(tmp_path, TEXTS, labels=[*NAMES, "Job application"])
    assert answers(tmp_path, TEST) == [row["label"] for row in TEST]


def test_uneven_news_beats_the_nearest_name(tmp_path, real_data):
    rows = pd.read_csv(real_data / "failing/runs/uneven_gold.csv")[::2]
    train(tmp_path, rows[["text"]], labels=["Sports", "Business", "World"])
    assert np.mean(answers(tmp_path, rows[["text"]]) == rows["label"]) > 0.93


def test_a_correction_labels_a_row_of_a_table_without_labels(tmp_path, caplog):
    fixes = tmp_path / "fixes.jsonl"
    fixes.write_text(json.dumps(ROWS[0]) + "\n")
    caplog.set_level("INFO", "hier_select")
    found = train(tmp_path / "m", {"train": TEXTS, "test": TEST}, corrections=str(fixes))
    assert "1 train, 79 unlabelled" in caplog.text
    assert found["test_accuracy"] == 1
    assert "validation_accuracy" not in found


@pytest.mark.parametrize(("labelled", "distill"), [(0, False), (0, True), (32, False)])
def test_each_of_several_labels_finds_its_own_sentence(tmp_path, labelled, distill):
    def paired(rows):
        for pair in pairwise(rows):
            text, spans = " ".join(row["text"] for row in pair), {}
            for row in pair:
                spans.setdefault(row["label"], []).extend(re.split(r"(?<=[.?]) ", row["text"])[1:3])
            gold = [{"label": label, "spans": own} for label, own in spans.items()]
            yield {"text": text, "label": ";".join(spans), "rationales": gold}

    rows = list(paired(ROWS))
    rows[labelled:] = [{"text": row["text"], "label": ""} for row in rows[labelled:]]
    keys = {"task": "multi_label", "label_separator": ";", "rationale_column": "rationales"}
    model = {"distill": distill, "sentence_pooling": {"k": 1}}
    found = train(tmp_path, {"train": rows, "test": list(paired(TEST))}, model, **keys)
    assert found["test_evidence_precision_at_1"] > 0.95
    assert found["test_micro_f1"] > 0.8
    assert ("validation_micro_f1" in found) == bool(labelled)


@pytest.mark.parametrize("old_names", [None, NAMES[:3]])
def test_a_label_is_added_by_its_name_and_the_old_votes_stay(tmp_path, old_names):
    old, new = tmp_path / "old", tmp_path / "new"
    train(old, [row for row in ROWS if row["label"] in NAMES[:3]], labels=old_names)
    rows = {"train": [{"text": row["text"]} for row in messages(80, 2)], "test": TEST}
    found = train(new, rows, {"init_from": str(old)}, labels=NAMES[3:])
    assert found["test_accuracy"] > 0.95
    before, after = (hier_select.predict(m, TEST[:1], top_k="all")[0] for m in (old, new))
    assert list(after["probabilities"]) == NAMES
    odds = [
        [r["probabilities"][n] / r["probabilities"]["Login"] for n in NAMES[:3]]
        for r in (before, after)
    ]
    assert odds[1] == pytest.approx(odds[0], rel=1e-3)
    with pytest.raises(InputError, match="has all of data"):
        train(tmp_path / "again", rows, {"init_from": str(old)}, labels=NAMES[:2])


def test_one_row_is_enough_to_train(tmp_path):
    train(tmp_path, TEXTS[:1], {"distill": True})
    probabilities = hier_select.predict(tmp_path, TEST[:1])[0]["probabilities"]
    assert sum(probabilities.values()) == pytest.approx(1)


@pytest.mark.skipif(not os.environ.get("HIER_SELECT_HUB"), reason="downloads 470 MB")
def test_another_language_gets_the_multilingual_encoder(tmp_path):
    texts = {
        "Sport": ["Der Torwart hielt zwei Elfmeter.", "Sie gewann den Marathon."],
        "Kochen": ["Die Zwiebeln in Butter anbraten.", "Der Teig muss eine Stunde ruhen."],
        "Finanzen": ["Die Zinsen sind gestiegen.", "Die Aktie verlor an Wert."],
    }
    rows = [{"text": text} for own in texts.values() for text in own]
    train(tmp_path, rows, labels=list(texts), language="de")
    answers = [record["label"] for record in hier_select.predict(tmp_path, rows)]
    assert answers == [name for name in texts for _ in range(2)]


def test_a_heading_is_not_the_evidence_for_its_label(tmp_path):
    clause = "This agreement is governed by the law of {}, whose courts decide every dispute."
    others = [row["text"] + " We have written to you about this more than once." for row in ROWS]
    places = ["England", "Texas", "France", "Ontario", "Japan", "Norway"] * 2
    rows = [
        {"text": [others[n], others[n + 12], "Governing law", clause.format(place), others[n + 24]]}
        for n, place in enumerate(places)
    ]
    model = {"sentence_pooling": {"k": 1}}
    train(tmp_path, rows, model, labels=["Governing law"], task="multi_label")
    records = hier_select.predict(tmp_path, rows)
    assert [record["rationale"][0]["text"] for record in records] == list(
        map(clause.format, places)
    )


def test_several_labels_may_be_on_most_rows_or_on_none(tmp_path):
    pool = messages(200, 3)
    rows = [row for row in pool if row["label"] == "Delivery"] + pool[:12]
    texts = [{"text": row["text"]} for row in rows]
    train(tmp_path, texts, labels=[*NAMES, "Job application"], task="multi_label")
    given = Counter(label for own in answers(tmp_path, texts) for label in own)
    assert given["Delivery"] >= 0.8 * sum(row["label"] == "Delivery" for row in rows)
    assert given["Job application"] == 0


def test_long_documents_encode_only_a_shortlist_and_stay_faithful(tmp_path, caplog):
    clause = "The insurer will cover the supplier against fire at its {} plant, under one policy."
    places = ["Leeds", "Austin", "Lyon", "Ottawa"]
    filler = [f"The buyer pays for item {number} on the day it arrives." for number in range(100)]
    rows = [{"text": [*filler[:70], clause.format(place), *filler[70:]]} for place in places]
    caplog.set_level("INFO", "hier_select")
    train(tmp_path, rows, labels=["Insurance", "Payment"], task="multi_label")
    assert int(re.search(r"Encoding (\d+) sentences", caplog.text)[1]) <= 40 * len(rows)
    for record, place in zip(hier_select.predict(tmp_path, rows), places, strict=True):
        quoted = record["label_rationales"]["Insurance"]
        assert [sentence["text"] for sentence in quoted] == [clause.format(place)]
        rationale = [sentence["text"] for sentence in record["rationale"]]
        (again,) = hier_select.predict(tmp_path, [{"text": rationale}], all_sentences=True)
        assert again["probabilities"] == pytest.approx(record["probabilities"], abs=1e-5)

    new = tmp_path.with_name("extended")
    train(new, rows, {"init_from": str(tmp_path)}, labels=["Delivery"])
    (record,) = hier_select.predict(new, rows[:1])
    assert record["label_rationales"]["Insurance"][0]["text"] == clause.format(places[0])


def test_an_answer_for_one_label_leaves_the_others_as_they_were(tmp_path):
    recipe = Recipe.parse(
        {
            "data": {"labels": NAMES, "task": "multi_label", "rationale_column": "r"},
            "model": {},
            "training": {},
        }
    )
    rows = [Example(number, Document.of(row["text"])) for number, row in enumerate(TEXTS[:30])]

    def weights(answered):
        count = len(answered)
        whole = Corpus.store(answered + rows[count:], tmp_path / f"{count}.rows")
        others = whole.take(range(count, len(rows)))
        splits = Splits(whole.take(range(count)), {}, TASKS["multi_label"], unlabelled=others)
        return fit(choose_spec(recipe), splits).model.parts.weights.dense_weights

    yes = [row._replace(label=["Login"], answered=["Login"], gold=[(0, 5)]) for row in rows[:3]]
    changes = np.abs(weights(yes) - weights([])).max(axis=0)
    assert [name for name, size in zip(NAMES, changes, strict=True) if size > 1e-3] == ["Login"]


def test_another_language_says_which_encoder_to_download(tmp_path, monkeypatch):
    def unreachable(recipe, name):
        raise InputError("Could not load the encoder.")

    monkeypatch.setattr(label_names, "sentence_encoder", unreachable)
    with pytest.raises(InputError, match=f"hf download {MULTILINGUAL_ENCODER} --local-dir"):
        train(tmp_path, TEXTS, language="de")


@pytest.mark.parametrize(
    ("data", "model", "message"),
    [
        ({"labels": [0, 1]}, {}, "0, 1 say nothing"),
        (
            {"labels": ["L7", "LABEL_2", "class B", "Sports"]},
            {},
            "L7, LABEL_2, class B say nothing",
        ),
        ({"labels": {"a": "late parcel", "b": "Late  parcel"}}, {}, "a, b are the same"),
        ({"labels": ["Sports", "sports"]}, {}, "differ in more than case"),
        ({"labels": "Sports, Business"}, {}, "give a list"),
        ({"labels": [True, False]}, {}, "put them in quotes"),
        ({"labels": ["Sports"]}, {}, "two labels or more"),
        ({"label_column": "topic"}, {}, "topic"),
        ({"task": "regression"}, {}, "needs classes"),
        ({"query_column": "question"}, {}, "cannot be used with data.query_column"),
        ({}, {"encoder": "gru"}, "needs an n-gram model"),
        ({}, {"class_weights": "balanced"}, "no row has a label"),
        ({"labels": None}, {"distill": True}, "model.distill needs data.labels"),
    ],
)
def test_a_bad_recipe_is_refused(tmp_path, data, model, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path, TEXTS, model, **data)


def test_a_label_that_is_not_named_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"data\.labels lacks.*Biling"):
        train(tmp_path, [*TEXTS, {"text": "A fee.", "label": "Biling"}])


def test_the_flag_is_read_as_yaml(refusal, tmp_path):
    write_messages(tmp_path)
    paths = ("--data.path", tmp_path / "messages.csv", "--training.output_dir", tmp_path / "m")
    assert "L1, L2 say nothing" in refusal("train", *paths, "--data.labels", "[L1, L2]")


def test_a_useless_name_only_warns_if_its_label_has_rows(caplog):
    texts = descriptions_of({"L7": None, "card_arrival": None, 3: "体育"})
    assert usable_descriptions(texts, known={"L7"}) == ["", "card arrival", "体育"]
    assert "L7 say nothing" in caplog.text


def test_ticking_one_sentence_of_a_clause_does_not_teach_against_the_rest():
    # Each sentence has a feature of its own: a wrong best one, the ticked one, and its sequel.
    words, margins = sparse.csr_array(np.eye(3, dtype=np.float32)), np.array([[1.0], [0.5], [0.4]])
    marks, vectors = np.array([[NOT_GOLD], [GOLD], [NOT_GOLD]]), np.zeros((3, 0), np.float32)
    corpus, rows = Matrices(words, vectors, np.array([3]), marks), FeatureRows(vectors, words)
    change = label_corrections(rows, corpus, margins, np.ones((1, 1)), k=1)
    assert np.sign(change.weights[:, 0]).tolist() == [-1, 1, 0]


def test_without_a_prior_the_correction_is_liblinears_svm():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 12)).astype(np.float32) / 3
    signs = np.sign(features[:, :1] + features[:, -1:] + 0.2 * rng.normal(size=(60, 1)))
    rows = FeatureRows(features[:, :5], sparse.csr_array(features[:, 5:]))
    zero = Linear(np.zeros((12, 1), np.float32), np.zeros(1, np.float32))
    # Our loss is half of liblinear's.
    expected = LinearSVC(C=0.5, fit_intercept=False, tol=1e-8).fit(features, signs[:, 0]).coef_.T
    assert svm_correction(rows, zero, signs).weights == pytest.approx(expected, abs=1e-3)
