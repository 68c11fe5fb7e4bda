"""The model card, in the Hub's format. It names no path of the machine that trained the model."""

import re
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import EvalResult, ModelCard, ModelCardData

from ..data.public_sets import is_hub_id
from .config import DocumentConfig, TaskConfig

PACKAGES = ("hier_select", "torch", "transformers", "datasets", "accelerate")
_LOCATION_KEYS = (
    "path",
    "vectors",
    "encoder",
    "reader",
    "init_from",
    "sentence_embeddings",
    "corrections",
)
_SCORED_SPLITS = ("validation", "test")


def _is_local(key: str, value: object) -> bool:
    if isinstance(value, list):
        return any(_is_local(key, item) for item in value)
    if not isinstance(value, str) or is_hub_id(value):
        return False
    if key in _LOCATION_KEYS:
        return Path(value).exists()
    return (key.endswith("_dir") and key != "data_dir") or Path(value).is_absolute()


def _without_local_paths(recipe: dict[str, Any]) -> dict[str, Any]:
    return {
        section: {key: "(local)" if _is_local(key, v) else v for key, v in keys.items()}
        for section, keys in recipe.items()
    }


def _fenced(data: object) -> str:
    """YAML in a code fence that no run of backticks in the user's labels can close."""
    text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
    longest = max(len(run) for run in re.findall("`*", text))
    fence = "`" * max(3, longest + 1)
    return f"{fence}yaml\n{text}{fence}"


def _results(
    config: TaskConfig, dataset: str | None, figures: dict[str, float]
) -> list[EvalResult]:
    results = []
    for key, value in figures.items():
        split, _, metric = key.partition("_")
        if split in _SCORED_SPLITS:
            results.append(
                EvalResult(
                    task_type=config.pipeline_tag,
                    dataset_type=dataset or "custom",
                    dataset_name=dataset or "custom",
                    dataset_split=split,
                    metric_type=metric,
                    metric_value=value,
                )
            )
    return results


def contents(config: TaskConfig) -> list[str]:
    """What a model holds of its training data, for whoever is about to share it."""
    items = ["The labels' names, and weights that were learnt from the training data."]
    if not isinstance(config, DocumentConfig):
        if getattr(config, "reference_lengths", None):
            items.append("The features of the training bags themselves, which it compares bags to.")
        return items
    if not config.has_pretrained_layers:
        items.append(
            "A vocabulary of words from the training documents. A number, an address or a name "
            "that two rows have can be among them."
        )
    if config.num_ngrams:
        items.append(
            "Phrases of two or three words from those documents, and weights from which a reader "
            "can tell which rare words occurred together."
        )
    if config.questions:
        items.append("The training questions, in full.")
    if config.training_rows:
        items.append(
            "A hashed summary of the training rows, by which it recognises them. No text can be "
            "read from it, but someone who has a row's whole text can test whether it was probably "
            "among them."
        )
    return items


def _audit(figures: dict[str, float], prefix: str) -> list[str]:
    """A review's estimates in words, such as "accuracy 0.9 (0.82 to 0.96)"."""
    keys = [key for key in figures if key.startswith(prefix) and f"{key}_low" in figures]
    return [
        f"{key.removeprefix(prefix).replace('_', ' ')} {figures[key]:.3g} "
        f"({figures[f'{key}_low']:.3g} to {figures[f'{key}_high']:.3g})"
        for key in keys
    ]


def model_card(config: TaskConfig, recipe: dict[str, Any], metrics: dict[str, Any]) -> ModelCard:
    """The README.md of a model's folder."""
    dataset = recipe["data"]["path"] if is_hub_id(recipe["data"]["path"]) else None
    bases = [recipe["model"].get(key) for key in _LOCATION_KEYS if key != "vectors"]
    figures = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
    data = ModelCardData(
        library_name="transformers",
        pipeline_tag=config.pipeline_tag,
        tags=["hier_select"],
        base_model=next(filter(is_hub_id, bases), None),
        datasets=[dataset] if dataset else None,
        model_name=config.model_type,
        eval_results=_results(config, dataset, figures) or None,
    )
    return ModelCard.from_template(
        data,
        template_str=(files(__package__) / "card.md.j2").read_text("utf-8"),
        config=config,
        figures=figures,
        is_calibrated=getattr(config, "calibrated", True),  # A bag model has no such key.
        is_scored=any(name.startswith((*_SCORED_SPLITS, "audit", "remaining")) for name in figures),
        has_agreement=any(name.endswith("agreement") for name in figures),
        audit=_audit(figures, "audit_"),
        remaining=_audit(figures, "remaining_"),
        contents=contents(config),
        labels=_fenced(config.labels.values),
        recipe=_fenced(_without_local_paths(recipe)),
        versions=_fenced({name: version(name) for name in PACKAGES}),
    )
