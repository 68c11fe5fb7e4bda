"""Reads bags from tables with a header."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ...data.cells import read_label
from ...data.tables import read_table
from ...errors import InputError, listing, unknown
from ...runtime.tables.rows import RaggedRow, Request, column_key
from ..recipe import DataSettings
from .bagset import BagSet
from .collector import Collector

logger = logging.getLogger(__name__)

_INSTANCE_LABEL = re.compile(r"inst(ance)?[ _.-]?(label|class)s?")
_ROW_NAME = re.compile(r"(instance|row)?[ _.-]?(id|index)|instance|unnamed: 0|__index_level_0__")


def _feature_columns(columns: Iterable[str], data: DataSettings, reserved: set[str]) -> list[str]:
    if data.feature_columns:
        wanted = list(map(column_key, data.feature_columns))
        if clash := reserved.intersection(wanted):
            raise InputError(
                f"The column {listing(clash)} names or labels bags, so it is not a feature."
            )
        return wanted
    rest = [name for name in columns if name not in reserved]
    if skipped := [
        name for name in rest if _ROW_NAME.fullmatch(name) or _INSTANCE_LABEL.fullmatch(name)
    ]:
        logger.info("Columns not used as features: %s.", listing(skipped))
    return [name for name in rest if name not in skipped]


def _refuse_leak(bags: BagSet, names: list[str]) -> None:
    """A 0/1 column whose maximum is every bag's label is an instance label under another name."""
    if len(bags) < 20 or len(set(map(str, bags.labels))) != 2:
        return
    same = np.array([label == bags.labels[0] for label in bags.labels])[:, None]
    marked = np.stack([matrix.max(0) > 0 for matrix in bags.instances])
    binary = np.all([np.isin(matrix, (-1, 0, 1)).all(0) for matrix in bags.instances], axis=0)
    leaking = np.flatnonzero(binary & ((marked == same).all(0) | (marked != same).all(0)))
    if len(leaking):
        raise InputError(
            f"The column {names[leaking[0]]!r} gives away every bag's label, as instance labels "
            "do. Name it in data.instance_label_column or, if it is a feature, in "
            "data.feature_columns."
        )


def read_named_table(path: Path, data: DataSettings, request: Request) -> BagSet:
    """Reads a table with one instance per row, or one bag per row as `load_bags` returns it."""
    bag, label = column_key(data.bag_column), column_key(data.label_column)
    flag_column = column_key(data.instance_label_column or "")
    group = column_key(data.group_column or "")
    collector = Collector()
    names: list[str] | None = None
    try:
        for where, row in read_table(path, request):
            if names is None:
                flag_column = flag_column or next(filter(_INSTANCE_LABEL.fullmatch, row), "")
                if not group and {"instances", "group"} <= row.keys():
                    group = "group"
                names = _feature_columns(row, data, {bag, label, flag_column, group})
                if not names:
                    raise InputError(
                        f"{path} has no feature columns. If each bag has a file of its own, name "
                        "their folder with --data.features_dir (in training) or --features-dir."
                    )
            if missing := [name for name in names if name not in row]:
                problem = unknown("feature column", missing[0], row)
                raise InputError(f"Bag {row[bag]} ({where}): {problem}")
            value = read_label(row.get(label), where, data.label_separator)
            if names == ["instances"]:
                instances = row["instances"]
                flags = row.get(flag_column) or [None] * len(instances)
            else:
                instances, flags = [[row[name] for name in names]], [row.get(flag_column)]
            for cells, flag in zip(instances, flags, strict=True):
                collector.add(
                    where, row[bag], value, cells, flag, row.get(group) if group else None
                )
    except RaggedRow as error:
        raise InputError(f"Bag {error.cells.get(bag)}: {error}") from None
    bags = collector.finish()
    if group:
        bags.groups = [collector.groups.get(name) for name in bags.ids]
    if names and names != ["instances"]:
        bags.feature_names = names
        if data.label_column in request.required and not data.feature_columns:
            _refuse_leak(bags, names)
    return bags
