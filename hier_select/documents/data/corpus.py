"""Training rows, mapped from disk. Only their ids, labels and groups stay in memory."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset

from ..sentences import Document
from .columns import Example

_BLOCK_ROWS = 128


def map_from_disk(rows: Iterable[dict[str, Any]], schema: pa.Schema, file: Path) -> Dataset:
    """Streams `rows` into an Arrow file, and opens it as a `Dataset`."""
    pending = iter(rows)
    with pa.OSFile(str(file), "wb") as sink, pa.ipc.new_stream(sink, schema) as writer:
        while block := list(islice(pending, _BLOCK_ROWS)):
            writer.write_batch(pa.RecordBatch.from_pylist(block, schema))
    return Dataset.from_file(str(file))


@dataclass
class Corpus:
    """Some rows of a stored split, in some order."""

    stored: Dataset
    places: list[int]  # each row's number in `stored`
    ids: list[Any]
    labels: list[Any]
    groups: list[str | None]

    @classmethod
    def store(cls, examples: Iterable[Example], file: Path) -> "Corpus":
        ids, labels, groups = [], [], []

        def rows() -> Iterator[dict[str, str]]:
            for example in examples:
                ids.append(example.id)
                labels.append(example.label)
                groups.append(example.group)
                # As JSON, since a cell is a string or a list, and may hold lone surrogates.
                content = [*example.document, example.gold, example.label_gold]
                yield {"content": json.dumps(content)}

        stored = map_from_disk(rows(), pa.schema({"content": pa.large_string()}), file)
        return cls(stored, list(range(len(ids))), ids, labels, groups)

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Example]:
        for first in range(0, len(self), _BLOCK_ROWS):
            block = self.stored[self.places[first : first + _BLOCK_ROWS]]["content"]
            for row, content in enumerate(block, first):
                cells, query, gold, label_gold = json.loads(content)
                spans = [(start, end) for start, end in gold] if gold else None
                document, label = Document(cells, query), self.labels[row]
                yield Example(self.ids[row], document, label, spans, label_gold=label_gold)

    def take(self, rows: Sequence[int] | np.ndarray) -> "Corpus":
        columns: dict[str, Any] = {
            name: [getattr(self, name)[row] for row in rows]
            for name in ("places", "ids", "labels", "groups")
        }
        return replace(self, **columns)

    def shuffled(self, size: int | None, seed: int) -> "Corpus":
        """The rows that `Dataset.shuffle(seed).select(range(size))` would give."""
        return self.take(np.random.default_rng(seed).permutation(len(self))[:size])

    def has_gold_by_label(self) -> bool:
        return any(row.label_gold for row in self)

    def texts(self) -> Iterator[str]:
        """What a vocabulary is made from. A document that questions share counts once."""
        seen: set[int] = set()
        for row in self:
            text, query = row.document.text, row.document.query
            if query is None or hash(text) not in seen:
                yield text
            if query is not None:
                seen.add(hash(text))
                yield query

    def fingerprint(self) -> str:
        """Checkpoints hold it, so its recipe must stay as it is."""
        digest = hashlib.sha256()
        for row in self:
            digest.update(ascii((row.document.cells, row.label, row.gold)).encode())
            if row.document.query or row.label_gold:
                digest.update(ascii((row.document.query, row.label_gold)).encode())
        return digest.hexdigest()
