"""The hierarchical document model."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.utils import ModelOutput

from ..errors import InputError
from ..hub.model import Model
from ..nn import Pooled, Ragged, build_pooling
from ..nn.dropout import Dropout
from ..nn.gru import BiGRU
from ..nn.selection import count_or_share
from .cascade import Cascade
from .configuration import HierSelectConfig
from .encoders import ENCODERS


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
        self.encoder = ENCODERS[config.encoder](config)
        self.dropout = Dropout(0.1 if self.encoder.pretrained else config.dropout)
        self.context = BiGRU(self.encoder.width, config.hidden_size, config.triton)
        keys = 2 * config.hidden_size
        self.pooling = build_pooling(config.sentence_pooling, keys)
        self.pools_votes = config.faithful or config.head == "mixture"
        self.head = nn.Linear(self.encoder.width if self.pools_votes else keys, config.num_labels)
        self.label_scorer = nn.Linear(keys, config.num_labels) if config.per_label else None
        self.reader = Cascade(config) if config.reader else None
        self.post_init()
        self.apply_freezing()

    def get_input_embeddings(self) -> nn.Module:
        """With its setter, this lets `resize_token_embeddings` follow `add_tokens`."""
        return self.encoder.token_table()

    def set_input_embeddings(self, table: nn.Module) -> None:
        self.encoder.set_token_table(table, self.config)

    def apply_freezing(self) -> None:
        self.encoder.apply_freezing(self.config)
        if self.reader:
            self.requires_grad_(False)
            self.reader.requires_grad_(True)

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

    def _logits(self, outputs: Tensor) -> Tensor:
        """A head's outputs in the task's units."""
        config = self.config
        return config.task_class.to_logits(outputs.float(), config.target_mean, config.target_scale)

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

    def _pool_votes(
        self,
        vectors: Tensor,
        documents: Ragged,
        top_k: float | str | None,
        selection: Tensor | None,
    ) -> HierSelectOutput:
        """Each sentence votes by itself, and the context only weighs the votes."""
        keys = self.context(vectors, documents)
        votes = self._logits(self.head(vectors))
        _, weights, scores = self._pool(votes, documents, keys)
        if top_k is not None:
            selection = self._top(scores, documents, top_k)
        if selection is not None:
            weights = documents.share(selection)
        return HierSelectOutput(None, self._mix(votes, weights, documents), weights, scores, votes)

    def _pool_states(self, vectors: Tensor, documents: Ragged) -> HierSelectOutput:
        """As in HAN: states that have seen the whole document are pooled, then classified."""
        states = self.context(vectors, documents)
        votes = self._logits(self.head(states))
        pooled, weights, scores = self.pooling(states, documents)
        logits = self._logits(self.head(self.dropout(pooled)))
        return HierSelectOutput(None, logits, weights, scores, votes)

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
        inputs_embeds: None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
    ) -> HierSelectOutput:
        """Takes the tokenizer's padded rows, or flat `input_ids` with both kinds of lengths.

        In a faithful model `top_k` (a count, a share or "all") or `selection` (a mask over the
        batch's sentences) replaces the pooling's choice. `marked` supervises the scorer: for each
        sentence 1 if it holds a gold span, 0 if not, -1 if its document has no gold. The last
        four arguments exist because wrappers such as peft's always pass them.
        """
        if inputs_embeds is not None or output_attentions or output_hidden_states:
            raise InputError("This model takes input_ids, and has no attentions or hidden states.")
        if not self.config.faithful and (top_k is not None or selection is not None):
            raise InputError("Only a faithful model takes top_k or selection.")
        if sentence_lengths is None or document_lengths is None:
            regrouped = _regroup(input_ids, attention_mask, token_type_ids)
            input_ids, sentence_lengths, document_lengths = regrouped
        sentences = Ragged(sentence_lengths, len(input_ids))
        documents = Ragged(document_lengths, len(sentence_lengths))

        vectors, word_weights = self.encoder(input_ids, sentences)
        vectors = self.dropout(vectors)
        output: Any
        if self.pools_votes:
            output = self._pool_votes(vectors, documents, top_k, selection)
        else:
            output = self._pool_states(vectors, documents)

        logits, loss = output.logits, None
        if self.reader:
            chosen = output.sentence_weights > 0
            read = self._logits(self.reader(input_ids, sentences, documents, chosen))
            logits = self.reader.combine(logits, read)
            loss = None if labels is None else self._task_loss(read, labels)
        elif labels is not None:
            loss = self._loss(output, documents, labels, marked)
        return HierSelectOutput(
            loss,
            logits,
            output.sentence_weights,
            output.sentence_scores,
            output.votes,
            word_weights,
        )

    def _task_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        weights = None
        if self.config.class_weights:
            weights = torch.tensor(self.config.class_weights).to(logits.device, non_blocking=True)
        loss = self.config.task_class.loss(logits, labels, weights).mean()
        return loss / self.config.target_scale**2

    def _loss(
        self, output: Any, documents: Ragged, labels: Tensor, marked: Tensor | None
    ) -> Tensor:
        loss = self._task_loss(output.logits, labels)
        if self.training and self.config.soft_loss and self.config.faithful:
            soft = self._mix(output.votes, documents.softmax(output.sentence_scores), documents)
            loss = loss + self.config.soft_loss * self._task_loss(soft, labels)
        if self.training and self.config.rationale_loss and marked is not None:
            loss = loss + self.config.rationale_loss * _scorer_loss(output.sentence_scores, marked)
        return loss


def _scorer_loss(scores: Tensor, marked: Tensor) -> Tensor:
    known = (marked >= 0).float()
    best = scores.view(len(marked), -1).amax(1).float()
    losses = functional.binary_cross_entropy_with_logits(
        best, marked.clamp(min=0), reduction="none"
    )
    return (losses * known).sum() / known.sum().clamp(min=1)
