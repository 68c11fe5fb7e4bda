"""What a fit starts from: its caller's options, and a tokenizer, an encoder or a saved model."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors.numpy import load_file, save

from ..data.cache import cache_entry, read_entry, write_entry
from ..data.corpus import Corpus
from ..data.settings import DataSettings
from ..data.tasks import Task
from ..frozen_encoder import FrozenEncoder
from ..linear.model import NgramModel
from ..linear.preparation import Start, word_encoder
from ..model import Model
from ..recipe import Recipe
from ..runtime.text.encoder import TextEncoder
from ..runtime.text.normalise import TEXT_RULES
from ..storage.loading import WEIGHTS_FILE
from ..utils.errors import InputError
from ..utils.processes import choose_device

if TYPE_CHECKING:
    from ..linear.fields.fit import FitCache

logger = logging.getLogger(__name__)

_PRETRAINED_KEYS = ("backbone", "sentence_pooler", "wrapping", "unknown_id")


@dataclass(frozen=True)
class FitOptions:
    """What a caller of `fit` may supply, beside the recipe and the rows."""

    task: Task | None = None  # The labels in their order. By default they are read from the rows.
    sentence_encoder: Start | None = None  # One that is loaded already, in place of the recipe's.
    validate: bool = True  # False skips any folds that would only measure and calibrate.
    field_cache: "FitCache | None" = None  # It keeps the fields' candidates between fits.
    # The rest are for gradient descent.
    scratch: Path | None = None  # A folder for the tokenised rows.
    checkpoint: Path | None = None  # To resume from.
    callbacks: Sequence[object] = ()


def ngrams_of(model: Model) -> NgramModel:
    """Return an n-gram model's numpy form, which a fit builds on."""
    if isinstance(model.parts, NgramModel):
        return model.parts
    from ..neural.ngram_conversion import from_torch

    parts = model.in_torch()
    return from_torch(parts.model.float(), parts.tokenizer)


def _files_of(name: str) -> object:
    """What changes if an encoder's files do. It is None for a Hub id that is not downloaded."""
    if Path(name).is_dir():
        files = sorted(path for path in Path(name).resolve().rglob("*") if path.is_file())
        return [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # It is no Hub id either.
        if isinstance(found := try_to_load_from_cache(name, "config.json"), str):
            return found  # The path has the commit's hash.
    return None


def _read_start(folder: Path) -> Start:
    saved = json.loads((folder / "start.json").read_bytes())
    embedder = FrozenEncoder(saved["keys"], load_file(folder / WEIGHTS_FILE), saved["width"])
    return Start(TextEncoder.load(folder), saved["keys"], embedder)


def _new_start(recipe: Recipe, name: str) -> Start:
    from ..neural.ngram_conversion import start_with_embeddings

    start = start_with_embeddings(replace(recipe, data=DataSettings()), name)
    assert start.embedder is not None
    embedder = FrozenEncoder(start.pretrained, start.embedder.arrays(), start.embedder.width)

    def write(folder: Path) -> None:
        start.encoder.save(folder)
        (folder / WEIGHTS_FILE).write_bytes(save(embedder.arrays()))
        saved = {"keys": start.pretrained, "width": embedder.width}
        (folder / "start.json").write_text(json.dumps(saved), "utf-8")

    if embedder.is_large and (files := _files_of(name)):
        write_entry(cache_entry("encoders", [files, TEXT_RULES]), write)
    return replace(start, embedder=embedder)


def sentence_encoder(recipe: Recipe, name: str) -> Start:
    """Load a sentence encoder by its Hub id or its folder. From the cache, that needs no torch."""
    files = _files_of(name)
    start = read_entry(cache_entry("encoders", [files, TEXT_RULES]), _read_start) if files else None
    start = start or _new_start(recipe, name)
    encoder = start.encoder.with_options(recipe.data.text_options(start.encoder.options))
    return _on_device(recipe, replace(start, encoder=encoder))


def own_sentence_encoder(recipe: Recipe, saved: NgramModel) -> Start:
    """Return the sentence encoder that a saved model has, with this recipe's text options."""
    encoder = saved.encoder.with_options(recipe.data.text_options(saved.encoder.options))
    pretrained = {key: getattr(saved.config, key) for key in _PRETRAINED_KEYS}
    return _on_device(recipe, Start(encoder, pretrained, saved.embedder))


def _on_device(recipe: Recipe, start: Start) -> Start:
    assert start.embedder is not None
    start.embedder.to(choose_device(recipe.run.device_name))
    return start


def starting_point(
    recipe: Recipe, rows: Corpus, parent: Model | None, loaded: Start | None = None
) -> Start:
    """Return the tokenizer, the sentence encoder and the saved weights that a fit starts from.

    Args:
        recipe: It may name a sentence encoder.
        rows: A new tokenizer takes their words.
        parent: The model to continue from.
        loaded: The recipe's or the parent's sentence encoder, if the caller has loaded it.
    """
    name = recipe.model.sentence_embeddings
    if parent is None:
        if name:
            return loaded or sentence_encoder(recipe, name)
        return Start(word_encoder(recipe, rows))
    saved = ngrams_of(parent)
    has_one_shortlist = saved.config.shortlist and not saved.config.per_label
    if recipe.data.labels and (saved.config.reader or has_one_shortlist):
        raise InputError("data.labels cannot add labels to a model with a reader or a shortlist.")
    if name:
        if not saved.embedder:
            raise InputError("model.sentence_embeddings cannot be added to model.init_from.")
        logger.warning("Not used, since model.init_from brings its own: model.sentence_embeddings.")
    if not saved.embedder:
        return Start(word_encoder(recipe, rows, saved.encoder), saved=saved)
    return replace(loaded or own_sentence_encoder(recipe, saved), saved=saved)
