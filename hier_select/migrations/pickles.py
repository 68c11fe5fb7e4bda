"""Keeps pickles from earlier releases loading. A pickle names the module of each of its classes."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_UNDER_NEURAL = (
    *("modeling", "configuration", "tokenizer", "cascade", "questions"),
    *("encoders.backbone", "encoders.cnn", "encoders.gru", "encoders.ngrams"),
    *("encoders.pretrained", "encoders.sentence_pooler"),
)
_MOVED = {
    **{f"documents.{name}": f"neural.{name}" for name in _UNDER_NEURAL},
    "documents.encoders.questions": "neural.encoders.ngrams",
    "documents.data.columns": "runtime.examples",
    "documents.sentences": "runtime.text.sentences",
    "io.predictions": "output.predictions",
    "ngrams.lookup": "runtime.ngrams",
    "rationales.pipeline": "neural.pipeline",
    "rationales.records": "output.records",
}
_RENAMED = {"QuestionFusion": "Asking"}  # Each class's present name, and its old one.


class _OldNames:
    """An import finder and loader. It fills each old module with the names of the new one."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        if package == "hier_select" and any(f"{moved}.".startswith(f"{old}.") for moved in _MOVED):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """The default module will do."""

    def exec_module(self, module: ModuleType) -> None:
        if new := _MOVED.get(module.__name__.partition(".")[2]):
            names = vars(import_module(f"hier_select.{new}"))
            public = {key: value for key, value in names.items() if not key.startswith("__")}
            vars(module).update({_RENAMED.get(key, key): value for key, value in public.items()})


def keep_old_pickles_loading() -> None:
    # It goes first, since an upgrade can leave an old package's empty folder behind.
    sys.meta_path.insert(0, _OldNames())
