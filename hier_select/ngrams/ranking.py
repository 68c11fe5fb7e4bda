"""What ranks the sentences of an n-gram model that gives one answer a document."""

import numpy as np

from ..arrays.ragged import sums


def document_vectors(centred: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """[documents, d]: the sum of each document's centred sentence vectors, at unit length."""
    totals = sums(centred, lengths)
    return totals / np.linalg.norm(totals, axis=1, keepdims=True).clip(min=1e-6)


def strict_scores(has_classes: bool, evidence: np.ndarray) -> np.ndarray:
    """How strongly each sentence speaks, whatever it says."""
    if not has_classes:
        return np.abs(evidence)
    return evidence.max(axis=1, keepdims=True)


def context_scores(
    has_classes: bool, evidence: np.ndarray, verdicts: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """How well each sentence agrees with the verdict on its document."""
    if not has_classes:
        return -np.abs(evidence - np.repeat(verdicts, lengths, axis=0))
    winners = np.repeat(verdicts.argmax(axis=1), lengths)
    return np.take_along_axis(evidence, winners[:, None], axis=1)
