"""Splits documents into sentences and tokenises each sentence, with any `tokenizers` backend."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import regex
from tokenizers import Tokenizer, models

from ..errors import InputError
from ..ragged import owners_of, starts_of, sums
from .ignore import Hidden
from .normalise import MappedText, Span
from .options import TextOptions
from .scanner import WordScanner, is_word_backend, whole_word_spans
from .sentences import Cell, Document, cut, read_again, split_sentences
from .words import max_words, word_backend

_CACHED_CHARACTERS = 20_000_000  # The limit of the cache of documents that have questions.
_WORD = regex.compile(r"[\p{L}\p{N}\p{So}]")  # A symbol, such as an emoji, counts as a word.


def _joined_starts(texts: Sequence[str]) -> np.ndarray:
    """Where each text starts when they are joined by spaces, and then the end."""
    return starts_of(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)


class Encoded(NamedTuple):
    """A document's sentences and tokens."""

    text: str  # The text as the user gave it.
    spans: list[Span]  # Each sentence's span in `text`. An empty document has none.
    normalised: MappedText  # The text as the model reads it.
    normalised_spans: list[Span]
    ids: np.ndarray  # All sentences' tokens, concatenated.
    lengths: list[int]  # Each sentence's token count. An empty document has one dummy sentence.
    query: np.ndarray | None = None  # The question's tokens.


class TextEncoder:
    """A model's thread-safe tokenizer, which needs no transformers."""

    def __init__(self, backend: Tokenizer, options: TextOptions) -> None:
        self.backend = backend
        # A saved model may have a code such as `de-DE`, which sentencex does not know.
        self.options = replace(options, language=re.split("[-_]", options.language.lower())[0])
        self.vocabulary: dict[str, int] = backend.get_vocab()
        self.size = len(self.vocabulary)
        self.unknown_id = self.vocabulary[options.unk_token]
        # A subword vocabulary cannot tell which parts of a hyphenated word are words.
        self._words = self.vocabulary if isinstance(backend.model, models.WordLevel) else {}
        self._scanner = None
        if is_word_backend(backend):
            self._scanner = WordScanner(backend, self.vocabulary, self.unknown_id)
        self._documents: dict[object, Encoded] = {}
        self._document_characters = 0

    @classmethod
    def from_words(
        cls, words: Iterable[str], options: TextOptions, every_script: bool = False
    ) -> "TextEncoder":
        options = replace(options, max_sentence_tokens=max_words(options.unit))
        return cls(word_backend(words, every_script), options)

    @classmethod
    def from_json(cls, backend_json: str, options: TextOptions) -> "TextEncoder":
        backend = Tokenizer.from_str(backend_json)
        backend.no_padding()
        backend.no_truncation()
        backend.encode_special_tokens = True  # "[SEP]" in a user's text is ordinary text.
        return cls(backend, options)

    @classmethod
    def load(cls, folder: Path) -> "TextEncoder":
        options = TextOptions.from_dict(json.loads((folder / "tokenizer_config.json").read_bytes()))
        return cls.from_json((folder / "tokenizer.json").read_text("utf-8"), options)

    def with_options(self, options: TextOptions) -> "TextEncoder":
        """The same vocabulary with other options, for a model that is trained further.

        Its weights were learnt on text that was either case-folded or not, and that stays.
        """
        if isinstance(self.backend.model, models.WordLevel):
            options = replace(options, max_sentence_tokens=max_words(options.unit))
        elif self.options.text_rules == 1:
            options = replace(options, keep_case=True)
        return TextEncoder(self.backend, options)

    def save(self, folder: Path) -> None:
        """Writes the two files that `AutoTokenizer` reads."""
        for_transformers = {"tokenizer_class": "HierSelectTokenizer", "split_special_tokens": True}
        config = json.dumps(asdict(self.options) | for_transformers, indent=2, sort_keys=True)
        (folder / "tokenizer_config.json").write_text(config + "\n", "utf-8")
        (folder / "tokenizer.json").write_text(self.backend.to_str(), "utf-8")

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles the tokenizer without its caches, which hold users' texts."""
        return self.from_json, (self.backend.to_str(), self.options)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the original vocabulary, which tokens that are added later do not change."""
        vocabulary = self.vocabulary  # Asking the backend for another copy is slow.
        if self.backend.get_vocab_size(with_added_tokens=False) != self.size:
            vocabulary = self.backend.get_vocab(with_added_tokens=False)
        in_order = "\0".join(sorted(vocabulary, key=vocabulary.__getitem__))
        return hashlib.sha256(in_order.encode()).hexdigest()[:16]

    @cached_property
    def wrapping(self) -> tuple[list[int], list[int]]:
        """The tokens before and after each sentence: special ones, and an encoder's prefix."""
        sample = self.backend.encode("a")
        content = [i for i, special in enumerate(sample.special_tokens_mask) if not special]
        prefix = self.backend.encode(self.options.prefix.strip(), add_special_tokens=False).ids
        return sample.ids[: content[0]] + prefix, sample.ids[content[-1] + 1 :]

    def _backend_tokens(self, sentences: list[str]) -> tuple[np.ndarray, ...]:
        """The ids, each sentence's token count, and the tokens' offsets in the joined text."""
        encodings = self.backend.encode_batch(sentences, add_special_tokens=False)
        ids = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32)
        lengths = np.array([len(encoding) for encoding in encodings], np.int64)
        offsets = [offset for encoding in encodings for offset in encoding.offsets]
        shifts = np.repeat(_joined_starts(sentences)[:-1], lengths)
        return ids, lengths, *(np.array(offsets, np.int64).reshape(-1, 2).T + shifts)

    def _ids(self, sentences: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The sentences' concatenated tokens, and each sentence's token count."""
        text = " ".join(sentences)
        if self._scanner:
            ids, starts, ends = self._scanner.scan(text)
            lengths = np.diff(starts.searchsorted(_joined_starts(sentences)))
        else:
            ids, lengths, starts, ends = self._backend_tokens(sentences)
        if (
            self.options.spare_ids
        ):  # An unknown word's spelling gives it an id beyond the vocabulary.
            for place in np.flatnonzero(ids == self.unknown_id):
                spelling = text[starts[place] : ends[place]].lower().encode()
                ids[place] = self.size + zlib.crc32(spelling) % self.options.spare_ids
        return ids, lengths

    def _within_token_limit(
        self, mapped: MappedText, spans: list[Span], lengths: list[int], limit: int
    ) -> list[Span]:
        """Halves sentences until they have at most `limit` tokens, and drops those with none."""
        kept = []
        while spans:
            halves: list[Span] = []
            for span, length in zip(spans, lengths, strict=True):
                if length > limit and span[1] - span[0] > 1:
                    halves += cut(mapped, *span, sum(span) // 2)
                elif length:
                    kept.append(span)
            spans = [(start, end) for start, end in halves if start < end]
            lengths = self._ids([mapped.text[a:b] for a, b in spans])[1].tolist() if spans else []
        return sorted(kept)

    def _wrapped(self, ids: np.ndarray, lengths: list[int]) -> tuple[np.ndarray, list[int]]:
        """Puts `wrapping` around each sentence. An empty document gets a dummy sentence."""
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

    def _tokenised(
        self, documents: Sequence[Document], split: list[tuple[MappedText, list[Span]]]
    ) -> list[Encoded]:
        """Tokenises the documents' sentences, and cuts those that are too long."""
        all_ids, counts = self._ids([m.text[a:b] for m, spans in split for a, b in spans])
        all_lengths, token_starts = counts.tolist(), starts_of(counts).tolist()
        limit = self.options.max_sentence_tokens - sum(map(len, self.wrapping))
        encoded, first = [], 0
        for document, (mapped, spans) in zip(documents, split, strict=True):
            last = first + len(spans)
            ids = all_ids[token_starts[first] : token_starts[last]]
            lengths = all_lengths[first:last]
            if 0 in lengths or max(lengths, default=0) > limit:
                spans = self._within_token_limit(mapped, spans, lengths, limit)
                ids, counts = self._ids([mapped.text[a:b] for a, b in spans])
                lengths = counts.tolist()
            original_spans = spans
            if mapped.origins is not None:
                original_spans = [mapped.original_span(*span) for span in spans]
            tokens = self._wrapped(ids, lengths)
            encoded.append(Encoded(document.text, original_spans, mapped, spans, *tokens))
            first = last
        return encoded

    def _settled(self, document: Document, encoded: Encoded, hidden: Hidden) -> Encoded:
        """Applies `options.ignore` to each sentence alone, as when a rationale is given back."""
        while True:
            before = hidden.spans
            sentences = hidden.settle(encoded.spans)
            if sentences == encoded.spans and hidden.spans == before:
                return encoded
            split = read_again(document, sentences, self.options, self._words, hidden)
            (encoded,) = self._tokenised([document], [split])

    def _encode_texts(self, documents: Sequence[Document]) -> list[Encoded]:
        options, words = self.options, self._words
        if not options.ignore:
            return self._tokenised(
                documents, [split_sentences(d, options, words) for d in documents]
            )
        hidden = [Hidden(document.cells, options.ignore) for document in documents]
        pairs = zip(documents, hidden, strict=True)
        split = [split_sentences(document, options, words, own) for document, own in pairs]
        return list(map(self._settled, documents, self._tokenised(documents, split), hidden))

    def question_ids(self, question: str) -> np.ndarray:
        options = replace(self.options, ignore=())  # The patterns are for documents.
        mapped, _ = split_sentences(Document([[question]]), options, self._words)
        ids, _ = self._ids([" ".join(mapped.text.split())])
        whole, _ = self._wrapped(ids, [len(ids)])
        limit = self.options.max_sentence_tokens
        if len(whole) > limit and not isinstance(self.backend.model, models.WordLevel):
            raise InputError(
                f"The question {question!r:.80} has {len(whole)} tokens, and this model's encoder "
                f"takes {limit}. Shorten it."
            )
        return whole

    def _encode_with_questions(self, documents: Sequence[Document]) -> list[Encoded]:
        """Encodes rows with questions. A document that several share is tokenised once."""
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
        """Splits each document into sentences, and tokenises them."""
        whole = [Document.of(document) for document in documents]
        for number, document in enumerate(whole):
            document.check_length(number)
        if any(document.query is not None for document in whole):
            return self._encode_with_questions(whole)
        return self._encode_texts(whole)

    @cached_property
    def _is_word(self) -> np.ndarray:
        """For each id, whether its token is neither a special one nor punctuation."""
        tokens = list(self.vocabulary)
        word_starts, _ = whole_word_spans(" ".join(tokens))
        is_word = np.zeros(self.size + 1, bool)
        words_in_each = np.diff(word_starts.searchsorted(_joined_starts(tokens)))
        is_word[list(self.vocabulary.values())] = words_in_each > 0
        is_word[list(chain(*self.wrapping))] = False
        is_word[[self.unknown_id, self.size]] = True  # The last stands for the spare ids.
        return is_word

    def count_words(self, documents: Sequence[Encoded]) -> tuple[list[int], list[int]]:
        """Counts each document's words, and those of them that are not in the vocabulary."""
        ids = np.concatenate([document.ids for document in documents])
        lengths = np.array([len(document.ids) for document in documents])
        words = sums(self._is_word.take(ids, mode="clip").astype(np.int32), lengths)
        unknown = sums(((ids == self.unknown_id) | (ids >= self.size)).astype(np.int32), lengths)
        has_text = np.array(
            [bool(_WORD.search(document.normalised.text)) for document in documents]
        )
        return (has_text * words).tolist(), (has_text * unknown).tolist()

    def token_words(self, sentences: list[str]) -> tuple[np.ndarray, ...]:
        """Groups the sentences' tokens, without the special ones, into whole words.

        Returns each token's word number (-1 for punctuation), and for each word its sentence's
        number, its start and its end. Offsets are within the word's sentence.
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
