"""`data.corrections` overrides rows, and adds others."""

import json

import pytest

import hier_select
from examples.generate_reviews import reviews
from hier_select import InputError
from hier_select.recipe import Recipe, read_sections
from hier_select.training.train import splits_of

from .test_ngrams import train

GOOD = {"text": "The soup was great. We left.", "label": "pos"}
BAD = {"text": "The fish was awful. We left.", "label": "neg"}


def corrections(folder, rows, name="fixes.jsonl"):
    (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(folder / name)


def corrected(folder, rows, *rounds, **data):
    """The training rows, in the data's order."""
    paths = [corrections(folder, own, f"{number}.jsonl") for number, own in enumerate(rounds)]
    sections = {"data": {"corrections": paths, **data}, "model": {"encoder": "ngrams"}}
    corpus = splits_of(Recipe.parse(read_sections(sections)), rows, 0, folder).train
    return [row for _, row in sorted(zip(corpus.places, corpus, strict=True))]


def test_data_without_a_label_column_trains_from_its_corrections(tmp_path, cli):
    (tmp_path / "rows.csv").write_text(f"id,text\na,{GOOD['text']}\nb,{BAD['text']}\nc,Meh.\n")
    first = corrections(tmp_path, [{**GOOD, "id": "a"}], "1.jsonl")
    second = corrections(tmp_path, [{**BAD, "id": "b"}], "2.jsonl")
    flags = ["--data.corrections", f"[{first}, {second}]", "--training.output_dir", tmp_path / "m"]
    cli("train", "--data.path", tmp_path / "rows.csv", *flags)
    assert [r["label"] for r in hier_select.predict(tmp_path / "m", ["great", "awful"])] == [
        "pos",
        "neg",
    ]
    assert str(tmp_path) not in (tmp_path / "m/README.md").read_text()


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("in_one_file", [True, False])
def test_the_later_correction_wins(tmp_path, has_ids, in_one_file):
    rows = [{**row, "id": n} if has_ids else row for n, row in enumerate([GOOD, BAD])]
    first, later = (
        {**GOOD, "id": 0, "label": "first"},
        {**GOOD, "id": 0 if has_ids else 7, "label": "later"},
    )
    rounds = [[first, later]] if in_one_file else [[first], [later]]
    assert [row.label for row in corrected(tmp_path, rows, *rounds)] == ["later", "neg"]


def test_a_new_text_trains_under_its_last_label_alone(tmp_path):
    rounds = [[{"id": n, "text": "New.", "label": label}] for n, label in enumerate(["pos", "neg"])]
    rows = corrected(tmp_path, [GOOD, BAD], *rounds)
    assert {row.label for row in rows if row.document.text == "New."} == {"neg"}


@pytest.mark.parametrize(
    ("evidence", "gold"),
    [({"rationales": []}, None), ({"rationales": [[20, 28]]}, [(20, 28)]), ({}, [(0, 19)])],
)
def test_evidence_is_cleared_replaced_or_kept(tmp_path, evidence, gold):
    rows = [{**row, "rationales": [[0, 19]]} for row in (GOOD, BAD)]
    found = corrected(tmp_path, rows, [GOOD | evidence], rationale_column="rationales")
    assert [row.gold for row in found] == [gold, [(0, 19)]]


def test_one_labels_evidence_is_cleared(tmp_path):
    marked = [{"label": "a", "spans": [[0, 19]]}, {"label": "b", "spans": [[20, 28]]}]
    row = {**GOOD, "label": ["a", "b"], "rationales": marked}
    fix = {**row, "rationales": [{"label": "a", "spans": []}]}
    found = corrected(tmp_path, [row, {**BAD, "label": []}], [fix], rationale_column="rationales")
    assert (found[0].gold, found[0].label_gold) == ([(20, 28)], {"b": [(20, 28)]})


def test_a_list_of_labels_does_not_change_the_task(tmp_path):
    fixes = [{**BAD, "id": "x9", "label": ["neg"]}]
    with pytest.raises(InputError, match=r"0\.jsonl gives row x9 a list of labels"):
        corrected(tmp_path, [GOOD, BAD], fixes)
    rows = corrected(tmp_path, [GOOD, BAD], fixes, task="multi_label")
    assert rows[1].label == ["neg"]


def test_corrections_override_rows_and_add_the_others(tmp_path):
    rows = [*reviews(30, 0), {"id": 7, "text": "Meh, bland.", "label": None}]
    fixes = [
        {**rows[0], "label": "odd"},
        {**rows[-1], "id": "7", "label": "odd"},
        {"id": "new", "text": "Meh.", "label": "odd"},
    ]
    data = {"corrections": corrections(tmp_path, fixes), "max_train_samples": 10}
    splits = splits_of(Recipe.parse(read_sections({"data": data})), rows, 0, tmp_path)
    assert len(splits.train) == 13
    assert {row.id for row in splits.train if row.label == "odd"} == {rows[0]["id"], 7, "new"}


def test_a_correction_whose_text_differs_is_refused(tmp_path):
    rows = reviews(30, 0)
    path = corrections(tmp_path, [{**rows[3], "text": "Something else."}])
    with pytest.raises(InputError, match="id generated-0-3, whose text differs"):
        train(tmp_path / "model", rows, corrections=path)


def test_row_numbers_are_no_ids_to_clash_with(tmp_path):
    rows = [{"text": row["text"], "label": row["label"]} for row in reviews(10, 0)]
    fixes = [
        {"id": 0, "text": "New.", "label": "odd"},
        {"id": 1, "text": rows[5]["text"], "label": "odd"},
    ]
    recipe = Recipe.parse(read_sections({"data": {"corrections": corrections(tmp_path, fixes)}}))
    train_rows = splits_of(recipe, rows, 0, tmp_path).train
    assert (len(train_rows), train_rows.labels.count("odd")) == (11, 2)
