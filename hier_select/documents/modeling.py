"""The hierarchical document model."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.utils import ModelOutput

from ..errors import InputError
from ..hub.model import Model
from ..nn import Ragged, build_pooling
from ..nn.dropout import Dropout
from ..nn.gru import BiGRU
from ..nn.selection import is_all
from .cascade import Cascade
from .configuration import HierSelectConfig
from .encoders import ENCODERS
from .selection import ngram_scores, top, within_rationale


@dataclass
class HierSelectOutput(ModelOutput):
    """S counts the batch's sentences and N its tokens, in order, without padding."""

    loss: Tensor | None = None
    logits: Tensor | None = None  # [B, labels]
    sentence_weights: Tensor | None = None  # [S], or [S, labels] with per-label selection
    sentence_scores: Tensor | None = None  # likewise
    votes: Tensor | None = None  # [S, labels]
    word_weights: Tensor | None = None  # [N]; an n-gram model has none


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
    nothing else: what is pooled are the sentences' own votes. A strict model has no such context,
    and an n-gram encoder gives the votes and their ranking by itself.
    """

    config_class = HierSelectConfig
    config: HierSelectConfig
    base_model_prefix = "hier_select"
    supports_gradient_checkpointing = True

    def __init__(self, config: HierSelectConfig) -> None:
        super().__init__(config)
        self.encoder: Any = ENCODERS[config.encoder](config)
        self.pools_votes = config.faithful or config.head == "mixture"
        if self.encoder.votes_itself:
            self.pooling: Any = build_pooling(config.sentence_pooling, 1)
        else:
            self._add_neural_layers(config)
        self.reader = Cascade(config) if config.reader else None
        self.post_init()
        self.apply_freezing()

    def _add_neural_layers(self, config: HierSelectConfig) -> None:
        width = self.encoder.width
        self.dropout = Dropout(0.1 if self.encoder.pretrained else config.dropout)
        self.context = None if config.strict else BiGRU(width, config.hidden_size, config.triton)
        keys = width if config.strict else 2 * config.hidden_size
        self.pooling = build_pooling(config.sentence_pooling, keys)
        self.head = nn.Linear(width if self.pools_votes else keys, config.num_labels)
        if config.per_label and not config.strict:
            self.label_scorer = nn.Linear(keys, config.num_labels)

    def get_input_embeddings(self) -> nn.Module:
        """With its setter, this lets `resize_token_embeddings` follow `add_tokens`."""
        return self.encoder.token_table()

    def set_input_embeddings(self, table: nn.Module) -> None:
        self.encoder.set_token_table(table, self.config)

    def apply_freezing(self) -> None:
        self.encoder.apply_freezing(self.config)
        if self.encoder.votes_itself:
            self.pooling.requires_grad_(False)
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

    def _select(self, votes: Tensor, scores: Tensor, documents: Ragged) -> Tensor:
        """The pooling's weights for given scores: [S], or [S, labels] with per-label selection."""
        if scores.dim() == 1:
            return self.pooling.select(votes, documents, scores).weights
        # Each label is a bag of its own, of one-number instances: the votes for that label.
        labels = votes.shape[1]
        bags = documents.repeat(labels)
        weights = self.pooling.select(votes.T.reshape(-1, 1), bags, scores.T.flatten()).weights
        return weights.view(labels, -1).T

    def _mix(self, votes: Tensor, weights: Tensor, documents: Ragged) -> Tensor:
        weights = weights.view(len(votes), -1)
        if self.config.head == "mixture":
            return documents.sum(votes.softmax(1) * weights).clamp(min=1e-12).log()
        return documents.sum(votes * weights)

    def _neural_votes(self, vectors: Tensor, documents: Ragged) -> tuple[Tensor, Tensor, Tensor]:
        """Votes, scores and weights. Each sentence votes by itself; the context only ranks it."""
        keys = vectors if self.context is None else self.context(vectors, documents)
        votes = self._logits(self.head(vectors))
        if not self.config.per_label:
            _, weights, scores = self.pooling(votes, documents, keys)
            return votes, scores, weights
        scores = votes
        if not self.config.strict:
            scores = self.pooling.scorer(keys).unsqueeze(1) + self.label_scorer(keys) + votes
        return votes, scores.float(), self._select(votes, scores, documents)

    def _ngram_votes(
        self, ids: Tensor, sentences: Ragged, documents: Ragged
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Votes, scores and weights."""
        config, encoder = self.config, self.encoder
        in_context = not (config.strict or config.per_label)
        evidence = encoder.evidence(ids, sentences, documents if in_context else None)
        votes = evidence.sentences + encoder.bias
        if config.per_label:
            scores = votes.detach()
        else:
            scores = ngram_scores(config, evidence, encoder.verdict_bias, documents)
        return votes, scores, self._select(votes, scores, documents)

    def _pool_votes(
        self,
        voted: tuple[Tensor, Tensor, Tensor],
        documents: Ragged,
        top_k: float | str | None,
        selection: Tensor | None,
    ) -> HierSelectOutput:
        votes, scores, weights = voted
        strict_by_label = self.config.strict and self.config.per_label
        # There, giving a rationale back means that each label chooses among its sentences again.
        if top_k is not None and not (strict_by_label and is_all(top_k)):
            weights = documents.share(top(scores, documents, top_k))
        if selection is not None:
            weights = documents.share(selection)
        elif strict_by_label and not self.training:
            weights = within_rationale(self.config, votes, weights, documents)
        return HierSelectOutput(None, self._mix(votes, weights, documents), weights, scores, votes)

    def _pool_states(self, vectors: Tensor, documents: Ragged) -> HierSelectOutput:
        """As in HAN: states that have seen the whole document are pooled, then classified."""
        assert self.context is not None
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

        output: Any
        if self.encoder.votes_itself:
            voted = self._ngram_votes(input_ids, sentences, documents)
            output, word_weights = self._pool_votes(voted, documents, top_k, selection), None
        else:
            vectors, word_weights = self.encoder(input_ids, sentences)
            vectors = self.dropout(vectors)
            if self.pools_votes:
                voted = self._neural_votes(vectors, documents)
                output = self._pool_votes(voted, documents, top_k, selection)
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
