"""What a user would try first: the commonest answer, and a linear SVM over TF-IDF of words."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.svm import LinearSVC, LinearSVR

from ...tasks import Task
from ..data.columns import Example
from ..sentences import visible


def word_counts(rows: Iterable[Example]) -> Any:
    """[rows, words]. Counting fits nothing, so training and held-out rows can share one pass."""
    try:
        counter = CountVectorizer(dtype=np.float32)
        return counter.fit_transform(visible(row.document.text) for row in rows)
    except ValueError:  # No text has a word.
        return None


def majority_scores(task: Task, targets: np.ndarray, rows: int) -> np.ndarray:
    """Scores for `task.decide` that give every row the mean, or the commonest label."""
    if not task.has_classes:
        return np.full((rows, 1), targets.mean())
    shares = task.marks(targets).mean(0)
    chosen = (shares > 0.5) | (np.arange(len(shares)) == shares.argmax())
    return np.tile(np.where(chosen, 1.0, -1.0), (rows, 1))


def _two_class_scores(train: Any, marks: np.ndarray, held_out: Any) -> np.ndarray:
    if marks.min() == marks.max():
        return np.full(held_out.shape[0], 1.0 if marks[0] else -1.0)
    svm = LinearSVC(class_weight="balanced", random_state=0).fit(train, marks)
    return np.asarray(svm.decision_function(held_out))


def svm_scores(task: Task, train: Any, targets: np.ndarray, held_out: Any) -> np.ndarray:
    """Scores for `task.decide`, from word counts.

    It equals `TfidfVectorizer(sublinear_tf=True, min_df=2)` under a balanced `LinearSVC`.
    """
    common = np.flatnonzero(np.bincount(train.indices, minlength=train.shape[1]) >= 2)
    if not len(common) or len(np.unique(targets, axis=0)) < 2:
        return majority_scores(task, targets, held_out.shape[0])
    tfidf = TfidfTransformer(sublinear_tf=True).fit(train[:, common])
    train, held_out = (sparse.csr_matrix(tfidf.transform(x[:, common])) for x in (train, held_out))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if not task.has_classes:
            mean, scale = task.target_scaling(targets)
            svr = LinearSVR(random_state=0).fit(train, (targets - mean) / scale)
            return np.asarray(svr.predict(held_out)[:, None] * scale + mean)
        if task.several_labels:
            return np.stack([_two_class_scores(train, marks, held_out) for marks in targets.T], 1)
        svm = LinearSVC(class_weight="balanced", random_state=0).fit(train, targets)
    return task.marks(svm.predict(held_out)).astype(float)
