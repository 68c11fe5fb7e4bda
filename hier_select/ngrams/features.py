"""From word ids to the n-grams that each sentence holds."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

UNKNOWN_ID = 1  # 0 is padding. Neither is ever part of an n-gram.
MAX_ORDER = 3
ID_BITS = 21  # three ids fill an int64
NO_KEY = -1
PADDING_KEY = 0  # matches nothing, but heads every vocabulary so that none is empty

MAX_NGRAMS = 1_000_000
MAX_WEIGHTS = 20_000_000
_CHUNK_TOKENS = 1_000_000
_MAX_COUNTED_TOKENS = 20_000_000


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where each run starts, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners_of(lengths: np.ndarray) -> np.ndarray:
    """For each item, the number of the run that it is in."""
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)


def from_subwords(
    ids: np.ndarray, sentence_lengths: np.ndarray, wrapping: list[int], unknown_id: int
) -> np.ndarray:
    """A pretrained tokenizer's ids as words' ids. Special tokens become unknown words."""
    starts, (before, after) = starts_of(sentence_lengths), wrapping
    shifted = np.where(ids == unknown_id, UNKNOWN_ID, ids + UNKNOWN_ID + 1)
    for place in range(before):
        shifted[starts[:-1] + place] = UNKNOWN_ID
    for place in range(after):
        shifted[starts[1:] - 1 - place] = UNKNOWN_ID
    return shifted


def ngram_keys(ids: np.ndarray, sentence_lengths: np.ndarray) -> np.ndarray:
    """[MAX_ORDER, tokens]: the keys of the 1-, 2- and 3-gram that start at each token.

    A key is the words' ids as digits in base 2**ID_BITS. It is NO_KEY where the n-gram would
    leave its sentence or hold an unknown word.
    """
    known = (ids > UNKNOWN_ID) & (ids < 1 << ID_BITS)
    sentence = owners_of(sentence_lengths)
    continues = known[1:] & (sentence[1:] == sentence[:-1])
    keys = np.full((MAX_ORDER, len(ids)), NO_KEY, np.int64)
    keys[0] = np.where(known, ids, NO_KEY)
    for extra in range(1, MAX_ORDER):
        shorter = keys[extra - 1, :-extra]
        valid = (shorter != NO_KEY) & continues[extra - 1 :]
        keys[extra, :-extra] = np.where(valid, (shorter << ID_BITS) | ids[extra:], NO_KEY)
    return keys


def is_word(keys: np.ndarray) -> np.ndarray:
    """Which keys are of one word."""
    return keys < 1 << ID_BITS


def _chunks(
    ids: np.ndarray, sentence_lengths: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Runs of whole sentences, short enough that their keys take little memory."""
    starts = starts_of(sentence_lengths)
    first = 0
    while first < len(sentence_lengths):
        stop = int(np.searchsorted(starts, starts[first] + _CHUNK_TOKENS))
        stop = min(stop, len(sentence_lengths))
        yield ids[starts[first] : starts[stop]], sentence_lengths[first:stop]
        first = stop


def build_vocabulary(ids: np.ndarray, sentence_lengths: np.ndarray, labels: int) -> np.ndarray:
    """The sorted keys of the commonest n-grams, as many as a model with `labels` has room for."""
    # A large corpus is sampled evenly: an n-gram that the sample misses is too rare to be kept.
    stride = len(ids) // _MAX_COUNTED_TOKENS + 1
    sampled = np.arange(len(sentence_lengths)) % stride == 0
    sample = ids[np.repeat(sampled, sentence_lengths)]
    found = []
    for chunk in _chunks(sample, sentence_lengths[sampled]):
        keys = ngram_keys(*chunk)
        found.append(keys[keys != NO_KEY])
    keys, counts = np.unique(np.concatenate(found), return_counts=True)

    repeated = (counts > 1) | is_word(keys)
    keys, counts = keys[repeated], counts[repeated]
    # A rare word says more than an equally rare phrase, whose words are kept anyway.
    priority = np.where(is_word(keys), 10 * counts, counts)
    room = min(MAX_NGRAMS, MAX_WEIGHTS // labels)
    kept = np.argsort(-priority, kind="stable")[:room]
    return np.sort(np.append(keys[kept], PADDING_KEY))


def sentence_matrix(
    ids: np.ndarray, sentence_lengths: np.ndarray, vocabulary: np.ndarray
) -> sparse.csr_array:
    """[sentences, n-grams] of booleans: whether the sentence holds the n-gram."""
    blocks = []
    for chunk_ids, lengths in _chunks(ids, sentence_lengths):
        keys = ngram_keys(chunk_ids, lengths).ravel()
        rows = np.tile(owners_of(lengths), MAX_ORDER)
        # Searching in order is several times faster, as it stays in the processor's cache.
        order = np.argsort(keys)
        keys, rows = keys[order], rows[order]
        columns = np.searchsorted(vocabulary, keys).clip(max=len(vocabulary) - 1)
        found = vocabulary[columns] == keys
        places = (rows[found], columns[found].astype(np.int32))
        present = np.ones(found.sum(), bool)
        blocks.append(sparse.csr_array((present, places), shape=(len(lengths), len(vocabulary))))
    return sparse.vstack(blocks, format="csr")


def document_matrix(sentences: sparse.csr_array, document_lengths: np.ndarray) -> sparse.csr_array:
    """[documents, n-grams]: how many of the document's sentences hold the n-gram."""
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
    """Each count becomes 1 + repeat_weight * log(count)."""
    return with_values(counts, 1 + repeat_weight * np.log(counts.data))


def normalise(matrix: sparse.csr_array, scales: np.ndarray, softening: float) -> sparse.csr_array:
    """Divides each row by sqrt(softening + the squared length of the row times `scales`)."""
    squared_lengths = with_values(matrix, np.square(matrix.data, dtype=np.float32)) @ scales**2
    factors = (1 / np.sqrt(squared_lengths + softening)).astype(np.float32)
    values = np.repeat(factors, np.diff(matrix.indptr))
    values *= matrix.data
    return with_values(matrix, values)


def token_parts(
    ids: np.ndarray,
    sentence_lengths: np.ndarray,
    labels: np.ndarray,
    vocabulary: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    softening: float,
) -> np.ndarray:
    """[tokens]: parts that sum to each sentence's evidence for its one of `labels`.

    An n-gram's part is shared equally among its places in the sentence, and then its tokens.
    """
    parts = np.zeros(len(ids))
    keys = ngram_keys(ids, sentence_lengths)
    columns = np.searchsorted(vocabulary, keys).clip(max=len(vocabulary) - 1)
    extra_tokens, first_tokens = np.nonzero(vocabulary[columns] == keys)
    columns = columns[extra_tokens, first_tokens]
    sentences = owners_of(sentence_lengths)[first_tokens].astype(np.int64)
    pairs = sentences * len(vocabulary) + columns
    _, pair_numbers, pair_counts = np.unique(pairs, return_inverse=True, return_counts=True)
    repeats = pair_counts[pair_numbers]
    squared_lengths = np.bincount(sentences, scales[columns] ** 2 / repeats, len(sentence_lengths))
    values = weights[columns, labels[sentences]] / np.sqrt(squared_lengths + softening)[sentences]
    values /= repeats * (extra_tokens + 1)
    for offset in range(MAX_ORDER):
        reaches = extra_tokens >= offset
        parts += np.bincount(first_tokens[reaches] + offset, values[reaches], len(ids))
    return parts
