"""The hierarchical document model."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.utils import ModelOutput

from ..errors import InputError
from ..nn import Pooled, Ragged, build_pooling
from ..nn.dropout import Dropout
from ..nn.gru import BiGRU
from ..nn.losses import task_loss
from ..nn.selection import count_or_share
from ..pretrained import Model
from .configuration import HierSelectConfig
from .encoders import Reader, SentenceEncoder


@dataclass
class HierSelectOutput(ModelOutput):
    """S counts the batch's sentences and N its tokens, in order, without padding."""

    loss: Tensor | None = None
    logits: Tensor | None = None  # [B, labels]
    sentence_weights: Tensor | None = None  # [S], or [S, labels] with per-label selection
    sentence_scores: Tensor | None = None  # likewise
    votes: Tensor | None = None  # [S, labels]
    word_weights: Tensor | None = None  # [N]


def _regroup(ids: Tensor, mask: Tensor | None, numbers: Tensor | None) -> tuple[Tensor, ...]:
    """Padded rows -> tokens end to end, tokens a sentence, sentences a document."""
    if numbers is None:
        raise InputError("token_type_ids are missing: they say which sentence each token is in.")
    real = torch.ones_like(ids, dtype=torch.bool) if mask is None else mask.bool()
    stride = ids.shape[1] + numbers.max()
    rows = torch.arange(len(ids), device=ids.device).unsqueeze(1)
    keys, tokens = (rows * stride + numbers)[real].unique_consecutive(return_counts=True)
    sentences = torch.bincount(keys // stride, minlength=len(ids))
    if not sentences.all():
        raise InputError("A row's attention_mask is all zeros. Each row needs a token.")
    return ids[real], tokens, sentences


class HierSelectForSequenceClassification(Model):
    """Words -> sentence vectors -> pooling -> logits.

    A BiGRU over the sentence vectors gives the pooling its keys. In a faithful model it does
    nothing else: what is pooled are the sentences' own votes.
    """

    config_class = HierSelectConfig
    config: HierSelectConfig
    base_model_prefix = "hier_select"
    supports_gradient_checkpointing = True

    def __init__(self, config: HierSelectConfig) -> None:
        super().__init__(config)
        self.encoder = SentenceEncoder(config)
        self.dropout = Dropout(0.1 if config.backbone else config.dropout)
        self.context = BiGRU(self.encoder.width, config.hidden_size, config.triton)
        keys = 2 * config.hidden_size
        self.pooling = build_pooling(config.sentence_pooling, keys)
        self.pools_votes = config.faithful or config.head == "mixture"
        self.head = nn.Linear(self.encoder.width if self.pools_votes else keys, config.num_labels)
        self.label_scorer = nn.Linear(keys, config.num_labels) if config.per_label else None
        self.reader = Reader(config) if config.reader else None
        self.post_init()
        self.apply_freezing()

    def apply_freezing(self) -> None:
        if self.reader:
            self.requires_grad_(False)
            self.reader.requires_grad_(True)
        elif self.config.freeze_encoder:
            self.encoder.words.requires_grad_(False)
        if self.encoder.embedding and (self.config.freeze_embeddings or self.config.freeze_encoder):
            self.encoder.embedding.requires_grad_(False)

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Any:
        loaded = super().from_pretrained(name, *args, **kwargs)
        # Loading makes new parameters, which all want gradients.
        (loaded[0] if isinstance(loaded, tuple) else loaded).apply_freezing()
        return loaded

    def train(self, mode: bool = True) -> "HierSelectForSequenceClassification":
        super().train(mode)
        if self.reader:  # The reader learns from the very selections that it will be given.
            for module in (self.encoder, self.dropout, self.pooling):
                module.eval()
        return self

    def _scaled(self, raw: Tensor) -> Tensor:
        """The head's outputs in the task's units; class logits are centred on zero."""
        raw = raw.float()
        if self.config.task == "regression":
            return raw * self.config.target_scale + self.config.target_mean
        return raw if self.config.task == "multi_label" else raw - raw.mean(1, keepdim=True)

    def _pool(self, values: Tensor, documents: Ragged, keys: Tensor) -> Pooled:
        if self.label_scorer is None:
            return self.pooling.forward(values, documents, keys)
        # Each label is a bag of its own, of one-number instances: the votes for that label.
        pooling: Any = self.pooling
        labels = values.shape[1]
        scores = pooling.scorer(keys).unsqueeze(1) + self.label_scorer(keys) + values
        pooled = pooling.select(
            values.T.reshape(-1, 1), documents.repeat(labels), scores.T.flatten()
        )
        return Pooled(*(part.view(labels, -1).T for part in pooled))

    def _top(self, scores: Tensor, documents: Ragged, top_k: float | str) -> Tensor:
        columns = scores.view(len(scores), -1).T
        chosen = documents.repeat(len(columns)).top(columns.flatten(), count_or_share(top_k))
        return chosen.view(columns.shape).T.reshape(scores.shape)

    def _mix(self, votes: Tensor, weights: Tensor, documents: Ragged) -> Tensor:
        weights = weights.view(len(votes), -1)
        if self.config.head == "mixture":
            return documents.sum(votes.softmax(1) * weights).clamp(min=1e-12).log()
        return documents.sum(votes * weights)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        top_k: float | str | None = None,
        selection: Tensor | None = None,
        sentence_lengths: Tensor | None = None,
        document_lengths: Tensor | None = None,
        marked: Tensor | None = None,
    ) -> HierSelectOutput:
        """Takes the tokenizer's padded rows, or flat `input_ids` with both kinds of lengths.

        In a faithful model `top_k` (a count, a share or "all") or `selection` (a mask over the
        batch's sentences) replaces the pooling's choice. `marked` supervises the scorer: for each
        sentence 1 if it holds a gold span, 0 if not, -1 if its document has no gold.
        """
        if sentence_lengths is None or document_lengths is None:
            regrouped = _regroup(input_ids, attention_mask, token_type_ids)
            input_ids, sentence_lengths, document_lengths = regrouped
        if not self.config.faithful and (top_k is not None or selection is not None):
            raise InputError("Only a faithful model takes top_k or selection.")
        sentences = Ragged(sentence_lengths, len(input_ids))
        documents = Ragged(document_lengths, len(sentence_lengths))
        vectors, word_weights = self.encoder(input_ids, sentences)
        vectors = self.dropout(vectors)
        keys = self.context(vectors, documents)

        if self.pools_votes:
            votes = self._scaled(self.head(vectors))
            _, weights, scores = self._pool(votes, documents, keys)
            if top_k is not None:
                selection = self._top(scores, documents, top_k)
            if selection is not None:
                weights = documents.share(selection)
            logits = self._mix(votes, weights, documents)
        else:
            votes = self._scaled(self.head(keys))
            pooled, weights, scores = self.pooling(keys, documents)
            logits = self._scaled(self.head(self.dropout(pooled)))

        loss = None
        if self.reader:
            read = self._scaled(self.reader(input_ids, sentences, documents, weights > 0))
            loss = None if labels is None else self._loss(read, labels)
            logits = (logits + read) / 2  # Both saw only the selection, and they err differently.
        elif labels is not None:
            loss = self._loss(logits, labels)
            if self.training and self.config.soft_loss and self.config.faithful:
                soft = self._mix(votes, documents.softmax(scores), documents)
                loss = loss + self.config.soft_loss * self._loss(soft, labels)
            if self.training and self.config.rationale_loss and marked is not None:
                loss = loss + self.config.rationale_loss * _scorer_loss(scores, marked)
        return HierSelectOutput(loss, logits, weights, scores, votes, word_weights)

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        loss = task_loss(logits, labels, self.config.task, self.config.class_weights).mean()
        return loss / self.config.target_scale**2


def _scorer_loss(scores: Tensor, marked: Tensor) -> Tensor:
    known = (marked >= 0).float()
    best = scores.view(len(marked), -1).amax(1).float()
    losses = functional.binary_cross_entropy_with_logits(
        best, marked.clamp(min=0), reduction="none"
    )
    return (losses * known).sum() / known.sum().clamp(min=1)
