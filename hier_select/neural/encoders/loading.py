"""Reads a pretrained transformer and its tokenizer, with no remote code and no pickle."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoTokenizer, PreTrainedModel

from ...errors import InputError, listing
from ...runtime.text.encoder import TextEncoder
from ...runtime.text.options import TextOptions
from ...storage.model import without_weight_bars
from .backbone import auto_class, encoder_of, plain_settings, window_of
from .base import ENCODERS

logger = logging.getLogger(__name__)

MAX_SENTENCE_SUBWORDS = 256


@contextmanager
def _without_load_report() -> Iterator[None]:
    """Hides transformers' load report, which mostly lists heads that we do not use."""

    def is_other_message(record: logging.LogRecord) -> bool:
        return "LOAD REPORT" not in record.getMessage()

    source = logging.getLogger("transformers.modeling_utils")
    source.addFilter(is_other_message)
    try:
        yield
    finally:
        source.removeFilter(is_other_message)


def _used_weights(
    name: str, model: PreTrainedModel, loading_info: dict[str, Any]
) -> dict[str, Tensor]:
    """The encoder's weights. It warns of missing ones, and refuses any of the wrong shape."""
    misshapen = sorted(key for key, *_ in loading_info["mismatched_keys"])
    if misshapen:
        raise InputError(
            f"The encoder {name!r} is damaged: its weights and its config.json disagree about "
            f"the size of {listing(misshapen, 5)}."
        )
    encoder = encoder_of(model)
    weights = {key: w for key, w in encoder.state_dict().items() if not key.startswith("pooler.")}
    prefix = "" if encoder is model else "encoder."
    missing = [key for key in weights if prefix + key in loading_info["missing_keys"]]
    if missing:
        logger.warning(
            "The encoder %r has no weights for %s, so those start as random numbers.",
            name,
            listing(missing, 5),
        )
    return weights


def load_backbone(name: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The config, as plain data, and the weights of a Hub id or a folder."""
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        with without_weight_bars(), _without_load_report():
            model, loading_info = auto_class(config).from_pretrained(
                name,
                trust_remote_code=False,
                use_safetensors=True,
                dtype=torch.float32,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # They are refused below, by name.
            )
    except (OSError, ValueError, ImportError) as error:
        built_in = listing(sorted(ENCODERS.keys() - {"pretrained"}))
        raise InputError(
            f"Could not load the encoder {name!r}. It must be {built_in}, one of your own that "
            "you have imported, or a Hub id or folder with safetensors weights and no custom "
            f"code. {error}"
        ) from None
    settings = plain_settings(model.config.to_dict())
    # Dropout on attention rules out the fused attention kernel.
    for key in ("attention_probs_dropout_prob", "attention_dropout"):
        if key in settings:
            settings[key] = 0.0
    return settings, _used_weights(name, model, loading_info)


def load_tokenizer(
    name: str,
    backbone: dict[str, Any],
    options: TextOptions,
    longest: int = MAX_SENTENCE_SUBWORDS,
    parts: int = 1,
) -> TextEncoder:
    """Loads the encoder's tokenizer.

    A sentence may have `longest` tokens, or fewer so that `parts` of them fit the encoder's input.
    """
    try:
        source = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        backend_json = source.backend_tokenizer.to_str()
    except (OSError, ValueError, ImportError, AttributeError, TypeError) as error:
        raise InputError(
            f"Could not load the tokenizer of {name!r}. If it has a sentencepiece file and no "
            f"tokenizer.json, run `pip install sentencepiece protobuf`. {error}"
        ) from None
    # Without its files, transformers makes a tokenizer of the special tokens alone.
    if len(source.get_vocab().keys() - set(source.all_special_tokens)) < 3:
        raise InputError(f"The encoder {name!r} has no tokenizer files. Save its tokenizer there.")
    pad = source.pad_token or source.eos_token
    longest = min(longest, window_of(backbone) // parts)
    special = {"pad_token": pad, "unk_token": source.unk_token or pad}
    return TextEncoder.from_json(
        backend_json, replace(options, max_sentence_tokens=longest, keep_case=True, **special)
    )


def special_token_config(tokenizer: TextEncoder) -> dict[str, Any]:
    """The config keys that say which of a sentence's tokens are not words."""
    return {
        "wrapping": [len(part) for part in tokenizer.wrapping],
        "unknown_id": tokenizer.unknown_id,
    }
