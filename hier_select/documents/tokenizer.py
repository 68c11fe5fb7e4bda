"""The tokenizer: any `tokenizers` backend, applied to each sentence apart."""

import hashlib
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer, models
from transformers import BatchEncoding, TokenizersBackend

from ..errors import InputError
from .lines import Span
from .sentences import Cell, Document, cut, split_sentences
from .vocabulary import PAD, UNK, WHOLE_WORD, word_backend

MAX_SENTENCE_WORDS = 100
_CACHE_SIZE = 300_000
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


class HierSelectTokenizer(TokenizersBackend):
    """Gives flat `input_ids`, with each token's sentence number in `token_type_ids`.

    A batch item is a string, or a list of sentences taken as given. There is no `__init__`,
    since transformers would then rebuild the backend on loading instead of reading it.
    """

    model_input_names = ["input_ids", "token_type_ids", "attention_mask"]  # noqa: RUF012

    @classmethod
    def from_words(
        cls, words: Iterable[str], every_script: bool = False, **options: Any
    ) -> "HierSelectTokenizer":
        backend = word_backend([PAD, UNK, *words], every_script)
        return cls.over(backend, PAD, UNK, MAX_SENTENCE_WORDS, **options)

    @classmethod
    def over(
        cls, backend: Tokenizer, pad: str, unk: str, longest: int, **options: Any
    ) -> "HierSelectTokenizer":
        """`options` are saved with it: `language`, `backslash_escapes` and `prefix`."""
        return cls(
            tokenizer_object=backend,
            pad_token=pad,
            unk_token=unk,
            split_special_tokens=True,  # "[SEP]" in a user's text is text
            max_sentence_tokens=longest,
            **options,
        )

    @cached_property
    def wrapping(self) -> tuple[list[int], list[int]]:
        """The tokens before and after each sentence: special ones, and an encoder's prefix."""
        sample = self._tokenizer.encode("a")
        content = [i for i, special in enumerate(sample.special_tokens_mask) if not special]
        (prefix,) = self._backend_ids([self.init_kwargs.get("prefix", "").strip()])
        return sample.ids[: content[0]] + prefix, sample.ids[content[-1] + 1 :]

    @cached_property
    def fingerprint(self) -> str:
        """Of the vocabulary that it was made with, so tokens added later do not change it."""
        vocabulary = self._tokenizer.get_vocab(with_added_tokens=False)
        in_order = "\0".join(sorted(vocabulary, key=vocabulary.__getitem__))
        return hashlib.sha256(in_order.encode()).hexdigest()[:16]

    def set_options(self, **options: Any) -> None:
        """Changes the options that `over` took."""
        self.init_kwargs.update(options)

    def _add_tokens(self, *args: Any, **kwargs: Any) -> int:
        for stale in ("_caches", "_splits_at_spaces", "_is_mark"):
            self.__dict__.pop(stale, None)
        return super()._add_tokens(*args, **kwargs)

    @cached_property
    def _splits_at_spaces(self) -> bool:
        """Whether no token spans a space, so that each run of non-spaces tokenises alone."""
        by_word = isinstance(self._tokenizer.model, models.WordLevel | models.WordPiece)
        return by_word and not any(" " in token for token in self.get_added_vocab())

    @cached_property
    def _caches(self) -> tuple[dict[str, bytes], dict[str, bytes]]:
        """Ids, and word spans, of runs of non-spaces already seen."""
        return {}, {}

    def _backend_ids(self, texts: list[str]) -> Iterator[list[int]]:
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return (encoding.ids for encoding in encodings)

    def _ids(self, sentences: list[str]) -> list[bytes]:
        if not self._splits_at_spaces:
            return list(map(_packed, self._backend_ids(sentences)))
        # Nearly every chunk has been seen before, and a lookup beats tokenising it again.
        cache = self._caches[0]
        if len(cache) > _CACHE_SIZE:
            self.__dict__.pop("_caches", None)
            cache = self._caches[0]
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

    def encode_documents(self, documents: Sequence[Cell | Document]) -> list[Encoded]:
        whole = [Document.of(document) for document in documents]
        for number, document in enumerate(whole):
            document.check_length(number)
        # A released folder may hold a code such as `de-DE`, which sentencex would not know.
        language = re.split("[-_]", self.init_kwargs.get("language", "en").lower())[0]
        escapes = self.init_kwargs.get("backslash_escapes", False)
        split = [split_sentences(document, language, escapes) for document in whole]
        tokenised = iter(self._ids([text[a:b] for text, spans in split for a, b in spans]))
        before, after = map(_packed, self.wrapping)
        room = self.init_kwargs["max_sentence_tokens"] * _ID_BYTES - len(before) - len(after)
        encoded = []
        for document, (text, spans) in zip(whole, split, strict=True):
            sentences = list(islice(tokenised, len(spans)))
            if not all(0 < len(ids) <= room for ids in sentences):
                pairs = zip(spans, sentences, strict=True)
                pieces = [piece for pair in pairs for piece in self._fit(text, *pair, room)]
                spans, sentences = [span for span, _ in pieces], [ids for _, ids in pieces]
            sentences = sentences or [_packed([self.unk_token_id])]
            if before or after:
                sentences = [before + ids + after for ids in sentences]
            all_ids = np.frombuffer(bytearray().join(sentences), np.int32)
            lengths = [len(ids) // _ID_BYTES for ids in sentences]
            encoded.append(Encoded(document.text, text, spans, all_ids, lengths))
        return encoded

    @cached_property
    def _is_mark(self) -> np.ndarray:
        """For each id, whether its token is a special one or punctuation, and so no word."""
        marks = np.zeros(len(self), dtype=bool)
        for token, number in self.get_vocab().items():
            marks[number] = not WHOLE_WORD.search(token)
        marks[list(chain(*self.wrapping))] = True
        marks[self.unk_token_id] = False
        return marks

    def unknown_shares(self, documents: Sequence[Encoded]) -> list[float]:
        """The share of each document's words that are not in the vocabulary."""
        unknown_id, shares = self.unk_token_id, []
        for document in documents:
            words = len(document.ids) - int(np.count_nonzero(self._is_mark[document.ids]))
            unknown = int(np.count_nonzero(document.ids == unknown_id)) if document.spans else 0
            shares.append(unknown / max(words, 1))
        return shares

    def _backend_words(self, text: str) -> bytes:
        """Each token's word as an int32 (start, end), packed so that many join quickly."""
        owner: dict[int, Span] = {}
        for match in WHOLE_WORD.finditer(text):
            owner.update(dict.fromkeys(range(*match.span()), match.span()))
        # Byte-level offsets may take in the space before a token, so its end decides.
        offsets = self._tokenizer.encode(text, add_special_tokens=False).offsets
        return np.array([owner.get(end - 1, (0, 0)) for _, end in offsets], np.int32).tobytes()

    def token_words(self, sentences: list[str]) -> np.ndarray:
        """[tokens, 2]: each token's whole word, as a span of the sentences joined by spaces.

        Special tokens are left out, and punctuation gets an empty span.
        """
        chunks = sentences
        cache: dict[str, bytes] = {}
        if self._splits_at_spaces:
            chunks = " ".join(sentences).replace("\n", " ").split(" ")
            cache = self._caches[1]
        for chunk in set(chunks).difference(cache):
            cache[chunk] = self._backend_words(chunk)
        packed = list(map(cache.__getitem__, chunks))
        widths = np.fromiter(map(len, chunks), np.int64) + 1
        tokens_per_chunk = np.fromiter(map(len, packed), np.int64) // (2 * _ID_BYTES)
        shifts = np.repeat(widths.cumsum() - widths, tokens_per_chunk)
        return np.frombuffer(b"".join(packed), np.int32).reshape(-1, 2) + shifts[:, None]

    def _encode_plus(self, text: Any, text_pair: Any = None, **options: Any) -> BatchEncoding:
        for name in ("is_split_into_words", "return_overflowing_tokens", "return_offsets_mapping"):
            if options.get(name):
                raise InputError(f"{name} is not supported. Rationale records hold the offsets.")
        batched = isinstance(text, list | tuple) and not isinstance(text, Document)
        items = list(text) if batched else [text]
        if text_pair is not None:
            pairs = zip(items, text_pair if batched else [text_pair], strict=True)
            items = [Document(pair) for pair in pairs]
        truncating = options.get("truncation_strategy", "do_not_truncate") != "do_not_truncate"
        kept = slice(options.get("max_length") if truncating else None)
        rows: dict[str, Any] = {"input_ids": [], "token_type_ids": []}
        for encoded in self.encode_documents(items):
            numbers = np.repeat(np.arange(len(encoded.lengths)), encoded.lengths)
            rows["input_ids"].append(encoded.ids[kept].tolist())
            rows["token_type_ids"].append(numbers[kept].tolist())
        if not batched and options.get("return_tensors") is None:
            rows = {key: values[0] for key, values in rows.items()}
        shared = ("max_length", "pad_to_multiple_of", "padding_side", "return_attention_mask")
        return self.pad(
            rows,
            padding=options.get("padding_strategy", False),
            return_tensors=options.get("return_tensors"),
            **{name: options.get(name) for name in shared},
        )
