"""What a fit starts from: its caller's options, and a tokenizer, an encoder or a saved model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.corpus import Corpus
from ..data.tasks import Task
from ..devices import choose_device
from ..errors import InputError
from ..linear.model import NgramModel
from ..linear.preparation import Start, word_encoder
from ..model import Model
from ..recipe import Recipe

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


def sentence_encoder(recipe: Recipe, name: str) -> Start:
    """Load a pretrained sentence encoder, on the device that the recipe trains on."""
    from ..neural.ngram_conversion import start_with_embeddings

    return _on_device(recipe, start_with_embeddings(recipe, name))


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
    if recipe.data.labels and (saved.config.reader or saved.config.shortlist):
        raise InputError("data.labels cannot add labels to a model with a reader or a shortlist.")
    if name:
        if not saved.embedder:
            raise InputError("model.sentence_embeddings cannot be added to model.init_from.")
        logger.warning("Not used, since model.init_from brings its own: model.sentence_embeddings.")
    if not saved.embedder:
        return Start(word_encoder(recipe, rows, saved.encoder), saved=saved)
    return replace(loaded or own_sentence_encoder(recipe, saved), saved=saved)
