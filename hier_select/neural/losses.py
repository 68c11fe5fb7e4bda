"""Losses that train a scorer on the evidence that people marked.

A mark is 1 for a sentence that overlaps a gold span, 0 for one that does not, and -1 if unknown.
"""

import torch
from torch import Tensor
from torch.nn import functional

from ..nn import Ragged


def marking_loss(scores: Tensor, marked: Tensor) -> Tensor:
    """Binary cross-entropy of each sentence's highest score against its mark. `marked` is [S]."""
    known = (marked >= 0).float()
    best = scores.view(len(marked), -1).amax(1).float()
    losses = functional.binary_cross_entropy_with_logits(
        best, marked.clamp(min=0), reduction="none"
    )
    return (losses * known).sum() / known.sum().clamp(min=1)


def ranking_loss(scores: Tensor, marked: Tensor, documents: Ragged) -> Tensor:
    """The negative log of the softmax mass on each label's gold sentences, within a document.

    `marked` is [S, labels]. Nearly all of its cells are 0, which would dominate `marking_loss`.
    """
    shares = documents.softmax(scores.view(len(marked), -1))
    on_gold, has_gold = documents.sum(shares * (marked > 0)), documents.sum(marked > 0) > 0
    losses = torch.where(has_gold, -on_gold.clamp(min=1e-12).log(), 0)
    return losses.sum() / has_gold.sum().clamp(min=1)


def evidence_loss(scores: Tensor, marked: Tensor, documents: Ragged) -> Tensor:
    """The loss of the scores against gold `marked`, which is [S], or [S, labels] flattened."""
    if marked.numel() == len(scores):
        return marking_loss(scores, marked)
    return ranking_loss(scores, marked.view(len(scores), -1), documents)
