"""What an n-gram fit starts from: a new tokenizer, a sentence encoder, or a saved model."""

import logging

from ..data.corpus import Corpus
from ..errors import InputError
from ..linear.model import NgramModel, load_without_torch
from ..linear.preparation import Start, word_encoder
from ..recipe import Recipe
from ..storage.loading import saved_config

logger = logging.getLogger(__name__)

PRETRAINED_KEYS = ("backbone", "sentence_pooler", "wrapping", "unknown_id")


def saved_model(name: str) -> NgramModel:
    if model := load_without_torch(name, saved_config(name)):
        return model
    from ..neural.loading import load
    from ..neural.ngram_conversion import from_torch

    model_in_torch, tokenizer = load(name)
    return from_torch(model_in_torch.float(), tokenizer)


def starting_model(recipe: Recipe, rows: Corpus) -> Start:
    """Only a pretrained encoder, or a saved model that has one, imports torch."""
    settings = recipe.model
    if not settings.init_from:
        if not settings.sentence_embeddings:
            return Start(word_encoder(recipe, rows))
        from ..neural.ngram_conversion import start_with_embeddings

        return start_with_embeddings(recipe, settings.sentence_embeddings)
    saved = saved_model(settings.init_from)
    if recipe.data.labels and (saved.config.reader or saved.config.shortlist):
        raise InputError("data.labels cannot add labels to a model with a reader or a shortlist.")
    if settings.sentence_embeddings:
        if not saved.embedder:
            raise InputError("model.sentence_embeddings cannot be added to model.init_from.")
        logger.warning("Not used, since model.init_from brings its own: model.sentence_embeddings.")
    if not saved.embedder:
        return Start(word_encoder(recipe, rows, saved.encoder), saved=saved)
    encoder = saved.encoder.with_options(recipe.data.text_options(saved.encoder.options))
    pretrained = {key: getattr(saved.config, key) for key in PRETRAINED_KEYS}
    return Start(encoder, pretrained, saved.embedder, saved)


def move_embedder(recipe: Recipe, start: Start) -> None:
    """Moves a sentence encoder to the device that the recipe trains on."""
    if start.embedder:
        from ..nn.arguments import build_arguments, training_values

        start.embedder.to(build_arguments(training_values(recipe.training)).device)
