"""Every task is learnt from decisions, scored by the audit alone, and exported."""

import json

import numpy as np
import pytest

import hier_select
from examples.generate_messages import REQUESTS, messages
from examples.generate_reviews import reviews
from hier_select.review import exports, learner
from hier_select.review.listing import suggested_order
from hier_select.utils.errors import InputError

from ..asking import question_rows
from ..models import rows_for
from .projects import WORDS_ONLY, reviewing, write_table

REVIEWS, NAMES = reviews(160, seed=0), ["neg", "pos"]


def unlabelled(tmp_path, rows):
    """A row's id is its place in `rows`."""
    table = [{"id": number, "text": row["text"]} for number, row in enumerate(rows)]
    return write_table(tmp_path / "data.csv", table)


def label_truly(page, listed, rows=REVIEWS, names=NAMES):
    for row in listed:
        page.decide(row, [names.index(rows[int(row["id"])]["label"])])


@pytest.mark.slow
def test_decisions_give_a_model_a_workbook_and_corrections_that_train(tmp_path):
    data = unlabelled(tmp_path, REVIEWS)
    with reviewing(tmp_path / "p", data, labels=NAMES) as page:
        assert "starts once two documents" in page.learn()["model"]["note"]
        label_truly(page, page.rows(100))
        assert page.learn()["model"]["trained_on"] == 100
        first = page.rows(1)[0]
        page.decide(first, [1 - first["answer"][0]], evidence={"all": [first["text"]["spans"][0]]})
        book = page.workbook()
        (tmp_path / "fixes.jsonl").write_bytes(exports.corrections(page.learner))
        folder = page.api.model({})["folder"]
    answers = book["Answers"]
    assert [row["answered by"] for row in answers] == ["reviewer"] * 100 + ["model"] * 60
    assert answers[0]["label"] == NAMES[1 - first["answer"][0]]
    assert answers[0]["score"] is None
    (marked,) = [row for row in book["Evidence"] if row["id"] == "0"]
    assert (marked["evidence by"], marked["evidence"]) == (
        "reviewer",
        REVIEWS[0]["text"][slice(*first["text"]["spans"][0])],
    )
    records = hier_select.predict(folder, REVIEWS[100:])
    assert [(row["label"], pytest.approx(row["score"])) for row in answers[100:]] == [
        (record["label"], record["score"]) for record in records
    ]
    assert hier_select.evaluate(folder, REVIEWS[100:])["accuracy"] > 0.85
    # Rows that were chosen for review give the model no figure.
    assert json.loads((tmp_path / "p/models/1/metrics.json").read_bytes()) == {}
    fixes = str(tmp_path / "fixes.jsonl")
    for number, keys in enumerate([{"path": fixes}, {"path": data, "corrections": fixes}]):
        recipe = {"data": keys, "training": {"output_dir": str(tmp_path / f"m{number}")}}
        assert hier_select.train(recipe)["validation_accuracy"] > 0.8


@pytest.mark.slow
def test_the_first_fit_has_a_rare_label_of_the_data(tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "FIRST_FIT_CHARACTERS", 500)
    rows = [{"text": row["text"], "label": int(n == 77)} for n, row in enumerate(REVIEWS)]
    with reviewing(tmp_path / "p", write_table(tmp_path / "data.csv", rows), {}) as page:
        while not page.state()["model"]["exists"]:
            assert page.learner.step()
        assert 2 <= page.state()["model"]["trained_on"] < 20


def test_a_number_is_learnt_and_its_error_has_an_interval(tmp_path):
    rows, flags = rows_for("regression", 120, 0), {**WORDS_ONLY, "data.task": "regression"}
    with reviewing(tmp_path / "p", unlabelled(tmp_path, rows), flags) as page:
        page.api.audit({"count": 20})
        for row in page.rows(show="audit") + page.rows(80, show="open", sort="suggested"):
            page.decide(row, [rows[int(row["id"])]["label"]])
        (estimate,) = page.learn()["audit"]["estimates"]
        answers = page.workbook()["Answers"]
    assert estimate["low"] < estimate["value"] < estimate["high"] < 10
    errors = [
        abs(answer["label"] - row["label"]) for answer, row in zip(answers, rows, strict=True)
    ]
    assert np.count_nonzero(errors) == 20
    assert np.sum(errors) / 20 < 8  # The mean of the values would be off by 10.


@pytest.mark.slow
def test_questions_are_learnt_and_are_the_workbooks_columns(tmp_path):
    rows = question_rows(40, 0, fixed=True)
    truth = {(row["text"], row["query"]): row["label"] for row in rows}
    texts, questions = (list(dict.fromkeys(column)) for column in zip(*truth, strict=True))
    names, data = sorted(set(truth.values())), unlabelled(tmp_path, [{"text": t} for t in texts])
    with reviewing(tmp_path / "p", data, labels=names, questions=questions) as page:
        for row in page.rows(30 * len(questions)):
            page.decide(row, [names.index(truth[row["text"]["text"], row["query"]])])
        answers, (line, *_) = page.workbook()["Answers"], page.corrections()
        assert len(page.rows(2, layout="table")) == 2 * len(questions)
    assert line["label"] == truth[line["text"], line["query"]]
    assert answers[0][questions[0]] == f"{truth[texts[0], questions[0]]} (reviewer)"
    right = [answers[n][q] == truth[texts[n], q] for n in range(30, 40) for q in questions]
    assert np.mean(right) > 0.8


@pytest.mark.slow
def test_names_start_a_model_and_one_label_can_be_answered_alone(tmp_path):
    rows, names = messages(60, 0), list(REQUESTS)
    flags = {"data.task": "multi_label", "model.sentence_pooling.k": "1"}
    with reviewing(tmp_path / "p", unlabelled(tmp_path, rows), flags, labels=names[:3]) as page:
        assert page.learn()["model"]["exists"]
        page.api.label({"name": names[3]})
        page.learn()
        found = page.rows(label="3", layout="list", sort="sure")
        assert {rows[int(row["id"])]["label"] for row in found[:10]} == {names[3]}
        other = next(row for row in page.rows(label="0") if row["answer"] == [0])
        page.decide(other, [3], answered=[3])
        assert other["id"] in page.ids(show="open", label="3")
        assert other["id"] not in page.ids(show="open", about=3)
        cells, (line,) = page.workbook()["Answers"][int(other["id"])], page.corrections()
    assert [cells[key] for key in ("answered by", names[0], names[3])] == [
        "reviewer and model",
        "yes",
        "yes (reviewer)",
    ]
    assert (line["label"], line["model_labelled"]) == ([names[0], names[3]], names[:3])
    assert line["answered"] == names[3:]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ngrams", "gru"])
def test_a_given_model_answers_first_and_a_few_decisions_do_not_spoil_it(tmp_path, trained, kind):
    rows, model = reviews(60, seed=5), str(trained(kind))
    with reviewing(tmp_path / "p", unlabelled(tmp_path, rows), model=model) as page:
        assert page.learn()["model"]["is_given"]
        expected = [record["label"] for record in hier_select.predict(model, rows)]
        assert [NAMES[row["answer"][0]] for row in page.rows()] == expected
        label_truly(page, page.rows(4, show="open", sort="suggested"), rows)
        assert page.learn()["model"]["is_given"] == (kind == "gru")
        answers = [NAMES[row["answer"][0]] for row in page.rows()]
    assert np.mean(np.array(answers) == expected) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ngrams", "ngrams_embeddings", "ngrams_labels"])
def test_a_given_model_is_corrected_where_it_was_told(tmp_path, trained, kind):
    rows = rows_for(kind, 30, 5) + [{"text": f"The {n} zebras bolted."} for n in range(6)]
    with reviewing(tmp_path / "p", unlabelled(tmp_path, rows), model=str(trained(kind))) as page:
        page.learn()
        before = page.rows()
        # With several labels, only this one is answered.
        label = int(np.argmin(before[-1]["probabilities"]))
        for row in before[30:35]:
            page.decide(row, [label], answered=[label])
        page.learn()
        after = page.rows()
    # The last row was not decided, but has the same words.
    assert after[-1]["probabilities"][label] > 1.5 * before[-1]["probabilities"][label]
    assert [row["answer"] for row in after[:30]] == [row["answer"] for row in before[:30]]


@pytest.mark.slow
def test_a_label_is_added_to_a_given_model(tmp_path):
    rows, names = messages(80, 0), list(REQUESTS)
    old = [row for row in messages(80, 1) if row["label"] != names[3]]
    hier_select.train({"training": {"output_dir": tmp_path / "m"}}, old)
    data, model = unlabelled(tmp_path, rows), str(tmp_path / "m")
    with reviewing(tmp_path / "p", data, {}, model=model, labels=names[3:]) as page:
        names = [label["name"] for label in page.learn()["labels"]]
        label_truly(page, page.rows(8, show="open", sort="suggested"), rows, names)
        page.learn()
        folder = page.api.model({})["folder"]
    assert hier_select.evaluate(folder, rows)["accuracy"] > 0.95


@pytest.mark.slow
def test_a_label_of_a_given_model_is_deleted_and_restored(tmp_path):
    rows, names = messages(60, 0), sorted(REQUESTS)
    hier_select.train({"training": {"output_dir": tmp_path / "m"}}, messages(80, 1))
    with reviewing(tmp_path / "p", unlabelled(tmp_path, rows), model=str(tmp_path / "m")) as page:
        page.api.label({"number": 1, "remove": True})
        answers = [row["label"] for row in page.workbook()["Answers"]]
        kept = [
            a == row["label"]
            for a, row in zip(answers, rows, strict=True)
            if row["label"] != names[1]
        ]
        assert names[1] not in answers
        assert np.mean(kept) > 0.9
        page.api.label({"number": 1, "restore": True})
        assert page.learn()["model"]["is_given"]


@pytest.mark.slow
def test_a_download_just_after_the_start_waits_for_the_full_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "FIRST_FIT_CHARACTERS", 300)
    monkeypatch.setattr(learner, "READ_CHARACTERS", 1000)
    data = unlabelled(tmp_path, messages(30, 0))
    with reviewing(tmp_path / "p", data, {}, labels=list(REQUESTS)) as page:
        page.learner.step()
        warm_up = page.learner.snapshot
        early = page.workbook()["Answers"]
        assert page.learner.snapshot is not warm_up
        page.learn()
        assert page.workbook()["Answers"] == early


def test_a_failed_fit_is_never_exported_as_if_it_were_new(tmp_path, monkeypatch):
    with reviewing(tmp_path / "p", unlabelled(tmp_path, REVIEWS[:12]), labels=NAMES) as page:
        label_truly(page, page.rows(8))
        page.learn()
        label_truly(page, page.rows(1, show="open"))
        monkeypatch.setattr(page.learner.fitter, "fit", lambda *_: 1 / 0)
        with pytest.raises(InputError, match="not up to date"):
            page.api.model({})
        assert len(page.corrections()) == 9


def test_a_folder_keeps_its_file_names_and_its_unreadable_files(tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/a.txt").write_text("We may audit. It ends.")
    (tmp_path / "files/b.pdf").write_text("This is no PDF.")
    with reviewing(tmp_path / "p", tmp_path / "files", labels=NAMES) as page:
        (row,) = page.rows()
        assert (row["file"], row["text"]["spans"]) == ("a.txt", [[0, 13], [14, 22]])
        answers = page.workbook()["Answers"]
    assert [(own["id"], own["label"]) for own in answers] == [
        ("a.txt", None),
        ("b.pdf", "not read"),
    ]


def test_the_labels_take_turns_and_each_offers_its_least_sure_row_first():
    margins, labels = np.array([0.3, 0.1, 0.2, 0.9, 0.8]), np.array([0, 0, 0, 1, 1])
    assert suggested_order(margins, labels, np.zeros(5)).tolist() == [1, 4, 2, 3, 0]
    assert suggested_order(margins, labels, np.array([0, 0.9, 0, 0, 0])).tolist() == [2, 4, 0, 3, 1]
