"""Reads bags that have one file each, holding features and optionally coordinates."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from ...errors import InputError, listing
from ...runtime.bag_checks import as_matrix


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
