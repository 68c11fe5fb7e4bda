"""Linear votes over each sentence's n-grams."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...arrays.keys import KeyIndex
from ...arrays.ragged import starts_of
from ...arrays.sparse import SparseRows
from ...config.documents import DataSettings, ModelSettings
from ...ngrams import lookup
from ...nn import Ragged
from ..tokenizer import HierSelectTokenizer
from ..vocabulary import count_words
from .base import Blueprint, Encoder, register_encoder
from .loading import load_backbone, load_tokenizer
from .sentence_pooler import SentenceEmbedder, read_sentence_pooler

MAX_WORDS = 500_000
FEW_WORDS = 20_000  # tokens; in less text than this, a word seen once is too precious to drop


class Evidence(NamedTuple):
    """What the n-grams say, before any bias."""

    sentences: Tensor  # [S, labels]
    documents: Tensor | None  # [B, labels], if the scores may depend on the whole document


class LinearEncoder(Encoder):
    """What encoders share that hold a weight for each n-gram, and that a solver fits."""

    votes_itself = True
    weights: Tensor

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.width = config.num_labels
        self.subwords = None
        if config.has_pretrained_layers:
            self.subwords = lookup.Subwords(
                config.wrapping[0], config.wrapping[1], config.unknown_id
            )
        self.keys = nn.Buffer(torch.arange(config.num_ngrams))
        self.scales = nn.Buffer(torch.ones(config.num_ngrams))
        self.softening = nn.Buffer(torch.ones(()))

    @torch.no_grad()
    def take(self, fitted: Any) -> None:
        """Takes a fitted model's arrays, whose shapes this encoder was built for."""
        tensors = [*self.named_parameters(recurse=False), *self.named_buffers(recurse=False)]
        for name, tensor in tensors:
            tensor.copy_(torch.as_tensor(getattr(fitted, name)))

    def arrays(self) -> SimpleNamespace:
        """The tensors by name, for numpy. On a CPU they share their memory."""
        tensors = [*self.named_parameters(recurse=False), *self.named_buffers(recurse=False)]
        wide = {name: t.float() if t.is_floating_point() else t for name, t in tensors}
        return SimpleNamespace(**{name: t.numpy(force=True) for name, t in wide.items()})

    def word_ids(self, ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return lookup.word_ids(ids, lengths, self.subwords)

    def times_weights(self, rows: SparseRows) -> Tensor:
        device = self.weights.device
        columns = torch.from_numpy(rows.columns).to(device)
        starts = torch.from_numpy(starts_of(rows.lengths)[:-1]).to(device)
        values = torch.from_numpy(rows.values).to(self.weights)
        return functional.embedding_bag(
            columns, self.weights, starts, mode="sum", per_sample_weights=values
        )


@register_encoder("ngrams")
class NgramEncoder(LinearEncoder):
    """vote = bias + (the weights of the sentence's distinct 1-, 2- and 3-grams) / its length

    With `model.sentence_embeddings`, a linear function of a frozen encoder's vector is added. The
    n-grams are then of that encoder's tokens, since a model has one tokenizer.
    """

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.words = None
        if config.backbone:
            self.words = SentenceEmbedder(config.backbone, config.sentence_pooler)
        dense_width = self.words.width if self.words else 0
        self.weights = nn.Parameter(torch.zeros(config.num_ngrams, self.width))
        self.dense_weights = nn.Parameter(torch.zeros(dense_width, self.width))
        self.bias = nn.Parameter(torch.zeros(self.width))
        self.repeat_weight = nn.Buffer(torch.ones(()))
        self.dense_centre = nn.Buffer(torch.zeros(dense_width))
        self.verdict_bias = nn.Buffer(torch.zeros(self.width))

    @classmethod
    def blueprint(cls, model: ModelSettings, data: DataSettings, texts: Iterable[str]) -> Blueprint:
        if name := model.sentence_embeddings:
            backbone, weights = load_backbone(name)
            pooler, prefix = read_sentence_pooler(name)
            tokenizer = load_tokenizer(name, backbone, prefix=prefix, **data.splitting)
            config = {
                "backbone": backbone,
                "sentence_pooler": {"mode": (pooler or {}).get("mode", "mean"), "normalize": True},
                "wrapping": [len(part) for part in tokenizer.wrapping],
                "unknown_id": tokenizer.unk_token_id,
            }
            return Blueprint(tokenizer, config, lambda e: e.words.model.load_state_dict(weights))
        tokenizer = HierSelectTokenizer.from_words(
            cls.words_of(texts, data), True, **data.splitting
        )
        return Blueprint(tokenizer, {"vocab_size": len(tokenizer)})

    @staticmethod
    def words_of(texts: Iterable[str], data: DataSettings) -> list[str]:
        """The vocabulary for these training texts, commonest first."""
        counts = count_words(texts, data.backslash_escapes, every_script=True)
        fewest = 1 if counts.total() < FEW_WORDS else 2
        return [word for word, count in counts.most_common(MAX_WORDS) if count >= fewest]

    def apply_freezing(self, config: Any) -> None:
        if self.words:
            self.words.requires_grad_(False)

    def evidence(self, ids: Tensor, sentences: Ragged, documents: Ragged | None) -> Evidence:
        """With `documents`, the same weights are also applied to each document as a whole."""
        own, lengths = self.arrays(), sentences.lengths.cpu().numpy()
        words = self.word_ids(ids.cpu().numpy(), lengths)
        held = lookup.held_ngrams(words, lengths, KeyIndex(own.keys))
        of_sentences = self.times_weights(held.normalised(own.scales, own.softening))
        of_documents = None
        if documents is not None:
            whole = lookup.of_documents(held, documents.lengths.cpu().numpy(), own.repeat_weight)
            of_documents = self.times_weights(whole.normalised(own.scales, own.softening))
        if self.words:
            vectors = self.words.vectors(ids, sentences) - self.dense_centre
            of_sentences = of_sentences + vectors @ self.dense_weights
            if documents is not None and of_documents is not None:
                summed = functional.normalize(documents.sum(vectors), dim=1, eps=1e-6)
                of_documents = of_documents + summed @ self.dense_weights
        return Evidence(of_sentences.float(), of_documents)
