"""Multiple-instance learning on bags of feature vectors, with the document models' poolings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import transformers  # noqa: F401  (before our modules: see registration.py)

if TYPE_CHECKING:
    from .commands import cross_validate, train
    from .configuration import register_architecture
    from .data.files import load_bags
    from .estimator import BagClassifier
    from .modeling import BagModel, Verdict

__all__ = [
    "BagClassifier",
    "BagModel",
    "Verdict",
    "cross_validate",
    "load_bags",
    "register_architecture",
    "train",
]
_MODULES = {
    **dict.fromkeys(("cross_validate", "train"), ".commands"),
    **dict.fromkeys(("BagModel", "Verdict"), ".modeling"),
    "BagClassifier": ".estimator",
    "load_bags": ".data.files",
    "register_architecture": ".configuration",
}


def __getattr__(name: str) -> Any:
    """Imports lazily, so that registering the bag model does not import the whole subpackage."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
