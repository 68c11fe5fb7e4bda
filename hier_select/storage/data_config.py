"""The keys of a new model's config that its training data decides."""

from collections import Counter
from typing import Any

from ..data.columns import as_names
from ..data.corpus import Corpus
from ..data.public_sets import is_hub_id
from ..data.source import HUB_KEYS
from ..data.tasks import Task
from ..recipe import Recipe
from ..runtime.text.encoder import TextEncoder

FIXED_QUESTION_ROWS = 5  # A question needs this many training rows to get its own weights.


def _fixed_questions(rows: Corpus) -> list[str] | None:
    """The training questions, if they are a list that is asked again and again."""
    counts = Counter(str(row.document.query) for row in rows)
    repeated = sum(count for count in counts.values() if count >= FIXED_QUESTION_ROWS)
    return list(counts) if repeated >= 0.95 * len(rows) else None


def data_config(recipe: Recipe, task: Task, rows: Corpus) -> dict[str, Any]:
    data, targets = recipe.data, task.encode(rows.labels, rows.ids)
    mean, scale = task.target_scaling(targets)
    hub_data = {key: getattr(data, key) for key in ("path", *HUB_KEYS) if getattr(data, key)}
    return {
        **task.config(),
        "class_weights": task.class_weights(recipe.model.class_weights, targets),
        "target_mean": mean,
        "target_scale": scale,
        "language": data.language,
        "text_column": as_names(data.text_column),
        "file_column": data.file_column,
        "label_column": data.label_column,
        "label_separator": data.label_separator,
        "query_column": data.query_column,
        "questions": _fixed_questions(rows) if data.query_column else None,
        "rationale_column": data.rationale_column,
        "hub_data": hub_data if isinstance(data.path, str) and is_hub_id(data.path) else None,
        "data_fingerprint": rows.fingerprint(),
    }


def tokenizer_config(encoder: TextEncoder) -> dict[str, Any]:
    """The keys that tie a model to its tokenizer."""
    return {
        "text_rules": encoder.options.text_rules,
        "pad_token_id": encoder.vocabulary[encoder.options.pad_token],
        "tokenizer_fingerprint": encoder.fingerprint,
    }
