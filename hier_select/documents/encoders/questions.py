"""Linear scores and votes over each sentence's n-grams and its overlap with a question."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...config.documents import DataSettings, ModelSettings
from ...ngrams.features import starts_of
from ...ngrams.questions.model import SCORE_FEATURES, score_features, slots_of, slotted_ngrams
from ...ngrams.questions.pairs import OVERLAP_FEATURES, Pairs
from ..batch import Batch
from ..tokenizer import HierSelectTokenizer
from .base import Blueprint
from .loading import load_backbone, load_tokenizer
from .ngrams import LinearEncoder, NgramEncoder

_SPARE_IDS = 1_000_000  # for unknown words, so that a new name still matches the question's


class QuestionEncoder(LinearEncoder):
    """`model.encoder: ngrams` for rows with a question.

    score = a linear function of the sentence's n-grams and of its overlap with the question
    vote = another such function, plus one of the score

    Each question of a fixed list has weights of its own. Other questions share one set.
    """

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        slots, outputs = config.num_question_slots, 1 + self.width
        self.vocabulary_size = config.vocab_size + 2 * self.has_subwords
        self.weights = nn.Parameter(torch.zeros(config.num_ngrams * slots, outputs))
        self.overlap_weights = nn.Parameter(torch.zeros(slots, OVERLAP_FEATURES, outputs))
        self.score_weights = nn.Parameter(torch.zeros(slots, SCORE_FEATURES, self.width))
        self.bias = nn.Parameter(torch.zeros(slots, outputs))
        self.word_weights = nn.Buffer(torch.ones(self.vocabulary_size + 1))
        self.question_keys = nn.Buffer(torch.arange(slots))

    @classmethod
    def blueprint(cls, model: ModelSettings, data: DataSettings, texts: Iterable[str]) -> Blueprint:
        if not model.reader:
            words = NgramEncoder.words_of(texts, data)
            options = {**data.splitting, "spare_ids": _SPARE_IDS}
            tokenizer = HierSelectTokenizer.from_words(words, True, **options)
            return Blueprint(tokenizer, {"vocab_size": len(tokenizer)})
        reader, _ = load_backbone(model.reader)
        # The question and the sentence share the reader's window.
        tokenizer = load_tokenizer(model.reader, reader, parts=2, **data.splitting)
        config = {
            "reader": reader,
            "shortlist": model.shortlist,
            "vocab_size": len(tokenizer),
            "wrapping": [len(part) for part in tokenizer.wrapping],
            "unknown_id": tokenizer.unk_token_id,
        }
        return Blueprint(tokenizer, config)

    def _question_words(self, ids: np.ndarray) -> np.ndarray:
        return self.word_ids(ids, np.array([len(ids)]))

    def pairs(self, rows: Iterable[tuple[np.ndarray, Any, Any]]) -> Pairs:
        """Each row is its document's tokens, its sentences' lengths, and its question's tokens."""
        return Pairs.of(
            (self.word_ids(ids, np.asarray(lengths)), lengths, self._question_words(question))
            for ids, lengths, question in rows
        )

    @staticmethod
    def _rows(batch: Batch) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        assert batch.query_ids is not None
        assert batch.queries is not None

        def split(values: Tensor, lengths: Tensor) -> list[np.ndarray]:
            return np.split(values.cpu().numpy(), starts_of(lengths.cpu().numpy())[1:-1])

        return zip(
            split(batch.ids, batch.document_tokens),
            split(batch.sentences.lengths, batch.documents.lengths),
            split(batch.query_ids, batch.queries.lengths),
            strict=True,
        )

    def vote_columns(self, labels: np.ndarray, questions: list[Any]) -> np.ndarray:
        words = [self._question_words(question) for question in questions]
        return slots_of(words, self.question_keys.cpu().numpy()) * (1 + self.width) + 1 + labels

    def votes_and_scores(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """[S, labels] and [S]"""
        pairs = self.pairs(self._rows(batch))
        tensors = (self.keys, self.scales.float(), self.word_weights.float(), self.question_keys)
        keys, scales, word_weights, question_keys = (tensor.cpu().numpy() for tensor in tensors)
        slots = slots_of(pairs.questions, question_keys)[pairs.asked][pairs.rows]
        softening = float(self.softening)
        ngrams = slotted_ngrams(pairs, slots, keys, scales, softening, len(question_keys))
        overlap = torch.from_numpy(pairs.overlap(word_weights)).to(self.weights)
        own = torch.from_numpy(slots).to(self.weights.device)

        outputs = self.times_weights(ngrams) + self.bias[own]
        outputs = outputs + (overlap.unsqueeze(2) * self.overlap_weights[own]).sum(1)
        scores, votes = outputs[:, 0].float(), outputs[:, 1:].float()
        seen = torch.stack(score_features(scores), dim=1)
        return votes + (seen.unsqueeze(2) * self.score_weights[own]).sum(1), scores
