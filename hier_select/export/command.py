"""The `export` command."""

import keyword
import logging
import re
import sys
import tempfile
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..model import Model, load
from ..storage.folders import LOCK, locked
from ..utils.errors import InputError
from .check import check_export
from .project import write_project

if TYPE_CHECKING:
    from ..bags.modeling import BagModel
    from ..neural.graphs.stages import Stage

logger = logging.getLogger(__name__)

# An export's dependencies, and the tools that install it. Theirs are looked up.
_NEEDED_PACKAGES = ("numpy", "regex", "sentencex", "tokenizers", "onnxruntime", "pip", "setuptools")


def _taken_names() -> set[str]:
    """The modules and distributions that an export must not replace, in lower case."""
    packages = list(_NEEDED_PACKAGES)
    for package in packages:  # The list grows while it is read.
        with suppress(metadata.PackageNotFoundError):
            lines = [line for line in metadata.requires(package) or [] if "extra ==" not in line]
            required = {re.split(r"[^\w.-]", line)[0].lower().replace("-", "_") for line in lines}
            packages += required - set(packages)
    modules = [
        module
        for module, owners in metadata.packages_distributions().items()
        if any(owner.lower().replace("-", "_") in packages for owner in owners)
    ]
    names = (*packages, *modules, *sys.stdlib_module_names, "hier_select", "torch")
    return {name.lower() for name in names}


def _check_name(name: str) -> None:
    # pip ignores case and repeated underscores, and so do some file systems.
    is_free = re.sub("_+", "_", name.lower()) not in _taken_names() and not keyword.iskeyword(name)
    if not re.fullmatch(r"[a-z](\w*[a-z0-9])?", name, re.ASCII | re.IGNORECASE) or not is_free:
        raise InputError(
            f"{name!r} cannot be the package's name. Take letters, digits and underscores, as in "
            "review_model, and not the name of another module."
        )


def _refuse_used_folder(out: Path) -> None:
    if out.exists() and (out.is_file() or any(entry.name != LOCK for entry in out.iterdir())):
        raise InputError(f"{out} is not empty. Name a new folder, or remove this one.")


def _stages(loaded: "Model | BagModel") -> dict[str, "Stage"]:
    if isinstance(loaded, Model) and loaded.is_plain_ngrams:
        return {}
    from ..neural.graphs.stages import stages_of  # It needs torch.

    return stages_of((loaded.model if isinstance(loaded, Model) else loaded).float())


def export(model: str, out: str, name: str, int8: bool) -> dict[str, Any]:
    """Write a model as a package without torch. `out` appears only once complete and checked."""
    target = Path(out).resolve()
    _check_name(name)
    _refuse_used_folder(target)
    loaded = load(model, "cpu")
    stages = _stages(loaded)
    if int8 and not stages:
        raise InputError("--int8 is for neural models, and this one has only n-grams. Remove it.")
    if stages and not all(map(find_spec, ("onnxruntime", "onnxscript"))):
        raise InputError("Exporting a neural model needs the extra `export`: see docs/serving.md.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
        root = Path(scratch, "project")
        folder = write_project(loaded, root, name, list(stages))
        for stage_name, stage in stages.items():
            from ..neural.graphs.writing import write_graph  # It needs the extra.

            logger.info("Writing the graph %r.", stage_name)
            write_graph(stage, folder / f"{stage_name}.onnx", int8)
        logger.info("Checking the package against the model, on made-up rows.")
        figures = check_export(loaded, root, name, int8)
        with locked(target, "folder"):
            _refuse_used_folder(target)  # Another export may have finished in the meantime.
            # Without its pyproject.toml the folder is not a project, so that file comes last.
            for entry in sorted(root.iterdir(), key=lambda path: path.suffix == ".toml"):
                entry.rename(target / entry.name)
    return {"output": out, "name": name, **figures}
