"""A model's metrics on labelled documents."""

from typing import Any

import numpy as np
from tqdm import tqdm

from ..data.source import Source
from ..prediction.explainer import Explainer
from ..runtime.examples import example_batches


def score(
    explainer: Explainer,
    source: Source,
    split: str,
    rationale_column: str | None = None,
    independent: bool = False,
) -> dict[str, Any]:
    """With `rationale_column`, the rationales are scored too, even if the data lacks it."""
    task, board = explainer.task, None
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
    metrics: dict[str, Any] = task.metrics(logits, targets, cells)
    metrics[f"{task.main_metric}_se"] = task.main_score(logits, targets)[1]
    metrics["rows"] = len(ids)
    if explainer.min_score is not None:
        metrics |= task.at_min_score(logits, targets, explainer.min_score)
    return metrics | (board.result() if board else {}) | task.tables(logits, targets)
