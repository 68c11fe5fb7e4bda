"""Suggests which rows to label next. docs/live-review.md has a simulation of the rule."""

import numpy as np

from ..tasks import Task


def margins_of(task: Task, logits: np.ndarray) -> np.ndarray:
    """How far each row's logits are from giving another answer."""
    if task.several_labels:
        return np.abs(logits - task.logit_thresholds).min(axis=1)
    second, best = np.partition(logits, -2, axis=1)[:, -2:].T
    return best - second


def suggested_order(margins: np.ndarray, logits: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """The rows' order. `luck` is uniform noise."""
    return np.argsort(margins, kind="stable")
