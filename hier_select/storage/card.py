"""The model card, in the Hub's format. It names no path of the machine that trained the model."""

import re
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import EvalResult, ModelCard, ModelCardData

from ..data.public_sets import is_hub_id
from .config import TaskConfig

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


def model_card(config: TaskConfig, recipe: dict[str, Any], metrics: dict[str, Any]) -> ModelCard:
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
        is_scored=any(name.startswith(_SCORED_SPLITS) for name in figures),
        labels=_fenced(config.labels.values),
        recipe=_fenced(_without_local_paths(recipe)),
        versions=_fenced({name: version(name) for name in PACKAGES}),
    )
