"""Loads a saved document model and its tokenizer as Hugging Face objects."""

from pathlib import Path

from ..runtime.text.encoder import TextEncoder
from ..storage.loading import check_tokenizer, tokenizer_errors
from .engine import TorchModel
from .modeling import HierSelectForSequenceClassification as Classifier
from .tokenizer import HierSelectTokenizer


def text_encoder_of(tokenizer: object) -> TextEncoder | None:
    """Return a tokenizer's `TextEncoder`, or None if it is not ours or lacks its config."""
    if (
        isinstance(tokenizer, HierSelectTokenizer)
        and "max_sentence_tokens" in tokenizer.init_kwargs
    ):
        return tokenizer.text_encoder
    return None


def load(name: str | Path) -> TorchModel:
    model = Classifier.load(name)
    with tokenizer_errors(name):
        tokenizer = HierSelectTokenizer.from_pretrained(str(name))
        encoder = text_encoder_of(tokenizer)
    check_tokenizer(model.config, encoder)
    return TorchModel(model, tokenizer)
