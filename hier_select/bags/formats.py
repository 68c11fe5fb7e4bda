"""Readers of bags in tables, headerless text, Weka's ARFF and three MATLAB layouts."""

import csv
import logging
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from ..data.cells import read_label
from ..data.tables import read_table
from ..data.tasks.numbers import as_number, spelling
from ..runtime.bags import check_size
from ..runtime.tables.delimited import SEPARATORS, csv_rows
from ..runtime.tables.rows import (
    HEADER_SEARCH,
    RaggedRow,
    Request,
    column_key,
    filled,
    is_blank,
    open_text,
)
from ..utils.errors import InputError, listing, unknown
from .bagset import BagSet, group_name
from .recipe import BagDataSettings

NUMBER = re.compile(r"\s*[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_MAYBE_THOUSANDS = re.compile(r"\s*[-+−]?[1-9]\d{0,2},\d{3}\s*")
_TO_ASCII_NUMBER = str.maketrans(",−", ".-")


@dataclass
class Collector:
    """Groups instances by bag, in order of first appearance."""

    instances: dict[Any, list[np.ndarray]] = field(default_factory=dict)
    labels: dict[Any, Any] = field(default_factory=dict)
    instance_labels: dict[Any, list[float]] = field(default_factory=dict)
    groups: dict[Any, str | None] = field(default_factory=dict)
    width: int = 0
    has_point: bool = False  # Some number has a decimal point.
    first_comma: str | None = None  # The location of the first number with a comma.
    has_decimal_comma: bool = False  # Some comma cannot be a thousands separator.

    def _numbers(self, cells: Sequence[Any], location: str) -> np.ndarray:
        strings = [cell for cell in cells if isinstance(cell, str)]
        joined = "".join(strings)
        self.has_point = self.has_point or "." in joined
        if "," in joined:
            self.first_comma = self.first_comma or location
            if not self.has_decimal_comma:
                self.has_decimal_comma = any(
                    "," in c and not _MAYBE_THOUSANDS.fullmatch(c) for c in strings
                )
        plain = cells
        if "," in joined or "−" in joined:
            plain = [c.translate(_TO_ASCII_NUMBER) if isinstance(c, str) else c for c in cells]
        try:
            return np.array(plain, dtype=np.float64)
        except (TypeError, ValueError):
            invalid = next((c for c in cells if not NUMBER.fullmatch(str(c))), "")
            raise InputError(
                f"{location} has {invalid!r:.40} where a plain number such as -1234.5 belongs. "
                "Correct it, or list the columns that are features in data.feature_columns."
            ) from None

    def add(
        self,
        where: str,
        name: Any,
        label: Any,
        cells: Sequence[Any],
        instance_label: Any = None,
        group: Any = None,
    ) -> None:
        if is_blank(name):
            raise InputError(f"{where} names no bag. Repeat the bag's name on each of its rows.")
        name = name if isinstance(name, int) else str(name).strip()
        location = f"Bag {name} ({where})"
        if str(name).casefold() in ("total", "totals", "grand total", "sum"):
            raise InputError(
                f"{location} looks like a row of totals. Remove it, or rename the bag."
            )
        self.width = self.width or len(cells)
        if len(cells) != self.width:
            raise InputError(
                f"{location} has {len(cells)} features, and the first row has {self.width}."
            )
        self.instances.setdefault(name, []).append(self._numbers(cells, location))
        check_size(name, len(self.instances[name]))
        number = as_number(read_label(instance_label, location) or 0)
        if number is None:
            raise InputError(
                f"{location} has the instance label {instance_label!r}. "
                "Use 1 for a key instance, else 0."
            )
        self.instance_labels.setdefault(name, []).append(number)
        if label is not None and spelling(self.labels.setdefault(name, label)) != spelling(label):
            raise InputError(
                f"{location} has conflicting labels: {self.labels[name]!r} and {label!r}."
            )
        group = group_name(group)
        if group is not None and self.groups.setdefault(name, group) != group:
            raise InputError(f"{location} is in two groups: {self.groups[name]!r} and {group!r}.")

    def finish(self) -> BagSet:
        if self.first_comma and (self.has_point or not self.has_decimal_comma):
            raise InputError(
                f"{self.first_comma} has a number whose comma may mark decimals or thousands. Save "
                "the file with one decimal mark and no thousands separators."
            )
        labels = [self.labels.get(name) for name in self.instances]
        return BagSet.of(
            self.instances.values(), labels, self.instances, self.instance_labels.values()
        )


logger = logging.getLogger(__name__)

_INSTANCE_LABEL = re.compile(r"inst(ance)?[ _.-]?(label|class)s?")
_ROW_NAME = re.compile(r"(instance|row)?[ _.-]?(id|index)|instance|unnamed: 0|__index_level_0__")


def _feature_columns(
    columns: Iterable[str], data: BagDataSettings, reserved: set[str]
) -> list[str]:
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


def read_named_table(path: Path, data: BagDataSettings, request: Request) -> BagSet:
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


Rows = list[list[str]]


def _is_instance(cells: Sequence[str]) -> bool:
    features = filled(cells[2:])
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in features) > len(features)


def _starts_with_names(cells: Sequence[str]) -> bool:
    return not any(NUMBER.fullmatch(cell) for cell in cells[:2])


def _names_features_by_number(first: list[str], below: Rows) -> bool:
    """Whether a row such as `target,slide,0,1` is a header, and not an instance."""
    labels_below = [cells[0] for cells in below if cells]
    if not _starts_with_names(first) or not labels_below or first[0] in labels_below:
        return False
    features = [cell.strip() for cell in filled(first[2:])]
    counts_up = all(cell.isdecimal() for cell in features) and all(
        int(a) < int(b) for a, b in pairwise(features)
    )
    return counts_up or all(NUMBER.fullmatch(label) for label in labels_below)


def _has_header(rows: Rows, first: int, data: BagDataSettings) -> bool:
    """Whether the file has a header. `first` is the first row that is mostly numbers."""
    words = set(map(column_key, chain(*rows[: first + 1])))
    if words & {column_key(data.bag_column), column_key(data.label_column)}:
        return True
    if any(len(filled(cells)) > 2 for cells in rows[:first]):  # wider than a title
        return True
    return _names_features_by_number(rows[first], rows[first + 1 :])


def read_headerless(path: Path, data: BagDataSettings, request: Request) -> BagSet | None:
    """Returns None if the file has a header. UCI's columns are bag, instance, features, label."""
    with open_text(path, data.encoding) as file:
        head = list(islice(file, HEADER_SEARCH))
        parsed = {s: [next(csv.reader([line], delimiter=s)) for line in head] for s in SEPARATORS}
        # A comma may be a decimal mark, so any other separator that fits comes first.
        fitting = [s for s in reversed(SEPARATORS) if any(map(_is_instance, parsed[s]))]
        if not fitting:
            return None
        separator, rows = fitting[0], parsed[fitting[0]]
        first = next(i for i, cells in enumerate(rows) if _is_instance(cells))
        if _has_header(rows, first, data):
            return None
        ends_as_uci = rows[first][-1].strip() in ("0.", "1.")
        uci = path.suffix.lower() == ".data" or (ends_as_uci and _starts_with_names(rows[first]))
        trailing_separator = all(is_blank(cells[-1]) for cells in rows[first:] if cells)
        if above := len(filled(head[:first])):
            request.skipped["above the first instance"] += above
        collector = Collector()
        for where, cells in csv_rows(path, chain(head[first:], file), separator, first):
            if not filled(cells):
                request.skipped["empty"] += 1
                continue
            if trailing_separator and is_blank(cells[-1]):
                cells = cells[:-1]
            if uci:
                label = read_label(cells[-1].strip().rstrip("."), where)
                collector.add(where, cells[0], label, cells[2:-1])
            else:
                label = read_label(cells[0], where, data.label_separator)
                collector.add(where, "".join(cells[1:2]), label, cells[2:])
        return collector.finish()


# A bag's name, its quoted instances, its class, and perhaps a {weight} or a trailing comma.
_ROW = re.compile(r"""('[^']*'|"[^"]*"|[^,]*)\s*,\s*(['"])(.*?)\2\s*,\s*([^,]*)(,\s*\{.*\})?,?""")


def _weka_rows(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    with open_text(path, encoding) as file:
        lines = ((f"{path}, line {number}", line.strip()) for number, line in enumerate(file, 1))
        if not any(line.lower() == "@data" for _, line in lines):
            raise InputError(f"{path} has no @data line, so it is not an ARFF file.")
        yield from ((where, line) for where, line in lines if line and line[0] != "%")


def read_weka(path: Path, data: BagDataSettings) -> BagSet:
    """Parses the file here, as scipy accepts neither the {weight} suffix nor trailing commas."""
    collector = Collector()
    for where, line in _weka_rows(path, data.encoding):
        match = _ROW.fullmatch(line)
        if match is None:
            raise InputError(
                f"{where} is not a relational row: a bag, its quoted instances, a class."
            )
        name, label = match[1].strip("'\""), match[4].strip("'\" ")
        for instance in match[3].removesuffix("\\n").split("\\n"):
            cells = instance.rstrip(", ").split(",")
            collector.add(where, name, None if label in ("?", "") else label, cells)
    return collector.finish()


def _dense(matrix: Any) -> np.ndarray:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _from_instance_rows(path: Path, features: Any, names: Any, positive: np.ndarray) -> BagSet:
    """Make bags from labelled instances. A bag is positive if any of its instances is."""
    collector = Collector()
    columns = (_dense(features), _dense(names).ravel().tolist(), positive.ravel())
    for row, name, flag in zip(*columns, strict=True):
        bag = int(name) if isinstance(name, float) else name
        collector.add(str(path), bag, None, row.tolist(), flag)
    collector.labels = {name: int(any(flags)) for name, flags in collector.instance_labels.items()}
    return collector.finish()


def _from_cell_array(cells: np.ndarray) -> BagSet:
    values = [_dense(cell).item() for cell in cells[:, 1]]
    labels = [0 if value == -1 else value for value in values] if set(values) <= {-1, 1} else values
    matrices = list(map(_dense, cells[:, 0]))
    if cells.shape[1] == 3:
        return BagSet.of(matrices, labels, instance_labels=map(_dense, cells[:, 2]))
    for number, matrix in enumerate(matrices):
        if not np.isin(matrix[:, -1], [-1, 0, 1, *values]).all():
            raise InputError(
                f"Bag {number}: in this layout the last column must be the instance label."
            )
    return BagSet.of(
        (m[:, :-1] for m in matrices), labels, instance_labels=(m[:, -1] for m in matrices)
    )


def read_matlab(path: Path) -> BagSet:
    try:
        variables = io.loadmat(path)
        if "x" in variables:
            x = variables["x"][0, 0]
            if not np.isin(x["nlab"], (1, 2)).all():
                raise ValueError("x.nlab must be 1 for negative or 2 for positive")
            return _from_instance_rows(path, x["data"], x["ident"][0, 0]["milbag"], x["nlab"] == 2)
        if "bag_ids" in variables:
            return _from_instance_rows(
                path, variables["features"], variables["bag_ids"], _dense(variables["labels"]) > 0
            )
        if (
            "data" in variables
            and variables["data"].dtype == object
            and variables["data"].shape[1] in (2, 3)
        ):
            return _from_cell_array(variables["data"])
    except InputError:
        raise
    except (
        io.matlab.MatReadError,
        zlib.error,
        NotImplementedError,
        OSError,
        ValueError,
        TypeError,
        LookupError,
    ) as error:
        raise InputError(
            f"Cannot read {path} as bags in a MATLAB file (-v7 or older): {error}"
        ) from None
    names = listing(name for name in variables if not name.startswith("__"))
    raise InputError(
        f"{path} holds {names}. Bags need x (PRTools), data (a cell array) or bag_ids."
    )
