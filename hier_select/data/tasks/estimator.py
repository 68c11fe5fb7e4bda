"""What the scikit-learn estimators for documents and for bags share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from ...runtime.decisions import NEVER
from ...utils.errors import InputError
from .base import Task, label_name


def numbered_labels(y: Any) -> tuple[np.ndarray, list[Any], str]:
    """Reads `y` as its classes, each row's class number or list of them, and the task's name."""
    problem = "Multi-label y is a matrix of 0 and 1, as MultiLabelBinarizer gives."
    try:
        targets = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    except ValueError:  # lists of different lengths
        raise InputError(problem) from None
    if targets.ndim == 2 and targets.shape[1] > 1:
        if not np.isin(targets, (0, 1)).all():
            raise InputError(problem)
        lists = [np.flatnonzero(marks).tolist() for marks in targets]
        return np.arange(targets.shape[1]), lists, "multi_label"
    if any(label is None or label != label for label in targets.ravel().tolist()):
        raise InputError("y has a missing label. Leave those rows out.")
    first: dict[str, str] = {}  # A label's spellings are one class, under the first of them.
    targets = targets.ravel().copy()
    for row, label in enumerate(targets.tolist()):
        if isinstance(label, str):
            targets[row] = first.setdefault(label_name(label), label)
    classes, numbers = np.unique(targets, return_inverse=True)
    return classes, numbers.tolist(), "classification"


class TaskClassifier(ClassifierMixin, BaseEstimator):
    """Turns a fitted model's logits into scikit-learn's predictions."""

    classes_: np.ndarray
    _outputs: list[int] | slice = slice(None)  # The classes that the model has an output for.

    @property
    def _task(self) -> Task:
        raise NotImplementedError

    def _logits(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def _by_class(self, values: np.ndarray, without_output: float = 0) -> np.ndarray:
        table = np.full((len(values), len(self.classes_)), without_output, dtype=values.dtype)
        table[:, self._outputs] = values
        return table

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probabilities, in the order of `classes_`."""
        logits, task = self._logits(X), self._task
        return self._by_class(task.probabilities(logits))

    @available_if(lambda self: self._task.several_labels)
    def decision_function(self, X: Any) -> np.ndarray:
        """A multi-label model's logits, less each label's threshold.

        Scorers need it, since they take the probabilities of two labels for those of two classes.
        """
        logits, task = self._logits(X), self._task
        return self._by_class(logits - task.logit_thresholds, NEVER)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's label or, for a multi-label task, its 0/1 marks."""
        logits, task = self._logits(X), self._task
        decided = task.decide(logits)
        if decided.ndim == 2:
            return self._by_class(decided.astype(int))
        return np.asarray(self.classes_[self._outputs][decided])
