"""The two ways in which text is read: each sentence apart, or the selected ones together."""

from bisect import bisect_right
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from ..nn import Ragged, build_pooling
from ..nn.cnn import RaggedCNN
from ..nn.dropout import Dropout
from ..nn.gru import BiGRU
from .backbone import Backbone, window_of
from .configuration import HierSelectConfig

CHUNK_TOKENS = 65_536


class SentenceEncoder(nn.Module):
    """Token ids [N] -> sentence vectors [S, width] and word weights [N].

    A sentence's vector depends on its own tokens alone, which is what the guarantee rests on.
    """

    def __init__(self, config: HierSelectConfig) -> None:
        super().__init__()
        self.embedding: nn.Embedding | None = None
        self.words: nn.Module
        if config.backbone:
            self.words = Backbone(config.backbone, config.freeze_encoder)
            self.width = self.words.width
        else:
            self.embedding = nn.Embedding(config.vocab_size, config.embedding_size)
            if config.encoder == "cnn":
                self.words = RaggedCNN(config.embedding_size, 2 * config.hidden_size)
                self.width = 6 * config.hidden_size
            else:
                self.words = BiGRU(config.embedding_size, config.hidden_size, config.triton)
                self.width = 2 * config.hidden_size
        self.word_dropout, self.unknown_id = config.word_dropout, config.unknown_id
        self.dropout = Dropout(config.dropout)
        self.pooling = build_pooling(config.word_pooling, self.width)

    def _states(self, ids: Tensor, sentences: Ragged) -> Any:
        if self.embedding is None:
            return self.words(ids, sentences)
        if self.training and self.word_dropout:
            dropped = torch.rand(ids.shape, device=ids.device) < self.word_dropout
            ids = ids.masked_fill(dropped, self.unknown_id)
        if isinstance(self.words, BiGRU) and ids.is_cpu:
            # A batch has five tokens to each distinct word, which then share a dropout mask.
            # On a GPU, finding them would make the host wait.
            seen = torch.bincount(ids) > 0  # Several times as fast as `unique`, which sorts.
            distinct, index = seen.nonzero()[:, 0], seen.cumsum(0).index_select(0, ids) - 1
            return self.words(self.dropout(self.embedding(distinct)), sentences, index)
        return self.words(self.dropout(self.embedding(ids)), sentences)

    def _encode(self, ids: Tensor, sentences: Ragged) -> tuple[Tensor, Tensor]:
        vectors, weights, _ = self.pooling(self._states(ids, sentences), sentences)
        return vectors, weights

    def forward(self, ids: Tensor, sentences: Ragged) -> tuple[Tensor, Tensor]:
        if self.training or len(ids) <= CHUNK_TOKENS:
            return self._encode(ids, sentences)
        # Only one chunk's token states exist at a time, however long the document.
        ends = [0, *accumulate(sentences.lengths.tolist())]
        parts, first = [], 0
        while first < len(sentences):
            last = max(first + 1, bisect_right(ends, ends[first] + CHUNK_TOKENS) - 1)
            chunk = Ragged(sentences.lengths[first:last])
            parts.append(self._encode(ids[ends[first] : ends[last]], chunk))
            first = last
        vectors, weights = zip(*parts, strict=True)
        return torch.cat(vectors), torch.cat(weights)


class Reader(nn.Module):
    """The cascade's second stage: a transformer over a document's selected sentences, joined."""

    def __init__(self, config: HierSelectConfig) -> None:
        super().__init__()
        assert config.reader is not None
        self.backbone = Backbone(config.reader)
        self.head = nn.Linear(self.backbone.width, config.num_labels)
        self.before, self.after = config.wrapping
        self.room = window_of(config.reader) - self.before - self.after

    def forward(self, ids: Tensor, sentences: Ragged, documents: Ragged, chosen: Tensor) -> Tensor:
        """Logits [B, labels]. A selection longer than the window is read in several."""
        tail = sentences.spread(sentences.lengths) - sentences.position
        content = (sentences.position >= self.before) & (tail > self.after)
        kept = content & sentences.spread(chosen)
        counts = documents.sum(sentences.sum(kept)).long().tolist()
        opening, closing = ids[sentences.position < self.before], ids[tail <= self.after]
        windows = [
            [
                torch.cat([opening[: self.before], part, closing[: self.after]])
                for part in text.split(self.room)
            ]
            for text in ids[kept].split(counts)
        ]
        flat = [window for document in windows for window in document]
        states = self.backbone(torch.cat(flat), Ragged(ids.new_tensor(list(map(len, flat)))))
        tokens = Ragged(ids.new_tensor([sum(map(len, document)) for document in windows]))
        return self.head.forward(tokens.mean(states))
