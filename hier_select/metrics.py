"""Metrics as `evaluate.Metric` classes. They live here because `evaluate.load` needs the Hub."""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate
import numpy as np
from sklearn.metrics import f1_score

from .labels import UNSEEN, Labels


class _Metric(evaluate.Metric):
    feature: Any

    def __init__(self) -> None:
        super().__init__(keep_in_memory=True, seed=0)

    def _info(self) -> evaluate.MetricInfo:
        features = datasets.Features({"predictions": self.feature, "references": self.feature})
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)


class Classification(_Metric):
    """Accuracy and macro F1. Given the classes' values, also the mean squared error."""

    feature = datasets.Value("int64")

    def _compute(
        self, predictions: Any, references: Any, values: Sequence[float] | None = None
    ) -> dict[str, float]:
        predicted, gold = np.asarray(predictions[:]), np.asarray(references[:])
        result = {
            "accuracy": float(np.mean(predicted == gold)),
            "macro_f1": float(f1_score(gold, predicted, average="macro", zero_division=0)),
        }
        if values is not None:
            scale, seen = np.asarray(values, dtype=float), gold != UNSEEN
            result["mse"] = float(np.mean((scale[predicted[seen]] - scale[gold[seen]]) ** 2))
        return result


class MultiLabel(_Metric):
    """Micro and macro F1, and the share of rows that are wholly right.

    `unseen` counts each gold label that the model has no output for: all of them are misses.
    """

    feature = datasets.List(datasets.Value("int32"))

    def _compute(
        self, predictions: Any, references: Any, unseen: Sequence[Sequence[str]] = ()
    ) -> dict[str, float]:
        predicted, gold = np.asarray(predictions[:]), np.asarray(references[:])
        extra = sorted({name for names in unseen for name in names})
        if extra:
            gold = np.hstack([gold, [[name in names for name in extra] for names in unseen]])
            predicted = np.pad(predicted, ((0, 0), (0, len(extra))))
        return {
            "micro_f1": float(f1_score(gold, predicted, average="micro", zero_division=0)),
            "macro_f1": float(f1_score(gold, predicted, average="macro", zero_division=0)),
            "accuracy": float((predicted == gold).all(1).mean()),
        }


class Regression(_Metric):
    """Mean squared and mean absolute error."""

    feature = datasets.Value("float64")

    def _compute(self, predictions: Any, references: Any) -> dict[str, float]:
        errors = np.asarray(predictions[:]) - np.asarray(references[:])
        return {"mse": float(np.mean(errors**2)), "mae": float(np.mean(np.abs(errors)))}


def task_metrics(
    labels: Labels, logits: np.ndarray, targets: np.ndarray, cells: Sequence[Any] = ()
) -> dict[str, float]:
    """`cells`, the labels before encoding, let multi-label metrics count the unseen ones."""
    predicted = labels.decide(logits)
    metric: _Metric
    options: dict[str, Any] = {}
    if labels.task == "regression":
        metric = Regression()
    elif labels.task == "multi_label":
        metric, known = MultiLabel(), set(labels.names)
        predicted, targets = predicted.astype(int), targets.astype(int)
        lists = (cell if isinstance(cell, list) else [cell] for cell in cells)
        options["unseen"] = [set(map(str, names)) - known for names in lists]
    else:
        metric = Classification()
        options["values"] = labels.values if labels.task == "rating" else None
    return dict(
        metric.compute(predictions=predicted.tolist(), references=targets.tolist(), **options)
    )


def choose_thresholds(probabilities: np.ndarray, gold: np.ndarray) -> list[float]:
    """One threshold for the best micro F1; then its own for each label with 25 examples or more."""
    grid = sorted(np.arange(1, 20) / 20, key=lambda threshold: abs(threshold - 0.5))
    hits = np.stack([((probabilities >= t) & (gold > 0)).sum(0) for t in grid])  # [grid, labels]
    sizes = np.stack([(probabilities >= t).sum(0) + gold.sum(0) for t in grid])
    shared = (hits.sum(1) / np.maximum(sizes.sum(1), 1)).argmax()
    own = (hits / np.maximum(sizes, 1)).argmax(0)
    return [float(grid[i]) for i in np.where(gold.sum(0) >= 25, own, shared)]
