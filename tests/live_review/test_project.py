"""A project keeps its decisions, whatever happens to the data, the disk or the labels."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import hier_select
from hier_select.review import exports
from hier_select.review.alignment import Alignment
from hier_select.review.store import FILE, SCHEMA_VERSION, NotSaved
from hier_select.utils.errors import InputError

from ..models import ROOT
from ..review.searches import SEARCHES, TEXTS
from .projects import WORDS_ONLY, reviewing, write_table

ROWS = [{"id": name, "text": f"This is {name}. It is short."} for name in "abc"]


@pytest.fixture
def data(tmp_path):
    return write_table(tmp_path / "data.csv", ROWS)


def decisions(page):
    answers = {row["id"]: row["decision"]["answer"] for row in page.rows()}
    return {name: answer["label"] for name, answer in answers.items() if answer}


def test_a_decision_follows_its_text_when_the_data_changes(tmp_path, data):
    with reviewing(tmp_path / "p", data, labels=["x", "y"]) as page:
        a, b, _ = page.rows()
        page.decide(a, [0], evidence={"all": [[0, 10]]})
        page.decide(b, [1])
    changed = [{"id": "b", "text": "Rewritten."}, ROWS[2], {**ROWS[0], "id": "renamed"}]
    write_table(tmp_path / "data.csv", changed)
    with reviewing(tmp_path / "p") as page:
        assert page.ids() == ["b", "c", "renamed", "b (earlier text 1)"]
        assert page.ids(show="open") == ["b", "c"]
        assert page.corrections() == [
            {"id": "renamed", "text": ROWS[0]["text"], "label": "x", "rationales": [[0, 10]]},
            {**ROWS[1], "id": "b (earlier text 1)", "label": "y"},
        ]
        (tmp_path / "fixes.jsonl").write_bytes(exports.corrections(page.learner))
    keys = {"path": data, "corrections": str(tmp_path / "fixes.jsonl")}
    hier_select.train({"data": keys, "training": {"output_dir": tmp_path / "m"}})
    assert hier_select.load(tmp_path / "m").task.values == ["x", "y"]
    (tmp_path / "data.csv").unlink()
    with reviewing(tmp_path / "p") as page:
        assert decisions(page) == {"renamed": [0], "b (earlier text 1)": [1]}


def test_an_undecided_text_that_leaves_the_data_leaves_the_file(tmp_path, data):
    with reviewing(tmp_path / "p", data, labels=["x", "y"]) as page:
        last = page.rows()[2]
        page.decide(last, [0])
        page.decide(last, None)
    write_table(tmp_path / "data.csv", [*ROWS[:2], {"id": "d", "text": "New."}])
    with reviewing(tmp_path / "p") as page, pytest.raises(InputError, match="has no row"):
        page.decide(last, [1])  # An open page cannot decide the new row by the old one's number.
    assert ROWS[2]["text"].encode() not in (tmp_path / "p" / FILE).read_bytes()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_only_their_owner_reads_a_projects_files(tmp_path, data):
    with reviewing(tmp_path / "p", data, labels=["x", "y"]) as page:
        for row, label in zip(page.rows(), [0, 1, 1], strict=True):
            page.decide(row, [label])
        page.api.model({})
    modes = {path.name: path.stat().st_mode & 0o77 for path in (tmp_path / "p").rglob("*")}
    assert {FILE, "config.json"} <= modes.keys()
    assert set(modes.values()) == {0}


OLD_READING = "Terms. The fee is $402 a month. You shall not may assign. Signed. Gone now. Signed."
NEW_READING = "Read by OCR. Terms. The fee is $40 a month. You may assign. Signed. Signed."


@pytest.mark.parametrize(
    ("quote", "expected"),
    [
        ("Terms.", "Terms."),
        ("The fee is $402 a month.", "The fee is $40 a month."),
        ("You shall not may assign.", "You may assign."),
        ("Gone now.", None),
    ],
)
def test_a_quote_is_found_in_a_new_reading(quote, expected):
    start = OLD_READING.index(quote)
    span = Alignment(OLD_READING, NEW_READING).span(start, start + len(quote))
    assert (span and NEW_READING[slice(*span)]) == expected


def test_a_repeated_quote_keeps_its_place():
    alignment, size = Alignment(OLD_READING, NEW_READING), len("Signed.")
    for find in (str.index, str.rindex):
        old, new = find(OLD_READING, "Signed."), find(NEW_READING, "Signed.")
        assert alignment.span(old, old + size) == [new, new + size]


def stored_with_another_reader(folder, old_text, is_schema_1):
    """Makes a project's first text one that an earlier reader would have given for its file."""
    with closing(sqlite3.connect(folder / FILE)) as db, db:
        db.execute("UPDATE texts SET hash = '', json = json_array(?) WHERE number = 1", [old_text])
        db.execute("DELETE FROM settings WHERE name = 'signature'")
        if is_schema_1:
            db.execute("UPDATE rows SET json = json_remove(json, '$.digest')")


@pytest.mark.parametrize("is_schema_1", [False, True])
@pytest.mark.parametrize("change", ["none", "copied", "replaced"])
def test_a_file_that_reads_differently_keeps_its_decision(tmp_path, is_schema_1, change):
    (tmp_path / "files").mkdir()
    file, quote = tmp_path / "files/a.txt", "The fee is $402 a month."
    file.write_text(NEW_READING)
    with reviewing(tmp_path / "p", file.parent, labels=["x", "y"]) as page:
        page.decide(page.rows()[0], [1], evidence={"all": [[7, 7 + len(quote)]]})
    stored_with_another_reader(tmp_path / "p", OLD_READING, is_schema_1)
    if change == "replaced":
        file.write_text("Another contract altogether.")
    if change != "none":
        os.utime(file, (file.stat().st_mtime + 60,) * 2)
    with reviewing(tmp_path / "p") as page:
        (line,) = page.corrections()
    ((start, end),) = line["rationales"]
    expected = ("a.txt", quote.replace("402", "40"))
    if change == "replaced":
        expected = ("a.txt (earlier text 1)", quote)
    assert (line["id"], line["text"][start:end]) == expected


def test_a_tab_cannot_overwrite_a_decision_that_it_has_not_seen(tmp_path, data):
    with reviewing(tmp_path / "p", data, labels=["x", "y"]) as page:
        number = page.rows()[0]["number"]

        def decide(label):
            return page.api.decide({"number": number, "answer": {"label": label}, "revision": 0})

        assert [decide(label)["saved"] for label in ([0], [0], [1])] == [True, True, False]
        assert decisions(page) == {"a": [0]}
        assert [own["number"] for own in page.state(revision=0)["decisions"]] == [number]
        assert page.state(revision=1)["decisions"] == []


def test_a_full_disk_refuses_a_decision_and_loses_no_other(tmp_path):
    data = write_table(tmp_path / "data.csv", [{"id": n, "text": "x" * 9000} for n in "ab"])
    many_spans = {"all": [[start, start + 1] for start in range(8000)]}
    with reviewing(tmp_path / "p", data, labels=["x", "y"]) as page:
        (a, b), store = page.rows(), page.learner.project.store
        page.decide(a, [0])
        store.read("PRAGMA max_page_count = 1")  # SQLite then fails as it does on a full disk.
        with pytest.raises(NotSaved, match="disk is full"):
            page.decide(b, [1], evidence=many_spans)
        assert decisions(page) == {"a": [0]}
        store.read("PRAGMA max_page_count = 100000")
        page.decide(b, [1], evidence=many_spans)
    with reviewing(tmp_path / "p") as page:
        assert decisions(page) == {"a": [0], "b": [1]}


def test_a_renamed_label_keeps_its_rows_and_the_data_keeps_its_name(tmp_path):
    rows = [{**row, "label": label} for row, label in zip(ROWS, ["x", "y", ""], strict=True)]
    data = write_table(tmp_path / "data.csv", rows)
    with reviewing(tmp_path / "p", data) as page:
        page.decide(page.rows()[2], [0])
        page.api.label({"number": 0, "name": "=Billing", "description": "a wrong charge"})
        with pytest.raises(InputError, match="already a label named"):
            page.api.label({"name": "Y"})
        page.api.label({"number": 0, "description": "Another tab still has the old name."})
    write_table(tmp_path / "data.csv", rows[::-1])
    with reviewing(tmp_path / "p", data, labels=["x", "y"]) as page:
        assert [label["name"] for label in page.state()["labels"]] == ["=Billing", "y"]
        assert [(own["id"], own["label"]) for own in page.corrections()] == [
            ("c", "=Billing"),
            ("a", "=Billing"),
        ]


@pytest.mark.parametrize(
    "answer",
    [[0], {"label": [2]}, {"label": [0, 1]}, {"label": [0], "evidence": {"all": [[0, 999]]}}],
)
def test_a_malformed_decision_is_refused(tmp_path, data, answer):
    with reviewing(tmp_path / "p", data, labels=["x", "y"]) as page:
        with pytest.raises(InputError):
            page.api.decide({"number": 1, "answer": answer, "revision": 0})
        assert decisions(page) == {}


def test_the_task_changes_only_before_the_first_decision(tmp_path, data):
    with reviewing(tmp_path / "p", data, labels=["x", "y"]) as page:
        page.api.task({"name": "multi_label"})
        page.decide(page.rows()[0], [0, 1])
        with pytest.raises(InputError, match="cannot change any more"):
            page.api.task({"name": "classification"})
    flags = {**WORDS_ONLY, "data.task": "classification"}
    with (
        pytest.raises(InputError, match="has decisions for"),
        reviewing(tmp_path / "p", None, flags),
    ):
        pass


def test_the_search_agrees_with_the_pages(tmp_path):
    data = write_table(tmp_path / "d.csv", [{"id": n, "text": t} for n, t in enumerate(TEXTS)])
    with reviewing(tmp_path / "p", data) as page:
        for words, marks in SEARCHES.items():
            assert page.ids(search=words) == list(map(str, marks)), words


def test_bad_commands_say_what_to_do(tmp_path, data, refusal):
    project = ("--project", tmp_path / "p")
    assert "not a project yet" in refusal("review", *project)
    assert "outside" in refusal("review", tmp_path, *project)
    assert "takes no --training.seed" in refusal("review", data, *project, "--training.seed", 1)
    with reviewing(tmp_path / "p", data):
        assert "Another run is writing" in refusal("review", *project)
    with closing(sqlite3.connect(tmp_path / "p" / FILE)) as db:
        db.execute(f"PRAGMA user_version = {SCHEMA_VERSION + 1}")
    assert "newer release" in refusal("review", *project)


@pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))
def test_a_project_of_each_schema_opens_whole(tmp_path, version):
    folder = shutil.copytree(ROOT / f"tests/fixtures/project-{version}", tmp_path / "p")
    cells = {"Duration of term": [{"value": "1 year", "start": 9, "end": 15}]}
    for _ in range(2):  # The second time, it has been upgraded.
        with reviewing(folder) as page:
            assert page.state()["labels"] == [
                {"number": 0, "name": "Audit rights", "description": "who may inspect the books"},
                {"number": 1, "name": "Term", "description": ""},
            ]
            assert page.ids(show="audit") == ["c"]
            assert page.state()["audit"]["is_earlier"] == (version == 1)
            assert page.ids(truth="1") == ["d"]
            assert list(map(page.answer, "abcd")) == [
                {"label": [0], "evidence": {"0": [[0, 13]]}, "answered": [0, 1]},
                {"label": [1], "evidence": {}, "answered": [1]},
                None,
                None
                if version == 1
                else {"label": [], "evidence": {}, "answered": [], "cells": cells},
            ]


@pytest.mark.slow
def test_an_audit_of_schema_1_is_an_estimate_for_the_remaining_rows(tmp_path):
    with reviewing(shutil.copytree(ROOT / "tests/fixtures/project-1", tmp_path / "p")) as page:
        page.decide(page.rows(show="audit")[0], [1])
        audit = page.learn()["audit"]
        metrics = json.loads(Path(page.api.model({})["folder"], "metrics.json").read_bytes())
        assert "estimate for those remaining rows" in audit["notes"][0]
        assert (audit["counted"], audit["certificate"]) == (1, "")
        assert metrics["remaining_rows"] == 1
        assert not [key for key in metrics if key.startswith("audit_")]
        page.api.audit({"take_back": True})
        assert page.learn()["model"]["trained_on"] == 4
