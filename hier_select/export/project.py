"""Writes the installable project: its metadata, the carried modules, and the model's files."""

import ast
import json
from dataclasses import asdict
from importlib import metadata
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from ..bags.modeling import BagModel
from ..documents.engines.of_model import adaptive_of, facts_of
from ..tasks.decisions import DECISIONS

_LIBRARY = Path(__file__).parent.parent
_ENTRY_POINT = "export.runtime.command_line"
_TOKENIZER_OPTIONS = (
    "language",
    "backslash_escapes",
    "unit",
    "max_sentence_tokens",
    "spare_ids",
    "prefix",
)


def _file_of(module: str) -> Path:
    return _LIBRARY.joinpath(*module.split(".")).with_suffix(".py")


def carried_modules() -> list[str]:
    """The modules of ours that the runtime imports, directly or not."""
    found = [_ENTRY_POINT]
    for module in found:  # It grows as we go.
        package = f"library.{module}".rpartition(".")[0]
        for node in ast.walk(ast.parse(_file_of(module).read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = resolve_name("." * node.level + (node.module or ""), package)
                for name in (base, *(f"{base}.{alias.name}" for alias in node.names)):
                    name = name.removeprefix("library.")
                    if _file_of(name).is_file() and name not in found:
                        found.append(name)
    return found


def _carry(library: Path) -> None:
    """Each package's own `__init__` would import torch, so the copies have empty ones."""
    for module in carried_modules():
        relative = _file_of(module).relative_to(_LIBRARY)
        (library / relative).parent.mkdir(parents=True, exist_ok=True)
        (library / relative).write_bytes(_file_of(module).read_bytes())
        for folder in relative.parents:
            (library / folder / "__init__.py").touch()


def _bag_settings(model: Any) -> dict[str, Any]:
    pooling = getattr(model, "members", [model])[0].poolings[0]
    return {
        "features": model.config.num_features,
        "faithful": model.faithful,
        "k": getattr(pooling, "k", None),
        "adaptive": adaptive_of(pooling),
    }


def _write_document_model(model: Any, tokenizer: Any, folder: Path) -> dict[str, Any]:
    """Returns its settings."""
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    encoder, reader = model.encoder, model.reader
    arrays = vars(encoder.arrays()) if encoder.votes_itself else {}
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return {
        "facts": asdict(facts_of(model)),
        "unknown_id": tokenizer.unk_token_id,
        "tokenizer": {key: tokenizer.init_kwargs.get(key) for key in _TOKENIZER_OPTIONS},
        "arrays": list(arrays),
        "subwords": getattr(encoder, "subwords", None),
        "windows": None if model.config.has_votes else [reader.before, reader.after, reader.room],
    }


def write_project(model: Any, tokenizer: Any, root: Path, name: str, graphs: list[str]) -> Path:
    """Writes all but the `graphs`, and returns the folder where those belong."""
    folder, task = root / name / "model", model.config.labels
    folder.mkdir(parents=True)
    settings = {
        "package": name,
        "decision": next(kind.__name__ for kind in type(task).mro() if kind in DECISIONS.values()),
        "task": {key: getattr(task, key) for key in ("values", "thresholds", "always_one_label")},
        "graphs": graphs,
    }
    for_bags = isinstance(model, BagModel)
    if for_bags:
        settings["bags"] = _bag_settings(model)
    else:
        settings |= _write_document_model(model, tokenizer, folder)
    (folder / "settings.json").write_text(json.dumps(settings, indent=1), "utf-8")
    _carry(root / name / "library")

    templates = Environment(loader=PackageLoader(__package__), keep_trailing_newline=True)
    templates.globals |= {"name": name, "version_of": metadata.version, "graphs": graphs}
    templates.globals |= {"for_bags": for_bags, "asks": getattr(model.config, "query_column", None)}
    for file in ("pyproject.toml", "README.md", f"{name}/__init__.py", f"{name}/__main__.py"):
        text = templates.get_template(f"{Path(file).name}.j2").render()
        (root / file).write_text(text, "utf-8")
    return folder
