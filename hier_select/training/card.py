"""The model card."""

import re
from importlib.metadata import version
from typing import Any

import yaml

from ..documents.configuration import HierSelectConfig

PACKAGES = ("hier_select", "torch", "transformers", "datasets", "accelerate")


def _fenced(data: Any) -> str:
    """In a fence longer than any run of backticks inside, so users' names stay text."""
    text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}yaml\n{text}{fence}"


def model_card(config: HierSelectConfig, recipe: dict[str, Any], metrics: dict[str, float]) -> str:
    promise = (
        "Each answer is computed from the selected sentences alone. The rest of the document "
        "still decides which sentences those are."
        if config.faithful
        else "This model is not faithful: its rationale lists the sentences that weigh most, "
        "and its answer depends on the others too."
    )
    figures = "\n".join(f"| {name} | {value:.4g} |" for name, value in metrics.items())
    return f"""---
library_name: transformers
pipeline_tag: text-classification
tags:
- hier_select
---

# A hier_select document model

It classifies a document of any length and returns sentences as its rationale. {promise}

```python
import hier_select  # registers the model and the pipeline
from transformers import pipeline

pipeline("rationale-classification", model="THIS_FOLDER_OR_REPOSITORY")("Some text.")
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
