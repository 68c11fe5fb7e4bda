"""Reads bags from a path or a data set's name, choosing the reader by format."""

import logging
import os
from pathlib import Path
from typing import Any

from ...errors import InputError, listing, missing_file, unknown
from ...recipe import read_sections
from ...runtime.tables.rows import Request
from ..recipe import DataSettings
from .bagset import BagSet
from .downloads import CATALOG, download
from .feature_files import FeatureFiles
from .folders import files_by_bag, read_folder, read_unlabelled_folder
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


def _request(data: DataSettings, labelled: bool) -> Request:
    required = [
        data.bag_column,
        data.label_column if labelled else None,
        data.instance_label_column,
        data.group_column,
    ]
    return Request([name for name in required if name], data.encoding)


def _read_file(path: Path, data: DataSettings, labelled: bool) -> BagSet:
    suffix = path.suffix.lower()
    if suffix == ".mat":
        return read_matlab(path)
    if suffix == ".arff":
        return read_weka(path, data)
    request = _request(data, labelled)
    is_text = suffix in (".csv", ".tsv", ".txt", ".data")
    bags = read_headerless(path, data, request) if is_text else None
    bags = bags or read_named_table(path, data, request)
    request.report(path, sum(map(len, bags.instances)))
    return bags


def _read_path(source: str | None, data: DataSettings, labelled: bool) -> BagSet:
    if source and data.features_dir:
        return read_folder(_locate(source), Path(data.features_dir), data, _request(data, labelled))
    folder = source or data.features_dir
    if not (folder and Path(folder).is_dir() and files_by_bag(Path(folder))):
        return _read_file(_locate(source), data, labelled)
    if labelled:
        raise InputError(
            f"{folder} holds features, and no labels. Give the table of bags and labels as the "
            "data, and the folder as --data.features_dir (in training) or --features-dir."
        )
    return read_unlabelled_folder(Path(folder))


def _check_groups(bags: BagSet, column: str) -> None:
    if bags.groups is None:
        raise InputError(f"data.group_column is {column!r}, and these bags have no named columns.")
    if lacking := [name for name, group in zip(bags.ids, bags.groups, strict=True) if not group]:
        logger.warning("Bags without a group are each a group: %s.", listing(lacking, 5))


def read_bags(data: DataSettings, labelled: bool, given: Any = None) -> BagSet:
    """Reads the bags at `data.path`, or those in `given`: a path, or bags in memory.

    With `labelled`, bags that have no label are reported and left out.
    """
    if given is None or isinstance(given, str | os.PathLike):
        bags = _read_path(os.fspath(given) if given else data.path, data, labelled)
    elif data.features_dir:
        raise InputError(
            "features_dir goes with the path of a table. Remove it, or give a path as the data."
        )
    else:
        bags = BagSet.from_any(given, data.group_column)
    if data.group_column:
        _check_groups(bags, data.group_column)
    if labelled and all(label is None for label in bags.labels):
        raise InputError("No bag has a label. Check the name of the label column.")
    if labelled and None in bags.labels:
        lacking = [name for name, label in zip(bags.ids, bags.labels, strict=True) if label is None]
        logger.warning(
            "Bags without a label are left out (%d): %s.", len(lacking), listing(lacking, 5)
        )
        bags = bags.take([i for i, label in enumerate(bags.labels) if label is not None])
    return bags


def load_bags(source: Any, labels: Any = None, **data: Any) -> Any:
    """Loads bags as a `datasets.Dataset`.

    The columns are `bag`, `instances`, `label` and, if known, `instance_labels`. For bags that have
    one file each, `file` replaces `instances`. With `group_column` there is also `group`.

    Args:
        source: A file, a folder of feature files, a public set's name such as "musk1", or a list
            of arrays.
        labels: One for each array.
        **data: The keys of a bag recipe's `data` section, such as `bag_column`.

    Example:
        bags = load_bags("bags.csv", bag_column="slide")
        slides = load_bags("slides.csv", features_dir="features")
        records = hier_select.predict("out/bags", bags)
    """
    from datasets import Dataset  # slow to import, and the commands do not need it

    if isinstance(source, str | os.PathLike):
        keys = read_sections({"data": data})["data"]
        bags = read_bags(DataSettings.parse(keys, "data"), labelled=False, given=source)
    else:
        bags = BagSet.of(source, labels)
    columns: dict[str, Any] = {"bag": bags.ids}
    if isinstance(bags.instances, FeatureFiles):
        columns["file"] = [str(path.absolute()) for path in bags.instances.paths]
    else:
        columns["instances"] = list(map(list, bags.instances))
    columns["label"] = bags.labels
    if bags.groups:
        columns["group"] = bags.groups
    if bags.keys:
        columns["instance_labels"] = [key.astype(int) for key in bags.keys]
    return Dataset.from_dict(columns)
