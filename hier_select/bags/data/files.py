"""From a path or a name to bags."""

import logging
import os
from pathlib import Path
from typing import Any

from ...config.bags import DataSettings
from ...errors import InputError, listing, missing_file, unknown
from ...io.rows import Request
from .bagset import BagSet
from .downloads import CATALOG, download
from .headerless import read_headerless
from .matlab import read_matlab
from .rows import read_named_table
from .weka import read_weka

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
    if path.suffix or len(path.parts) > 1:
        raise missing_file(path)
    raise unknown("bag set", source, CATALOG)


def _read_file(path: Path, data: DataSettings, labelled: bool) -> BagSet:
    suffix = path.suffix.lower()
    if suffix == ".mat":
        return read_matlab(path)
    if suffix == ".arff":
        return read_weka(path, data)
    required = [
        data.bag_column,
        data.label_column if labelled else None,
        data.instance_label_column,
    ]
    request = Request([name for name in required if name], data.encoding)
    is_text = suffix in (".csv", ".tsv", ".txt", ".data")
    bags = read_headerless(path, data, request) if is_text else None
    bags = bags or read_named_table(path, data, request)
    request.report(path, sum(map(len, bags.instances)))
    return bags


def read_bags(data: DataSettings, labelled: bool, given: Any = None) -> BagSet:
    """`given`, a path or bags in memory, stands in for `data.path`.

    With `labelled`, bags that have no label are reported and left out.
    """
    if given is None or isinstance(given, str | os.PathLike):
        bags = _read_file(_locate(os.fspath(given) if given else data.path), data, labelled)
    else:
        bags = BagSet.from_any(given)
    if labelled and None in bags.labels:
        lacking = [name for name, label in zip(bags.ids, bags.labels, strict=True) if label is None]
        logger.warning(
            "Bags without a label are left out (%d): %s.", len(lacking), listing(lacking, 5)
        )
        bags = bags.take([i for i, label in enumerate(bags.labels) if label is not None])
    return bags


def load_bags(source: Any, labels: Any = None, **data: Any) -> Any:
    """A `datasets.Dataset` with `bag`, `instances`, `label` and, if known, `instance_labels`.

    Args:
        source: A file, a public set's name such as "musk1", or a list of arrays.
        labels: One for each array.
        **data: The keys of a bag recipe's `data` section, such as `bag_column`.

    Example:
        bags = load_bags("bags.csv", bag_column="slide")
        records = hier_select.predict("out/bags", bags)
    """
    from datasets import Dataset  # slow to import, and the commands do without it

    if isinstance(source, str | os.PathLike):
        bags = read_bags(DataSettings.parse(data, "data"), labelled=False, given=source)
    else:
        bags = BagSet.of(source, labels)
    columns = {"bag": bags.ids, "instances": list(map(list, bags.instances)), "label": bags.labels}
    if bags.keys:
        columns["instance_labels"] = [key.astype(int) for key in bags.keys]
    return Dataset.from_dict(columns)
