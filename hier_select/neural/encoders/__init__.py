"""Sentence encoders. Each is one registered class."""

from . import ngrams, pretrained  # noqa: F401  (they register)
from .base import ENCODERS, Encoder, register_encoder
from .words import WordEncoder

__all__ = ["ENCODERS", "Encoder", "WordEncoder", "register_encoder"]
