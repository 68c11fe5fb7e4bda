"""The n-gram model's weights as torch tensors. The runtime computes its forward pass."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...linear.model import subwords_of
from ...runtime.ngram_engine import NgramWeights, Sentences
from ...runtime.ngrams import word_count
from ...runtime.question_engine import SCORE_FEATURES, PairFeatures, QuestionWeights
from ...runtime.question_pairs import OVERLAP_FEATURES
from ...runtime.ragged import SparseRows, starts_of
from .base import Encoder, register_encoder

if TYPE_CHECKING:
    from ..configuration import HierSelectConfig
from .sentence_pooler import SentenceEmbedder


class LinearEncoder(Encoder):
    """Base class of the linear n-gram encoders. `runtime.LinearArrays` describes the tensors."""

    is_linear = True
    runtime_class: type[NgramWeights | QuestionWeights]
    weights: Tensor

    def __init__(self, config: HierSelectConfig) -> None:
        super().__init__(config)
        self.width = config.num_labels
        self.keys = nn.Buffer(torch.arange(config.num_ngrams))
        self.scales = nn.Buffer(torch.ones(config.num_ngrams))
        self.softening = nn.Buffer(torch.ones(()))  # This is `norm_epsilon`.

    def arrays(self) -> dict[str, np.ndarray]:
        """The tensors by name. In float32 on a CPU, the arrays share the tensors' memory."""
        tensors = [*self.named_parameters(recurse=False), *self.named_buffers(recurse=False)]
        return {
            name: (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)
            for name, tensor in tensors
        }

    def rescale(self, gain: float, offset: float = 0.0) -> None:
        """Makes each vote gain * vote + offset. The same sentences are selected."""
        arrays = self.runtime_class.from_arrays(self.arrays()).rescaled(gain, offset).arrays()
        self.load_state_dict({name: torch.tensor(a) for name, a in arrays.items()}, strict=False)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.weights.device)

    def times_weights(self, rows: SparseRows) -> Tensor:
        """Multiplies sparse rows by the weights, with gradients."""
        columns, starts = self.tensor(rows.columns), self.tensor(starts_of(rows.lengths)[:-1])
        values, weights = self.tensor(rows.values).float(), self.weights.float()
        return functional.embedding_bag(
            columns, weights, starts, mode="sum", per_sample_weights=values
        )


@register_encoder("ngrams")
class NgramEncoder(LinearEncoder):
    """The n-gram weights. With `model.sentence_embeddings`, `words` is the frozen encoder."""

    runtime_class = NgramWeights

    def __init__(self, config: HierSelectConfig) -> None:
        super().__init__(config)
        self.words = None
        if config.backbone and config.sentence_pooler:
            self.words = SentenceEmbedder(config.backbone, config.sentence_pooler)
        dense_width = self.words.width if self.words else 0
        self.weights = nn.Parameter(torch.zeros(config.num_ngrams, self.width))
        self.dense_weights = nn.Parameter(torch.zeros(dense_width, self.width))
        self.bias = nn.Parameter(torch.zeros(self.width))
        self.repeat_weight = nn.Buffer(torch.ones(()))
        self.dense_centre = nn.Buffer(torch.zeros(dense_width))
        self.verdict_bias = nn.Buffer(torch.zeros(self.width))  # This is `document_bias`.

    def apply_freezing(self, config: HierSelectConfig) -> None:
        if self.words:
            self.words.requires_grad_(False)

    def votes(self, sentences: Sentences) -> Tensor:
        """Computes the sentences' votes as the runtime does, but with gradients."""
        ngrams = sentences.ngrams.normalised(self.arrays()["scales"], self.softening.item())
        centred = self.tensor(sentences.embeddings) - self.dense_centre
        return self.times_weights(ngrams) + centred @ self.dense_weights.float() + self.bias


class QuestionEncoder(LinearEncoder):
    """The n-gram weights of a model whose rows have a question."""

    runtime_class = QuestionWeights

    def __init__(self, config: HierSelectConfig) -> None:
        super().__init__(config)
        slots, outputs = config.num_question_slots, 1 + self.width
        words = word_count(config.vocab_size, subwords_of(config))
        self.weights = nn.Parameter(torch.zeros(config.num_ngrams * slots, outputs))
        self.overlap_weights = nn.Parameter(torch.zeros(slots, OVERLAP_FEATURES, outputs))
        self.score_weights = nn.Parameter(torch.zeros(slots, SCORE_FEATURES, self.width))
        self.bias = nn.Parameter(torch.zeros(slots, outputs))
        self.word_weights = nn.Buffer(torch.ones(words + 1))
        self.question_keys = nn.Buffer(torch.arange(slots))

    def votes_and_scores(self, pairs: PairFeatures) -> tuple[Tensor, Tensor]:
        """Computes the pairs' votes and scores by the runtime's formula, but with gradients."""
        formula: Any = QuestionWeights.votes_and_scores
        overlap, slots = self.tensor(pairs.overlap), self.tensor(pairs.slots)
        return formula(self, self.times_weights(pairs.ngrams), overlap, slots)
