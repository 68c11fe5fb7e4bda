"""Builds the record of one bag."""

from typing import Any

import numpy as np

from .decisions import Decision
from .results import SOFT_LISTED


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
