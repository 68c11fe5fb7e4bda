"""Validates one bag's instances, and builds its record."""

from typing import Any

import numpy as np

from .decisions import Decision
from .errors import MAX_BAG_INSTANCES, InputError
from .results import SOFT_LISTED


def check_size(name: object, size: int) -> None:
    if size > MAX_BAG_INSTANCES:
        raise InputError(
            f"Bag {name} is past the limit of {MAX_BAG_INSTANCES:,} instances. Split it."
        )


def check_width(name: object, found: int, width: int, expected_by: str) -> None:
    if found != width:
        raise InputError(f"Bag {name} has {found} features, and {expected_by} {width}.")


def as_matrix(name: object, bag: Any) -> np.ndarray:
    """Converts a bag to finite float32 values of the shape [instances, features]."""
    try:
        check_size(name, len(bag))
        with np.errstate(over="ignore"):
            matrix = np.asarray(bag, dtype=np.float32)
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(f"Bag {name} must hold rows of numbers, all of one length.") from None
    if matrix.ndim == 3 and len(matrix) == 1:  # Feature extractors often keep the batch axis.
        matrix = matrix[0]
        check_size(name, len(matrix))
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


def bag_record(
    name: object,
    task: Decision,
    faithful: bool,
    logits: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
) -> dict[str, Any]:
    heaviest = np.argsort(-weights, kind="stable")[:SOFT_LISTED]
    selected = np.flatnonzero(weights) if faithful else np.sort(heaviest)
    return {
        "id": name,
        **task.answers(logits[None])[0],
        "faithful": faithful,
        "selected": selected.tolist(),
        "weights": weights[selected].tolist(),
        "key_instance": int(scores.argmax()),
    }
