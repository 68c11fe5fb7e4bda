"""One bag's answer, as users get it."""

from typing import Any

import numpy as np

from ..tasks.decisions import Decision

SOFT_LISTED = 3


def bag_record(
    name: Any,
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
