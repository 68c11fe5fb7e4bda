"""Agreement with people's rationales, as ERASER defines it, over whitespace tokens."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import auc, precision_recall_curve

from ..data.whitespace_tokens import WhitespaceTokens, without_overlaps
from ..runtime.text.normalise import Span


def token_f1(predicted: np.ndarray, gold: np.ndarray) -> float:
    return float(2 * (predicted * gold).sum() / max(predicted.sum() + gold.sum(), 1))


def iou_hits(predicted: np.ndarray, gold: np.ndarray) -> tuple[float, float]:
    """Precision and recall. A predicted range hits at an IOU of 0.5 or more with a gold one."""
    a, b = predicted[:, None], gold[None]
    shared = (np.minimum(a[..., 1], b[..., 1]) - np.maximum(a[..., 0], b[..., 0])).clip(0)
    union = (a[..., 1] - a[..., 0]) + (b[..., 1] - b[..., 0]) - shared
    hits = int((2 * shared >= union).any(1).sum())
    return hits / max(len(predicted), 1), hits / len(gold)


def span_agreement(
    tokens: WhitespaceTokens, selected: Sequence[Span], gold: Sequence[Span]
) -> dict[str, float]:
    """The measures of a selection. There are none if the gold spans cover no token.

    As in ERASER, an empty gold span still counts for the IOU.
    """
    truth, ranges = np.unique(tokens.ranges(gold), axis=0), tokens.ranges(selected)
    marked = tokens.token_values(truth)
    if not marked.any():
        return {}
    iou_precision, iou_recall = iou_hits(without_overlaps(ranges), truth)
    f1 = token_f1(tokens.token_values(ranges), marked)
    return {"token_f1": f1, "iou_precision": iou_precision, "iou_recall": iou_recall}


def ranking_agreement(
    tokens: WhitespaceTokens, sentences: Sequence[Span], scores: np.ndarray, gold: Sequence[Span]
) -> dict[str, float]:
    """The measures of the scores of all sentences."""
    marked = tokens.token_values(tokens.ranges(gold))
    token_scores = tokens.token_values(tokens.ranges(sentences), scores)
    precision, recall, _ = precision_recall_curve(marked, token_scores)
    return {
        # ERASER uses the trapezoidal rule, which overrates tied scores. Average precision does not.
        "auprc": float(auc(recall, precision)),
        "average_precision": float(-(np.diff(recall) * precision[:-1]).sum()),
    }


def document_agreement(
    tokens: WhitespaceTokens,
    sentences: Sequence[Span],
    chosen: np.ndarray,
    scores: np.ndarray,
    gold: Sequence[Span],
) -> dict[str, float]:
    """Measure one document's agreement with gold. `chosen` marks the selected `sentences`."""
    found = span_agreement(tokens, [sentences[i] for i in np.flatnonzero(chosen).tolist()], gold)
    return found and found | ranking_agreement(tokens, sentences, scores, gold)


def with_iou_f1(means: dict[str, float]) -> dict[str, float]:
    """Replaces the mean IOU precision and recall with their F1."""
    if "iou_precision" in means:
        precision, recall = means.pop("iou_precision"), means.pop("iou_recall")
        means["iou_f1"] = 2 * precision * recall / (precision + recall or 1)
    return means
