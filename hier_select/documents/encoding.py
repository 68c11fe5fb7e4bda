"""From documents to token ids, a sentence at a time, with any `tokenizers` backend."""

import re
import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer, models

from ..arrays.ragged import owners_of, starts_of, sums
from ..errors import InputError
from .lines import Span
from .scanning import WordScanner, is_word_backend, whole_word_spans
from .sentences import Cell, Document, cut, split_sentences, visible

_CACHED_CHARACTERS = 20_000_000  # of documents that questions are asked of


def _joined_starts(texts: Sequence[str]) -> np.ndarray:
    """Where each text starts when they are joined by spaces, and then the end."""
    return starts_of(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)


class Encoded(NamedTuple):
    text: str  # as the user gave it
    visible: str  # as the model reads it, at the same offsets
    spans: list[Span]  # one a sentence; none in an empty document
    ids: np.ndarray  # every sentence's tokens, end to end
    lengths: list[int]  # tokens a sentence; an empty document has one stand-in sentence
    query: np.ndarray | None = None  # the question's tokens


class TextEncoder:
    """`options` are those of `HierSelectTokenizer.over`. Threads may share one."""

    def __init__(self, backend: Tokenizer, unknown_id: int, options: Mapping[str, Any]) -> None:
        self.backend = backend
        self.unknown_id = unknown_id
        self.size = backend.get_vocab_size()
        # A released folder may hold a code such as `de-DE`, which sentencex would not know.
        self.language = re.split("[-_]", (options.get("language") or "en").lower())[0]
        self.backslash_escapes = bool(options.get("backslash_escapes"))
        self.unit = options.get("unit") or "sentence"
        self.longest = options["max_sentence_tokens"]
        self.spare_ids = options.get("spare_ids") or 0
        self.prefix = (options.get("prefix") or "").strip()
        self._vocabulary = backend.get_vocab()
        self._scanner = None
        if is_word_backend(backend):
            self._scanner = WordScanner(backend, self._vocabulary, unknown_id)
        self._documents: dict[Any, Encoded] = {}
        self._document_characters = 0

    @cached_property
    def wrapping(self) -> tuple[list[int], list[int]]:
        """The tokens before and after each sentence: special ones, and an encoder's prefix."""
        sample = self.backend.encode("a")
        content = [i for i, special in enumerate(sample.special_tokens_mask) if not special]
        prefix = self.backend.encode(self.prefix, add_special_tokens=False).ids
        return sample.ids[: content[0]] + prefix, sample.ids[content[-1] + 1 :]

    def _backend_tokens(self, sentences: list[str]) -> tuple[np.ndarray, ...]:
        """Ids, tokens a sentence, and starts and ends in the sentences joined by spaces."""
        encodings = self.backend.encode_batch(sentences, add_special_tokens=False)
        ids = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32)
        lengths = np.array([len(encoding) for encoding in encodings], np.int64)
        offsets = [offset for encoding in encodings for offset in encoding.offsets]
        shifts = np.repeat(_joined_starts(sentences)[:-1], lengths)
        return ids, lengths, *(np.array(offsets, np.int64).reshape(-1, 2).T + shifts)

    def _ids(self, sentences: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """All the sentences' tokens end to end, and how many each has."""
        text = " ".join(sentences)
        if self._scanner:
            ids, starts, ends = self._scanner.scan(text)
            lengths = np.diff(starts.searchsorted(_joined_starts(sentences)))
        else:
            ids, lengths, starts, ends = self._backend_tokens(sentences)
        if self.spare_ids:  # An unknown word's spelling gives it an id beyond the vocabulary.
            for place in np.flatnonzero(ids == self.unknown_id):
                spelling = text[starts[place] : ends[place]].lower().encode()
                ids[place] = self.size + zlib.crc32(spelling) % self.spare_ids
        return ids, lengths

    def _fitted(self, text: str, spans: list[Span], lengths: list[int], room: int) -> list[Span]:
        """Halves sentences until they fit `room` tokens, and drops those that have none."""
        fitted = []
        while spans:
            halves: list[Span] = []
            for span, length in zip(spans, lengths, strict=True):
                if length > room and span[1] - span[0] > 1:
                    halves += cut(text, *span, sum(span) // 2)
                elif length:
                    fitted.append(span)
            spans = [(start, end) for start, end in halves if start < end]
            lengths = self._ids([text[a:b] for a, b in spans])[1].tolist() if spans else []
        return sorted(fitted)

    def _wrapped(self, ids: np.ndarray, lengths: list[int]) -> tuple[np.ndarray, list[int]]:
        """With `wrapping` around each sentence. If there is none, one stands in."""
        if not len(ids):
            ids, lengths = np.array([self.unknown_id], np.int32), [1]
        before, after = self.wrapping
        if not before and not after:
            return ids, lengths
        starts = starts_of(np.array(lengths))
        edges = np.stack([starts[:-1], starts[1:]], axis=1)
        places = np.repeat(edges, [len(before), len(after)], axis=1).ravel()
        wrapped = np.insert(ids, places, (before + after) * len(lengths))
        return wrapped, [len(before) + length + len(after) for length in lengths]

    def _encode_texts(self, documents: Sequence[Document]) -> list[Encoded]:
        splitting = (self.language, self.backslash_escapes, self.unit)
        split = [split_sentences(document, *splitting) for document in documents]
        all_ids, counts = self._ids([text[a:b] for text, spans in split for a, b in spans])
        all_lengths, token_starts = counts.tolist(), starts_of(counts).tolist()
        room = self.longest - sum(map(len, self.wrapping))
        encoded, first = [], 0
        for document, (text, spans) in zip(documents, split, strict=True):
            last = first + len(spans)
            ids, lengths = (
                all_ids[token_starts[first] : token_starts[last]],
                all_lengths[first:last],
            )
            if 0 in lengths or max(lengths, default=0) > room:
                spans = self._fitted(text, spans, lengths, room)
                ids, counts = self._ids([text[a:b] for a, b in spans])
                lengths = counts.tolist()
            encoded.append(Encoded(document.text, text, spans, *self._wrapped(ids, lengths)))
            first = last
        return encoded

    def question_ids(self, question: str) -> np.ndarray:
        ids, _ = self._ids([" ".join(visible(question, self.backslash_escapes).split())])
        whole, _ = self._wrapped(ids, [len(ids)])
        if len(whole) > self.longest and not isinstance(self.backend.model, models.WordLevel):
            raise InputError(
                f"The question {question!r:.80} has {len(whole)} tokens, and this model's encoder "
                f"takes {self.longest}. Shorten it."
            )
        return whole

    def _encode_with_questions(self, documents: Sequence[Document]) -> list[Encoded]:
        """A document that many questions share is split and tokenised once."""
        if self._document_characters > _CACHED_CHARACTERS:
            self._documents, self._document_characters = {}, 0
        cache = self._documents
        new = {document.key: document for document in documents if document.key not in cache}
        cache.update(zip(new, self._encode_texts(list(new.values())), strict=True))
        self._document_characters += sum(len(document.text) for document in new.values())
        questions = {
            query: self.question_ids(query or "") for query in {d.query for d in documents}
        }
        return [cache[d.key]._replace(query=questions[d.query]) for d in documents]

    def encode(self, documents: Sequence[Cell | Document]) -> list[Encoded]:
        whole = [Document.of(document) for document in documents]
        for number, document in enumerate(whole):
            document.check_length(number)
        if any(document.query is not None for document in whole):
            return self._encode_with_questions(whole)
        return self._encode_texts(whole)

    @cached_property
    def _is_word(self) -> np.ndarray:
        """For each id, whether its token is neither a special one nor punctuation."""
        tokens = list(self._vocabulary)
        word_starts, _ = whole_word_spans(" ".join(tokens))
        is_word = np.zeros(self.size + 1, bool)
        words_in_each = np.diff(word_starts.searchsorted(_joined_starts(tokens)))
        is_word[list(self._vocabulary.values())] = words_in_each > 0
        is_word[list(chain(*self.wrapping))] = False
        is_word[[self.unknown_id, self.size]] = True  # The last stands for the spare ids.
        return is_word

    def unknown_shares(self, documents: Sequence[Encoded]) -> list[float]:
        """The share of each document's words that are not in the vocabulary."""
        ids = np.concatenate([document.ids for document in documents])
        lengths = np.array([len(document.ids) for document in documents])
        words = sums(self._is_word.take(ids, mode="clip").astype(np.int32), lengths)
        unknown = sums(((ids == self.unknown_id) | (ids >= self.size)).astype(np.int32), lengths)
        has_text = np.array([bool(document.spans) for document in documents])
        return list((has_text * unknown / words.clip(min=1)).tolist())

    def token_words(self, sentences: list[str]) -> tuple[np.ndarray, ...]:
        """Each token's whole word by number, or -1 for punctuation. Special tokens are left out.

        Then, for each word: its sentence's number, and its start and end in that sentence.
        """
        text, sentence_starts = " ".join(sentences), _joined_starts(sentences)
        tokens = self._scanner.spans(text) if self._scanner else self._backend_tokens(sentences)
        starts, ends = whole_word_spans(text)
        # Byte-level offsets may take in the space before a token, so its end decides.
        token_ends = tokens[-1]
        words = starts.searchsorted(token_ends) - 1
        words[token_ends > np.append(ends, 0)[words]] = -1
        owners = owners_of(np.diff(starts.searchsorted(sentence_starts)))
        return words, owners, starts - sentence_starts[owners], ends - sentence_starts[owners]
