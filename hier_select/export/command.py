"""The `export` command."""

import keyword
import logging
import re
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..api import load
from ..bags.modeling import BagModel
from ..errors import InputError
from .check import check_export
from .project import write_project
from .stages import stages_of

logger = logging.getLogger(__name__)

_TAKEN_NAMES = {"hier_select", "numpy", "regex", "sentencex", "tokenizers", "onnxruntime", "torch"}


def _check_target(out: Path, name: str) -> None:
    is_free = name not in {*_TAKEN_NAMES, *sys.stdlib_module_names} and not keyword.iskeyword(name)
    if not re.fullmatch(r"[a-z](\w*[a-z0-9])?", name, re.ASCII | re.IGNORECASE) or not is_free:
        raise InputError(
            f"{name!r} cannot be the package's name. Take letters, digits and underscores, as in "
            "review_model, and not the name of another module."
        )
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is not empty. Name a new folder, or remove this one.")


def export(model: str, out: str, name: str, int8: bool) -> dict[str, Any]:
    """The arguments are the command's flags. `out` appears only when it is complete and checked."""
    target = Path(out).resolve()
    _check_target(target, name)
    loaded = load(model, "cpu")
    network, tokenizer = (
        (loaded, None) if isinstance(loaded, BagModel) else (loaded.model, loaded.tokenizer)
    )
    stages = stages_of(network.float())
    if int8 and not stages:
        raise InputError("--int8 is for neural models, and this one has only n-grams. Remove it.")
    if stages and not all(map(find_spec, ("onnxruntime", "onnxscript"))):
        raise InputError("Exporting a neural model needs the extra `export`: see docs/export.md.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
        root = Path(scratch, "project")
        folder = write_project(network, tokenizer, root, name, list(stages))
        for stage_name, stage in stages.items():
            from .graphs import write_graph  # It needs the extra.

            logger.info("Writing the graph %r.", stage_name)
            write_graph(stage, folder / f"{stage_name}.onnx", int8)
        logger.info("Checking the package against the model, on made-up rows.")
        figures = check_export(loaded, root, name, int8)
        target.mkdir(exist_ok=True)
        # Without its pyproject.toml the folder is no project, so that file comes last.
        for entry in sorted(root.iterdir(), key=lambda path: path.suffix == ".toml"):
            entry.rename(target / entry.name)
    return {"output": out, "name": name, **figures}
