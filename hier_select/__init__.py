"""Document classification that returns the sentences each answer was computed from.

Importing the package registers its models and its pipeline with transformers.
"""

from pathlib import Path

import lazy_loader

from .migrations.pickles import keep_old_pickles_loading
from .registration import register_with_transformers

__version__ = "0.4.0"
# `evaluate.load` takes this path, and gives our measures of agreement with people's rationales.
RATIONALE_METRIC = str(Path(__file__).parent / "evaluation" / "rationale_agreement.py")

# __init__.pyi lists the public names. Each is imported on first use, since torch takes seconds.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [*(name for name in __all__ if name not in ("bags", "nn")), "RATIONALE_METRIC"]


def __dir__() -> list[str]:
    return [*__all__, "__version__", "bags", "nn"]


keep_old_pickles_loading()
register_with_transformers()
