"""Builds the prediction record of one bag."""

from typing import Any

import numpy as np

from ..tasks.decisions import Decision

UNFAITHFUL_TOP_K = 3  # An unfaithful model lists this many instances, by weight.


def bag_record(
    name: Any,
    task: Decision,
    faithful: bool,
    logits: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
) -> dict[str, Any]:
    heaviest = np.argsort(-weights, kind="stable")[:UNFAITHFUL_TOP_K]
    selected = np.flatnonzero(weights) if faithful else np.sort(heaviest)
    return {
        "id": name,
        **task.answers(logits[None])[0],
        "faithful": faithful,
        "selected": selected.tolist(),
        "weights": weights[selected].tolist(),
        "key_instance": int(scores.argmax()),
    }
