"""The selection rules that need no gradient, for tensors. The rules are in numpy."""

import numpy as np
import torch
from torch import Tensor

from ..arrays import selection
from ..ngrams.ranking import context_scores, strict_scores
from ..nn import Ragged
from .configuration import HierSelectConfig
from .encoders.ngrams import Evidence


def _array(tensor: Tensor) -> np.ndarray:
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)


def top(scores: Tensor, documents: Ragged, k: float | str) -> Tensor:
    """A mask of each document's best sentences. `scores` is [S], or [S, labels] for each label."""
    mask = selection.top(_array(scores), _array(documents.lengths), k)
    return torch.from_numpy(mask).to(scores.device)


def ngram_scores(
    config: HierSelectConfig, evidence: Evidence, verdict_bias: Tensor, documents: Ragged
) -> Tensor:
    sentences, has_classes = _array(evidence.sentences), config.task_class.has_classes
    if evidence.documents is None:
        scores = strict_scores(has_classes, sentences)
    else:
        verdicts = _array(evidence.documents + verdict_bias)
        scores = context_scores(has_classes, sentences, verdicts, _array(documents.lengths))
    return torch.from_numpy(scores[:, 0]).to(verdict_bias.device)


def within_rationale(
    config: HierSelectConfig, votes: Tensor, weights: Tensor, documents: Ragged
) -> Tensor:
    """A strict multi-label model's weights [S, labels], given each label's free choice."""
    given = (_array(votes), _array(weights > 0), _array(documents.lengths), config.thresholds)
    return documents.share(torch.from_numpy(selection.within_rationale(*given)).to(votes.device))
