"""How a faithful model ranks and chooses sentences, apart from its pooling."""

import torch
from torch import Tensor

from ..nn import Ragged
from ..nn.selection import count_or_share
from .configuration import HierSelectConfig
from .encoders.ngrams import Evidence


def top(scores: Tensor, documents: Ragged, k: float | str) -> Tensor:
    """A mask of each document's best sentences. `scores` is [S], or [S, labels] for each label."""
    columns = scores.view(len(scores), -1).T
    chosen = documents.repeat(len(columns)).top(columns.flatten(), count_or_share(k))
    return chosen.view(columns.shape).T.reshape(scores.shape)


def ngram_scores(
    config: HierSelectConfig, evidence: Evidence, verdict_bias: Tensor, documents: Ragged
) -> Tensor:
    """What ranks an n-gram model's sentences. hier_select/ngrams/model.py fits it the same way."""
    sentences, has_classes = evidence.sentences.detach(), config.task_class.has_classes
    if evidence.documents is None:  # How strongly each sentence speaks, whatever it says.
        return sentences.amax(1) if has_classes else sentences[:, 0].abs()
    # How well each sentence agrees with the verdict on its whole document.
    verdicts = documents.spread(evidence.documents.detach() + verdict_bias)
    if has_classes:
        return sentences.gather(1, verdicts.argmax(1, keepdim=True))[:, 0]
    return -(sentences - verdicts)[:, 0].abs()


def within_rationale(
    config: HierSelectConfig, votes: Tensor, weights: Tensor, documents: Ragged
) -> Tensor:
    """A strict multi-label model's weights [S, labels], given each label's free choice.

    The rationale is the sentences of the labels that the model gives. The other labels then
    choose as many among those alone. That can only lower their logits, so no decision changes,
    and every probability comes from the rationale.
    """
    logits = documents.sum(votes * weights)
    thresholds = torch.tensor(config.thresholds or 0.5, dtype=torch.float64)
    given = logits.cpu().double().sigmoid() >= thresholds
    likeliest = torch.arange(logits.shape[1]) == logits.argmax(1, keepdim=True).cpu()
    given = torch.where(given.any(1, keepdim=True), given, likeliest).to(votes.device)
    rationale = ((weights > 0) & documents.spread(given)).any(1).nonzero()[:, 0]
    chosen = Ragged(torch.bincount(documents.index[rationale], minlength=len(documents)))
    by_label = votes[rationale].T
    ranks = chosen.repeat(len(by_label)).rank(by_label.flatten()).view(by_label.shape).T
    counts = chosen.spread(documents.sum(weights > 0))
    return torch.zeros_like(weights).index_copy(0, rationale, chosen.share(ranks < counts))
