"""Trains bag models: one, or an ensemble, for each fold, as a single stack of weights."""

from .factory import build_config
from .fitting import fit

__all__ = ["build_config", "fit"]
