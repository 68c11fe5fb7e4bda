"""How a model reads a question: with a neural encoder, or n-grams and perhaps a cross-encoder."""

from typing import Any

import torch
from torch import Tensor, nn

from ..nn import Ragged
from ..nn.chunks import distinct, in_chunks
from .batch import Batch, HierSelectOutput
from .encoders.backbone import Backbone
from .engines.linear import READER_SHARE
from .losses import ranking_loss
from .selection import top


class Asking(nn.Module):
    """vector = sentence + tanh(W [sentence, question, sentence * question, matches])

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

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.backbone = Backbone(config.reader)
        self.scorer = nn.Linear(self.backbone.width, 1)
        self.head = nn.Linear(self.backbone.width, config.num_labels)
        self.before = config.wrapping[0]

    def pairs(self, batch: Batch, wanted: Tensor) -> list[Tensor]:
        """For each wanted sentence [tokens, 2]: ids, and whether each is the sentence's."""
        assert batch.query_ids is not None
        assert batch.queries is not None
        questions = batch.query_ids.split(batch.queries.lengths.tolist())
        sentences = batch.ids.split(batch.sentences.lengths.tolist())
        rows, pairs = batch.documents.index.tolist(), []
        for number in wanted.tolist():
            question = questions[rows[number]]
            ids = torch.cat([question, sentences[number][self.before :]])
            is_sentence = torch.arange(len(ids), device=ids.device) >= len(question)
            pairs.append(torch.stack([ids, is_sentence.long()], dim=1))
        return pairs

    def read(self, tokens: Tensor, pairs: Ragged) -> tuple[Tensor, Tensor]:
        states = self.backbone(tokens[:, 0], pairs, types=tokens[:, 1])
        # A reranker sums up in its first token. Other encoders spread what they read.
        vectors = (states[pairs.starts] + pairs.mean(states)) / 2
        return self.head(vectors), self.scorer(vectors)[:, 0].float()

    def forward(self, pairs: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The head's outputs and the scores."""
        lengths = Ragged(pairs[0].new_tensor([len(pair) for pair in pairs]))
        most = self.backbone.chunk_tokens(pairs[0])
        outputs, scores = in_chunks(self.read, torch.cat(pairs), lengths, most)
        return outputs, scores


def _with_reading(
    votes: Tensor, scores: Tensor, read: tuple[Tensor, Tensor], wanted: Tensor, documents: Ragged
) -> tuple[Tensor, Tensor]:
    """Mixes the reader's votes and scores into the shortlist's.

    The n-grams' votes are at their share already. The other sentences rank below the shortlist.
    """
    read_votes, read_scores = read
    mixed = torch.lerp(scores[wanted], read_scores, READER_SHARE)
    lowest = -documents.max(torch.full_like(scores, -torch.inf).index_copy(0, wanted, -mixed))
    below = scores + documents.spread(lowest - documents.max(scores) - 1)
    return votes.index_add(0, wanted, READER_SHARE * read_votes), below.index_copy(0, wanted, mixed)


def _reader_loss(model: Any, batch: Batch, labels: Tensor, marked: Tensor | None) -> Tensor:
    """The reader learns alone, since the n-grams know their training rows too well.

    The training rows hold only their shortlists, so it reads every sentence.
    """
    documents = batch.documents
    outputs, scores = model.reader(model.reader.pairs(batch, torch.arange(len(documents.index))))
    votes = model.to_logits(outputs) * documents.softmax(scores).unsqueeze(1)
    loss = model.task_loss(documents.sum(votes), labels)
    if marked is None:
        return loss
    ranking = ranking_loss(scores, marked.unsqueeze(1), documents)
    return loss + model.config.rationale_loss * ranking


def answer_linearly(
    model: Any,
    batch: Batch,
    labels: Tensor | None,
    marked: Tensor | None,
    top_k: float | str | None,
    selection: Tensor | None,
) -> HierSelectOutput:
    """The forward pass of an n-gram model for questions.

    A selected sentence weighs by the softmax of its score among the selected ones, so that one
    clear clause is not outvoted by two that barely match.
    """
    if model.reader and model.training and labels is not None:
        return HierSelectOutput(loss=_reader_loss(model, batch, labels, marked))
    documents = batch.documents
    votes, scores = model.encoder.votes_and_scores(batch)

    def choose() -> Tensor:
        if selection is not None:
            return selection.bool()
        if top_k is not None:
            return top(scores, documents, top_k)
        return model.pooling.select(votes, documents, scores).weights > 0

    if model.reader:
        wanted = (top(scores, documents, model.config.shortlist) | choose()).nonzero()[:, 0]
        outputs, read_scores = model.reader(model.reader.pairs(batch, wanted))
        read = (model.to_logits(outputs), read_scores)
        votes, scores = _with_reading(votes, scores, read, wanted, documents)
    weights = documents.softmax(scores.masked_fill(~choose(), torch.finfo(scores.dtype).min))
    logits = documents.sum(votes * weights.unsqueeze(1))
    loss = None if labels is None else model.task_loss(logits, labels)
    return HierSelectOutput(loss, logits, weights, scores, votes)
