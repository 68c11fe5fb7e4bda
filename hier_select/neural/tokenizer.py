"""The Hugging Face tokenizer, which wraps the runtime's `TextEncoder`."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from transformers import BatchEncoding, TokenizersBackend

from ..runtime.text.encoder import Encoded, TextEncoder
from ..runtime.text.options import TextOptions
from ..runtime.text.sentences import Cell, Document
from ..utils.errors import InputError

QUERY_TYPE = -1  # The value of `token_type_ids` for a question's tokens.


class HierSelectTokenizer(TokenizersBackend):
    """A tokenizer that gives flat `input_ids`, and sentence numbers as `token_type_ids`.

    A batch item is a string, or a list of sentences taken as given. For a model that takes
    questions, `text_pair` is the question, whose tokens come first and have the number -1.

    There is no `__init__`, since transformers would then rebuild the backend on loading instead
    of reading it.
    """

    model_input_names = ["input_ids", "token_type_ids", "attention_mask"]  # noqa: RUF012

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Any:
        """Load a tokenizer, but not for the pipeline that would give logits as embeddings."""
        if kwargs.get("_from_pipeline") == "feature-extraction":  # The model is not told of it.
            raise InputError("This model classifies, and has no embeddings to extract.")
        return super().from_pretrained(name, *args, **kwargs)

    @classmethod
    def from_encoder(cls, encoder: TextEncoder) -> "HierSelectTokenizer":
        # With `split_special_tokens`, "[SEP]" in a user's text is ordinary text.
        backend = Tokenizer.from_str(encoder.backend.to_str())
        return cls(tokenizer_object=backend, split_special_tokens=True, **asdict(encoder.options))

    @cached_property
    def text_encoder(self) -> TextEncoder:
        special = {"pad_token": self.pad_token, "unk_token": self.unk_token}
        return TextEncoder(self._tokenizer, TextOptions.from_dict(self.init_kwargs | special))

    def _add_tokens(self, *args: Any, **kwargs: Any) -> int:
        self.__dict__.pop("text_encoder", None)
        return super()._add_tokens(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        """The state to pickle, without the caches, which hold users' texts."""
        return {name: value for name, value in self.__dict__.items() if name != "text_encoder"}

    def encode_documents(self, documents: Sequence[Cell | Document]) -> list[Encoded]:
        return self.text_encoder.encode(documents)

    def _paired(self, text: Cell, second: Cell) -> Document:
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
