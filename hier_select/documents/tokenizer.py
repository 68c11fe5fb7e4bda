"""The tokenizer that transformers knows. encoding.py does its work."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models
from transformers import BatchEncoding, TokenizersBackend

from ..errors import InputError
from .encoding import Encoded, TextEncoder
from .sentences import Cell, Document
from .vocabulary import PAD, UNK, word_backend

MAX_SENTENCE_WORDS = 100
MAX_PASSAGE_WORDS = 2000  # in a line or a paragraph
QUERY_TYPE = -1  # in `token_type_ids`


def _most_words(unit: str | None) -> int:
    return MAX_SENTENCE_WORDS if unit in (None, "sentence") else MAX_PASSAGE_WORDS


class HierSelectTokenizer(TokenizersBackend):
    """Gives flat `input_ids`, with each token's sentence number in `token_type_ids`.

    A batch item is a string, or a list of sentences taken as given. For a model that takes
    questions, `text_pair` is the question, whose tokens come first and have the number -1.

    There is no `__init__`, since transformers would then rebuild the backend on loading instead
    of reading it.
    """

    model_input_names = ["input_ids", "token_type_ids", "attention_mask"]  # noqa: RUF012

    @classmethod
    def from_words(
        cls, words: Iterable[str], every_script: bool = False, **options: Any
    ) -> "HierSelectTokenizer":
        backend = word_backend([PAD, UNK, *words], every_script)
        return cls.over(backend, PAD, UNK, _most_words(options.get("unit")), **options)

    @classmethod
    def over(
        cls, backend: Tokenizer, pad: str, unk: str, longest: int, **options: Any
    ) -> "HierSelectTokenizer":
        """`options` are saved with it: `DataSettings.splitting`, `prefix` and `spare_ids`."""
        return cls(
            tokenizer_object=backend,
            pad_token=pad,
            unk_token=unk,
            split_special_tokens=True,  # "[SEP]" in a user's text is text
            max_sentence_tokens=longest,
            **options,
        )

    @cached_property
    def text_encoder(self) -> TextEncoder:
        return TextEncoder(self._tokenizer, self.unk_token_id, self.init_kwargs)

    @property
    def wrapping(self) -> tuple[list[int], list[int]]:
        return self.text_encoder.wrapping

    @cached_property
    def fingerprint(self) -> str:
        """Of the vocabulary that it was made with, so tokens added later do not change it."""
        vocabulary = self._tokenizer.get_vocab(with_added_tokens=False)
        in_order = "\0".join(sorted(vocabulary, key=vocabulary.__getitem__))
        return hashlib.sha256(in_order.encode()).hexdigest()[:16]

    def set_options(self, **options: Any) -> None:
        """Changes the options that `over` took."""
        self.init_kwargs.update(options)
        if "unit" in options and isinstance(self._tokenizer.model, models.WordLevel):
            self.init_kwargs["max_sentence_tokens"] = _most_words(options["unit"])
        self.__dict__.pop("text_encoder", None)

    def _add_tokens(self, *args: Any, **kwargs: Any) -> int:
        self.__dict__.pop("text_encoder", None)
        return super()._add_tokens(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        """Without the caches, which hold users' texts and would change a `datasets` fingerprint."""
        return {name: value for name, value in self.__dict__.items() if name != "text_encoder"}

    def encode_documents(self, documents: Sequence[Cell | Document]) -> list[Encoded]:
        return self.text_encoder.encode(documents)

    def _paired(self, text: Cell, second: Any) -> Document:
        if not self.init_kwargs.get("takes_query"):
            return Document([text, second])
        if not isinstance(second, str) or not second.strip():
            raise InputError(
                f"text_pair holds each row's question, which cannot be {second!r:.60}."
            )
        return Document([text], second)

    def _encode_plus(self, text: Any, text_pair: Any = None, **options: Any) -> BatchEncoding:
        for name in ("is_split_into_words", "return_overflowing_tokens", "return_offsets_mapping"):
            if options.get(name):
                raise InputError(f"{name} is not supported. Rationale records hold the offsets.")
        batched = isinstance(text, list | tuple) and not isinstance(text, Document)
        items = list(text) if batched else [text]
        if text_pair is not None:
            pairs = zip(items, text_pair if batched else [text_pair], strict=True)
            items = [self._paired(*pair) for pair in pairs]
        truncating = options.get("truncation_strategy", "do_not_truncate") != "do_not_truncate"
        kept = slice(options.get("max_length") if truncating else None)
        rows: dict[str, Any] = {"input_ids": [], "token_type_ids": []}
        for encoded in self.encode_documents(items):
            numbers = np.repeat(np.arange(len(encoded.lengths)), encoded.lengths)
            ids = encoded.ids
            if encoded.query is not None:
                ids = np.concatenate([encoded.query, ids])
                numbers = np.concatenate([np.full(len(encoded.query), QUERY_TYPE), numbers])
            rows["input_ids"].append(ids[kept].tolist())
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
