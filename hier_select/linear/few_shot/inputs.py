"""Turns the training rows and the labels' descriptions into matrices."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...data.corpus import Corpus
from ...data.marks import UNKNOWN, label_marks
from ...data.tasks import Task
from ...recipe import Recipe
from ...runtime.engine import flat
from ...runtime.ngrams import NO_KEY, PADDING_KEY, Subwords, is_word, ngram_keys, word_ids
from ...runtime.ragged import split
from ...runtime.text.encoder import Encoded
from ..features import build_vocabulary, sentence_matrix
from ..label_names import words_like
from ..matrices import Matrices
from ..preparation import Start
from ..progress import embed_with_progress, encode_with_progress
from .features import FeatureSpace

logger = logging.getLogger(__name__)

# The weight of "governed" for the name "Governing law", where "law" has 1. On held-out training
# rows, it did better than 0 and than 1.
STEM_WEIGHT = 0.5


@dataclass(frozen=True)
class Tokenised:
    """The training rows under one tokenizer. The labelled rows come first."""

    start: Start
    subwords: Subwords | None
    ids: np.ndarray
    sentence_lengths: np.ndarray
    lengths: np.ndarray  # Each document's sentence count.
    places: np.ndarray  # Where each sentence starts, in the concatenation of all texts.
    marks: np.ndarray | None  # [sentences, labels], as in data/marks.py
    is_quiet: bool | None  # Whether progress bars are hidden.

    def word_keys(self, labels: int) -> np.ndarray:
        words = word_ids(self.ids, self.sentence_lengths, self.subwords)
        keys = build_vocabulary(words, self.sentence_lengths, labels)
        return keys[is_word(keys)]

    def matrices(self, keys: np.ndarray, embeddings: np.ndarray) -> Matrices:
        words = word_ids(self.ids, self.sentence_lengths, self.subwords)
        ngrams = sentence_matrix(words, self.sentence_lengths, keys)
        return Matrices(ngrams, embeddings, self.lengths, self.marks)

    def embeddings(self) -> np.ndarray:
        if self.start.embedder is None:
            return np.zeros((len(self.sentence_lengths), 0), np.float32)
        logger.info("Encoding %s sentences.", f"{len(self.sentence_lengths):,}")
        sentences = split(self.ids, self.sentence_lengths)
        return embed_with_progress(self.start.embedder.embed, sentences, self.is_quiet)


def tokenise(
    recipe: Recipe,
    task: Task,
    rows: Corpus,
    targets: np.ndarray,
    start: Start,
    known: np.ndarray | None = None,
) -> Tokenised:
    """Tokenise the rows. `targets` and the mask `known` are [labelled rows, labels]."""
    with_gold = recipe.uses_gold and any(row.gold for row in rows if row.label is not None)
    ids, lengths, places, marks, offset = [], [], [], [], 0
    for row, (example, document) in enumerate(encode_with_progress(rows, start.encoder, recipe)):
        ids.append(document.ids)
        lengths.append(np.array(document.lengths, np.int32))
        # The first sentence starts at 0, so that every place in a text belongs to a sentence.
        places.append(offset + np.array([0, *(first for first, _ in document.spans[1:])]))
        offset += len(document.text) + 1
        if with_gold:
            has = targets[row] if row < len(targets) else np.zeros(len(task.values), bool)
            marks.append(label_marks(example, document, task.values, has))
            if known is not None and row < len(known):
                marks[-1][:, ~known[row]] = UNKNOWN
    wrapping = start.pretrained.get("wrapping")
    return Tokenised(
        start,
        Subwords(wrapping[0], wrapping[1], start.pretrained["unknown_id"]) if wrapping else None,
        np.concatenate(ids),
        np.concatenate(lengths),
        np.array([len(sentences) for sentences in lengths]),
        np.concatenate(places),
        np.concatenate(marks) if with_gold else None,
        recipe.run.disable_tqdm,
    )


def _encoded(descriptions: Sequence[str], start: Start) -> list[Encoded]:
    return start.encoder.encode([[text] for text in descriptions])


def description_keys(descriptions: Sequence[str], tokens: Tokenised) -> np.ndarray:
    """The descriptions' words. The model must have them even if no training row does."""
    ids, sentence_lengths, _ = flat(_encoded(descriptions, tokens.start))
    keys = ngram_keys(word_ids(ids, sentence_lengths, tokens.subwords), sentence_lengths)[0]
    return np.union1d(keys[keys != NO_KEY], [PADDING_KEY])


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-6)


def description_vectors(
    descriptions: Sequence[str], tokens: Tokenised, space: FeatureSpace, words_norm: float
) -> np.ndarray:
    """[features, labels]: a unit embedding and words of `words_norm`, or zeros for no text."""
    start, keys = tokens.start, space.base.keys
    assert start.embedder is not None
    ids, sentence_lengths, lengths = flat(_encoded(descriptions, start))
    found = sentence_matrix(
        word_ids(ids, sentence_lengths, tokens.subwords), sentence_lengths, keys
    )
    (embeddings,) = start.embedder.embed(split(ids, sentence_lengths))
    names = Matrices(found, embeddings, lengths)
    is_usable = np.array([bool(text) for text in descriptions])

    # Short names resemble each other more than they resemble documents, so they are centred on
    # their own mean. A single name has only the documents' mean to be centred on.
    dense = _unit(np.add.reduceat(embeddings, lengths.cumsum() - lengths))
    dense -= dense[is_usable].mean(axis=0) if is_usable.sum() > 1 else space.base.dense_centre

    similar = words_like(descriptions, start.encoder.vocabulary, tokens.subwords)
    stems = np.array([np.isin(keys, own) for own in similar])
    words = np.maximum(names.documents.toarray() > 0, STEM_WEIGHT * stems) * space.idf
    vectors = np.hstack([_unit(dense), words_norm * _unit(words[:, space.idf > 0])])
    return np.ascontiguousarray((vectors * is_usable[:, None]).T, np.float32)
