"""Tokenised rows for the `Trainer`, and their batches."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from datasets import Dataset

from ..data.columns import Example
from ..data.corpus import Corpus, map_from_disk
from ..inference import example_batches, flat_inputs
from ..tokenizer import Encoded, HierSelectTokenizer


def rationale_labels(example: Example, document: Encoded) -> np.ndarray:
    """For each sentence 1 if it overlaps a gold span, 0 if not, and -1 if the row has no gold."""
    marks = np.full(len(document.lengths), -1, dtype=np.float32)
    gold = [(start, end) for start, end in example.gold or [] if start < end]
    if gold and document.spans:
        starts, ends = np.array(document.spans).T
        marks[:] = np.any([(starts < end) & (ends > start) for start, end in gold], axis=0)
    return marks


def encoded_rows(rows: Corpus, tokenizer: HierSelectTokenizer) -> Iterator[tuple[Example, Encoded]]:
    for batch in example_batches(rows):
        documents = tokenizer.encode_documents([example.document for example in batch])
        yield from zip(batch, documents, strict=True)


def tokenise(
    rows: Corpus, targets: np.ndarray, tokenizer: HierSelectTokenizer, file: Path
) -> Dataset:
    """The rows' model inputs, mapped from `file`."""
    number = pa.from_numpy_dtype(targets.dtype)
    schema = pa.schema(
        {
            "input_ids": pa.list_(pa.int32()),
            "sentence_lengths": pa.list_(pa.int32()),
            "marked": pa.list_(pa.float32()),
            "labels": pa.list_(number) if targets.ndim == 2 else number,
        }
    )
    inputs = (
        {
            "input_ids": document.ids,
            "sentence_lengths": document.lengths,
            "marked": rationale_labels(example, document),
            "labels": target,
        }
        for (example, document), target in zip(encoded_rows(rows, tokenizer), targets, strict=True)
    )
    return map_from_disk(inputs, schema, file).with_format("numpy")


def collate(rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    """Joins rows end to end: nothing is padded, and the device never has to regroup them."""
    ids = [row["input_ids"] for row in rows]
    lengths = [row["sentence_lengths"] for row in rows]
    return {
        **flat_inputs(ids, lengths),
        "marked": torch.from_numpy(np.concatenate([row["marked"] for row in rows])),
        "labels": torch.from_numpy(np.stack([row["labels"] for row in rows])),
    }
