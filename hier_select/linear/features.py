"""Builds the n-gram vocabulary, and the sparse matrices that the solver reads."""

import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from ..runtime.ngrams import (
    ID_BITS,
    MAX_ORDER,
    NO_KEY,
    PADDING_KEY,
    KeyIndex,
    Subwords,
    chunks,
    is_word,
    ngram_keys,
    sentence_features,
    word_ids,
)
from ..runtime.ragged import starts_of
from ..runtime.selection import best_rows, count_of
from ..utils.processes import forked_map, training_workers

# These limits bound the model's size, and the memory that counting takes.
MAX_NGRAMS = 1_000_000
MAX_WEIGHTS = 20_000_000
_MAX_COUNTED_TOKENS = 20_000_000
_RARE_PHRASE = 3  # occurrences


def _only_spell_out(keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which of the sorted `keys` are rare phrases with a word that occurs nowhere else.

    Such a phrase tells a model nothing that the word does not, but chains of them would let a
    reader of the model rebuild the sentence.
    """
    words = is_word(keys)
    word_counts = np.zeros(1 << ID_BITS, np.int32)
    word_counts[keys[words]] = counts[words]
    ids = [keys >> (ID_BITS * place) & (1 << ID_BITS) - 1 for place in range(MAX_ORDER)]
    return ~words & (counts <= _RARE_PHRASE) & (word_counts[np.stack(ids)] == counts).any(axis=0)


def build_vocabulary(ids: np.ndarray, sentence_lengths: np.ndarray, labels: int) -> np.ndarray:
    """The sorted keys of the commonest n-grams, as many as a model with `labels` has room for."""
    # A large corpus is sampled evenly: an n-gram that the sample misses is too rare to be kept.
    stride = len(ids) // _MAX_COUNTED_TOKENS + 1
    sampled = np.arange(len(sentence_lengths)) % stride == 0
    sample = ids[np.repeat(sampled, sentence_lengths)]
    found = []
    for chunk in chunks(sample, sentence_lengths[sampled]):
        keys = ngram_keys(*chunk)
        found.append(keys[keys != NO_KEY])
    keys, counts = np.unique(np.concatenate(found), return_counts=True)

    repeated = (counts > 1) | is_word(keys)
    keys, counts = keys[repeated], counts[repeated]
    useful = ~_only_spell_out(keys, counts)
    keys, counts = keys[useful], counts[useful]
    # If there is too little room, phrases go first, since their words still stand for them.
    priority = np.where(is_word(keys), 10 * counts, counts)
    room = min(MAX_NGRAMS, MAX_WEIGHTS // labels)
    kept = np.argsort(-priority, kind="stable")[:room]
    return np.sort(np.append(keys[kept], PADDING_KEY))


def token_keys(ids: Sequence[int], subwords: Subwords | None) -> np.ndarray:
    """The keys of single tokens, which have no special tokens around them."""
    unwrapped = subwords and subwords._replace(before=0, after=0)
    return word_ids(np.array(ids, np.int64), [len(ids)], unwrapped)


def punctuation_keys(vocabulary: Mapping[str, int], subwords: Subwords | None) -> np.ndarray:
    """The keys of the tokens that are one punctuation mark. Emoji and other symbols are not."""
    ids = [
        number
        for token, number in vocabulary.items()
        if len(token) == 1 and unicodedata.category(token).startswith("P")
    ]
    return token_keys(ids, subwords)


def sentence_matrix(
    ids: np.ndarray, sentence_lengths: np.ndarray, vocabulary: np.ndarray
) -> sparse.csr_array:
    """Whether each sentence contains each n-gram: [sentences, n-grams]."""
    index = KeyIndex(vocabulary)

    def block(chunk: tuple[np.ndarray, np.ndarray]) -> sparse.csr_array:
        found = sentence_features(*chunk, index)
        places = (found.columns.astype(np.int32), starts_of(found.lengths).astype(np.int32))
        shape = (len(found.lengths), len(vocabulary))
        return sparse.csr_array((found.values > 0, *places), shape)

    blocks = forked_map(block, chunks(ids, sentence_lengths), training_workers(), own_items=1)
    return sparse.vstack(list(blocks), format="csr")


def document_matrix(sentences: sparse.csr_array, document_lengths: np.ndarray) -> sparse.csr_array:
    """How many of the document's sentences contain the n-gram: [documents, n-grams]."""
    row_starts = sentences.indptr[starts_of(document_lengths)]
    ones = np.ones(sentences.nnz, np.float32)
    shape = (len(document_lengths), sentences.shape[1])
    documents = sparse.csr_array((ones, sentences.indices.copy(), row_starts), shape)
    documents.sum_duplicates()
    return documents


def with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """A matrix with other values in the same places, sharing the memory of those places."""
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def damp_repeats(counts: sparse.csr_array, repeat_weight: float) -> sparse.csr_array:
    """Replaces each count by 1 + repeat_weight * log(count)."""
    return with_values(counts, 1 + repeat_weight * np.log(counts.data))


def normalise(
    matrix: sparse.csr_array, scales: np.ndarray, norm_epsilon: float
) -> sparse.csr_array:
    """Divides each row by sqrt(norm_epsilon + the squared norm of the row times `scales`)."""
    squared_norms = with_values(matrix, np.square(matrix.data, dtype=np.float32)) @ scales**2
    factors = (1 / np.sqrt(squared_norms + norm_epsilon)).astype(np.float32)
    values = np.repeat(factors, np.diff(matrix.indptr))
    values *= matrix.data
    return with_values(matrix, values)


def top_k_averager(scores: np.ndarray, lengths: np.ndarray, k: float) -> sparse.csr_array:
    """The matrix that averages each document's k best sentences: [documents, sentences]."""
    counts = np.minimum(lengths, count_of(k, lengths))
    selected = best_rows(scores, lengths, counts).astype(np.int32)
    shares = np.repeat(1 / counts, counts).astype(np.float32)
    row_starts = starts_of(counts).astype(np.int32)
    return sparse.csr_array((shares, selected, row_starts), (len(lengths), len(scores)))
