"""Document classification that returns the sentences each answer was computed from.

Importing the package registers its models and its pipeline with transformers.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import InputError
from .migrations.pickles import keep_old_pickles_loading
from .registration import register_with_transformers

if TYPE_CHECKING:
    from .api import evaluate, predict
    from .data.files import read_document
    from .estimator import DocumentClassifier
    from .model import Model, load
    from .neural.encoders import WordEncoder, register_encoder
    from .nn import register_pooling
    from .output.writers import Writer, register_format
    from .training.cross_validation import cross_validate
    from .training.train import new_model, train

# `evaluate.load` takes this path, and gives our measures of agreement with people's rationales.
RATIONALE_METRIC = str(Path(__file__).parent / "evaluation" / "rationale_agreement.py")

__all__ = [
    "RATIONALE_METRIC",
    "DocumentClassifier",
    "InputError",
    "Model",
    "WordEncoder",
    "Writer",
    "cross_validate",
    "evaluate",
    "load",
    "new_model",
    "predict",
    "read_document",
    "register_encoder",
    "register_format",
    "register_pooling",
    "train",
]
# Each name is imported when it is first used, since torch takes seconds to load.
_MODULES = {
    **dict.fromkeys(("evaluate", "predict"), ".api"),
    **dict.fromkeys(("Model", "load"), ".model"),
    "read_document": ".data.files",
    **dict.fromkeys(("new_model", "train"), ".training.train"),
    **dict.fromkeys(("WordEncoder", "register_encoder"), ".neural.encoders"),
    **dict.fromkeys(("Writer", "register_format"), ".output.writers"),
    "cross_validate": ".training.cross_validation",
    "DocumentClassifier": ".estimator",
    "register_pooling": ".nn",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in ("bags", "nn"):
        return import_module(f".{name}", __name__)
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "bags", "nn"]


keep_old_pickles_loading()
register_with_transformers()
