"""The tokenizer: any `tokenizers` backend, applied to each sentence apart."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import regex
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer, BatchEncoding, TokenizersBackend

from ..errors import InputError
from .sentences import Cell, Document, Span, cut, split_sentences, visible

PAD, UNK = "[PAD]", "[UNK]"
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_LETTERS = rf"[^\W{_UNSPACED}]+"
# Contractions part as in GloVe's vocabulary: "do n't", "it 's".
_TOKEN = rf"[a-z]+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|{_LETTERS}|\S"
_WORD = regex.compile(rf"{_LETTERS}(?:['’]{_LETTERS})*|[{_UNSPACED}\p{{So}}]")
_MEMO_SIZE = 300_000


class Encoded(NamedTuple):
    text: str  # as the user gave it
    visible: str  # as the model reads it, at the same offsets
    spans: list[Span]  # one a sentence; none in an empty document
    ids: np.ndarray  # every sentence's tokens, end to end
    lengths: list[int]  # tokens a sentence; an empty document has one stand-in sentence


def _word_backend(vocabulary: Iterable[str]) -> Tokenizer:
    backend = Tokenizer(models.WordLevel({word: i for i, word in enumerate(vocabulary)}, UNK))
    backend.normalizer = normalizers.Sequence(
        [normalizers.Lowercase(), normalizers.Replace("’", "'")]
    )
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(_TOKEN), "removed", invert=True)
    return backend


def count_words(texts: Iterable[str]) -> Counter[str]:
    """Token counts, tokenising each distinct run of non-spaces only once."""
    chunks: Counter[str] = Counter()
    for text in texts:
        chunks.update(visible(text).split())
    backend = _word_backend([UNK])
    counts: Counter[str] = Counter()
    for chunk, count in chunks.items():
        if chunk.isascii() and chunk.isalpha():
            counts[chunk.lower()] += count
            continue
        for word, _ in backend.pre_tokenizer.pre_tokenize_str(
            backend.normalizer.normalize_str(chunk)
        ):
            counts[word] += count
    return counts


class HierSelectTokenizer(TokenizersBackend):
    """Gives flat `input_ids`, with each token's sentence number in `token_type_ids`.

    A batch item is a string, or a list of sentences taken as given. There is no `__init__`,
    since transformers would then rebuild the backend on loading instead of reading it.
    """

    model_input_names = ["input_ids", "token_type_ids", "attention_mask"]  # noqa: RUF012

    @classmethod
    def from_words(cls, words: Iterable[str], language: str = "en") -> "HierSelectTokenizer":
        backend = _word_backend([PAD, UNK, *words])
        return cls._over(backend, PAD, UNK, 100, language)

    @classmethod
    def from_encoder(cls, name: str, window: int, language: str = "en") -> "HierSelectTokenizer":
        """The encoder's own tokenizer; no sentence will be longer than `window` tokens."""
        source = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        backend = Tokenizer.from_str(source.backend_tokenizer.to_str())
        backend.no_padding()
        backend.no_truncation()
        pad = source.pad_token or source.eos_token
        return cls._over(backend, pad, source.unk_token or pad, min(window, 256), language)

    @classmethod
    def _over(
        cls, backend: Tokenizer, pad: str, unk: str, longest: int, language: str
    ) -> "HierSelectTokenizer":
        return cls(
            tokenizer_object=backend,
            pad_token=pad,
            unk_token=unk,
            split_special_tokens=True,  # "[SEP]" in a user's text is text
            max_sentence_tokens=longest,
            language=language,
        )

    @cached_property
    def wrapping(self) -> tuple[list[int], list[int]]:
        """The special tokens before and after each sentence."""
        sample = self._tokenizer.encode("a")
        content = [i for i, special in enumerate(sample.special_tokens_mask) if not special]
        return sample.ids[: content[0]], sample.ids[content[-1] + 1 :]

    @cached_property
    def _splits_at_spaces(self) -> bool:
        return isinstance(self._tokenizer.model, models.WordLevel | models.WordPiece)

    @cached_property
    def _memos(self) -> tuple[dict[str, list[int]], dict[str, bytes]]:
        """Ids, and word spans, of runs of non-spaces already seen."""
        return {}, {}

    def _backend_ids(self, texts: list[str]) -> Iterator[list[int]]:
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return (encoding.ids for encoding in encodings)

    def _ids(self, sentences: list[str]) -> list[list[int]]:
        if not self._splits_at_spaces:
            return list(self._backend_ids(sentences))
        # Nearly every chunk has been seen before, and a lookup beats tokenising it again.
        memo = self._memos[0]
        if len(memo) > _MEMO_SIZE:
            self.__dict__.pop("_memos", None)
            memo = self._memos[0]
        chunks = [sentence.split() for sentence in sentences]
        new = list(set(chain.from_iterable(chunks)).difference(memo))
        memo.update(zip(new, self._backend_ids(new), strict=True))
        return [list(chain.from_iterable(map(memo.__getitem__, parts))) for parts in chunks]

    def _fit(
        self, text: str, span: Span, ids: list[int], room: int
    ) -> Iterator[tuple[Span, list[int]]]:
        """Halves a sentence until it fits. Each piece tokenises the same when given back alone."""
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
        language = self.init_kwargs.get("language", "en")
        split = [split_sentences(document, language) for document in whole]
        tokenised = iter(self._ids([text[a:b] for text, spans in split for a, b in spans]))
        before, after = self.wrapping
        room = self.init_kwargs["max_sentence_tokens"] - len(before) - len(after)
        encoded = []
        for document, (text, spans) in zip(whole, split, strict=True):
            sentences = list(islice(tokenised, len(spans)))
            if not all(0 < len(ids) <= room for ids in sentences):
                pairs = zip(spans, sentences, strict=True)
                pieces = [piece for pair in pairs for piece in self._fit(text, *pair, room)]
                spans, sentences = [span for span, _ in pieces], [ids for _, ids in pieces]
            sentences = sentences or [[self.unk_token_id]]
            if before or after:
                sentences = [before + ids + after for ids in sentences]
            ids = np.fromiter(chain.from_iterable(sentences), np.int32)
            encoded.append(Encoded(document.text, text, spans, ids, list(map(len, sentences))))
        return encoded

    def _backend_words(self, text: str) -> bytes:
        """Each token's word as an int32 (start, end), packed so that many join quickly."""
        owner: dict[int, Span] = {}
        for match in _WORD.finditer(text):
            owner.update(dict.fromkeys(range(*match.span()), match.span()))
        # Byte-level offsets may take in the space before a token, so its end decides.
        offsets = self._tokenizer.encode(text, add_special_tokens=False).offsets
        return np.array([owner.get(end - 1, (0, 0)) for _, end in offsets], np.int32).tobytes()

    def token_words(self, sentences: list[str]) -> np.ndarray:
        """[tokens, 2]: each token's whole word, as a span of the sentences joined by spaces.

        Special tokens are left out, and punctuation gets an empty span.
        """
        chunks, memo = sentences, {}
        if self._splits_at_spaces:
            chunks, memo = " ".join(sentences).replace("\n", " ").split(" "), self._memos[1]
        memo.update({chunk: self._backend_words(chunk) for chunk in set(chunks).difference(memo)})
        packed = list(map(memo.__getitem__, chunks))
        widths = np.fromiter(map(len, chunks), np.int64) + 1
        shifts = np.repeat(widths.cumsum() - widths, np.fromiter(map(len, packed), np.int64) // 8)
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
