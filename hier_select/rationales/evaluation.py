"""`evaluate`: a saved model's metrics on labelled documents."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from ..documents.corpus import Source
from ..documents.inference import batches, load
from ..errors import InputError
from ..metrics import task_metrics
from .records import Explainer
from .scoring import Scoreboard, independent_classifier


def evaluate(
    model: str | os.PathLike[str],
    data: Any,
    split: str = "test",
    *,
    rationales: bool = False,
    independent: bool = False,
    top_k: float | str | None = None,
    text_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    rationale_column: str = "rationales",
    encoding: str = "utf-8",
    revision: str | None = None,
    data_dir: str | None = None,
) -> dict[str, Any]:
    """`data` is a path, a Hub id, a `Dataset` or a `DatasetDict`. The options are the command's."""
    classifier, tokenizer = load(os.fspath(model))
    if torch.cuda.is_available():
        classifier.cuda()
    explainer = Explainer(classifier, tokenizer, top_k)
    source = Source.for_model(
        classifier.config, data, text_column, label_column, encoding, revision, data_dir
    )
    board = None
    if independent:
        if "train" not in source.splits() or explainer.labels.task in ("multi_label", "regression"):
            raise InputError("The independent check needs a train split, and one class a document.")
        board = Scoreboard(
            explainer, independent_classifier(list(source.examples("train", labelled=True)))
        )
    elif rationales:
        board = Scoreboard(explainer)
    source.rationale_column = rationale_column if board else None
    logits, cells, ids = [], [], []
    rows = tqdm(source.examples(split, labelled=True), "Evaluating", unit=" rows", disable=None)
    for batch in batches(rows, lambda example: len(example.document.text)):
        readings = explainer.read(batch)
        logits.append(np.stack([reading.logits for reading in readings]))
        cells += [example.label for example in batch]
        ids += [example.id for example in batch]
        if board:
            board.add(readings)
    metrics = task_metrics(
        explainer.labels, np.concatenate(logits), explainer.labels.encode(cells, ids), cells
    )
    return {**metrics, "rows": len(ids), **(board.result() if board else {})}
