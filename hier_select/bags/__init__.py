"""Bags of feature vectors, through the same poolings as documents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimator import BagClassifier
    from .files import load_bags

__all__ = ["BagClassifier", "load_bags"]
_HOMES = {"BagClassifier": ".estimator", "load_bags": ".files"}


def __getattr__(name: str) -> Any:
    """Registering the bag model should not cost an import of scikit-learn."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
