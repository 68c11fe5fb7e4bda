"""Fields in a review: values are chosen, learnt, audited and exported."""

import json
import random

import pytest

import hier_select
from hier_select.review import exports
from hier_select.utils.errors import InputError

from .projects import WORDS_ONLY, reviewing, write_table

ORDER = {"name": "Order", "type": "pattern", "pattern": r"C-\d+"}


def notes(count):
    """Each has two codes. The order's is the one that ships, which its name does not say."""
    chance, rows = random.Random(0), []
    for number in range(count):
        parts = [f"We ship C-{number} today.", f"The old one was C-9{number}0, as you know."]
        chance.shuffle(parts)
        rows.append({"id": number, "text": " ".join(parts)})
    return rows


def choose(page, row):
    start = row["text"]["text"].index(f"C-{row['id']} ")
    cell = [{"start": start, "end": start + 2 + len(row["id"])}]
    page.send(row["number"], {"label": None, "cells": {"Order": cell}})


def test_a_field_is_added_learnt_from_chosen_spans_audited_and_exported(tmp_path):
    data = write_table(tmp_path / "d.csv", notes(44))
    with reviewing(tmp_path / "p", data) as page:
        page.api.field(ORDER)
        assert page.learn()["model"]["exists"]
        offered = page.api.candidates({"number": 4, "field": "Order"})["values"]
        assert {own.value for own in offered} == {"C-3", "C-930"}
        page.api.audit({"count": 10})
        assert [row["fields"] for row in page.rows(show="audit")] == [{}] * 10
        for row in page.rows(8, show="open") + page.rows(show="audit"):
            choose(page, row)
    with reviewing(tmp_path / "p") as page:
        state, table = page.learn(), page.workbook()["Table"]
        (tmp_path / "fixes.jsonl").write_bytes(exports.corrections(page.learner))
        folder = page.api.model({})["folder"]
    assert (state["answered"], state["model"]["cells"]) == (18, 8)
    assert [(own["name"], own["value"]) for own in state["audit"]["estimates"]] == [
        ("right values", 1)
    ]
    assert [row["Order"] for row in table] == [f"C-{number}" for number in range(44)]
    assert table[0]["Order: quote"] == "We ship C-0 today."
    assert [row["answered by"] for row in table].count("reviewer") == 18
    keys = {"path": data, "corrections": str(tmp_path / "fixes.jsonl")}
    keys["fields"] = {"Order": {"type": "pattern", "pattern": ORDER["pattern"]}}
    hier_select.train({"data": keys, "training": {"output_dir": tmp_path / "m"}})
    for model in (folder, tmp_path / "m"):
        record = hier_select.load(model)("The old one was C-1, as you know. We ship C-77 today.")
        assert [own["value"] for own in record["fields"]["Order"]] == ["C-77"]


def test_labels_and_fields_share_a_row_and_a_removed_field_loses_nothing(tmp_path):
    rows = [{**row, "Order": f"C-{row['id']}" if row["id"] < 2 else "?"} for row in notes(6)]
    flags = {
        **WORDS_ONLY,
        "data.fields": json.dumps({"Order": {"type": "pattern", "pattern": "C-[0-9]+"}}),
    }
    with reviewing(
        tmp_path / "p", write_table(tmp_path / "d.csv", rows), flags, labels=["x", "y"]
    ) as page:
        first, second, third, *_ = page.rows()
        page.decide(first, [0])  # No model has been fitted yet, as just after a restart.
        page.decide(second, [1], cells={"Order": []})
        choose(page, third)
        assert page.ids(show="open") == list("2345")
        page.api.field({"name": "Order", "remove": True})
        assert [line.get("Order") for line in page.corrections()] == [None, None]
        page.api.field(ORDER)
        with pytest.raises(InputError, match="already a field"):
            page.api.field(ORDER)
        table, lines = page.workbook()["Table"], page.corrections()
        model = hier_select.load(page.api.model({})["folder"])
    assert [(row["Order"], row["Order: quote"]) for row in table[:2]] == [
        ("C-0", "We ship C-0 today."),
        (None, None),
    ]
    assert table[0]["answered by"] == "data: Order; reviewer: label"
    assert [(own["label"], own.get("Order")) for own in lines] == [
        ("x", None),
        ("y", []),
        (None, ["C-2"]),
    ]
    assert (model.task.values, list(model.fields.scorers)) == (["x", "y"], ["Order"])


def test_an_ignored_phrase_is_hidden_from_the_refit_and_its_saved_model(tmp_path):
    words = [("Dear sir, it broke.", "bad"), ("Well, it works.", "good")] * 6
    rows = [{"text": f"{text} Item {n}.", "label": label} for n, (text, label) in enumerate(words)]
    with reviewing(tmp_path / "p", write_table(tmp_path / "d.csv", rows)) as page:

        def phrases():
            return str(page.api.phrases({})["sections"])

        assert "sir" in phrases()
        page.api.ignore({"phrase": "dear sir"})
        assert "sir" not in phrases()
        (ignored,), model = page.state()["ignored"], hier_select.load(page.api.model({})["folder"])
        page.api.ignore({"restore": ignored["pattern"]})
        assert "sir" in phrases()
    assert ignored["name"] == "dear sir"
    assert model("DEAR SIR it works.")["score"] == model("it works.")["score"]


def test_a_given_models_fields_answer_at_once_and_are_saved_with_a_new_one(tmp_path):
    rows, fields = notes(8), {"Order": {"type": "pattern", "pattern": ORDER["pattern"]}}
    filled = [{**row, "Order": f"C-{row['id']}"} for row in rows]
    hier_select.train(
        {"data": {"fields": fields}, "training": {"output_dir": tmp_path / "m"}}, filled
    )
    data = write_table(tmp_path / "d.csv", rows)
    with reviewing(tmp_path / "p", data, model=str(tmp_path / "m")) as page:
        page.api.field({"name": "Verb", "type": "pattern", "pattern": "ship"})
        page.learn()
        assert page.rows()[3]["fields"]["Order"][0]["value"] == "C-3"
        model = hier_select.load(page.api.model({})["folder"])
    assert list(model.fields.scorers) == ["Order", "Verb"]
    assert model(rows[5]["text"])["fields"]["Order"][0]["value"] == "C-5"
