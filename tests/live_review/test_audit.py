"""The audit is a blind random sample of all rows, which no fit sees."""

import json
import random
from pathlib import Path

import pandas as pd
import pytest

import hier_select
from benchmarks.audit import simulate
from hier_select.utils.errors import InputError

from .projects import WORDS_ONLY, reviewing, write_table
from .test_learning import NAMES, REVIEWS, label_truly, unlabelled


def drawn(page):
    project = page.learner.project
    return [str(project.rows[place].example.id) for place in project.sample.places]


def test_only_the_audit_scores_the_model_and_it_is_never_trained_on(tmp_path):
    with reviewing(tmp_path / "p", unlabelled(tmp_path, REVIEWS), labels=NAMES) as page:
        label_truly(page, page.rows(12, show="open", sort="suggested"))
        assert page.learn()["audit"]["estimates"] == []
        page.api.audit({"count": 40})
        rows = page.rows(show="audit")
        assert len(rows) == 40  # None of them was suggested.
        label_truly(page, rows[:30] + rows[31:])
        assert page.learn()["audit"]["counted"] == 30  # It stops at the skipped row.
        label_truly(page, rows[30:31])
        state = page.learn()
        folder = Path(page.api.model({})["folder"])
        certificate = page.state(target=0.999)["audit"]["certificate"]
    assert state["model"]["trained_on"] == 12
    accuracy = hier_select.evaluate(folder, [REVIEWS[int(row["id"])] for row in rows])["accuracy"]
    (estimate,) = state["audit"]["estimates"]
    assert estimate["low"] < estimate["value"] == pytest.approx(accuracy)
    assert certificate.startswith("No threshold can be certified for 99.9%")
    metrics = json.loads((folder / "metrics.json").read_bytes())
    assert (metrics["audit_rows"], metrics["audit_accuracy"]) == (40, pytest.approx(accuracy))


def test_the_sample_is_the_same_whatever_was_reviewed_before(tmp_path):
    with reviewing(tmp_path / "p", unlabelled(tmp_path, REVIEWS[:60]), labels=NAMES) as page:
        page.api.audit({"count": 20})
        first = drawn(page)
        page.api.audit({"take_back": True})
        assert drawn(page) == []
        label_truly(page, page.rows(40))
    with reviewing(tmp_path / "p") as page:
        page.api.audit({"count": 20})
        label_truly(page, page.rows(show="audit"))
        state, seen = page.learn(), sum(int(name) < 40 for name in first)
        assert drawn(page) == first
    assert (state["audit"]["counted"], state["model"]["trained_on"]) == (20, 40 - seen)
    assert state["audit"]["notes"][0].endswith(f"not blind: {seen}.")


def test_no_view_gives_away_an_audited_rows_answer(tmp_path):
    rows = [{**row, "text": row["text"] + " " * 11_000 + "End."} for row in REVIEWS[:40]]
    with reviewing(tmp_path / "p", unlabelled(tmp_path, rows), labels=NAMES) as page:
        label_truly(page, page.rows(10, show="open", sort="suggested"))
        page.api.audit({"count": 10})
        label_truly(page, page.rows(2, show="audit"))
        page.learn()
        hidden = drawn(page)
        for layout in (None, "table"):
            cards = [row for row in page.rows(layout=layout) if row["id"] in hidden]
            assert [(row["answer"], row["probabilities"], row["groups"]) for row in cards] == [
                (None, [], [])
            ] * 10
        views = [{"answer": "0"}, {"answer": "!0"}, {"low": 0}, {"high": 100}, {"show": "disputed"}]
        assert not {name for view in views for name in page.ids(**view)} & set(hidden)
        assert set(page.ids(label="0") + page.ids(label="1")) & set(hidden) == set(hidden[:2])
        assert page.ids(sort="sure")[30:] == page.ids(sort="unsure")[30:] == sorted(hidden, key=int)


def test_a_draw_leaves_rows_to_learn_from_and_a_double_click_draws_once(tmp_path):
    with (
        reviewing(tmp_path / "few", unlabelled(tmp_path, REVIEWS[:15]), labels=NAMES) as page,
        pytest.raises(InputError, match="Review them all"),
    ):
        page.api.audit({"count": 50})
    with reviewing(tmp_path / "p", unlabelled(tmp_path, REVIEWS[:44]), labels=NAMES) as page:
        for _ in range(2):
            page.api.audit({"count": 10})
        label_truly(page, page.rows(3, show="audit"))
        assert len(drawn(page)) == 10
        page.api.audit({"take_back": True})
        assert len(drawn(page)) == 3
        page.api.audit({"count": 50})
        assert len(drawn(page)) == 22


def test_new_rows_join_the_sample_at_the_same_rate(tmp_path):
    with reviewing(tmp_path / "p", unlabelled(tmp_path, REVIEWS[:80]), labels=NAMES) as page:
        page.api.audit({"count": 20})
        first = drawn(page)
    with reviewing(tmp_path / "p", unlabelled(tmp_path, REVIEWS)) as page:
        assert [name for name in drawn(page) if int(name) < 80] == first
        assert 10 < len(drawn(page)) - 20 < 35


def test_an_llms_labels_teach_and_are_overruled_but_never_count_in_an_audit(tmp_path):
    rows = [{**row, "id": n, "model_labelled": True} for n, row in enumerate(REVIEWS[:60])]
    rows = [{key: row[key] for key in ("id", "text", "label", "model_labelled")} for row in rows]
    with reviewing(tmp_path / "p", write_table(tmp_path / "llm.csv", rows)) as page:
        page.api.audit({"count": 10})
        assert {row["truth"] for row in page.rows(show="audit")} == {None}
        first = page.rows(1, show="open")[0]
        page.decide(first, [1 - first["truth"][0]])
        state, answers = page.learn(), page.workbook()["Answers"]
    assert (state["answered"], state["audit"]["counted"]) == (1, 0)
    assert (state["model"]["trained_on"], state["model"]["model_labelled"]) == (1, 49)
    assert answers.pop(int(first["id"]))["label"] == NAMES[1 - first["truth"][0]]
    assert {row["answered by"] for row in answers} == {"model-labelled (LLM)"}


@pytest.mark.slow
def test_the_audit_holds_on_new_rows_after_the_suggested_order():
    def noisy_rows(count, seed):
        """Three in five say what they are. The others are the hard ones, and are guessed."""
        chance, rows = random.Random(seed), []
        for label in chance.choices(NAMES, k=count):
            word = {"neg": "awful", "pos": "great"}[label] if chance.random() < 0.6 else "plain"
            rows.append({"text": f"The soup was {word} on day {chance.random()}", "label": label})
        return pd.DataFrame(rows)

    test = noisy_rows(1000, -1)
    found = pd.DataFrame(
        [simulate(noisy_rows(120, s), test, 100 + s, WORDS_ONLY) for s in range(6)]
    )
    assert found["missed"].sum() <= 1
    assert found["false"].sum() <= 1
    assert found["audit"].mean() == pytest.approx(found["new rows"].mean(), abs=0.05)
