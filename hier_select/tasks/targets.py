"""Reads scikit-learn's `y`, for the estimators of both documents and bags."""

from typing import Any

import numpy as np

from ..errors import InputError


def numbered_labels(y: Any) -> tuple[np.ndarray, list[Any], str]:
    """`classes_`, each row's class number or list of them, and the task's name."""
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
    classes, numbers = np.unique(targets.ravel(), return_inverse=True)
    return classes, numbers.tolist(), "classification"
