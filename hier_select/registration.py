"""Registers our models with transformers as soon as both packages are imported.

Importing transformers takes seconds, and an n-gram model does not need it. So if it is
not imported yet, a hook waits for whoever imports it.

`neural` and `bags` import transformers in their `__init__`, so that the hook never runs while one
of their modules is partly imported.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _register() -> None:
    import_module(".auto", __package__)


class _AfterTransformers:
    """An import finder that finds transformers in the usual way, and then registers."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "transformers":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, (f.find_spec(name, path, target) for f in others)), None)
        if spec is None:
            return None
        run_module = spec.loader.exec_module

        def run_and_register(module: ModuleType) -> None:
            run_module(module)
            if module.__name__ == name and self in sys.meta_path:
                sys.meta_path.remove(self)
                _register()

        spec.loader.exec_module = run_and_register
        return spec


def register_with_transformers() -> None:
    if "transformers" in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _AfterTransformers())
