"""A question beside each document: it steers the answer, and the guarantee still holds."""

import csv
import json
import random
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import hier_select
from hier_select import InputError
from hier_select.recipe import Recipe
from hier_select.runtime.text import encoder as encoding
from hier_select.training.train import splits_of

from .. import models
from ..asking import question_rows
from ..models import QUESTION_KINDS, QUESTIONS, numbers
from .test_guarantee import AWKWARD, texts

explainer = cache(models.explainer)
REVIEW = "We went there on Monday. The soup was awful. What lovely bread they have! It is closed."


def fitted(folder, rows, model=None, **data):
    recipe = {"data": {"query_column": "query", **data}, "model": model or {}}
    return hier_select.train({**recipe, "training": {"output_dir": folder}}, rows)


def check(pipe, item):
    """Offsets are into the document, and the question with the rationale gives the answer."""
    record = pipe(item, unselected=True)
    sentences = record["rationale"] + record["unselected"]
    for span in sentences + [word for entry in sentences for word in entry["words"]]:
        assert item["text"][span["start"] : span["end"]] == span["text"] != ""
    assert record["query"] == item["query"]
    given_back = {"text": [entry["text"] for entry in record["rationale"]], "query": item["query"]}
    for options in ({}, {"all_sentences": True}):
        assert numbers(pipe(given_back, **options)) == pytest.approx(numbers(record), abs=1e-4)
    return record


@pytest.mark.slow
@pytest.mark.parametrize("kind", QUESTION_KINDS)
def test_the_guarantee(trained, kind):
    for item in QUESTIONS + [{"text": text, "query": "How was the soup?"} for text in AWKWARD]:
        record = check(explainer(trained(kind)), item)
        assert (record["faithful"], record["additive"]) == (True, True)
        assert record["strict"] == (kind in ("questions", "questions_new"))
        if entries := record["rationale"]:
            votes = [[entry["weight"] * v for v in entry["logits"].values()] for entry in entries]
            assert softmax(np.sum(votes, 0)) == pytest.approx(numbers(record), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["questions_new", "questions_gru"])
@settings(max_examples=25)
@given(text=texts, query=texts.filter(str.strip))
def test_arbitrary_unicode(trained, kind, text, query):
    check(explainer(trained(kind)), {"text": text, "query": query})


@pytest.mark.slow
@settings(max_examples=20)
@given(seed=st.integers(0, 10**6))
def test_deleting_unselected_sentences_changes_nothing(trained, seed):
    pipe, rng = explainer(trained("questions")), random.Random(seed)
    record = pipe(rng.choice(QUESTIONS), unselected=True)
    some = record["rationale"] + [entry for entry in record["unselected"] if rng.random() < 0.5]
    again = pipe({"text": [entry["text"] for entry in some], "query": record["query"]})
    assert numbers(again) == pytest.approx(numbers(record), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["questions", "questions_new", "questions_reader"])
def test_the_question_steers_the_selection_and_the_answer(trained, kind):
    items = [
        {"text": REVIEW, "query": f"How was the {dish}?"} for dish in ("soup", "bread", "fish")
    ]
    records = explainer(trained(kind))(items)
    assert [record["label"] for record in records] == ["neg", "pos", "unsaid"]
    tops = [max(record["rationale"], key=lambda entry: entry["weight"]) for record in records]
    assert [top["text"] for top in tops[:2]] == [
        "The soup was awful.",
        "What lovely bread they have!",
    ]


@pytest.mark.slow
def test_a_neural_encoder_learns_from_the_question(trained):
    metrics = json.loads((trained("questions_gru") / "metrics.json").read_text())
    assert metrics["test_evidence_precision_at_1"] > 0.7  # Without the question it is about 0.4.


@pytest.mark.slow
def test_names_that_training_never_saw_still_match(trained):
    found = hier_select.evaluate(
        trained("questions_new"), question_rows(20, 9, fixed=False), rationales=True
    )
    assert (found["evidence_precision_at_1"], found["answers_changed"]) == (1, 0)
    assert found["accuracy"] > 0.9
    assert "evidence_by_question" not in found


@pytest.mark.slow
@pytest.mark.parametrize("kind", QUESTION_KINDS)
@pytest.mark.parametrize("side", ["left", "right"])
def test_the_stock_tokenizer_takes_the_question_as_text_pair(trained, kind, side):
    pipe = explainer(trained(kind))
    texts, queries = ([item[key] for item in QUESTIONS] for key in ("text", "query"))
    inputs = pipe.tokenizer(texts, queries, padding=True, padding_side=side, return_tensors="pt")
    alone = [numbers(pipe(item)) for item in QUESTIONS]
    np.testing.assert_allclose(pipe.model(**inputs).logits.detach().softmax(1), alone, atol=1e-4)
    with pytest.raises(InputError, match="needs a question"):
        pipe.model(**pipe.tokenizer(texts[0], return_tensors="pt"))


@pytest.mark.slow
def test_the_stock_pipeline(trained):
    stock = transformers.pipeline("text-classification", model=str(trained("questions")))
    assert stock({"text": REVIEW, "text_pair": "How was the bread?"})["label"] == "pos"


@pytest.mark.slow
def test_a_fixed_list_says_when_a_question_is_new(trained, caplog):
    asked = ["how  was the SOUP ?", "How was the salad?"]
    known, new = explainer(trained("questions"))([{"text": REVIEW, "query": q} for q in asked])
    assert (known["warning"], known["label"]) == (None, "neg")
    assert "never saw this one" in new["warning"]
    assert "Row 1 asks 'How was the salad?'" in caplog.text
    assert (
        explainer(trained("questions_new"))({"text": REVIEW, "query": asked[1]})["warning"] is None
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"query": None}, "Row 1/soup .* has no question"),
        ({"query": " "}, "Row 1/soup .* has no question"),
        ({"query": "?" * 5001}, "Row 1/soup .* past the limit"),
        ({"rationales": [[5, 9000]]}, r"Row 1/soup .* \[5, 9000\] lies outside the text"),
        ({"rationales": [{"label": "x", "spans": [[0, 4]]}]}, "Row 1/soup .* 'x', which the row"),
    ],
)
def test_a_bad_row_is_named(tmp_path, change, message):
    rows = question_rows(3, 0)
    rows[4] |= change
    with pytest.raises(InputError, match=message):
        fitted(tmp_path, rows)


@pytest.mark.slow
def test_the_question_is_needed_by_those_models_alone(trained):
    with pytest.raises(InputError, match=r"Row 0 .* has no question"):
        hier_select.predict(trained("questions"), [REVIEW])
    with pytest.raises(InputError, match="takes no questions"):
        hier_select.predict(trained("ngrams"), QUESTIONS, query_column="query")


@pytest.mark.slow
def test_a_shared_document_is_split_once_and_stays_on_one_side(tmp_path, monkeypatch):
    rows, split = question_rows(30, 0), []
    original = encoding.split_sentences
    monkeypatch.setattr(encoding, "split_sentences", lambda *a: split.append(a) or original(*a))
    random.Random(0).shuffle(rows)
    assert fitted(tmp_path / "model", rows)["validation_texts_in_train"] == 0
    assert len(split) == 30 + len({row["query"] for row in rows})  # Questions are normalised too.

    for number, row in enumerate(rows):
        row["team"] = number if number > 1 else "first"  # It ties two documents together.
    data = {"query_column": "query", "group_column": "team"}
    splits = splits_of(Recipe.parse({"data": data, "model": {}, "training": {}}), rows, 0, tmp_path)
    assert len(set(splits.train.groups)) == 29
    splits.cut_validation(0.3)
    sides = [
        {row.document.text for row in part} for part in (splits.train, *splits.held_out.values())
    ]
    assert len(sides[0]) + len(sides[1]) == 30


@pytest.mark.slow
def test_a_neural_encoder_reads_a_shared_document_once(trained):
    pipe, seen = explainer(trained("questions_gru")), []
    hook = pipe.model.encoder.register_forward_hook(lambda _, args, __: seen.append(len(args[1])))
    pipe([{"text": REVIEW, "query": f"How was the {dish}?"} for dish in ("soup", "fish", "bread")])
    hook.remove()
    assert seen == [4, 3]  # sentences, and then questions


@pytest.mark.slow
def test_labels_alone_teach(tmp_path):
    rows = [{**row, "rationales": None} for row in question_rows(80, 0)]
    fitted(tmp_path, rows)
    found = hier_select.evaluate(tmp_path, question_rows(20, 1), rationales=True)
    assert found["accuracy"] > 0.85
    assert found["evidence_precision_at_1"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "answer"),
    [
        ({"pos": 90.5, "neg": 10.5, "unsaid": 50.5}, pytest.approx(10.5, abs=12)),
        ({"pos": ["said", "good"], "neg": ["said"], "unsaid": []}, ["said"]),
    ],
)
def test_other_tasks(tmp_path, labels, answer):
    fitted(tmp_path, [{**row, "label": labels[row["label"]]} for row in question_rows(70, 0)])
    record = check(hier_select.load(tmp_path), {"text": REVIEW, "query": "How was the soup?"})
    assert record["label"] == answer


def test_two_documents_are_enough_to_train(tmp_path):
    assert fitted(tmp_path, question_rows(2, 0))["validation_texts_in_train"] == 0
    check(hier_select.load(tmp_path), QUESTIONS[0])


@pytest.mark.slow
def test_the_question_reaches_every_output(trained, cli, tmp_path):
    frame = pd.DataFrame(QUESTIONS).rename(columns={"query": "Asked"})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    for name in ("out.csv", "out.parquet", "out.txt", "out.html"):
        flags = ["--query-column", "asked", "--output", tmp_path / name]
        cli("predict", trained("questions"), tmp_path / "rows.csv", *flags)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert [row["query"] for row in csv.DictReader(file)] == list(frame["Asked"])
    assert list(pd.read_parquet(tmp_path / "out.parquet")["query"]) == list(frame["Asked"])
    for name in ("out.txt", "out.html"):
        assert "How was the coffee?" in (tmp_path / name).read_text()


def test_a_correction_changes_one_question_of_a_document(tmp_path):
    rows = [{**row, "id": row["id"].split("/")[0]} for row in question_rows(4, 0)]
    (tmp_path / "fixes.jsonl").write_text(json.dumps({**rows[1], "label": "other"}))
    data = {"query_column": "query", "corrections": str(tmp_path / "fixes.jsonl")}
    splits = splits_of(Recipe.parse({"data": data, "model": {}, "training": {}}), rows, 0, tmp_path)
    changed = [(row.id, row.document.query) for row in splits.train if row.label == "other"]
    assert (len(splits.train), changed) == (16, [("0", rows[1]["query"])])


@pytest.mark.slow
def test_erasers_query_is_read(tmp_path, caplog):
    (tmp_path / "docs").mkdir()
    lines = []
    for row in question_rows(12, 0):
        name = row["id"].split("/")[0]
        (tmp_path / "docs" / name).write_text(row["text"].replace(". ", ".\n"))
        line = {"annotation_id": row["id"], "docids": [name], "evidences": []}
        lines.append(json.dumps({**line, "classification": row["label"], "query": row["query"]}))
    (tmp_path / "train.jsonl").write_text("\n".join(lines))
    fitted(tmp_path / "model", tmp_path / "train.jsonl")
    records = hier_select.predict(tmp_path / "model", tmp_path / "train.jsonl")
    assert [record["query"] for record in records[:2]] == [
        "How was the soup?",
        "How was the bread?",
    ]
    hier_select.train({"training": {"output_dir": tmp_path / "plain"}}, tmp_path / "train.jsonl")
    assert "not used without data.query_column" in caplog.text


@pytest.mark.slow
def test_the_estimator_and_cross_validation_take_questions():
    frame, recipe = pd.DataFrame(question_rows(40, 0)), {"data": {"query_column": "query"}}
    classifier = hier_select.DocumentClassifier(recipe).fit(frame, frame["label"])
    assert classifier.predict([{"text": REVIEW, "query": "How was the soup?"}]).tolist() == ["neg"]
    found = hier_select.cross_validate({**recipe, "training": {"folds": 2}}, frame)
    assert found["accuracy"] > found["majority_accuracy"] + 0.3
    assert found["texts_in_train"] == 0


@pytest.mark.slow
def test_the_reader_reads_only_the_shortlist(trained):
    pipe, seen = explainer(trained("questions_reader")), []
    hook = pipe.model.reader.register_forward_hook(lambda _, args, __: seen.append(len(args[0])))
    text = " ".join(f"We went there on day {day}." for day in range(30)) + " The soup was awful."
    record = pipe({"text": text, "query": "How was the soup?"}, unselected=True)
    hook.remove()
    assert (seen, record["label"]) == ([4], "neg")
    lowest = min(entry["score"] for entry in record["rationale"])
    assert max(entry["score"] for entry in record["unselected"]) <= lowest


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["questions", "questions_reader"])
def test_the_saved_recipe_trains_the_same_model(trained, kind, tmp_path, caplog):
    recipe = hier_select.recipe.read_sections(trained(kind) / "recipe.yaml")
    recipe["training"]["output_dir"] = tmp_path
    hier_select.train(recipe, models.dataset_for(kind))
    old, new = (hier_select.load(folder).model.state_dict() for folder in (trained(kind), tmp_path))
    torch.testing.assert_close(new, old)
    assert "Not used" not in caplog.text


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"reader": "any", "encoder": "gru"}, r"needs model\.encoder ngrams"),
        ({"sentence_embeddings": "any"}, r"name it in model\.reader"),
        (
            {"encoder": "gru", "shortlist": 3},
            r"model\.shortlist needs model\.sentence_embeddings, or model\.reader with questions",
        ),
    ],
)
def test_settings_that_cannot_be_are_refused(tmp_path, model, message):
    with pytest.raises(InputError, match=message):
        fitted(tmp_path, question_rows(3, 0), model)
