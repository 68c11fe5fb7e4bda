"""Document classification that returns the sentences each answer was computed from.

Importing the package registers its models and its pipeline with transformers.
"""

from importlib import import_module, metadata
from typing import TYPE_CHECKING, Any

from .errors import InputError
from .registration import register_with_transformers

if TYPE_CHECKING:
    from .api import evaluate, load, predict
    from .documents.encoders import WordEncoder, register_encoder
    from .documents.training.cross_validation import cross_validate
    from .documents.training.run import new_model, train
    from .estimator import DocumentClassifier
    from .io.writers import Writer, register_format
    from .nn import register_pooling

__all__ = [
    "DocumentClassifier",
    "InputError",
    "WordEncoder",
    "Writer",
    "cross_validate",
    "evaluate",
    "load",
    "new_model",
    "predict",
    "register_encoder",
    "register_format",
    "register_pooling",
    "train",
]
# Each name is imported when it is first used, since torch takes seconds to load.
_HOMES = {
    **dict.fromkeys(("evaluate", "load", "predict"), ".api"),
    **dict.fromkeys(("new_model", "train"), ".documents.training.run"),
    **dict.fromkeys(("WordEncoder", "register_encoder"), ".documents.encoders"),
    **dict.fromkeys(("Writer", "register_format"), ".io.writers"),
    "cross_validate": ".documents.training.cross_validation",
    "DocumentClassifier": ".estimator",
    "register_pooling": ".nn",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return metadata.version(__name__)
    if name in ("bags", "nn"):
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "bags", "nn"]


register_with_transformers()
