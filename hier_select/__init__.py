"""Document classification that returns the sentences each answer was computed from.

Importing the package registers its models and its pipeline with transformers.
"""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import InputError
    from .nn import register_pooling
    from .rationales.evaluation import evaluate
    from .training.run import train

__all__ = ["InputError", "evaluate", "register_pooling", "train"]
_HOMES = {
    "InputError": ".errors",
    "evaluate": ".rationales.evaluation",
    "register_pooling": ".nn",
    "train": ".training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def _is_command_line() -> bool:
    """Python imports this file before the command starts, and `--help` must not wait for torch."""
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":
        return sys.orig_argv[-len(sys.argv)] in (__name__, f"-m{__name__}")
    return Path(program).stem == "hier-select"


if not _is_command_line():
    import_module(".auto", __name__)
