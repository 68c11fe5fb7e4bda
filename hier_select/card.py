"""What a model folder says about itself: its recipe, its metrics and its model card."""

import json
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from .pretrained import Config

PACKAGES = ("hier_select", "torch", "transformers", "datasets", "accelerate")
# For each model type: what it classifies, its instances, card metadata, and its use.
KINDS = {
    "hier_select": (
        "document",
        "sentences",
        "pipeline_tag: text-classification\n",
        "from transformers import pipeline\n\n"
        'pipeline("rationale-classification", model="THIS_FOLDER_OR_REPOSITORY")("Some text.")',
    ),
    "hier_select_bags": (
        "bag",
        "instances",
        "",
        "from transformers import AutoModelForSequenceClassification\n\n"
        'model = AutoModelForSequenceClassification.from_pretrained("THIS_FOLDER_OR_REPOSITORY")\n'
        "model.predict(bags)  # a list of arrays, each instances × features",
    ),
}


def _fenced(data: Any) -> str:
    """In a fence longer than any run of backticks inside, so users' names stay text."""
    text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}yaml\n{text}{fence}"


def _card(config: Config, recipe: dict[str, Any], metrics: dict[str, float]) -> str:
    whole, parts, metadata, usage = KINDS[config.model_type]
    promise = (
        f"Each answer is computed from the selected {parts} alone. The rest of the {whole} "
        f"still decides which {parts} those are."
        if config.faithful
        else f"This model is not faithful: it lists the {parts} that weigh most, and its answer "
        "depends on the others too."
    )
    figures = "\n".join(f"| {name} | {value:.4g} |" for name, value in metrics.items())
    return f"""---
library_name: transformers
{metadata}tags:
- hier_select
---

# A hier_select {whole} model

It classifies a {whole} of any size and returns {parts} as its rationale. {promise}

```python
import hier_select  # registers the model with transformers
{usage}
```

## Results

| Metric | Value |
|---|---|
{figures}

## Labels

{_fenced(config.labels.values)}

## Recipe

{_fenced(recipe)}

## Versions

{_fenced({name: version(name) for name in PACKAGES})}
"""


def save_description(
    folder: Path, config: Config, recipe: dict[str, Any], metrics: dict[str, float]
) -> None:
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False), "utf-8")
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n", "utf-8")
    (folder / "README.md").write_text(_card(config, recipe, metrics), "utf-8")
