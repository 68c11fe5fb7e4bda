"""Further metrics, from modules of Hugging Face's `evaluate` library."""

import inspect
import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from ..data.tasks import Task
from ..utils.errors import InputError, listing

MetricNames = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
_INPUTS = {"predictions", "prediction_scores", "references"}


def _names(given: MetricNames) -> list[str]:
    several = [given] if isinstance(given, str | os.PathLike) else given or []
    return [os.fspath(name) for name in several]


@cache
def _module(name: str, config: str | None = None) -> Any:
    import evaluate  # It is slow to import.

    try:
        return evaluate.load(name, config, keep_in_memory=True)
    except Exception as error:  # A module is a script, so it can fail in any way.
        raise InputError(f"The metric {name!r} could not be loaded: {error}") from error


def _features(module: Any) -> Any:
    """A module's inputs. It may list several formats of them, which have the same names."""
    return module.features[0] if isinstance(module.features, list) else module.features


def check_metrics(names: MetricNames) -> None:
    """Refuses a wrong name before any long work starts."""
    for name in _names(names):
        if others := _features(_module(name)).keys() - _INPUTS:
            raise InputError(
                f"The metric {name!r} needs {listing(sorted(others))}, and gets only labels and "
                "scores here. To score the rationales, use evaluate --rationales."
            )


def _compute(name: str, task: Task, logits: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
    """Run one module, with the options that the library's own, such as `roc_auc`, expect."""
    module, scores, options = _module(name), task.probabilities(logits), {}
    if task.several_labels:
        module, options = _module(name, "multilabel"), {"average": "macro"}
    elif len(task.values) > 2:
        options = {"average": "macro", "multi_class": "ovr"}
        if "prediction_scores" in _features(module):
            module = _module(name, "multiclass")
    else:
        scores = scores[:, -1]
    kind = int if task.has_classes else float
    inputs = {
        "predictions": task.decide(logits).astype(kind),
        "prediction_scores": scores,
        "references": targets.astype(kind),
    }
    if module.name == "brier_score":  # It has another name for its probabilities.
        inputs["predictions"] = scores
    accepted = inspect.signature(module._compute).parameters
    return module.compute(
        **{key: inputs[key].tolist() for key in _features(module)},
        **{key: value for key, value in options.items() if key in accepted},
    )


def with_library_metrics(
    own: Mapping[str, Any], names: MetricNames, task: Task, logits: np.ndarray, targets: np.ndarray
) -> dict[str, Any]:
    """Adds the modules' results to `own`. A key that is taken gets its module's name before it."""
    metrics = dict(own)
    for name in _names(names):
        try:
            found = _compute(name, task, logits, targets)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"The metric {name!r} does not suit this {task.name} task: {error}"
            ) from error
        for key, value in found.items():
            plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
            metrics[f"{_module(name).name}_{key}" if key in metrics else key] = plain
    return metrics
