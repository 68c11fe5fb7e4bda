"""The settings that decide how a model splits and tokenises text."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

PAD, UNK = "[PAD]", "[UNK]"


@dataclass(frozen=True)
class TextOptions:
    """How a model reads text, as saved in tokenizer_config.json.

    Each default is what a folder without that key means.
    """

    language: str = "en"
    unit: str = "sentence"  # or "line", or "paragraph"
    backslash_escapes: bool = False
    text_rules: int = 1  # See old_rules.py.
    keep_case: bool = False  # A pretrained tokenizer gets the text in its own case and spelling.
    ignore: tuple[str, ...] = ()  # Regular expressions for text that the model never sees.
    takes_query: bool = False
    max_sentence_tokens: int = 100
    spare_ids: int = 0  # Unknown words are hashed to this many ids beyond the vocabulary.
    prefix: str = ""  # A pretrained encoder's prompt, which goes before each sentence.
    pad_token: str = PAD
    unk_token: str = UNK

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "TextOptions":
        """Reads the options. Other keys of a tokenizer's config are ignored."""
        options = {field.name: saved[field.name] for field in fields(cls) if saved.get(field.name)}
        for name in options.keys() & {"pad_token", "unk_token"}:
            options[name] = str(options[name])  # transformers may hold an `AddedToken`.
        options["ignore"] = tuple(options.get("ignore", ()))
        return cls(**options)
