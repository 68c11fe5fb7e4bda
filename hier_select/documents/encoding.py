"""From documents to token ids, a sentence at a time, with any `tokenizers` backend."""

import re
import zlib
from array import array
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer, models

from ..errors import InputError
from .lines import Span
from .sentences import Cell, Document, cut, split_sentences, visible
from .vocabulary import WHOLE_WORD

_CACHED_CHUNKS = 300_000
_CACHED_CHARACTERS = 20_000_000  # of documents that questions are asked of
_ID_BYTES = 4


def _packed(ids: list[int]) -> bytes:
    """Token ids as int32 bytes, since many of those join several times as fast as lists do."""
    return array("i", ids).tobytes()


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
        # Whether no token spans a space, so that each run of non-spaces tokenises alone.
        added = [token.content for token in backend.get_added_tokens_decoder().values()]
        by_word = isinstance(backend.model, models.WordLevel | models.WordPiece)
        self._splits_at_spaces = by_word and not any(" " in token for token in added)
        # Of runs of non-spaces, and of documents, that were seen before.
        self._chunk_ids: dict[str, bytes] = {}
        self._chunk_words: dict[str, bytes] = {}
        self._documents: dict[Any, Encoded] = {}
        self._document_characters = 0

    @cached_property
    def wrapping(self) -> tuple[list[int], list[int]]:
        """The tokens before and after each sentence: special ones, and an encoder's prefix."""
        sample = self.backend.encode("a")
        content = [i for i, special in enumerate(sample.special_tokens_mask) if not special]
        (prefix,) = self._backend_ids([self.prefix])
        return sample.ids[: content[0]] + prefix, sample.ids[content[-1] + 1 :]

    def _with_spare_ids(self, text: str) -> list[int]:
        """Each unknown word gets an id beyond the vocabulary, which its spelling decides."""
        encoding = self.backend.encode(text, add_special_tokens=False)
        ids = encoding.ids
        for place, (start, end) in enumerate(encoding.offsets):
            if ids[place] == self.unknown_id:
                spelling = text[start:end].lower().encode()
                ids[place] = self.size + zlib.crc32(spelling) % self.spare_ids
        return ids

    def _backend_ids(self, texts: list[str]) -> Iterator[list[int]]:
        encodings = self.backend.encode_batch_fast(texts, add_special_tokens=False)
        for text, encoding in zip(texts, encodings, strict=True):
            ids = encoding.ids
            yield self._with_spare_ids(text) if self.spare_ids and self.unknown_id in ids else ids

    def _ids(self, sentences: list[str]) -> list[bytes]:
        if not self._splits_at_spaces:
            return list(map(_packed, self._backend_ids(sentences)))
        # Nearly every chunk has been seen before, and a lookup beats tokenising it again.
        if len(self._chunk_ids) > _CACHED_CHUNKS:
            self._chunk_ids, self._chunk_words = {}, {}
        cache = self._chunk_ids
        chunks = [sentence.split() for sentence in sentences]
        new = list(set(chain.from_iterable(chunks)).difference(cache))
        cache.update(zip(new, map(_packed, self._backend_ids(new)), strict=True))
        return [b"".join(map(cache.__getitem__, parts)) for parts in chunks]

    def _fit(self, text: str, span: Span, ids: bytes, room: int) -> Iterator[tuple[Span, bytes]]:
        """Halves a sentence until it fits `room` bytes. Each piece tokenises the same alone."""
        if len(ids) > room and span[1] - span[0] > 1:
            halves = [half for half in cut(text, *span, sum(span) // 2) if half[0] < half[1]]
            for half, half_ids in zip(
                halves, self._ids([text[a:b] for a, b in halves]), strict=True
            ):
                yield from self._fit(text, half, half_ids, room)
        elif ids:
            yield span, ids

    def _encode_texts(self, documents: Sequence[Document]) -> list[Encoded]:
        splitting = (self.language, self.backslash_escapes, self.unit)
        split = [split_sentences(document, *splitting) for document in documents]
        tokenised = iter(self._ids([text[a:b] for text, spans in split for a, b in spans]))
        before, after = map(_packed, self.wrapping)
        room = self.longest * _ID_BYTES - len(before) - len(after)
        encoded = []
        for document, (text, spans) in zip(documents, split, strict=True):
            sentences = list(islice(tokenised, len(spans)))
            if not all(0 < len(ids) <= room for ids in sentences):
                pairs = zip(spans, sentences, strict=True)
                pieces = [piece for pair in pairs for piece in self._fit(text, *pair, room)]
                spans, sentences = [span for span, _ in pieces], [ids for _, ids in pieces]
            sentences = sentences or [_packed([self.unknown_id])]
            if before or after:
                sentences = [before + ids + after for ids in sentences]
            all_ids = np.frombuffer(bytearray().join(sentences), np.int32)
            lengths = [len(ids) // _ID_BYTES for ids in sentences]
            encoded.append(Encoded(document.text, text, spans, all_ids, lengths))
        return encoded

    def question_ids(self, question: str) -> np.ndarray:
        before, after = map(_packed, self.wrapping)
        (ids,) = self._ids([" ".join(visible(question, self.backslash_escapes).split())])
        whole = np.frombuffer(before + (ids or _packed([self.unknown_id])) + after, np.int32)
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
        return [
            cache[document.key]._replace(query=self.question_ids(document.query or ""))
            for document in documents
        ]

    def encode(self, documents: Sequence[Cell | Document]) -> list[Encoded]:
        whole = [Document.of(document) for document in documents]
        for number, document in enumerate(whole):
            document.check_length(number)
        if any(document.query is not None for document in whole):
            return self._encode_with_questions(whole)
        return self._encode_texts(whole)

    @cached_property
    def _is_mark(self) -> np.ndarray:
        """For each id, whether its token is a special one or punctuation, and so no word."""
        marks = np.zeros(self.size, dtype=bool)
        for token, number in self.backend.get_vocab().items():
            marks[number] = not WHOLE_WORD.search(token)
        marks[list(chain(*self.wrapping))] = True
        marks[self.unknown_id] = False
        return marks

    def unknown_shares(self, documents: Sequence[Encoded]) -> list[float]:
        """The share of each document's words that are not in the vocabulary."""
        shares = []
        for document in documents:
            ids = np.where(document.ids < self.size, document.ids, self.unknown_id)
            words = len(ids) - int(np.count_nonzero(self._is_mark[ids]))
            unknown = int(np.count_nonzero(ids == self.unknown_id)) if document.spans else 0
            shares.append(unknown / max(words, 1))
        return shares

    def _backend_words(self, text: str) -> bytes:
        """Each token's word as an int32 (start, end), packed so that many join quickly."""
        owner: dict[int, Span] = {}
        for match in WHOLE_WORD.finditer(text):
            owner.update(dict.fromkeys(range(*match.span()), match.span()))
        # Byte-level offsets may take in the space before a token, so its end decides.
        offsets = self.backend.encode(text, add_special_tokens=False).offsets
        return np.array([owner.get(end - 1, (0, 0)) for _, end in offsets], np.int32).tobytes()

    def token_words(self, sentences: list[str]) -> np.ndarray:
        """[tokens, 2]: each token's whole word, as a span of the sentences joined by spaces.

        Special tokens are left out, and punctuation gets an empty span.
        """
        chunks = sentences
        cache: dict[str, bytes] = {}
        if self._splits_at_spaces:
            chunks = " ".join(sentences).replace("\n", " ").split(" ")
            cache = self._chunk_words
        for chunk in set(chunks).difference(cache):
            cache[chunk] = self._backend_words(chunk)
        packed = list(map(cache.__getitem__, chunks))
        widths = np.fromiter(map(len, chunks), np.int64) + 1
        tokens_per_chunk = np.fromiter(map(len, packed), np.int64) // (2 * _ID_BYTES)
        shifts = np.repeat(widths.cumsum() - widths, tokens_per_chunk)
        return np.frombuffer(b"".join(packed), np.int32).reshape(-1, 2) + shifts[:, None]
