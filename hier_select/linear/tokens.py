"""Tokenises the training rows of an n-gram model, and encodes their sentences."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.corpus import Corpus
from ..data.marks import label_marks
from ..data.tasks import Task
from ..recipe import Recipe
from ..runtime.ngrams import Subwords, word_ids
from ..runtime.ragged import split
from .features import build_vocabulary, sentence_matrix
from .matrices import Matrices
from .preparation import Start
from .progress import embed_with_progress, encode_with_progress

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingTokens:
    """The tokens of all training rows, concatenated."""

    start: Start  # It has the tokenizer, and any sentence encoder.
    ids: np.ndarray
    sentence_lengths: np.ndarray
    lengths: np.ndarray  # Each document's sentence count.
    places: np.ndarray  # Where each sentence starts, in the concatenation of all texts.
    marks: np.ndarray | None  # [sentences, labels], as in data/marks.py, if any row has gold
    is_quiet: bool | None  # Whether progress bars are hidden.

    @property
    def subwords(self) -> Subwords | None:
        keys = self.start.pretrained
        if "wrapping" not in keys:
            return None
        return Subwords(keys["wrapping"][0], keys["wrapping"][1], keys["unknown_id"])

    @cached_property
    def words(self) -> np.ndarray:
        """The tokens, under the numbers that n-grams are made of."""
        return word_ids(self.ids, self.sentence_lengths, self.subwords)

    def vocabulary(self, labels: int) -> np.ndarray:
        """Return the sorted keys of the n-grams that a model with this many labels keeps."""
        return build_vocabulary(self.words, self.sentence_lengths, labels)

    def embeddings(self, numbers: np.ndarray | None = None) -> np.ndarray:
        """Encode these sentences, or all. Without a sentence encoder, the vectors are empty."""
        numbers = np.arange(len(self.sentence_lengths)) if numbers is None else numbers
        if self.start.embedder is None:
            return np.zeros((len(numbers), 0), np.float32)
        logger.info("Encoding %s sentences.", f"{len(numbers):,}")
        sentences = split(self.ids, self.sentence_lengths)
        wanted = [sentences[number] for number in numbers]
        return embed_with_progress(self.start.embedder.embed, wanted, self.is_quiet)

    def matrices(self, keys: np.ndarray, embeddings: np.ndarray) -> Matrices:
        ngrams = sentence_matrix(self.words, self.sentence_lengths, keys)
        return Matrices(ngrams, embeddings, self.lengths, self.marks)


def tokenise(
    recipe: Recipe, task: Task, rows: Corpus, start: Start, targets: np.ndarray
) -> TrainingTokens:
    """Tokenise the rows, and mark their gold sentences. Rows past the `targets` are unlabelled."""
    with_gold = recipe.uses_gold and any(row.gold for row in rows.take(range(len(targets))))
    values, has = task.values, targets
    if not task.has_classes:  # Evidence is then for a low value or for a high one.
        values, has = ["low", "high"], np.hstack([targets < 0, targets >= 0])
    has = np.pad(has, ((0, len(rows) - len(has)), (0, 0)))
    ids, lengths, places, marks, offset = [], [], [], [], 0
    for row, (example, document) in enumerate(encode_with_progress(rows, start.encoder, recipe)):
        ids.append(document.ids)
        lengths.append(np.array(document.lengths, np.int32))
        # The first sentence starts at 0, so that every place in a text belongs to a sentence.
        places.append(offset + np.array([0, *(first for first, _ in document.spans[1:])]))
        offset += len(document.text) + 1
        if with_gold:
            marks.append(label_marks(example, document, values, has[row]))
    return TrainingTokens(
        start,
        np.concatenate(ids),
        np.concatenate(lengths),
        np.array([len(sentences) for sentences in lengths]),
        np.concatenate(places),
        np.concatenate(marks) if with_gold else None,
        recipe.run.disable_tqdm,
    )
