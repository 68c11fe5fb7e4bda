"""Says which recipe key would probably help, when there are few training rows."""

import logging

from ..recipe import Recipe
from ..storage.config import DocumentConfig

logger = logging.getLogger(__name__)

FEW_ROWS = 2000  # With more, a pretrained encoder adds less to the n-grams.
FEW_ROWS_A_LABEL = 20
_ENGLISH_ENCODER = "intfloat/e5-small-v2"


def _helpful_keys(recipe: Recipe, config: DocumentConfig, rows: int) -> str:
    if config.encoder != "ngrams":
        return "--model.encoder ngrams"
    if config.query_column:
        return "a pretrained cross-encoder in model.reader"
    has_one_class = config.task_class.has_classes and not config.task_class.several_labels
    if has_one_class and rows < FEW_ROWS_A_LABEL * len(config.id2label):
        return "the labels' names in data.labels, and any unlabelled rows that you have"
    if recipe.data.language != "en":
        return "a pretrained encoder for your language in model.sentence_embeddings"
    return f"--model.sentence_embeddings {_ENGLISH_ENCODER} --model.shortlist 5"


def advise(recipe: Recipe, config: DocumentConfig, rows: int) -> None:
    """A model that has a pretrained part, or a saved model to start from, gets no advice."""
    has_help = config.has_pretrained_layers or recipe.data.labels or recipe.model.init_from
    if rows < FEW_ROWS and not has_help:
        logger.info(
            "%s training rows are few. The model would probably be more accurate with %s.",
            f"{rows:,}",
            _helpful_keys(recipe, config, rows),
        )
