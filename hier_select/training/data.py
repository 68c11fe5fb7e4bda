"""From a recipe's data section to train, validation and test sets."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from ..documents.corpus import Example, Source
from ..documents.inference import batches, flat_inputs
from ..documents.tokenizer import Encoded, HierSelectTokenizer
from ..errors import InputError
from ..labels import Labels
from .settings import DataSettings

MAX_VALIDATION_ROWS = 5000


def source_of(data: DataSettings, dataset: Any, with_gold: bool) -> Source:
    columns = [data.text_column] if isinstance(data.text_column, str) else data.text_column
    if not columns:
        raise InputError("data.text_column must name at least one column.")
    hub = {key: value for key in ("name", "revision", "data_dir") if (value := getattr(data, key))}
    gold = data.rationale_column if with_gold else None
    return Source(
        data.path,
        columns,
        data.label_column,
        data.label_separator,
        gold,
        data.encoding,
        hub,
        dataset,
    )


def _subset(rows: list[Example], size: int | None, seed: int) -> list[Example]:
    """The rows that `Dataset.shuffle(seed).select(range(size))` would give."""
    return [rows[i] for i in np.random.default_rng(seed).permutation(len(rows))[:size]]


def _cut_validation(rows: list[Example], share: float) -> tuple[list[Example], list[Example]]:
    """Never takes a class's last training row. Numbers to regress on are not classes."""

    def classes(row: Example) -> set[str]:
        cells = row.label if isinstance(row.label, list) else [row.label]
        return {str(cell) for cell in cells if not isinstance(cell, float)}

    left = Counter(name for row in rows for name in classes(row))
    wanted = min(MAX_VALIDATION_ROWS, max(1, round(share * len(rows))))
    train: list[Example] = []
    validation: list[Example] = []
    for row in rows:
        if len(validation) < wanted and all(left[name] > 1 for name in classes(row)):
            left.subtract(classes(row))
            validation.append(row)
        else:
            train.append(row)
    return train, validation


def read_splits(source: Source, data: DataSettings, seed: int) -> dict[str, list[Example]]:
    available = source.splits()
    train = _subset(list(source.examples("train", labelled=True)), data.max_train_samples, seed)
    if "validation" in available:
        validation = list(source.examples("validation", labelled=True))
    else:
        train, validation = _cut_validation(train, data.validation_share)
        if not validation and data.task == "regression":
            cut = max(1, round(data.validation_share * len(train)))
            train, validation = train[cut:], train[:cut]
        if not validation or not train:
            raise InputError(
                "No label occurs twice, so no row can be held out for validation. Add rows, "
                "check data.label_column, or set data.task to regression."
            )
    splits = {"train": train, "validation": validation}
    if "test" in available:
        # A test split without labels is there to be predicted, not scored.
        test = [row for row in source.examples("test") if row.label is not None]
        if test:
            splits["test"] = _subset(test, data.max_test_samples, seed)
    return splits


def fingerprint(rows: Sequence[Example]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(ascii((row.document.cells, row.label, row.gold)).encode())
    return digest.hexdigest()


def _marked(row: Example, document: Encoded) -> np.ndarray:
    marks = np.full(len(document.lengths), -1, dtype=np.float32)
    if row.gold and document.spans:
        starts, ends = np.array(document.spans).T
        marks[:] = np.any([(starts < end) & (ends > start) for start, end in row.gold], axis=0)
    return marks


def encode_split(
    rows: Sequence[Example], tokenizer: HierSelectTokenizer, labels: Labels
) -> list[dict[str, Any]]:
    """Plain arrays: a GRU's step is so short that converting Arrow rows would slow it."""
    targets = iter(labels.encode([row.label for row in rows], [row.id for row in rows]))
    progress, encoded = tqdm(rows, desc="Tokenising", disable=None, leave=False), []
    for batch in batches(progress, lambda row: len(row.document.text)):
        documents = tokenizer.encode_documents([row.document for row in batch])
        encoded += [
            {
                "input_ids": document.ids,
                "sentence_lengths": np.array(document.lengths),
                "marked": _marked(row, document),
                "labels": next(targets),
            }
            for row, document in zip(batch, documents, strict=True)
        ]
    return encoded


class Collator:
    """Joins rows end to end: nothing is padded, and the device never has to regroup them."""

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        ids, lengths = ([row[key] for row in rows] for key in ("input_ids", "sentence_lengths"))
        return {
            **flat_inputs(ids, lengths),
            "marked": torch.from_numpy(np.concatenate([row["marked"] for row in rows])),
            "labels": torch.from_numpy(np.stack([row["labels"] for row in rows])),
        }
