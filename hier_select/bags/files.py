"""From a path or a name to bags."""

import logging
import os
from pathlib import Path
from typing import Any

from ..errors import InputError, listing, unknown
from ..options import checked
from ..recipe import missing_file
from . import rows
from .bagset import BagSet
from .downloads import CATALOG, download
from .matlab import read_matlab
from .settings import DataSettings

logger = logging.getLogger(__name__)


def _locate(source: str | None) -> Path:
    if not source:
        raise InputError("Say where the bags are with data.path: a file, or a name such as musk1.")
    path = Path(source)
    if path.is_file():
        return path
    if (name := source.lower().replace(".", "_")) in CATALOG:
        return download(name)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name one file: {listing(sorted(os.listdir(path)))}.")
    raise (
        missing_file(path)
        if path.suffix or len(path.parts) > 1
        else unknown("bag set", source, CATALOG)
    )


def read_bags(data: DataSettings, labelled: bool) -> BagSet:
    """With `labelled`, bags that have no label are reported and left out."""
    path = _locate(data.path)
    suffix = path.suffix.lower()
    if suffix == ".mat":
        bags = read_matlab(path)
    elif suffix == ".arff":
        bags = rows.weka(path, data)
    else:
        bare = rows.headerless(path, data) if suffix in (".csv", ".tsv", ".txt", ".data") else None
        bags = bare or rows.named_table(path, data, labelled)
    if labelled and None in bags.labels:
        lacking = [name for name, label in zip(bags.ids, bags.labels, strict=True) if label is None]
        logger.warning(
            "Bags without a label are left out (%d): %s.", len(lacking), listing(lacking, 5)
        )
        bags = bags.take([i for i, label in enumerate(bags.labels) if label is not None])
    return bags


def load_bags(source: Any, labels: Any = None, **data: Any) -> Any:
    """A `datasets.Dataset` with `bag`, `instances`, `label` and, if known, `instance_labels`.

    `source` is a file, a set's name, or a list of arrays with their `labels`. Further keywords
    are the keys of a recipe's data section.
    """
    from datasets import Dataset  # slow to import, and the commands do without it

    if isinstance(source, str | os.PathLike):
        keys = checked(DataSettings, {**data, "path": os.fspath(source)}, "data")
        bags = read_bags(DataSettings(**keys), labelled=False)
    else:
        bags = BagSet.of(source, labels)
    columns = {"bag": bags.ids, "instances": list(map(list, bags.instances)), "label": bags.labels}
    if bags.keys:
        columns["instance_labels"] = [key.astype(int) for key in bags.keys]
    return Dataset.from_dict(columns)
