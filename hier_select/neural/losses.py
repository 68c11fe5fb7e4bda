"""Losses that teach a scorer from people's evidence.

A mark is 1 for a sentence that holds a gold span, 0 for one that does not, and -1 if unknown.
"""

import torch
from torch import Tensor
from torch.nn import functional

from ..nn import Ragged


def marking_loss(scores: Tensor, marked: Tensor) -> Tensor:
    """Each sentence's best score should say whether it is gold. `marked` is [S]."""
    known = (marked >= 0).float()
    best = scores.view(len(marked), -1).amax(1).float()
    losses = functional.binary_cross_entropy_with_logits(
        best, marked.clamp(min=0), reduction="none"
    )
    return (losses * known).sum() / known.sum().clamp(min=1)


def ranking_loss(scores: Tensor, marked: Tensor, documents: Ragged) -> Tensor:
    """Within a document, a softmax over each label's scores should fall on that label's gold.

    `marked` is [S, labels]. Nearly all of its cells are 0, which would drown the other loss.
    """
    shares = documents.softmax(scores.view(len(marked), -1))
    on_gold, has_gold = documents.sum(shares * (marked > 0)), documents.sum(marked > 0) > 0
    losses = torch.where(has_gold, -on_gold.clamp(min=1e-12).log(), 0)
    return losses.sum() / has_gold.sum().clamp(min=1)


def evidence_loss(scores: Tensor, marked: Tensor, documents: Ragged) -> Tensor:
    """`marked` has a mark for each sentence, or each sentence's marks for all labels in turn."""
    if marked.numel() == len(scores):
        return marking_loss(scores, marked)
    return ranking_loss(scores, marked.view(len(scores), -1), documents)
