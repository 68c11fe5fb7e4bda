"""The neural layers for questions: one for a neural encoder, and a reader for n-gram models."""

import numpy as np
import torch
from torch import Tensor, nn

from ..linear.model import PAIR_POOLER
from ..nn import Ragged
from ..nn.chunks import distinct, in_chunks
from ..runtime.question_engine import reader_inputs
from .batch import Batch
from .configuration import HierSelectConfig
from .encoders.backbone import Backbone
from .encoders.sentence_pooler import encode_and_pool


class QuestionFusion(nn.Module):
    """A layer that mixes the question into each sentence's vector.

    vector = sentence + tanh(W [sentence, question, sentence * question, matches])

    The encoder reads the question as it reads a sentence, and each distinct sentence once.
    `matches` says how many of the sentence's tokens the question has, and how much they weigh.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.joining = nn.Linear(3 * width + 2, width)

    @staticmethod
    def _matches(batch: Batch, word_weights: Tensor) -> Tensor:
        assert batch.query_ids is not None
        assert batch.queries is not None
        rows, count = batch.documents.index[batch.sentences.index], len(batch.documents)
        matched = torch.isin(
            batch.ids * count + rows, batch.query_ids * count + batch.queries.index
        )
        return batch.sentences.sum(torch.stack([matched.float(), matched * word_weights], dim=1))

    def forward(self, encoder: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
        """Sentence vectors [S, width] and word weights [N]."""
        ids, sentences, places = distinct(batch.ids, batch.sentences)
        vectors, word_weights = encoder(ids, sentences)
        tokens = batch.sentences.spread(sentences.starts[places]) + batch.sentences.position
        vectors, word_weights = vectors[places], word_weights[tokens]
        questions = batch.documents.spread(encoder(batch.query_ids, batch.queries)[0])
        return self.join(vectors, questions, self._matches(batch, word_weights)), word_weights

    def join(self, vectors: Tensor, questions: Tensor, matches: Tensor) -> Tensor:
        parts = [vectors, questions, vectors * questions, matches.log1p()]
        return vectors + self.joining(torch.cat(parts, dim=1)).tanh()


class CrossEncoder(nn.Module):
    """A transformer that reads the question with one sentence, and gives a score and a vote."""

    def __init__(self, config: HierSelectConfig) -> None:
        super().__init__()
        assert config.reader is not None
        self.backbone = Backbone(config.reader)
        self.scorer = nn.Linear(self.backbone.width, 1)
        self.head = nn.Linear(self.backbone.width, config.num_labels)
        self.before = config.wrapping[0]

    def read_all(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Reads every sentence of the batch with its question."""
        return self(reader_inputs(batch.rows(), np.arange(len(batch.sentences)), self.before))

    def read(self, tokens: Tensor, pairs: Ragged) -> tuple[Tensor, Tensor]:
        vectors = encode_and_pool(self.backbone, tokens, pairs, PAIR_POOLER)
        return self.head(vectors), self.scorer(vectors)[:, 0].float()

    def forward(self, pairs: list[np.ndarray]) -> tuple[Tensor, Tensor]:
        """The head's outputs and the scores, for what `reader_inputs` returns."""
        tokens = torch.from_numpy(np.concatenate(pairs)).long().to(self.head.weight.device)
        lengths = Ragged(tokens.new_tensor([len(pair) for pair in pairs]))
        outputs, scores = in_chunks(self.read, tokens, lengths, self.backbone.chunk_tokens(tokens))
        return outputs, scores
