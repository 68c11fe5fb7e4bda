"""Every common way to write labels gives the same labels, or a message."""

import json

import numpy as np
import pandas as pd
import pytest

import hier_select
from hier_select import InputError
from hier_select.data.cells import read_label
from hier_select.data.columns import LabelledColumns
from hier_select.data.source import Source
from hier_select.data.tasks.classification import Classification
from hier_select.data.tasks.column import read_column
from hier_select.data.tasks.multi_label import MultiLabel

from ..models import rows_for


def column(cells, task=None, separator=None):
    read = [read_label(cell, "here", separator) for cell in cells]
    kind, values, _ = read_column(read, range(len(cells)), task)
    return kind.name, values


@pytest.mark.parametrize(
    "cell",
    [
        ["a", "b's"],
        ("a", "b's"),
        {"a", "b's"},
        np.array(["a", "b's"]),
        {"a": True, "b's": 1.0, "c": False, "d": None},
    ],
)
def test_several_labels_as_objects_and_as_their_text(cell):
    spellings = [cell, str(cell), repr(cell)]
    if isinstance(cell, np.ndarray):
        spellings += [str(list(cell)), repr(cell.astype(object)), str(cell).replace(" ", "\n ")]
    elif not isinstance(cell, set):
        spellings.append(json.dumps(cell))
    for spelling in spellings:
        assert sorted(read_label(spelling, "here")) == ["a", "b's"]


@pytest.mark.parametrize(
    "cell", [None, "", " ", float("nan"), pd.NA, pd.NaT, "NaN", "nan", "#N/A", "NULL", "<NA>"]
)
def test_missing_labels(cell):
    assert read_label(cell, "here") is None


def test_na_is_a_label_and_a_warning_says_so(caplog):
    assert column(["EU", "NA"]) == ("classification", ["EU", "NA"])
    assert "NA is kept as a label" in caplog.text


@pytest.mark.parametrize(
    ("cells", "task", "wanted"),
    [
        (["1", "1.0", "2,0", 2.0], "classification", [1, 1, 2, 2]),
        (
            ["007", "1,000", "[urgent]", "(1)"],
            "classification",
            ["007", "1,000", "[urgent]", "(1)"],
        ),
        (["1.1", "1.10", "2.0"], "classification", ["1.1", "1.10", "2.0"]),
        (["1.1", "2.50"], "regression", [1.1, 2.5]),
        (["80,5", "100,5", "3"], "regression", [80.5, 100.5, 3]),
        (["1", "2", "1,2", "1,05"], "regression", [1, 2, 1.2, 1.05]),
        ([[1, 1, 0], [0, 0, 1], [0, 0, 0]], "multi_label", [[0, 1], [2], []]),
        (["[1. 0.]", "[0. 1.]"], "multi_label", [[0], [1]]),
        ([[True, False], [True, True]], "multi_label", [[0], [0, 1]]),
        ([[1, -1, -1], [-1, 1, 1]], "multi_label", [[0], [1, 2]]),
        ([[0, 1], [1], [0]], "multi_label", [[0, 1], [1], [0]]),
        (["Arts, Music", "Sport"], "classification", ["Arts, Music", "Sport"]),
    ],
)
def test_a_column_is_read_as_a_whole(cells, task, wanted):
    assert column(cells) == (task, wanted)


@pytest.mark.parametrize("cells", [["1", "2", "1,2"], ["a", "b", "a; b"], ["a", "b", "[a, b]"]])
def test_joined_labels_are_refused_with_the_keys_that_decide(cells):
    with pytest.raises(InputError, match=r"data\.label_separator.*data\.task"):
        column(cells)
    separator = ";" if ";" in cells[2] else ","
    assert [len(cell) for cell in column(cells, separator=separator)[1]] == [1, 1, 2]
    assert len(set(column(cells, "classification")[1])) == 3


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([[1, 0, 0], [0, 1]], "2 marks"),
        ([[0.2, 0.8], [0.9, 0.1]], "probabilities"),
        ([{"a": 0.3}], "0 or 1"),
        (["['a' 'b' ... 'z']"], "numpy shortened"),
        ([[["a"]]], "lists or dicts inside"),
        (["[" * 5000 + "]" * 5000], "lists or dicts inside"),
    ],
)
def test_refused_columns(cells, cause):
    with pytest.raises(InputError, match=cause):
        column(cells)


def test_one_hot_rows_can_be_classes():
    assert column([[0, 0, 1], [1, 0, 0]], "classification") == ("classification", [2, 0])


def test_marks_for_two_labels_are_read_once_and_corrections_list_labels(tmp_path):
    rows = [
        {"id": n, "text": row["text"], "label": [int(x in row["label"]) for x in ("neg", "pos")]}
        for n, row in enumerate(rows_for("ngrams_labels", 120, 0))
    ]
    both = {"id": "new", "text": "Zorp zorp. Zorp!", "label": [0, 1]}
    corrections = [{**rows[0], "label": [1]}, *({**both, "id": f"new{n}"} for n in range(9))]
    (tmp_path / "c.jsonl").write_text("\n".join(map(json.dumps, corrections)))
    recipe = {"data": {"corrections": tmp_path / "c.jsonl"}, "training": {"output_dir": tmp_path}}
    hier_select.train(recipe, rows)
    texts = ["The soup was awful.", "The soup was superb.", both["text"]]
    assert [r["label"] for r in hier_select.predict(tmp_path, texts)] == [[0], [1], [0, 1]]


def test_new_rows_are_read_as_the_models_own_labels():
    codes = Classification(["1.1", "1.10"])
    assert codes.encode(["1.10", "1.1"], "ab").tolist() == [1, 0]
    assert Classification([1, 2.5]).encode(["2,50", "1.0"], "ab").tolist() == [1, 0]
    assert MultiLabel([0, 1], one_hot=True).encode([[0, 1]], "a").tolist() == [[0, 1]]
    assert MultiLabel([0, 1]).encode([[0, 1]], "a").tolist() == [[1, 1]]


def test_a_column_for_each_label(tmp_path):
    (tmp_path / "a.csv").write_text("text,rude,Spam\na,1,0\nb,0.0,0\nc,TRUE,yes\nd,,\n")
    source = Source(tmp_path / "a.csv", LabelledColumns(label=["rude", "spam"]))
    assert [row.label for row in source.examples("train")] == [["rude"], [], ["rude", "spam"], None]
    with pytest.raises(InputError, match=r"data\.label_column.*list of 0/1 columns"):
        list(Source(tmp_path / "a.csv").examples("train", labelled=True))


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        ("__label__a __label__b one\n__label__b two\n", [["a", "b"], ["b"]]),
        ("__label__a one\n__label__b two\n", ["a", "b"]),
    ],
)
def test_fasttexts_format(tmp_path, content, wanted):
    (tmp_path / "train.txt").write_text(content)
    rows = list(Source(tmp_path).examples("train", labelled=True))
    assert [(row.document.text, row.label) for row in rows] == list(
        zip(["one", "two"], wanted, strict=True)
    )


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["pos", "Pos", "neg"], "only in case"),
        (["pos"], "two labels"),
        (list(range(10_001)), "Row 10000"),
    ],
)
def test_bad_label_sets(cells, cause):
    with pytest.raises(InputError, match=cause):
        Classification.from_cells(cells, range(len(cells)))
