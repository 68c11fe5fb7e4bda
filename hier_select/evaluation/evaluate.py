"""A model's metrics on labelled documents."""

import logging
from typing import Any

import numpy as np
from tqdm import tqdm

from ..data.source import Source
from ..model import Model
from ..runtime.examples import example_batches
from .library_metrics import MetricNames, check_metrics, with_library_metrics

logger = logging.getLogger(__name__)


def score(
    explainer: Model,
    source: Source,
    split: str,
    rationale_column: str | None = None,
    independent: bool = False,
    target_accuracy: float | None = None,
    metric_names: MetricNames = None,
) -> dict[str, Any]:
    """With `rationale_column`, the rationales are scored too, even if the data lacks it."""
    task, board = explainer.task, None
    check_metrics(metric_names)
    if target_accuracy is not None:
        from .certification import Outcomes, certify, check_target  # They need scipy.

        check_target(task, target_accuracy)
    if rationale_column:
        from .rationales import RationaleScores, independent_classifier  # They need scikit-learn.

        board = RationaleScores(
            explainer, independent_classifier(task, source) if independent else None
        )
    source.columns.rationale = rationale_column
    parts, cells, ids = [], [], []
    examples = source.examples(split, labelled=True)
    for batch in example_batches(tqdm(examples, "Evaluating", unit=" rows", disable=None)):
        results = explainer.run(batch)
        parts.append(np.stack([result.logits for result in results]))
        cells += [example.label for example in batch]
        ids += [example.id for example in batch]
        if board:
            board.add(results)
    logits, targets = np.concatenate(parts), task.encode(cells, ids)
    own = task.metrics(logits, targets, cells)
    metrics = with_library_metrics(own, metric_names, task, logits, targets)
    metrics[f"{task.main_metric}_se"] = task.main_score(logits, targets)[1]
    metrics["rows"] = len(ids)
    if explainer.min_score is not None:
        metrics |= task.at_min_score(logits, targets, explainer.min_score)
    if target_accuracy is not None:
        certificate = certify(Outcomes.of(task, logits, targets), target_accuracy)
        level = logging.WARNING if certificate.min_score is None else logging.INFO
        logger.log(level, "%s", certificate.describe(target_accuracy))
        metrics["certified_min_score"] = certificate.min_score
        metrics["certified_coverage"] = certificate.coverage
    return metrics | (board.result() if board else {}) | task.tables(logits, targets)
