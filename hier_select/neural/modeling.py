"""The hierarchical document model."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..nn import Ragged, build_pooling
from ..nn.dropout import Dropout
from ..nn.gru import BiGRU
from ..runtime.cascade import cascade_logits
from ..runtime.selection import TopK, is_all, top, within_rationale
from ..storage.model import PretrainedBase
from ..utils.errors import InputError
from .batch import Batch, HierSelectOutput
from .cascade import Cascade
from .configuration import HierSelectConfig
from .encoders import ENCODERS
from .encoders.ngrams import QuestionEncoder
from .ngram_forward import AdaptiveThreshold, ngram_forward
from .questions import CrossEncoder, QuestionFusion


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
    """The loss of the sentences' scores against the evidence that people marked.

    `marked` is [S], or [S, labels] flattened. A mark is 1 for a sentence that overlaps a gold span,
    0 for one that does not, and -1 if unknown.
    """
    if marked.numel() == len(scores):
        return marking_loss(scores, marked)
    return ranking_loss(scores, marked.view(len(scores), -1), documents)


def _array(tensor: Tensor) -> np.ndarray:
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)


class HierSelectForSequenceClassification(PretrainedBase):
    """Encodes words into sentence vectors, pools those, and classifies the result.

    A BiGRU over the sentence vectors provides the keys that the pooling scores. In a faithful
    model that is its only use, and the values that are pooled are the sentences' own votes. A
    strict model has no such BiGRU. An n-gram model has none of these layers: see ngram_forward.py.
    """

    config_class = HierSelectConfig
    config: HierSelectConfig
    base_model_prefix = "hier_select"
    supports_gradient_checkpointing = True

    def __init__(self, config: HierSelectConfig) -> None:
        super().__init__(config)
        kind = ENCODERS[config.encoder]
        self.encoder: Any = (QuestionEncoder if kind.is_linear and config.query_column else kind)(
            config
        )
        self.pools_votes = config.faithful or config.head == "mixture"
        self.pooling: Any = None
        if kind.is_linear:
            # Format 2 saved a pooling's layers with each n-gram model, which never used them.
            self._keys_to_ignore_on_load_unexpected = [r"^pooling\.(scorer|temperature)"]
            if config.sentence_pooling["name"] == "adaptive":
                self.pooling = AdaptiveThreshold()
        else:
            self._add_neural_layers(config)
        self.reader: Any = None
        if config.reader:
            self.reader = Cascade(config) if config.is_cascade else CrossEncoder(config)
        self.post_init()
        self.apply_freezing()

    def _add_neural_layers(self, config: HierSelectConfig) -> None:
        width = self.encoder.width
        self.dropout = Dropout(0.1 if self.encoder.pretrained else config.dropout)
        self.asking = QuestionFusion(width) if config.query_column else None
        self.context = None if config.strict else BiGRU(width, config.hidden_size)
        keys = width if config.strict else 2 * config.hidden_size
        self.pooling = build_pooling(config.sentence_pooling, keys)
        self.head = nn.Linear(width if self.pools_votes else keys, config.num_labels)
        if config.per_label and not config.strict:
            self.label_scorer = nn.Linear(keys, config.num_labels)

    def get_input_embeddings(self) -> nn.Module:
        """The token table, which `resize_token_embeddings` needs after `add_tokens`."""
        return self.encoder.token_table()

    def set_input_embeddings(self, table: nn.Module) -> None:
        self.encoder.set_token_table(table, self.config)

    def apply_freezing(self) -> None:
        """Turns off the gradients of the parts that the config freezes."""
        self.encoder.apply_freezing(self.config)
        if self.reader:
            self.requires_grad_(False)
            self.reader.requires_grad_(True)
            if self.config.has_frozen_reader:
                self.reader.backbone.requires_grad_(False)

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Any:
        loaded = super().from_pretrained(name, *args, **kwargs)
        # Loading makes new parameters, which all require gradients.
        (loaded[0] if isinstance(loaded, tuple) else loaded).apply_freezing()
        return loaded

    def train(self, mode: bool = True) -> "HierSelectForSequenceClassification":
        super().train(mode)
        if self.reader:  # The selector stays in evaluation mode, as in prediction.
            for module in self.children():
                module.train(mode and module is self.reader)
        return self

    def autocast(self) -> AbstractContextManager[object]:
        """A context that, in half precision, casts our float32 sums for the layers reading them."""
        if self.dtype not in (torch.float16, torch.bfloat16):
            return nullcontext()
        return torch.autocast(self.device.type, self.dtype)

    def to_logits(self, outputs: Tensor) -> Tensor:
        """A head's outputs in the task's units."""
        config, outputs = self.config, outputs.float() * self.config.logit_gain
        return config.task_class.to_logits(outputs, config.target_mean, config.target_scale)

    def _select(self, votes: Tensor, scores: Tensor, documents: Ragged) -> Tensor:
        """The pooling's weights for given scores: [S], or [S, labels] with per-label selection."""
        if scores.dim() == 1:
            return self.pooling.select(votes, documents, scores).weights
        # Each label is a separate bag, whose instances are the votes for that label.
        labels = votes.shape[1]
        bags = documents.repeat(labels)
        weights = self.pooling.select(votes.T.reshape(-1, 1), bags, scores.T.flatten()).weights
        return weights.view(labels, -1).T

    def _mix(self, votes: Tensor, weights: Tensor, documents: Ragged) -> Tensor:
        weights = weights.view(votes.shape[0], -1)
        if self.config.head == "mixture":
            return documents.sum(votes.softmax(1) * weights).clamp(min=1e-12).log()
        return documents.sum(votes * weights)

    def label_scores(self, keys: Tensor, votes: Tensor) -> Tensor:
        """Each sentence's score for each label, for per-label selection."""
        if self.config.strict:
            return votes
        scores = self.pooling.scorer(keys).unsqueeze(1) + self.label_scorer(keys)
        return (scores + votes / self.config.logit_gain).float()

    def _votes(self, vectors: Tensor, documents: Ragged) -> tuple[Tensor, Tensor, Tensor]:
        """Votes, scores and weights. The document's context affects only the scores."""
        keys = vectors if self.context is None else self.context(vectors, documents)
        votes = self.to_logits(self.head(vectors))
        if not self.config.per_label:
            _, weights, scores = self.pooling(votes, documents, keys)
            return votes, scores, weights
        scores = self.label_scores(keys, votes)
        return votes, scores, self._select(votes, scores, documents)

    def _pool_votes(
        self, vectors: Tensor, documents: Ragged, top_k: TopK, selection: Tensor | None
    ) -> HierSelectOutput:
        """Selects sentences and averages their votes, by the same rules as `Engine.select`."""
        votes, scores, weights = self._votes(vectors, documents)
        strict_by_label = self.config.strict and self.config.per_label
        if top_k is not None and not (strict_by_label and is_all(top_k)):
            mask = top(_array(scores), _array(documents.lengths), top_k)
            weights = documents.share(torch.from_numpy(mask).to(votes.device))
        if selection is not None:
            weights = documents.share(selection)
        elif strict_by_label and not self.training:
            arrays = _array(votes), _array(weights > 0), _array(documents.lengths)
            mask = within_rationale(*arrays, self.config.thresholds)
            weights = documents.share(torch.from_numpy(mask).to(votes.device))
        return HierSelectOutput(None, self._mix(votes, weights, documents), weights, scores, votes)

    def _pool_states(self, vectors: Tensor, documents: Ragged) -> HierSelectOutput:
        """Pools the BiGRU's states, as HAN does. They depend on the whole document."""
        assert self.context is not None
        states = self.context(vectors, documents)
        votes = self.to_logits(self.head(states))
        pooled, weights, scores = self.pooling(states, documents)
        logits = self.to_logits(self.head(self.dropout(pooled)))
        return HierSelectOutput(None, logits, weights, scores, votes)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        top_k: TopK = None,
        selection: Tensor | None = None,
        sentence_lengths: Tensor | None = None,
        document_lengths: Tensor | None = None,
        marked: Tensor | None = None,
        inputs_embeds: None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
        query_ids: Tensor | None = None,
        query_lengths: Tensor | None = None,
    ) -> HierSelectOutput:
        """Classifies the tokenizer's padded rows, or flat `input_ids` with both kinds of lengths.

        In a faithful model `top_k` (a count, a share or "all") or `selection` (a mask over the
        batch's sentences) replaces the pooling's choice. `marked` supervises the scorer, as
        `evidence_loss` says. Flat inputs give their questions in the last two arguments. The four
        before those exist because wrappers such as peft's always pass them.
        """
        if inputs_embeds is not None or output_attentions or output_hidden_states:
            raise InputError("This model takes input_ids, and has no attentions or hidden states.")
        if not self.config.faithful and (top_k is not None or selection is not None):
            raise InputError("Only a faithful model takes top_k or selection.")
        if sentence_lengths is None or document_lengths is None:
            with_queries = bool(self.config.query_column)
            batch = Batch.of_padded(input_ids, attention_mask, token_type_ids, with_queries)
        else:
            lengths = (sentence_lengths, document_lengths)
            batch = Batch.of_flat(input_ids, *lengths, query_ids, query_lengths)
        if self.config.query_column and batch.queries is None:
            raise InputError("Each row needs a question. Give it to the tokenizer as text_pair.")

        with self.autocast():
            return self._forward(batch, labels, marked, top_k, selection)

    def _forward(
        self,
        batch: Batch,
        labels: Tensor | None,
        marked: Tensor | None,
        top_k: TopK,
        selection: Tensor | None,
    ) -> HierSelectOutput:
        if isinstance(self.reader, CrossEncoder) and self.training and labels is not None:
            return HierSelectOutput(loss=self._cross_encoder_loss(batch, labels, marked))
        output, word_weights = self._first_stage(batch, top_k, selection)
        logits, loss = output.logits, None
        if isinstance(self.reader, Cascade):
            chosen = output.sentence_weights > 0
            read = self.to_logits(self.reader(batch.ids, batch.sentences, batch.documents, chosen))
            logits = cascade_logits(logits, read)
            loss = None if labels is None else self.task_loss(read, labels)
        elif labels is not None:
            loss = self._loss(output, batch.documents, labels, marked)
        weights, scores = output.sentence_weights, output.sentence_scores
        return HierSelectOutput(loss, logits, weights, scores, output.votes, word_weights)

    def _first_stage(
        self, batch: Batch, top_k: TopK, selection: Tensor | None
    ) -> tuple[HierSelectOutput, Tensor | None]:
        """The output before any cascade's reader, and the word weights."""
        documents = batch.documents
        if self.encoder.is_linear:
            return ngram_forward(self, batch, top_k, selection), None
        if self.asking:
            vectors, word_weights = self.asking(self.encoder, batch)
        else:
            vectors, word_weights = self.encoder(batch.ids, batch.sentences)
        return self.pool(self.dropout(vectors), documents, top_k, selection), word_weights

    def pool(
        self,
        vectors: Tensor,
        documents: Ragged,
        top_k: TopK = None,
        selection: Tensor | None = None,
    ) -> HierSelectOutput:
        """Computes the output from a neural encoder's sentence vectors."""
        if not self.pools_votes:
            return self._pool_states(vectors, documents)
        return self._pool_votes(vectors, documents, top_k, selection)

    def task_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The mean loss of the logits, with any class weights."""
        weights = None
        if self.config.class_weights:
            weights = torch.tensor(self.config.class_weights).to(logits.device, non_blocking=True)
        loss = self.config.task_class.loss(logits, labels, weights).mean()
        return loss / self.config.target_scale**2

    def _cross_encoder_loss(self, batch: Batch, labels: Tensor, marked: Tensor | None) -> Tensor:
        """The loss of the reader alone, since the n-grams fit their training rows too closely.

        It reads every sentence, since a training row has only its shortlist.
        """
        documents = batch.documents
        outputs, scores = self.reader.read_all(batch)
        loss = self.task_loss(
            self._mix(self.to_logits(outputs), documents.softmax(scores), documents), labels
        )
        if marked is None:
            return loss
        return loss + self.config.rationale_loss * ranking_loss(
            scores, marked.unsqueeze(1), documents
        )

    def _loss(
        self, output: HierSelectOutput, documents: Ragged, labels: Tensor, marked: Tensor | None
    ) -> Tensor:
        loss, scores = self.task_loss(output.logits, labels), output.sentence_scores
        if self.training and self.config.soft_loss and self.config.faithful:
            soft = self._mix(output.votes, documents.softmax(scores), documents)
            loss = loss + self.config.soft_loss * self.task_loss(soft, labels)
        if self.training and self.config.rationale_loss and marked is not None:
            loss = loss + self.config.rationale_loss * evidence_loss(scores, marked, documents)
        return loss
