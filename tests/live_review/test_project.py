"""A project keeps its decisions, whatever happens to the data, the disk or the labels."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from hier_select.errors import InputError
from hier_select.review.store import FILE, SCHEMA_VERSION, NotSaved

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
        assert page.ids() == ["b", "c", "renamed", "b"]
        assert page.ids(show="open") == ["b", "c"]
        assert page.corrections() == [
            {"id": "renamed", "text": ROWS[0]["text"], "label": "x", "rationales": [[0, 10]]},
            {**ROWS[1], "label": "y"},
        ]
    (tmp_path / "data.csv").unlink()
    with reviewing(tmp_path / "p") as page:
        assert decisions(page) == {"renamed": [0], "b": [1]}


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
    with reviewing(folder) as page:
        assert page.state()["labels"] == [
            {"name": "Audit rights", "description": "who may inspect the books"},
            {"name": "Term", "description": ""},
        ]
        assert page.ids(show="audit") == ["c"]
        assert page.ids(truth="1") == ["d"]
        answers = [row["decision"]["answer"] for row in page.rows()]
        assert answers == [
            {"label": [0], "evidence": {"0": [[0, 13]]}, "answered": [0, 1]},
            {"label": [1], "evidence": {}, "answered": [1]},
            None,
            None,
        ]
