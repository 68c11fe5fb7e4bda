"""Checked bags in memory, and the ragged batches made from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...errors import MAX_BAG_INSTANCES, InputError
from ...io.cells import read_label
from ...tasks.column import as_classes
from ...tasks.multi_label import are_marks, from_marks


def check_size(name: object, size: int) -> None:
    if size > MAX_BAG_INSTANCES:
        raise InputError(
            f"Bag {name} is past the limit of {MAX_BAG_INSTANCES:,} instances. Split it."
        )


def _matrix(name: object, bag: Any) -> np.ndarray:
    try:
        check_size(name, len(bag))
        with np.errstate(over="ignore"):
            matrix = np.asarray(bag, dtype=np.float32)
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(f"Bag {name} must hold rows of numbers, all of one length.") from None
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(
            f"Bag {name} has the shape {matrix.shape}. A bag is instances × features, with at "
            "least one of each."
        )
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(
            f"Bag {name}: feature {column} of instance {row} (counting from 0) is missing, NaN or "
            "too large. Fill it in, or remove the instance."
        )
    return matrix


@dataclass
class BagSet:
    ids: list[Any]
    instances: list[np.ndarray]  # each [instances, features]
    labels: list[Any]  # None where a bag has none
    keys: list[np.ndarray] | None = None  # each bag's mask of key instances
    feature_names: list[str] | None = None

    @classmethod
    def of(
        cls,
        bags: Iterable[Any],
        labels: Iterable[Any] | None = None,
        ids: Iterable[Any] | None = None,
        instance_labels: Iterable[Any] | None = None,
    ) -> "BagSet":
        given = list(bags)
        if not given:
            raise InputError("There are no bags.")
        names = list(range(len(given)) if ids is None else ids)
        cells = [None] * len(given) if labels is None else list(labels)
        if len(cells) != len(given):
            raise InputError(f"There are {len(given)} bags and {len(cells)} labels.")
        matrices = [_matrix(name, bag) for name, bag in zip(names, given, strict=True)]
        cells = [read_label(cell, f"Bag {name}") for name, cell in zip(names, cells, strict=True)]
        if are_marks(cells):
            cells = from_marks(cells, names)
        result = cls(names, matrices, as_classes(cells))
        commonest_width = np.bincount([matrix.shape[1] for matrix in matrices]).argmax()
        result.check_width(int(commonest_width), "most bags have")
        if instance_labels is not None:
            keys = [np.ravel(marks) > 0 for marks in instance_labels]
            # Labels that only repeat their bag's say nothing about which instance is the key.
            result.keys = keys if any(key.any() != key.all() for key in keys) else None
        return result

    @classmethod
    def from_any(cls, bags: Any) -> "BagSet":
        """From a list of arrays, or from rows with `instances`, as `load_bags` returns them."""
        if isinstance(bags, BagSet):
            return bags
        if hasattr(bags, "with_format"):  # A `Dataset` then gives arrays, not lists of lists.
            bags = bags.with_format("numpy", columns=["instances"], output_all_columns=True)
        rows = bags.to_dict("records") if hasattr(bags, "itertuples") else list(bags)
        if not rows or not isinstance(rows[0], Mapping):
            return cls.of(rows)
        if "instances" not in rows[0]:
            raise InputError("Each row needs its `instances`, as in what load_bags returns.")
        marks = [row["instance_labels"] for row in rows] if "instance_labels" in rows[0] else None
        return cls.of(
            (list(row["instances"]) for row in rows),
            labels=[row.get("label") for row in rows],
            ids=[row.get("bag", number) for number, row in enumerate(rows)],
            instance_labels=marks,
        )

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def width(self) -> int:
        return int(self.instances[0].shape[1])

    def check_width(self, width: int, whose: str) -> None:
        for name, matrix in zip(self.ids, self.instances, strict=True):
            if matrix.shape[1] != width:
                raise InputError(f"Bag {name} has {matrix.shape[1]} features, and {whose} {width}.")

    def take(self, rows: Sequence[int] | np.ndarray) -> "BagSet":
        ids, instances, labels = (
            [held[i] for i in rows] for held in (self.ids, self.instances, self.labels)
        )
        keys = [self.keys[i] for i in rows] if self.keys else None
        return BagSet(ids, instances, labels, keys, self.feature_names)

    def batch(self, rows: Iterable[int], device: torch.device) -> tuple[Tensor, Tensor]:
        """Instances end to end [N, features], and each bag's count of them."""
        chosen = [self.instances[i] for i in rows]
        lengths = torch.tensor([len(matrix) for matrix in chosen], device=device)
        return torch.from_numpy(np.concatenate(chosen)).to(device), lengths
