"""Opens pickles from earlier releases, which name each class by the module that it was in."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_UNDER_NEURAL = (
    *("modeling", "configuration", "tokenizer", "cascade", "questions"),
    *("encoders.backbone", "encoders.ngrams"),
    *("encoders.pretrained", "encoders.sentence_pooler"),
)
_BAG_NETWORKS = ("mi_net", "instance", "ds", "rc", "transformer", "bsn")
_MOVED = {
    # Format 2
    **{f"documents.{name}": f"neural.{name}" for name in _UNDER_NEURAL},
    **dict.fromkeys(("documents.encoders.cnn", "documents.encoders.gru"), "neural.encoders.words"),
    "documents.encoders.questions": "neural.encoders.ngrams",
    "documents.data.columns": "runtime.examples",
    "documents.sentences": "runtime.text.sentences",
    "io.predictions": "output.predictions",
    "ngrams.lookup": "runtime.ngrams",
    "rationales.pipeline": "auto",
    "rationales.records": "output.records",
    # Format 3
    **{f"bags.architectures.{name}": "bags.networks" for name in _BAG_NETWORKS},
    **dict.fromkeys(("bags.architectures.kernel", "bags.kernels"), "bags.kernel"),
    **dict.fromkeys(("bags.data.bagset", "bags.data.feature_files"), "bags.bagset"),
    "bags.side_by_side": "bags.ensemble",
    "files.document": "data.files.document",
    "hub.config": "storage.config",
    "loading": "migrations.models",
    **dict.fromkeys(("neural.encoders.cnn", "neural.encoders.gru"), "neural.encoders.words"),
    "neural.pipeline": "auto",
    "prediction.records": "output.records",
    "tasks.multi_label": "data.tasks.multi_label",
}
_STILL_THERE = ("bags", "neural", "neural.encoders")
_OLD_NAMES = {"Asking": "QuestionFusion", "Document": "FileText"}


class _OldModules:
    """An import finder and loader that fills each old module with the names of the new one."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        if package != "hier_select" or old in _STILL_THERE:
            return None
        if any(f"{moved}.".startswith(f"{old}.") for moved in _MOVED):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Use the default module."""

    def exec_module(self, module: ModuleType) -> None:
        if new := _MOVED.get(module.__name__.partition(".")[2]):
            names = vars(import_module(f"hier_select.{new}"))
            vars(module).update({k: v for k, v in names.items() if not k.startswith("__")})
            vars(module).update({k: names[v] for k, v in _OLD_NAMES.items() if v in names})


def keep_old_pickles_loading() -> None:
    # It goes first, since an upgrade can leave an old package's empty folder behind.
    sys.meta_path.insert(0, _OldModules())
