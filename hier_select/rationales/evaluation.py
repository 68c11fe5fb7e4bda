"""A model's metrics on labelled documents."""

from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..documents.batching import example_batches
from ..documents.data.source import Source
from ..errors import InputError
from .explainer import Explainer
from .scoring import Scoreboard, independent_classifier


def _independent(explainer: Explainer, source: Source) -> Any:
    task = explainer.task
    if "train" not in source.splits or task.several_labels or not task.has_classes:
        raise InputError("The independent check needs a train split, and one class a document.")
    rows = list(source.examples("train", labelled=True))
    labels = task.read([row.label for row in rows], [row.id for row in rows])
    return independent_classifier([row.document.text for row in rows], labels)


def score(
    explainer: Explainer,
    source: Source,
    split: str,
    rationale_column: str | None = None,
    independent: bool = False,
) -> dict[str, Any]:
    """With `rationale_column`, which the data need not have, the rationales are scored too."""
    task, board = explainer.task, None
    if rationale_column:
        board = Scoreboard(explainer, _independent(explainer, source) if independent else None)
    source.columns.rationale = rationale_column
    parts, cells, ids = [], [], []
    examples = source.examples(split, labelled=True)
    for batch in example_batches(tqdm(examples, "Evaluating", unit=" rows", disable=None)):
        readings = explainer.read(batch)
        parts.append(np.stack([reading.logits for reading in readings]))
        cells += [example.label for example in batch]
        ids += [example.id for example in batch]
        if board:
            board.add(readings)
    logits, targets = np.concatenate(parts), task.encode(cells, ids)
    result: dict[str, Any] = task.metrics(logits, targets, cells)
    result[f"{task.main_metric}_se"] = task.main_score(logits, targets)[1]
    result["rows"] = len(ids)
    if explainer.min_score is not None:
        result |= task.at_min_score(logits, targets, explainer.min_score)
    return result | (board.result() if board else {}) | task.tables(logits, targets)
