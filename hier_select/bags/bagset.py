"""Validated bags, in memory or in one feature file each, and the batches made from them."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from ..data.cells import read_label
from ..data.tasks.column import as_classes
from ..data.tasks.multi_label import are_marks, from_marks
from ..runtime.bags import as_matrix, check_width
from ..runtime.tables.rows import is_blank
from ..utils.errors import InputError, listing, unknown


def _read_npy(path: Path) -> dict[str, Any]:
    return {"features": np.load(path, allow_pickle=False)}


def _read_npz(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        return dict(archive)


def _read_h5(path: Path) -> dict[str, Any]:
    import h5py  # slow to import, and only this format needs it

    with h5py.File(path, "r") as file:
        return {name: item[()] for name, item in file.items() if isinstance(item, h5py.Dataset)}


def _read_pt(path: Path) -> dict[str, Any]:
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:  # torch's message suggests an unsafe workaround.
        raise ValueError("it holds something other than plain tensors") from None
    return saved if isinstance(saved, dict) else {"features": saved}


READERS: dict[str, Callable[[Path], dict[str, Any]]] = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".h5": _read_h5,
    ".safetensors": safetensors.torch.load_file,
    ".pt": _read_pt,
}


def _as_array(value: Any) -> np.ndarray:
    if isinstance(value, torch.Tensor):
        value = value.detach()
        value = value.float() if value.dtype == torch.bfloat16 else value  # numpy has no such type
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"it holds {array.dtype} where real numbers belong")
    return array


def _features_name(arrays: dict[str, Any]) -> str:
    others = [name for name in arrays if name != "coords"]
    if "features" in others:
        return "features"
    if len(others) != 1:
        raise ValueError(f"none of its arrays ({listing(arrays, 10)}) is named features")
    return others[0]


def read_feature_file(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the features [instances, features], and the coordinates [instances, axes] if any."""
    try:
        arrays = READERS[path.suffix.lower()](path)
        features = _as_array(arrays[_features_name(arrays)])
        coords = _as_array(arrays["coords"]) if "coords" in arrays else None
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # Each of the five readers raises its own exception types.
        raise InputError(f"{path} is damaged, or is not a feature file: {error}") from None
    matrix = as_matrix(path, features)
    if coords is not None:
        if coords.ndim == 3 and len(coords) == 1:  # a batch axis, as on the features
            coords = coords[0]
        if coords.ndim != 2 or len(coords) != len(matrix):
            raise InputError(
                f"{path} has {len(matrix)} instances, and coords of the shape {coords.shape}. "
                "Give one row of coordinates for each instance."
            )
        if not np.isfinite(coords).all():
            raise InputError(f"{path} has coords that are missing or infinite.")
    return matrix, coords


@dataclass
class FeatureFiles:
    """A lazy list of matrices, each of which is read from its file on access."""

    paths: list[Path]
    shapes: list[tuple[int, ...]]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> np.ndarray:
        matrix, _ = read_feature_file(self.paths[row])
        if matrix.shape != self.shapes[row]:
            raise InputError(f"{self.paths[row]} changed during the run. Start again.")
        return matrix

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[row] for row in range(len(self)))

    def take(self, rows: Iterable[int]) -> "FeatureFiles":
        chosen = list(rows)
        return FeatureFiles([self.paths[i] for i in chosen], [self.shapes[i] for i in chosen])


def check_files(paths: list[Path]) -> tuple[FeatureFiles, list[np.ndarray | None]]:
    """Validates every file before any work starts, and returns the files and their coords."""
    shapes, coords, problems = [], [], []
    for path in paths:
        try:
            matrix, file_coords = read_feature_file(path)
        except InputError as error:
            problems.append(str(error))
            continue
        shapes.append(matrix.shape)
        coords.append(file_coords)
    if problems:
        more = f" {len(problems) - 10} more files have faults." if len(problems) > 10 else ""
        raise InputError(" ".join(problems[:10]) + more)
    return FeatureFiles(paths, shapes), coords


CHUNK_INSTANCES = 32_768

Item = TypeVar("Item")


def group_name(cell: Any) -> str | None:
    """Returns the group as text, so that 7 and "7" are one group. pandas gives NaN if empty."""
    return None if is_blank(cell) or cell != cell else str(cell).strip()


def cut_by_size(sizes: Iterable[float], limit: float) -> list[slice]:
    """Splits items into runs whose sizes sum to at most `limit`, or of one larger item."""
    runs, start, total = [], 0, 0.0
    for index, size in enumerate(sizes):
        if total and total + size > limit:
            runs.append(slice(start, index))
            start, total = index, 0
        total += size
    return [*runs, slice(start, None)]


def as_batch(matrices: Sequence[np.ndarray], device: torch.device) -> tuple[Tensor, Tensor]:
    """Returns the concatenated instances [N, features] and the bags' lengths."""
    lengths = torch.tensor([len(matrix) for matrix in matrices], device=device)
    return torch.from_numpy(np.concatenate(matrices)).to(device), lengths


def _read_labels(labels: Iterable[Any] | None, names: list[Any], count: int) -> list[Any]:
    if not count:
        raise InputError("There are no bags.")
    cells = [None] * count if labels is None else list(labels)
    if len(cells) != count:
        raise InputError(f"There are {count} bags and {len(cells)} labels.")
    cells = [read_label(cell, f"Bag {name}") for name, cell in zip(names, cells, strict=True)]
    return as_classes(from_marks(cells, names) if are_marks(cells) else cells)


def _take(items: list[Item], rows: Iterable[int]) -> list[Item]:
    return [items[i] for i in rows]


@dataclass
class BagSet:
    """A list of bags, with their ids, labels and optional per-instance data."""

    ids: list[Any]
    instances: list[np.ndarray] | FeatureFiles  # each [instances, features]
    labels: list[Any]  # None where a bag has none
    keys: list[np.ndarray] | None = None  # each bag's mask of key instances
    feature_names: list[str] | None = None
    groups: list[str | None] | None = None
    coords: list[np.ndarray | None] | None = None  # each [instances, axes]

    @classmethod
    def of(
        cls,
        bags: Iterable[Any],
        labels: Iterable[Any] | None = None,
        ids: Iterable[Any] | None = None,
        instance_labels: Iterable[Any] | None = None,
    ) -> "BagSet":
        given = list(bags)
        names = list(range(len(given)) if ids is None else ids)
        cells = _read_labels(labels, names, len(given))
        matrices = [as_matrix(name, bag) for name, bag in zip(names, given, strict=True)]
        result = cls(names, matrices, cells)
        result.check_one_width()
        if instance_labels is not None:
            keys = [np.ravel(marks) > 0 for marks in instance_labels]
            # Labels that only repeat their bag's say nothing about which instance is the key.
            result.keys = keys if any(key.any() != key.all() for key in keys) else None
        return result

    @classmethod
    def of_files(
        cls, paths: list[Path], labels: Iterable[Any] | None = None, *, ids: list[Any]
    ) -> "BagSet":
        cells = _read_labels(labels, ids, len(paths))
        files, coords = check_files(paths)
        result = cls(ids, files, cells)
        result.check_one_width()
        if any(rows is not None for rows in coords):
            result.coords = coords
        return result

    @classmethod
    def from_any(cls, bags: Any, group_column: str | None = None) -> "BagSet":
        """Converts a list of arrays, or rows as `load_bags` returns them."""
        if isinstance(bags, BagSet):
            return bags
        if "instances" in getattr(bags, "column_names", ()):
            # A `Dataset` then gives arrays, not lists of lists.
            bags = bags.with_format("numpy", columns=["instances"], output_all_columns=True)
        rows = bags.to_dict("records") if hasattr(bags, "itertuples") else list(bags)
        columns = list(rows[0]) if rows and isinstance(rows[0], Mapping) else []
        result = cls._from_rows(rows) if columns else cls.of(rows)
        # `load_bags` calls the column `group`, whatever the table called it.
        if name := next((name for name in (group_column, "group") if name in columns), None):
            result.groups = [group_name(row[name]) for row in rows]
        elif group_column:
            raise unknown("column", group_column, columns)
        return result

    @classmethod
    def _from_rows(cls, rows: list[Any]) -> "BagSet":
        labels = [row.get("label") for row in rows]
        ids = [row.get("bag", number) for number, row in enumerate(rows)]
        if "instances" in rows[0]:
            has_marks = "instance_labels" in rows[0]
            marks = [row["instance_labels"] for row in rows] if has_marks else None
            return cls.of((list(row["instances"]) for row in rows), labels, ids, marks)
        if "file" in rows[0]:
            return cls.of_files([Path(row["file"]) for row in rows], labels, ids=ids)
        raise InputError("Each row needs its `instances` or `file`, as in what load_bags returns.")

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        if isinstance(self.instances, FeatureFiles):
            return self.instances.shapes
        return [matrix.shape for matrix in self.instances]

    @property
    def sizes(self) -> np.ndarray:
        """The number of instances in each bag."""
        return np.array([shape[0] for shape in self.shapes])

    @property
    def width(self) -> int:
        return self.shapes[0][1]

    def check_width(self, width: int, expected_by: str) -> None:
        for name, (_, found) in zip(self.ids, self.shapes, strict=True):
            check_width(name, found, width, expected_by)

    def check_one_width(self) -> None:
        modal_width = np.bincount([shape[1] for shape in self.shapes]).argmax()
        self.check_width(int(modal_width), "most bags have")

    def take(self, rows: Sequence[int] | np.ndarray) -> "BagSet":
        source = self.instances
        return BagSet(
            ids=_take(self.ids, rows),
            instances=source.take(rows)
            if isinstance(source, FeatureFiles)
            else _take(source, rows),
            labels=_take(self.labels, rows),
            keys=self.keys and _take(self.keys, rows),
            feature_names=self.feature_names,
            groups=self.groups and _take(self.groups, rows),
            coords=self.coords and _take(self.coords, rows),
        )

    def batch(self, rows: Iterable[int], device: torch.device) -> tuple[Tensor, Tensor]:
        return as_batch([self.instances[i] for i in rows], device)

    def chunks(self, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
        """Yields all the bags in order, in batches of a bounded size."""
        for run in cut_by_size(self.sizes, CHUNK_INSTANCES):
            yield self.batch(range(len(self))[run], device)


def centre_and_spread(bags: BagSet, scaling: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns each feature's offset and divisor."""
    if scaling == "none":
        return np.zeros(bags.width), np.ones(bags.width)
    counts, means, variances, extremes = [], [], [], []
    for instances, _ in bags.chunks(torch.device("cpu")):
        rows = instances.numpy()
        counts.append(len(rows))
        means.append(rows.mean(0, dtype=np.float64))
        variances.append(rows.var(0, dtype=np.float64))
        extremes += [rows.min(0), rows.max(0)]
    mean = np.average(means, axis=0, weights=counts)
    # The total variance is the variance within chunks plus the variance between them.
    variance = np.average(variances + np.square(means - mean), axis=0, weights=counts)
    if scaling == "global":
        root_mean_square = np.sqrt(np.mean(variance + np.square(mean)))
        return np.zeros(bags.width), np.full(bags.width, root_mean_square or 1.0)
    return mean, np.where(np.ptp(extremes, axis=0) > 0, np.sqrt(variance), 1)
