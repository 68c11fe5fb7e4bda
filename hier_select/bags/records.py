"""One bag's answer, as users get it."""

from typing import Any

import numpy as np

from ..tasks import Task
from .data.bagset import BagSet

SOFT_LISTED = 3


def bag_record(
    bags: BagSet,
    row: int,
    task: Task,
    faithful: bool,
    logits: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
) -> dict[str, Any]:
    heaviest = np.argsort(-weights, kind="stable")[:SOFT_LISTED]
    selected = np.flatnonzero(weights) if faithful else np.sort(heaviest)
    record = {
        "id": bags.ids[row],
        **task.answers(logits[None])[0],
        "faithful": faithful,
        "selected": selected.tolist(),
        "weights": weights[selected].tolist(),
        "key_instance": int(scores.argmax()),
    }
    if bags.coords is not None:
        places = bags.coords[row]
        record["coords"] = None if places is None else places[selected].tolist()
    return record
