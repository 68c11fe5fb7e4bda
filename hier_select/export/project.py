"""Writes the installable project: its metadata, a copy of the runtime, and the model's files."""

import json
import shutil
from dataclasses import asdict
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from .. import runtime
from ..model import Model
from ..runtime.decisions import DECISIONS
from ..runtime.ngram_engine import LinearEngine
from ..storage.card import contents


def _version_of(package: str) -> str:
    """Return a package's version. ONNX Runtime is asked directly, as it has several names."""
    if package == "onnxruntime":
        return import_module(package).__version__
    return metadata.version(package)


def _bag_settings(model: Any) -> dict[str, Any]:
    from ..neural.engine import adaptive_of

    pooling = getattr(model, "members", [model])[0].poolings[0]
    return {
        "features": model.config.num_features,
        "faithful": model.faithful,
        "k": getattr(pooling, "k", None),
        "adaptive": adaptive_of(pooling),
    }


def _write_document_model(model: Model, folder: Path) -> dict[str, Any]:
    """Writes the tokenizer and any n-gram arrays, and returns the model's settings."""
    model.encoder.save(folder)
    engine = model.engine
    settings: dict[str, Any] = {
        "info": asdict(engine.info),
        "fields": model.config.fields,
        "arrays": [],
        "subwords": None,
        "windows": None,
    }
    if isinstance(engine, LinearEngine):
        arrays = engine.model.arrays()
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array)
        settings |= {"arrays": list(arrays), "subwords": engine.subwords}
    if model.config.is_cascade:
        settings["windows"] = model.config.reader_windows
    return settings


def write_project(loaded: Any, root: Path, name: str, graphs: list[str]) -> Path:
    """Writes all but the `graphs`, and returns the folder where those belong."""
    for_bags, config = not isinstance(loaded, Model), loaded.config
    folder, task = root / name / "model", config.labels
    folder.mkdir(parents=True)
    settings = {
        "package": name,
        "decision": next(kind.__name__ for kind in type(task).mro() if kind in DECISIONS.values()),
        "task": {key: getattr(task, key) for key in ("values", "thresholds", "always_one_label")},
        "graphs": graphs,
    }
    if for_bags:
        settings["bags"] = _bag_settings(loaded)
    else:
        settings |= _write_document_model(loaded, folder)
    (folder / "settings.json").write_text(json.dumps(settings, indent=1), "utf-8")
    source, caches = Path(runtime.__file__).parent, shutil.ignore_patterns("__pycache__")
    shutil.copytree(source, root / name / "runtime", ignore=caches, copy_function=shutil.copyfile)

    templates = Environment(loader=PackageLoader(__package__), keep_trailing_newline=True)
    templates.globals |= {"name": name, "version_of": _version_of, "graphs": graphs}
    templates.globals |= {"for_bags": for_bags, "asks": getattr(config, "query_column", None)}
    templates.globals |= {"fields": getattr(config, "fields", None), "contents": contents(config)}
    for file in ("pyproject.toml", "README.md", f"{name}/__init__.py", f"{name}/__main__.py"):
        text = templates.get_template(f"{Path(file).name}.j2").render()
        (root / file).write_text(text, "utf-8")
    return folder
