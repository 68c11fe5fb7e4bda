"""Reads bags from the three MATLAB layouts in use: PRTools, a cell array, and Andrews'."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from ...errors import InputError, listing
from .bagset import BagSet
from .collector import Collector


def _dense(matrix: Any) -> np.ndarray:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _from_instance_rows(path: Path, features: Any, names: Any, positive: np.ndarray) -> BagSet:
    """These layouts label instances, and a bag is positive if any of its instances is."""
    collector = Collector()
    columns = (_dense(features), _dense(names).ravel().tolist(), positive.ravel())
    for row, name, flag in zip(*columns, strict=True):
        bag = int(name) if isinstance(name, float) else name
        collector.add(str(path), bag, None, row.tolist(), flag)
    collector.labels = {name: int(any(flags)) for name, flags in collector.instance_labels.items()}
    return collector.finish()


def _from_cell_array(cells: np.ndarray) -> BagSet:
    values = [_dense(cell).item() for cell in cells[:, 1]]
    labels = [0 if value == -1 else value for value in values] if set(values) <= {-1, 1} else values
    matrices = list(map(_dense, cells[:, 0]))
    if cells.shape[1] == 3:
        return BagSet.of(matrices, labels, instance_labels=map(_dense, cells[:, 2]))
    for number, matrix in enumerate(matrices):
        if not np.isin(matrix[:, -1], [-1, 0, 1, *values]).all():
            raise InputError(
                f"Bag {number}: in this layout the last column must be the instance label."
            )
    return BagSet.of(
        (m[:, :-1] for m in matrices), labels, instance_labels=(m[:, -1] for m in matrices)
    )


def read_matlab(path: Path) -> BagSet:
    try:
        variables = io.loadmat(path)
        if "x" in variables:
            x = variables["x"][0, 0]
            if not np.isin(x["nlab"], (1, 2)).all():
                raise ValueError("x.nlab must be 1 for negative or 2 for positive")
            return _from_instance_rows(path, x["data"], x["ident"][0, 0]["milbag"], x["nlab"] == 2)
        if "bag_ids" in variables:
            return _from_instance_rows(
                path, variables["features"], variables["bag_ids"], _dense(variables["labels"]) > 0
            )
        if (
            "data" in variables
            and variables["data"].dtype == object
            and variables["data"].shape[1] in (2, 3)
        ):
            return _from_cell_array(variables["data"])
    except InputError:
        raise
    except (
        io.matlab.MatReadError,
        zlib.error,
        NotImplementedError,
        OSError,
        ValueError,
        TypeError,
        LookupError,
    ) as error:
        raise InputError(
            f"Cannot read {path} as bags in a MATLAB file (-v7 or older): {error}"
        ) from None
    names = listing(name for name in variables if not name.startswith("__"))
    raise InputError(
        f"{path} holds {names}. Bags need x (PRTools), data (a cell array) or bag_ids."
    )
