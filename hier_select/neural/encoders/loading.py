"""Reads a pretrained transformer and its tokenizer, with no remote code and no pickle."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tokenizers import normalizers
from torch import Tensor
from transformers import AutoConfig, AutoTokenizer, PreTrainedModel

from ...runtime.text.encoder import TextEncoder
from ...runtime.text.options import TextOptions
from ...storage.config import window_of
from ...storage.model import without_weight_bars
from ...utils.errors import InputError, listing
from .backbone import auto_class, encoder_of, plain_settings
from .base import ENCODERS

logger = logging.getLogger(__name__)

MAX_SENTENCE_SUBWORDS = 256


def _download(name: str, file: str) -> str | None:
    """A file of a Hub model, or None if it has none. An unreachable file is an error."""
    try:
        return hf_hub_download(name, file)
    except (OSError, ValueError) as error:
        # A mirror answers with a bare 403 or 404 for a file that it lacks.
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        is_known = try_to_load_from_cache(name, file) is not None  # The cache notes absent files.
        if is_known or getattr(response, "status_code", None) in (403, 404):
            return None
        raise InputError(
            f"Could not fetch {file} of {name}, without which its vectors may be wrong. Try again "
            f"with a network, or run `hf download {name} --local-dir encoder` on a machine that "
            f"has one, and give that folder. {error}"
        ) from None


def read_text(name: str, file: str) -> str:
    """A text file of a Hub id or a folder, or "" if it has no such file."""
    path = Path(name, file) if Path(name).is_dir() else _download(name, file)
    return Path(path).read_text("utf-8", "replace") if path and Path(path).is_file() else ""


def read_json(name: str, file: str) -> Any:
    """A JSON file of a Hub id or a folder, or None if it has no such file."""
    try:
        return json.loads(read_text(name, file) or "null")
    except json.JSONDecodeError as error:
        raise InputError(f"The encoder {name!r} has a damaged {file}: {error}.") from None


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
    A sentence-transformers model's own `max_seq_length` and `do_lower_case` apply too.
    """
    try:
        source = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        backend = source.backend_tokenizer
    except (OSError, ValueError, ImportError, AttributeError, TypeError) as error:
        raise InputError(
            f"Could not load the tokenizer of {name!r}. If it has a sentencepiece file and no "
            f"tokenizer.json, run `pip install sentencepiece protobuf`. {error}"
        ) from None
    # Without its files, transformers makes a tokenizer of the special tokens alone.
    if len(source.get_vocab().keys() - set(source.all_special_tokens)) < 3:
        raise InputError(f"The encoder {name!r} has no tokenizer files. Save its tokenizer there.")
    pad = source.pad_token or source.eos_token
    own = (read_json(name, "sentence_bert_config.json") if parts == 1 else None) or {}
    longest = min(longest, window_of(backbone) // parts, own.get("max_seq_length") or longest)
    if own.get("do_lower_case"):
        steps = [normalizers.Lowercase(), *filter(None, [backend.normalizer])]
        backend.normalizer = normalizers.Sequence(steps)
    special = {"pad_token": pad, "unk_token": source.unk_token or pad}
    options = replace(options, max_sentence_tokens=longest, keep_case=True, **special)
    encoder = TextEncoder.from_json(backend.to_str(), options)
    # A prompt is tokenised apart from the sentence, which changes byte-level tokens.
    before, after = encoder.wrapping
    apart = before + encoder.backend.encode("so", add_special_tokens=False).ids + after
    if options.prefix and encoder.backend.encode(options.prefix + "so").ids != apart:
        raise InputError(
            f"The encoder {name!r} puts {options.prefix!r} before each text, and its tokenizer "
            "joins that to the first word, which is not supported. Choose another encoder."
        )
    return encoder


def special_token_config(tokenizer: TextEncoder) -> dict[str, Any]:
    """The config keys that say which of a sentence's tokens are not words."""
    return {
        "wrapping": [len(part) for part in tokenizer.wrapping],
        "unknown_id": tokenizer.unknown_id,
    }
