"""Finds and checks the files of a saved model, in a folder or on the Hub."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from ..runtime.text.encoder import TextEncoder
from ..utils.atomic import finish_save
from ..utils.errors import InputError, listing, missing_file
from .config import DocumentConfig

WEIGHTS_FILE = "model.safetensors"
_FOLDER_ERRORS = (OSError, ValueError, TypeError, LookupError, AttributeError, RuntimeError)


@contextmanager
def folder_errors(name: str | Path) -> Iterator[None]:
    """Turns an error in reading a model's files into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (*_FOLDER_ERRORS, SafetensorError) as error:
        raise InputError(f"The model {name} is damaged or out of reach: {error}") from None


@contextmanager
def tokenizer_errors(name: str | Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The tokenizers library raises plain Exceptions.
        raise InputError(f"The tokenizer files in {name} are damaged or missing: {error}") from None


def local_folder(name: str | Path, *files: str) -> Path:
    """The model's folder. For a Hub id, it is the cache folder that the `files` download to."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download  # It is slow to import.

    with folder_errors(name):
        return Path(snapshot_download(str(name), allow_patterns=list(files)))


def saved_config(name: str | Path) -> dict[str, Any]:
    """The config of a model folder or a Hub id, as plain data."""
    folder = Path(name)
    with folder_errors(name):
        finish_save(folder)
    if folder.is_dir() and not (folder / "config.json").is_file():
        saved = listing(sorted(folder.glob("checkpoint-*")))
        hint = f" Its training did not finish. Resume it, or use: {saved}." if saved else ""
        raise InputError(f"{name} is not a model folder: it has no config.json.{hint}")
    if not folder.is_dir() and (str(name).count("/") != 1 or folder.parent.is_dir()):
        raise missing_file(folder)
    with folder_errors(name):
        return {**json.loads((local_folder(name, "config.json") / "config.json").read_bytes())}


def weights_mismatch(name: str | Path, tensors: list[str]) -> InputError:
    return InputError(
        f"The model in {name} is damaged: its weights and its config.json disagree "
        f"about {listing(tensors, 5)}. Copy the folder again, or use a checkpoint."
    )


def check_tokenizer(config: DocumentConfig, encoder: TextEncoder | None) -> None:
    """Another model's tokenizer would give wrong answers without any error."""
    rows = config.backbone["vocab_size"] if config.backbone else config.vocab_size
    if encoder is None or encoder.options.text_rules != config.text_rules:
        matches = False
    elif config.tokenizer_fingerprint:
        matches = encoder.fingerprint == config.tokenizer_fingerprint and encoder.size <= rows
    else:  # Format 1 has no fingerprint. A pretrained embedding table may have spare rows.
        matches = encoder.size <= rows if config.backbone else encoder.size == rows
    if not matches:
        raise InputError(
            f"The tokenizer files of {config.name_or_path or 'this model'} are damaged, or "
            "another model's."
        )
