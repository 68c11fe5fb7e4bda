"""The model's inputs and outputs, as ragged tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from transformers.utils import ModelOutput

from ..nn import Ragged
from ..runtime.engine import Tokens, flat
from ..runtime.ragged import split
from ..utils.errors import InputError
from .tokenizer import QUERY_TYPE

# `ModelOutput` needs a default of None for each field. Only a reader's training step omits these.
_ABSENT = cast(Tensor, None)


@dataclass
class HierSelectOutput(ModelOutput):
    """S is the batch's number of sentences, and N its number of tokens. Nothing is padded."""

    loss: Tensor | None = None
    logits: Tensor = _ABSENT  # [B, labels]
    sentence_weights: Tensor = _ABSENT  # [S], or [S, labels] with per-label selection
    sentence_scores: Tensor = _ABSENT  # The same shape as the weights.
    votes: Tensor = _ABSENT  # [S, labels]
    word_weights: Tensor | None = None  # [N]; an n-gram model has none


class _Row(NamedTuple):
    ids: np.ndarray
    lengths: list[int]
    query: np.ndarray | None


class Batch(NamedTuple):
    """Concatenated tokens, and the sentences and documents that they belong to."""

    ids: Tensor  # [N]: every document's tokens, end to end
    sentences: Ragged  # Groups the tokens into sentences.
    documents: Ragged  # Groups the sentences into documents.
    query_ids: Tensor | None = None  # All rows' questions, concatenated.
    queries: Ragged | None = None

    @classmethod
    def of_flat(
        cls,
        ids: Tensor,
        sentence_lengths: Tensor,
        document_lengths: Tensor,
        query_ids: Tensor | None,
        query_lengths: Tensor | None,
    ) -> "Batch":
        sentences = Ragged(sentence_lengths, len(ids))
        documents = Ragged(document_lengths, len(sentence_lengths))
        if query_ids is None or query_lengths is None:
            return cls(ids, sentences, documents)
        return cls(ids, sentences, documents, query_ids, Ragged(query_lengths, len(query_ids)))

    @classmethod
    def of_padded(
        cls, ids: Tensor, mask: Tensor | None, numbers: Tensor | None, with_queries: bool
    ) -> "Batch":
        """Converts the tokenizer's padded rows. `numbers` gives each token's sentence."""
        if numbers is None:
            raise InputError(
                "token_type_ids are missing: they say which sentence each token is in."
            )
        real = torch.ones_like(ids, dtype=torch.bool) if mask is None else mask.bool()
        query_ids = query_lengths = None
        if with_queries:
            asks = real & (numbers == QUERY_TYPE)
            real = real & ~asks
            if asks.any(1).all():
                query_ids, query_lengths = ids[asks], asks.sum(1)
        stride = ids.shape[1] + numbers.max()
        rows = torch.arange(len(ids), device=ids.device).unsqueeze(1)
        keys, tokens = (rows * stride + numbers)[real].unique_consecutive(return_counts=True)
        sentences = torch.bincount(keys // stride, minlength=len(ids))
        if not sentences.all():
            raise InputError("A row's attention_mask is all zeros. Each row needs a token.")
        return cls.of_flat(ids[real], tokens, sentences, query_ids, query_lengths)

    def rows(self) -> list[Tokens]:
        """Each document's tokens as arrays, for the runtime."""
        lengths = split(self.sentences.lengths.cpu().numpy(), self.documents.lengths.cpu().numpy())
        ids = split(self.ids.cpu().numpy(), np.array([own.sum() for own in lengths]))
        queries: Sequence[np.ndarray | None] = [None] * len(ids)
        if self.query_ids is not None and self.queries is not None:
            queries = split(self.query_ids.cpu().numpy(), self.queries.lengths.cpu().numpy())
        return [
            _Row(*row) for row in zip(ids, map(np.ndarray.tolist, lengths), queries, strict=True)
        ]


def flat_inputs(rows: Sequence[Tokens]) -> dict[str, Tensor]:
    """The model's inputs for these rows, concatenated and without padding."""
    ids, sentence_lengths, document_lengths = (torch.from_numpy(a).long() for a in flat(rows))
    inputs = {
        "input_ids": ids,
        "sentence_lengths": sentence_lengths,
        "document_lengths": document_lengths,
    }
    if queries := [row.query for row in rows if row.query is not None]:
        inputs["query_ids"] = torch.from_numpy(np.concatenate(queries, dtype=np.int64))
        inputs["query_lengths"] = torch.tensor([len(query) for query in queries])
    return inputs
