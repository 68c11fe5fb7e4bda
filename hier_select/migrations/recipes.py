"""Rewrites the keys of earlier releases' recipes, which model folders and checkpoints store."""

import json
import logging
from pathlib import Path
from typing import Any

logger = logging.getLogger(__name__)


def current_keys(sections: dict[str, Any]) -> dict[str, Any]:
    """Return a recipe's sections without the keys and values that no longer exist."""
    data, model = dict(sections["data"]), dict(sections["model"])
    if str(data.get("language")).lower() == "english":
        data["language"] = "en"
    model.pop("triton", None)  # It chose a GRU kernel, and changed no result.
    if epochs := model.pop("selector_epochs", None):
        stage = model.get("selector_training") or {}
        model["selector_training"] = {"num_train_epochs": epochs, **stage}
    return {**sections, "data": data, "model": model}


def _resumes_a_gru(training: dict[str, Any]) -> bool:
    resume = str(training.get("resume_from_checkpoint") or "false")
    if resume.lower() == "false":
        return False
    folder = training.get("output_dir", "out/model") if resume.lower() == "true" else resume
    configs = (file for file in Path(folder).rglob("config.json") if "checkpoint-" in str(file))
    return any(json.loads(file.read_bytes()).get("encoder") == "gru" for file in configs)


def upgraded(sections: dict[str, Any]) -> dict[str, Any]:
    """Return a recipe for today's models. In a GRU cascade's, n-grams now select for the reader.

    An unfinished run keeps its GRU, which a `training` key or `model.reader` may have chosen.
    """
    sections = current_keys(sections)
    model = sections["model"]
    encoder = model.get("encoder", "auto")
    if model.get("init_from") or encoder == "ngrams":
        return sections
    if encoder in ("auto", "gru") and _resumes_a_gru(sections["training"]):
        return {**sections, "model": model | {"encoder": "gru"}}
    has_selector = encoder != "auto" or model.keys() & {"vectors", "selector_training"}
    if not (model.get("reader") and has_selector) or sections["data"].get("query_column"):
        return sections
    logger.warning("N-grams select for model.reader, so the neural selector's keys are not used.")
    kept = {key: model[key] for key in ("reader", "class_weights") if model.get(key)}
    pooling = model.get("sentence_pooling")
    if isinstance(pooling, dict) and "k" in pooling:
        kept["sentence_pooling"] = {"k": pooling["k"]}
    return {**sections, "model": kept | {"encoder": "ngrams"}}
