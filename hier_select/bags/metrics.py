"""Metrics for bag labels and for key instances."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from ..data.tasks import Task
from .data.bagset import BagSet


def key_precision(bags: BagSet, scores: Sequence[np.ndarray]) -> float:
    """Among bags that hold a key instance, the share whose top-scored instance is one."""
    pairs = zip(bags.keys or [], scores, strict=True)
    return float(np.mean([keys[score.argmax()] for keys, score in pairs if keys.any()]))


def bag_metrics(
    task: Task, bags: BagSet, logits: np.ndarray, scores: Sequence[np.ndarray]
) -> dict[str, float]:
    """The task's own metrics and, where these bags define them, `auc` and the keys' precision."""
    targets = task.encode(bags.labels, bags.ids)
    result = task.metrics(logits, targets, bags.labels)
    if task.has_classes:
        marks, probabilities = task.marks(targets), task.probabilities(logits)
        varied = np.flatnonzero(marks.min(0) != marks.max(0))
        if areas := [roc_auc_score(marks[:, i], probabilities[:, i]) for i in varied]:
            result["auc"] = float(np.mean(areas))
    if any(keys.any() for keys in bags.keys or []):
        result["key_instance_precision"] = key_precision(bags, scores)
    return result
