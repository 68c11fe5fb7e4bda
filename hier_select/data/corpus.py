"""Training rows. Their texts are on disk, and only their ids, labels and groups are in memory."""

import hashlib
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from ..runtime.examples import Example
from ..runtime.text.normalise import normalise
from .folds import group_numbers, merge_groups
from .gold import with_spans

Row = TypeVar("Row")


class RowFile(Generic[Row]):
    """A read-only list whose rows are in a file.

    The file is open only during a read. Other processes can share it, and Windows can delete it.

    It contains pickles, so it must be a scratch file that this run wrote.
    """

    def __init__(self, rows: Iterable[Row], path: Path) -> None:
        self.path = path.absolute()
        self.offsets: list[int] = []
        with path.open("wb") as file:
            for row in rows:
                self.offsets.append(file.tell())
                pickle.dump(row, file)

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, number: int) -> Row:
        with self.path.open("rb") as file:
            file.seek(self.offsets[number])
            return pickle.load(file)

    def __iter__(self) -> Iterator[Row]:
        return map(self.__getitem__, range(len(self)))


@dataclass
class Corpus:
    """A selection of the rows of a stored split, in any order."""

    stored: RowFile[Example] | Sequence[Example]
    places: list[int]  # Each row's number in `stored`.
    ids: list[int | str]
    labels: list[Any]
    groups: list[str | None]
    text_keys: list[int]  # They are equal for texts that differ only in how they were typed.
    by_model: frozenset[int] = frozenset()  # The places of the model-labelled rows.

    @classmethod
    def store(cls, examples: Iterable[Example], file: Path) -> "Corpus":
        ids: list[int | str] = []
        labels, groups, text_keys = [], [], []
        by_model: set[int] = set()

        @lru_cache(100)  # Many questions can share one text.
        def text_key(text: str) -> int:
            return hash(
                normalise(text).text.encode(errors="replace").translate(None, b" \t\r\n\f\v")
            )

        def rows() -> Iterator[Example]:
            for example in examples:
                if example.model_labelled:
                    by_model.add(len(ids))
                ids.append(example.id)
                labels.append(example.label)
                groups.append(example.group)
                text_keys.append(text_key(example.document.text))
                label_gold = with_spans(example.label_gold) or None
                yield example._replace(gold=example.gold or None, label_gold=label_gold)

        stored = RowFile(rows(), file)
        places = list(range(len(stored)))
        return cls(stored, places, ids, labels, groups, text_keys, frozenset(by_model))

    @property
    def model_labelled(self) -> int:
        """How many of the rows a model labelled."""
        return sum(place in self.by_model for place in self.places)

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Example]:
        for place, label in zip(self.places, self.labels, strict=True):
            yield self.stored[place]._replace(label=label)

    def take(self, rows: Sequence[int] | np.ndarray) -> "Corpus":
        def pick(column: list[Any]) -> list[Any]:
            return [column[row] for row in rows]

        columns: tuple[list[Any], ...] = (
            self.places,
            self.ids,
            self.labels,
            self.groups,
            self.text_keys,
        )
        places, ids, labels, groups, text_keys = map(pick, columns)
        return Corpus(self.stored, places, ids, labels, groups, text_keys, self.by_model)

    def followed_by(self, other: "Corpus") -> "Corpus":
        """These rows and then the other's, which must be of the same stored split."""
        return Corpus(
            self.stored,
            self.places + other.places,
            self.ids + other.ids,
            self.labels + other.labels,
            self.groups + other.groups,
            self.text_keys + other.text_keys,
            self.by_model,
        )

    def shuffled(self, size: int | None, seed: int) -> "Corpus":
        """The rows that `Dataset.shuffle(seed).select(range(size))` would give."""
        return self.take(np.random.default_rng(seed).permutation(len(self))[:size])

    def fold_groups(self, fewest: int) -> np.ndarray:
        """Group numbers in which equal texts are together too, if that leaves `fewest` groups."""
        merged = merge_groups(self.groups, self.text_keys)
        return merged if merged.max() + 1 >= fewest else group_numbers(self.groups)

    def has_gold_by_label(self) -> bool:
        return any(row.label_gold for row in self)

    def texts(self) -> Iterator[str]:
        """The texts for a vocabulary. A document that several questions share counts once."""
        seen: set[int] = set()
        for row in self:
            text, query = row.document.text, row.document.query
            if query is None or hash(text) not in seen:
                yield text
            if query is not None:
                seen.add(hash(text))
                yield query

    def fingerprint(self) -> str:
        """A hash of the rows. Released checkpoints store it, so it must never change."""
        digest = hashlib.sha256()
        for row in self:
            digest.update(ascii((list(row.document.cells), row.label, row.gold)).encode())
            if row.document.query or row.label_gold:
                by_label: object = row.label_gold and {
                    label: [[*span] for span in spans] for label, spans in row.label_gold.items()
                }
                digest.update(ascii((row.document.query, by_label)).encode())
        return digest.hexdigest()
