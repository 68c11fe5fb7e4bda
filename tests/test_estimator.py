"""The scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from examples.generate_reviews import reviews
from hier_select import DocumentClassifier, InputError
from hier_select.bags import BagClassifier

from .bags.test_models import easy
from .models import TEXTS, recipe_for, rows_for
from .test_api import FRAME
from .training.test_corrections import corrections
from .training.test_report import by_author


@pytest.mark.slow
def test_the_estimator_in_scikit_learn():
    frame = pd.DataFrame(reviews(160, 0))
    estimator = DocumentClassifier()
    assert (
        cross_val_score(estimator, frame["text"], frame["label"], cv=2, scoring="roc_auc").min()
        > 0.85
    )
    search = GridSearchCV(estimator, {"class_weights": [{"pos": 1e-6}, None]}, cv=2, refit=False)
    assert search.fit(frame, frame["label"]).best_params_ == {"class_weights": None}
    pipeline = make_pipeline(
        make_column_transformer(("passthrough", ["text"])), clone(estimator).set_params(k=2)
    )
    copy = pickle.loads(pickle.dumps(pipeline.fit(frame, frame["label"])))
    assert copy.score(FRAME, FRAME["label"]) > 0.8
    records = copy[-1].explain(TEXTS)
    assert [record["label"] for record in records] == list(pipeline.predict(FRAME))
    assert [record["probabilities"]["pos"] for record in records] == pytest.approx(
        pipeline.predict_proba(FRAME)[:, 1]
    )
    assert {len(record["rationale"]) for record in records} == {2}


def test_the_estimator_takes_a_matrix_of_marks():
    rows = rows_for("ngrams_labels", 120, 0)
    marks = np.array([["neg" in row["label"], False, "pos" in row["label"]] for row in rows], int)
    texts = [row["text"] for row in rows]
    assert DocumentClassifier().fit(texts, marks).score(texts, marks) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "written"),
    [
        ((1, 2), 1),
        ((1, 2), "1"),
        (("1", "2"), 1),
        ((1.0, 2.0), 1),
        (("a", "A"), "a"),
        ((True, False), True),
    ],
)
def test_a_corrections_label_is_one_of_the_users_own(tmp_path, classes, written):
    frame = pd.DataFrame(reviews(60, 0))
    y = [classes[label == "pos"] for label in frame["label"]]
    fixes = [
        {"id": f"n{n}", "text": f"The pasta was vile. {n}", "label": written} for n in range(5)
    ]
    estimator = DocumentClassifier({"data": {"corrections": corrections(tmp_path, fixes)}})
    found = estimator.fit(frame["text"], y).predict(["The pasta was vile.", "The soup was superb."])
    assert found.tolist() == list(classes)


@pytest.mark.slow
def test_the_recipes_group_column_is_used_as_groups_is():
    frame = pd.DataFrame(by_author())
    by_recipe = DocumentClassifier({"data": {"group_column": "author"}}).fit(frame, frame["label"])
    by_argument = DocumentClassifier().fit(frame, frame["label"], groups=frame["author"])
    without = DocumentClassifier().fit(frame, frame["label"])
    np.testing.assert_allclose(by_recipe.predict_proba(frame), by_argument.predict_proba(frame))
    assert by_recipe.predict_proba(frame).max() < without.predict_proba(frame).max()
    with pytest.raises(InputError, match="180 texts and 3 groups"):
        DocumentClassifier().fit(frame, frame["label"], groups=[1, 2, 3])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["group", "label", "query", "id", "doc_id"])
def test_any_name_of_the_text_column(name):
    rows = pd.DataFrame(reviews(60, 0))
    frame = pd.DataFrame({name: rows["text"], "other": 1})
    wanted = DocumentClassifier().fit(rows["text"], rows["label"]).predict_proba(rows["text"])
    found = DocumentClassifier(text_column=name).fit(frame, rows["label"]).predict_proba(frame)
    np.testing.assert_allclose(found, wanted)


@pytest.mark.slow
@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision"])
def test_two_labels_of_a_multi_label_task_are_scored(scoring):
    rows = rows_for("ngrams_labels", 120, 0)
    marks = np.array([["neg" in row["label"], "pos" in row["label"]] for row in rows], int)
    texts = [row["text"] for row in rows]
    assert cross_val_score(DocumentClassifier(), texts, marks, cv=2, scoring=scoring).min() > 0.9
    bags = easy()
    marks = np.array([[label, 1 - label] for label in bags.labels])
    estimator = BagClassifier(hidden_sizes=[12], learning_rate=0.03, num_train_epochs=30)
    assert cross_val_score(estimator, bags.instances, marks, cv=2, scoring=scoring).min() > 0.8


@pytest.mark.slow
def test_the_fitted_hugging_face_model_has_the_users_labels(tmp_path):
    frame = pd.DataFrame(reviews(60, 0))
    for recipe in (None, recipe_for("gru", tmp_path, max_steps=2)):
        estimator = DocumentClassifier(recipe).fit(
            frame, frame["label"].map({"neg": "1", "pos": "2"})
        )
        wanted = estimator.predict_proba(TEXTS)
        logits = estimator.model_(
            **estimator.tokenizer_(TEXTS, padding=True, return_tensors="pt")
        ).logits
        np.testing.assert_allclose(logits.softmax(1).detach(), wanted, atol=1e-5)
        assert estimator.model_.config.label_values == ["1", "2"]
        assert not hasattr(estimator, "decision_function")


def test_an_unreadable_file_is_left_out_of_training_and_gets_no_prediction(tmp_path):
    paths, labels = [tmp_path / f"{number}.txt" for number in range(12)], [0, 1] * 6
    for path, label in zip(paths, labels, strict=True):
        path.write_text(f"It was {['awful', 'lovely'][label]}. That is file {path.stem}.")
    damaged = tmp_path / "damaged.pdf"
    damaged.write_bytes(b"no PDF")
    without = DocumentClassifier().fit(paths, labels)
    estimator = DocumentClassifier().fit([*paths, damaged], [*labels, 1])
    assert estimator.predict_proba(paths) == pytest.approx(without.predict_proba(paths))
    with pytest.raises(InputError, match=r"damaged\.pdf cannot be read"):
        estimator.predict([paths[0], damaged])
