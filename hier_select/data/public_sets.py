"""Loads data sets from the Hub, and prepares those that the recipes name."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..utils.errors import InputError, missing_file
from .files import DOCUMENT_SUFFIXES
from .tables import SUFFIXES


def _modapte_90(splits: Mapping[str, Any]) -> dict[str, Any]:
    """Reuters as it is usually scored: the topics in both splits, and articles that have one."""
    shared = set.intersection(
        *({topic for row in splits[name]["topics"] for topic in row} for name in ("train", "test"))
    )

    def with_shared_topics(row: dict[str, Any]) -> dict[str, Any]:
        return {**row, "topics": [topic for topic in row["topics"] if topic in shared]}

    kept = {}
    for name in ("train", "test"):
        rows = map(with_shared_topics, splits[name])
        kept[name] = [row for row in rows if row["topics"]]
    return kept


_PREPARATIONS = {("rjjan/reuters21578", "ModApte"): _modapte_90}


def is_hub_id(name: object) -> bool:
    """Whether `name` has the form `owner/name`, and is no local path."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        return False
    return not Path(name).parent.is_dir()


def load_from_hub(name: str, options: Mapping[str, Any]) -> Any:
    """The splits of a Hub data set. `options` go to `datasets.load_dataset`."""
    if Path(name).suffix.lower() in (*SUFFIXES, *DOCUMENT_SUFFIXES, ".ss") or not is_hub_id(name):
        raise missing_file(Path(name))
    import datasets  # It is slow to import, and local files do not need it.

    try:
        splits = datasets.load_dataset(name, **options)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name} is not a local path, and loading it from the Hub failed: {error}"
        ) from None
    prepare = _PREPARATIONS.get((name, options.get("data_dir") or options.get("name") or ""))
    return prepare(splits) if prepare else splits
