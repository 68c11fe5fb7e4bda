"""Linear scores and votes over each sentence's n-grams and its overlap with a question."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from ...arrays.ragged import split
from ...config.documents import DataSettings, ModelSettings
from ...ngrams.questions.model import SCORE_FEATURES, pair_features, votes_and_scores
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
        self.vocabulary_size = config.vocab_size + (2 if self.subwords else 0)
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

    def votes_and_scores(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """[S, labels] and [S]"""
        assert batch.query_ids is not None
        assert batch.queries is not None
        runs = [
            (batch.ids, batch.document_tokens),
            (batch.sentences.lengths, batch.documents.lengths),
            (batch.query_ids, batch.queries.lengths),
        ]
        columns = [split(values.cpu().numpy(), lengths.cpu().numpy()) for values, lengths in runs]
        pairs = Pairs.of(zip(*columns, strict=True), self.subwords)
        ngrams, overlap, slots = pair_features(pairs, self.arrays())
        votes, scores = votes_and_scores(
            self.times_weights(ngrams),
            torch.from_numpy(overlap).to(self.weights),
            torch.from_numpy(slots).to(self.weights.device),
            self,
        )
        return votes.float(), scores.float()
