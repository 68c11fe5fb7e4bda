"""PyTorch building blocks. The exported names are those that a custom pooling needs."""

from . import selection, soft  # noqa: F401  (they register the built-in poolings)
from .pooling import Pooled, Pooling, build_pooling, pooling_names, register_pooling
from .ragged import Ragged

__all__ = ["Pooled", "Pooling", "Ragged", "build_pooling", "pooling_names", "register_pooling"]
