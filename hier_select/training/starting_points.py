"""What a fit starts from: its caller's options, and a tokenizer, an encoder or a saved model."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from safetensors.numpy import load_file, save

from ..data.cache import cache_entry, files_of, read_entry, write_entry
from ..data.corpus import Corpus
from ..data.tasks import Task
from ..frozen_encoder import FrozenEncoder
from ..linear.model import Embedder, NgramModel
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

_PRETRAINED_KEYS = ("backbone", "sentence_pooler", "reader", "wrapping", "unknown_id")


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


def _read_start(folder: Path) -> Start:
    saved = json.loads((folder / "start.json").read_bytes())
    weights = load_file(folder / WEIGHTS_FILE)
    embedder = FrozenEncoder(saved["settings"], saved["pooler"], weights, saved["width"])
    return Start(TextEncoder.load(folder), saved["keys"], embedder)


def _write_start(folder: Path, start: Start, embedder: FrozenEncoder) -> None:
    start.encoder.save(folder)
    (folder / WEIGHTS_FILE).write_bytes(save(embedder.weights))
    saved = {name: getattr(embedder, name) for name in ("settings", "pooler", "width")}
    (folder / "start.json").write_text(json.dumps(saved | {"keys": start.pretrained}), "utf-8")


def _pretrained(name: str, is_reader: bool) -> Start:
    """Load a transformer by its Hub id or its folder. From the cache, that needs no torch."""

    def entry() -> Path | None:
        files = files_of(name)
        return cache_entry("encoders", [files, is_reader, TEXT_RULES]) if files else None

    if cached := read_entry(entry(), _read_start):
        return cached
    from ..neural.ngram_conversion import load_pretrained

    start = load_pretrained(name, is_reader, FrozenEncoder)
    if (embedder := cast(FrozenEncoder, start.embedder)).is_large:
        write_entry(entry(), lambda folder: _write_start(folder, start, embedder))
    return start


def _inherited(saved: NgramModel) -> Start:
    keys = {
        key: value for key in _PRETRAINED_KEYS if (value := getattr(saved.config, key)) is not None
    }
    return Start(saved.encoder, keys, saved.transformer)


def _for_recipe(recipe: Recipe, start: Start) -> Start:
    """Give a transformer the recipe's device, and its tokenizer the recipe's text options."""
    assert start.embedder is not None
    start.embedder.device = choose_device(recipe.run.device_name)
    encoder = start.encoder.with_options(recipe.data.text_options(start.encoder.options))
    return replace(start, encoder=encoder)


def sentence_encoder(recipe: Recipe, name: str) -> Start:
    """Load a sentence encoder by its Hub id or its folder."""
    return _for_recipe(recipe, _pretrained(name, is_reader=False))


def own_sentence_encoder(recipe: Recipe, saved: NgramModel) -> Start:
    """Return the sentence encoder that a saved model has, with this recipe's text options."""
    return _for_recipe(recipe, _inherited(saved))


def reader_start(recipe: Recipe, parent: Model | None) -> tuple[Start, Embedder]:
    """Return the start of a cascade's n-grams, which has the reader's tokens, and the reader."""
    saved = parent.in_numpy() if parent else None
    start = _inherited(saved) if saved else _pretrained(str(recipe.model.reader), is_reader=True)
    start = _for_recipe(recipe, start)
    return replace(start, embedder=None, saved=saved), cast(Embedder, start.embedder)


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
    saved = parent.in_numpy()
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
