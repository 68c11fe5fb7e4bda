"""Suggests which rows to label next. docs/live-review.md has a simulation of the rule."""

import numpy as np

from ..data.tasks import Task

# Chance can move a row by this share of the list. The very least sure rows alone mislead a model.
_NOISE = 0.5


def doubts_of(task: Task, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each row's logits are from giving another answer, and the label that is in doubt."""
    if task.several_labels:
        distances = np.abs(logits - task.logit_thresholds)
        return distances.min(axis=1), distances.argmin(axis=1)
    second, best = np.partition(logits, -2, axis=1)[:, -2:].T
    return best - second, logits.argmax(axis=1)


def suggested_order(margins: np.ndarray, labels: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """The labels take turns, and each offers its less sure rows first. `luck` is uniform noise."""
    keys = np.argsort(np.argsort(margins)) + _NOISE * len(margins) * luck
    by_label = np.lexsort((keys, labels))
    turns = np.empty(len(keys), int)
    turns[by_label] = np.arange(len(keys)) - labels[by_label].searchsorted(labels[by_label])
    return np.lexsort((keys, turns))
