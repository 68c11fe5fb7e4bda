"""Tokenised rows for the `Trainer`, and their batches."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from datasets import Dataset

from ...ngrams.evidence import top_hits
from ...tasks import Task
from ..batching import batches, example_batches
from ..data.columns import Example
from ..data.corpus import Corpus, map_from_disk
from ..encoding import Encoded
from ..inference import flat_inputs
from ..marks import label_marks, sentence_marks
from ..tokenizer import HierSelectTokenizer

Row = dict[str, Any]  # one row's model inputs
WITH_EVIDENCE = "answer_and_evidence"  # the mean of the main metric and the precision at 1


def encoded_rows(rows: Corpus, tokenizer: HierSelectTokenizer) -> Iterator[tuple[Example, Encoded]]:
    for batch in example_batches(rows):
        documents = tokenizer.encode_documents([example.document for example in batch])
        yield from zip(batch, documents, strict=True)


def input_rows(
    rows: Corpus, task: Task, tokenizer: HierSelectTokenizer, by_label: bool
) -> Iterator[Row]:
    """With `by_label`, a row's `marked` has each sentence's marks for all labels in turn."""
    targets = task.encode(rows.labels, rows.ids)
    for (example, document), target in zip(encoded_rows(rows, tokenizer), targets, strict=True):
        if by_label:
            marked = label_marks(example, document, task.values, target).ravel()
        else:
            marked = sentence_marks(document, example.gold)
        yield {
            "input_ids": document.ids,
            "sentence_lengths": document.lengths,
            "query_ids": [] if document.query is None else document.query,
            "marked": marked,
            "labels": target,
        }


def stored(rows: Iterable[Row], task: Task, file: Path) -> Dataset:
    """The rows, mapped from `file`."""
    label = pa.int64() if task.has_classes else pa.float32()
    schema = pa.schema(
        {
            **dict.fromkeys(("input_ids", "sentence_lengths", "query_ids"), pa.list_(pa.int32())),
            "marked": pa.list_(pa.int8()),
            "labels": pa.list_(pa.float32()) if task.several_labels else label,
        }
    )
    return map_from_disk(rows, schema, file).with_format("numpy")


def has_gold(rows: Dataset) -> bool:
    return any((row["marked"] > 0).any() for row in rows.select_columns("marked"))


def collate(rows: list[Row]) -> dict[str, torch.Tensor]:
    """Joins rows end to end: nothing is padded, and the device never has to regroup them."""
    ids = [row["input_ids"] for row in rows]
    lengths = [row["sentence_lengths"] for row in rows]
    queries = [row["query_ids"] for row in rows if len(row["query_ids"])]
    marked = np.concatenate([row["marked"] for row in rows], dtype=np.float32)
    return {
        **flat_inputs(ids, lengths, queries),
        "marked": torch.from_numpy(marked),
        "labels": torch.from_numpy(np.stack([row["labels"] for row in rows])),
    }


@torch.no_grad()
def logits_and_precision(model: Any, rows: Iterable[Row]) -> tuple[np.ndarray, float | None]:
    """The rows' logits, and how often the top sentence is gold, if any row has gold."""
    logits, hits = [], [np.zeros(0, bool)]
    for group in batches(rows, lambda row: 4 * len(row["input_ids"])):
        inputs = collate(group)
        marks, _ = inputs.pop("marked").numpy(), inputs.pop("labels")
        output = model(**{name: tensor.to(model.device) for name, tensor in inputs.items()})
        logits.append(output.logits.float().cpu().numpy())
        if (marks > 0).any():
            scores = output.sentence_scores.float().cpu().numpy()
            if marks.size == len(scores):  # One pool of gold meets the best of the labels' scores.
                scores = scores.reshape(len(scores), -1).max(axis=1)
            lengths = inputs["document_lengths"].numpy()
            hits.append(top_hits(scores, marks.reshape(len(scores), -1), lengths))
    found = np.concatenate(hits)
    return np.concatenate(logits), float(found.mean()) if found.size else None
