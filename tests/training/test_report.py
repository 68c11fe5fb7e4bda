"""Training tells the truth about itself: baselines, leaks, groups and corrections."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import hier_select
from examples.generate_reviews import reviews
from hier_select import InputError
from hier_select.data.folds import assign_folds
from hier_select.data.tasks.classification import Classification
from hier_select.recipe import Recipe, read_sections
from hier_select.training.train import splits_of

from ..models import recipe_for
from .test_ngrams import metrics, train


def test_the_baselines_are_scikit_learns_on_the_same_rows(tmp_path):
    rows, test = reviews(24, 0), reviews(100, 1)
    result = train(tmp_path, {"train": rows, "test": test})
    texts, labels = ([row[key] for row in rows] for key in ("text", "label"))
    svm = make_pipeline(
        TfidfVectorizer(sublinear_tf=True, min_df=2), LinearSVC(class_weight="balanced")
    )
    truth = np.array([row["label"] for row in test])
    assert (
        result["test_svm_accuracy"]
        == svm.fit(texts, labels).score([r["text"] for r in test], truth)
        < 1
    )
    assert result["test_majority_accuracy"] == np.mean(
        truth == max(sorted(labels), key=labels.count)
    )
    accuracy = result["test_accuracy"]
    assert result["test_accuracy_se"] == pytest.approx((accuracy * (1 - accuracy) / 100) ** 0.5)
    assert sum(metrics(tmp_path)["test_confusion"][name][name] for name in ("neg", "pos")) == round(
        100 * accuracy
    )


def test_a_model_that_loses_says_so(tmp_path, caplog):
    hier_select.train(recipe_for("gru", tmp_path, max_steps=1), reviews(200, 0))
    assert "On validation the model loses to a TF-IDF SVM" in caplog.text


def test_held_out_texts_that_are_in_training_are_counted(tmp_path, caplog):
    rows = reviews(40, 0)
    test = [{**row, "text": row["text"].upper()} for row in rows[:3]] + reviews(5, 1)
    assert train(tmp_path, {"train": rows, "test": test})["test_texts_in_train"] == 3
    assert "3 test texts also occur in training" in caplog.text


def test_tables_on_a_case_worked_out_on_paper():
    logits = np.log([[0.92, 0.08], [0.65, 0.35], [0.25, 0.75], [0.55, 0.45]])
    task, targets = Classification(["a", "b"]), np.array([0, 0, 1, 1])
    tables = task.tables(logits, targets)
    assert tables["confusion"] == {"a": {"a": 2}, "b": {"a": 1, "b": 1}}
    assert tables["per_label"]["a"] == pytest.approx(
        {"precision": 2 / 3, "recall": 1, "f1": 0.8, "rows": 2}
    )
    assert tables["accuracy_by_coverage"][1] == {
        "min_score": 0.6,
        "coverage": 0.75,
        "answered_accuracy": 1,
    }
    assert task.metrics(logits, targets)["calibration_error"] == pytest.approx(
        (0.08 + 0.35 + 0.25 + 0.55) / 4
    )


def by_author(authors=30):
    """An author's name gives the label away, and nothing else does."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(authors) % 2
    rows = [
        {"text": f"Note {n} by author{a}.", "label": int(labels[a]), "author": a}
        for a in range(authors)
        for n in range(6)
    ]
    return [rows[i] for i in rng.permutation(len(rows))]


@pytest.mark.slow
def test_groups_stay_on_one_side(tmp_path):
    rows = by_author()
    assert train(tmp_path / "a", rows)["validation_accuracy"] > 0.9
    assert train(tmp_path / "b", rows, group_column="author")["validation_accuracy"] < 0.7
    assert hier_select.cross_validate({"data": {"group_column": "author"}}, rows)["accuracy"] < 0.7
    splits = splits_of(
        Recipe.parse(read_sections({"data": {"group_column": "author"}})), rows, 0, tmp_path
    )
    splits.cut_validation(0.2)
    assert len(splits.held_out["validation"]) == 36
    assert not set(splits.train.groups) & set(splits.held_out["validation"].groups)
    with pytest.raises(InputError, match="2 groups for 3 folds"):
        assign_folds([0, 1, 0, 1], "aabb", 3, seed=0)
