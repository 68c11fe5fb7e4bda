"""A label is one class, however its accents and spaces were typed."""

import pytest

import hier_select
from hier_select.data.cells import read_label
from hier_select.data.tasks import TASKS

SPELLINGS = ["Livré tôt", "Livre\u0301 to\u0302t", " Livré\u00a0 tôt ", "\ufeffLivré tôt"]
ROWS = [{"text": f"parcel late {n}", "label": label} for n, label in enumerate(SPELLINGS * 2)]
ROWS += [{"text": f"refund fee {n}", "label": "Bill" + " " * (n % 2)} for n in range(8)]


def test_training_and_evaluation_see_one_class(tmp_path):
    hier_select.train({"training": {"output_dir": tmp_path}}, ROWS)
    assert hier_select.load(tmp_path).task.values == ["Bill", "Livré tôt"]
    assert hier_select.evaluate(tmp_path, ROWS)["accuracy"] == 1


def test_the_estimator_sees_one_class():
    texts, labels = [row["text"] for row in ROWS[1:]], [row["label"] for row in ROWS[1:]]
    estimator = hier_select.DocumentClassifier().fit(texts, labels)
    assert estimator.classes_.tolist() == ["Bill", SPELLINGS[1]]
    assert estimator.predict(["parcel late"]).tolist() == [SPELLINGS[1]]


@pytest.mark.parametrize("saved", SPELLINGS)
def test_a_saved_models_own_spelling_is_matched(saved):
    cells = [read_label(label, "row") for label in SPELLINGS]
    assert TASKS["classification"](["Bill", saved]).encode(cells, range(4)).tolist() == [1] * 4
    several = TASKS["multi_label"](["Bill", saved]).encode([[SPELLINGS[1], " Bill"]], [0])
    assert several.tolist() == [[1, 1]]


def test_label_studios_several_choices_are_a_list():
    assert read_label('{"choices": ["a ", "b"]}', "row") == ["a", "b"]
