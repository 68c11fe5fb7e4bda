"""Bags from text and table files that hold one instance a row."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, listing, unknown
from ..labels import clean_label
from ..tables import (
    HEADER_SEARCH,
    SEPARATORS,
    RaggedRow,
    column_key,
    csv_rows,
    is_blank,
    open_text,
    read_table,
)
from .bagset import BagSet, check_size
from .settings import DataSettings

logger = logging.getLogger(__name__)

_NUMBER = re.compile(r"\s*[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_MAYBE_THOUSANDS = re.compile(r"\s*[-+−]?[1-9]\d{0,2},\d{3}\s*")
_PLAIN = str.maketrans(",−", ".-")
_INSTANCE_LABEL = re.compile(r"inst(ance)?[ _.-]?(label|class)s?")
_ROW_NAME = re.compile(r"(instance|row)?[ _.-]?(id|index)|instance|unnamed: 0|__index_level_0__")


@dataclass
class Collector:
    """Groups instances by bag, in order of first appearance."""

    instances: dict[Any, list[np.ndarray]] = field(default_factory=dict)
    labels: dict[Any, Any] = field(default_factory=dict)
    marks: dict[Any, list[float]] = field(default_factory=dict)
    width: int = 0
    point: bool = False  # some number has a decimal point
    comma: str | None = None  # where the first number with a comma is
    decimal_comma: bool = False  # some comma cannot be a thousands separator

    def _numbers(self, cells: Sequence[Any], place: str) -> np.ndarray:
        typed = [cell for cell in cells if isinstance(cell, str)]
        joined = "".join(typed)
        self.point = self.point or "." in joined
        if "," in joined:
            self.comma = self.comma or place
            if not self.decimal_comma:
                self.decimal_comma = any(
                    "," in c and not _MAYBE_THOUSANDS.fullmatch(c) for c in typed
                )
        plain = cells
        if "," in joined or "−" in joined:
            plain = [c.translate(_PLAIN) if isinstance(c, str) else c for c in cells]
        try:
            return np.array(plain, dtype=np.float64)
        except (TypeError, ValueError):
            odd = next((c for c in cells if not _NUMBER.fullmatch(str(c))), "")
            raise InputError(
                f"{place} has {odd!r:.40} where a plain number such as -1234.5 belongs. Mend "
                "it, or list the columns that are features in data.feature_columns."
            ) from None

    def add(
        self, where: str, name: Any, label: Any, cells: Sequence[Any], mark: Any = None
    ) -> None:
        if is_blank(name):
            raise InputError(f"{where} names no bag. Repeat the bag's name on each of its rows.")
        name = name if isinstance(name, int) else str(name).strip()
        place = f"Bag {name} ({where})"
        if str(name).casefold() in ("total", "totals", "grand total", "sum"):
            raise InputError(f"{place} looks like a row of totals. Remove it, or rename the bag.")
        self.width = self.width or len(cells)
        if len(cells) != self.width:
            raise InputError(
                f"{place} has {len(cells)} features, and the first row has {self.width}."
            )
        self.instances.setdefault(name, []).append(self._numbers(cells, place))
        check_size(name, len(self.instances[name]))
        mark = clean_label(mark) or 0
        if not isinstance(mark, int | float):
            raise InputError(
                f"{place} has the instance label {mark!r}. Use 1 for a key instance, else 0."
            )
        self.marks.setdefault(name, []).append(mark)
        if label is not None and self.labels.setdefault(name, label) != label:
            raise InputError(
                f"{place} has conflicting labels: {self.labels[name]!r} and {label!r}."
            )

    def finish(self) -> BagSet:
        if self.comma and (self.point or not self.decimal_comma):
            raise InputError(
                f"{self.comma} has a number whose comma may mark decimals or thousands. Save "
                "the file with one decimal mark and no thousands separators."
            )
        labels = [self.labels.get(name) for name in self.instances]
        return BagSet.of(self.instances.values(), labels, self.instances, self.marks.values())


def _feature_columns(
    columns: Iterable[str], data: DataSettings, taken: set[str | None]
) -> list[str]:
    if data.feature_columns:
        wanted = list(map(column_key, data.feature_columns))
        if clash := taken.intersection(wanted):
            raise InputError(
                f"The column {listing(clash)} names or labels bags, so it is no feature."
            )
        return wanted
    rest = [name for name in columns if name not in taken]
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
    for column in np.flatnonzero(binary & ((marked == same).all(0) | (marked != same).all(0))):
        raise InputError(
            f"The column {names[column]!r} gives away every bag's label, as instance labels do. "
            "Name it in data.instance_label_column or, if it is a feature, in data.feature_columns."
        )


def named_table(path: Path, data: DataSettings, labelled: bool) -> BagSet:
    bag, label = column_key(data.bag_column), column_key(data.label_column)
    required = [data.bag_column, *([data.label_column] if labelled else [])]
    required += [data.instance_label_column] if data.instance_label_column else []
    rows = read_table(path, required, data.encoding)
    found, names, mark = Collector(), None, None
    try:
        for where, row in rows:
            if names is None:
                guess = next(filter(_INSTANCE_LABEL.fullmatch, row), None)
                mark = (
                    column_key(data.instance_label_column) if data.instance_label_column else guess
                )
                names = _feature_columns(row, data, {bag, label, mark})
            for missing in set(names) - row.keys():
                raise InputError(
                    f"Bag {row[bag]} ({where}): {unknown('feature column', missing, row)}"
                )
            value = clean_label(row.get(label), data.label_separator)
            if names == ["instances"]:  # one row a bag, as `load_bags` gives them
                marks = row.get(mark or "") or [None] * len(row["instances"])
                for cells, flag in zip(row["instances"], marks, strict=True):
                    found.add(where, row[bag], value, cells, flag)
            else:
                found.add(
                    where, row[bag], value, [row[name] for name in names], row.get(mark or "")
                )
    except RaggedRow as error:
        raise InputError(f"Bag {error.cells.get(bag)}: {error}") from None
    bags = found.finish()
    if names and names != ["instances"]:
        bags.feature_names = names
        if labelled and not data.feature_columns:
            _refuse_leak(bags, names)
    return bags


def _is_instance(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells[2:] if cell.strip()]
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) > len(filled)


def headerless(path: Path, data: DataSettings) -> BagSet | None:
    """Label, bag, features; or UCI's bag, instance, features, label. None if there is a header."""
    with open_text(path, data.encoding) as file:
        head = list(islice(file, HEADER_SEARCH))
        tries = {s: [next(csv.reader([line], delimiter=s)) for line in head] for s in SEPARATORS}
        # A comma may be a decimal mark, so any other separator that fits comes first.
        fitting = [s for s in reversed(SEPARATORS) if any(map(_is_instance, tries[s]))]
        if not fitting:
            return None
        rows = tries[fitting[0]]
        first = next(i for i, cells in enumerate(rows) if _is_instance(cells))
        # A header may name its features by number.
        seen = set(map(column_key, chain(*rows[: first + 1])))
        named = seen & {column_key(data.bag_column), column_key(data.label_column)}
        if named or any(sum(not is_blank(c) for c in cells) > 2 for cells in rows[:first]):
            return None
        uci = not any(_NUMBER.fullmatch(cell) for cell in rows[first][:2]) and rows[first][
            -1
        ].strip() in ("0.", "1.")
        uci = uci or path.suffix.lower() == ".data"
        trailing = all(is_blank(cells[-1]) for cells in rows[first:] if cells)
        found = Collector()
        for where, cells in csv_rows(path, chain(head[first:], file), fitting[0], first):
            if all(map(is_blank, cells)):
                continue
            cells = cells[:-1] if trailing and is_blank(cells[-1]) else cells
            if uci:
                found.add(where, cells[0], clean_label(cells[-1].strip().rstrip(".")), cells[2:-1])
            else:
                found.add(
                    where,
                    "".join(cells[1:2]),
                    clean_label(cells[0], data.label_separator),
                    cells[2:],
                )
        return found.finish()


def _weka_rows(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    with open_text(path, encoding) as file:
        lines = ((f"{path}, line {number}", line.strip()) for number, line in enumerate(file, 1))
        if not any(line.lower() == "@data" for _, line in lines):
            raise InputError(f"{path} has no @data line, so it is not an ARFF file.")
        yield from ((where, line) for where, line in lines if line and line[0] != "%")


def weka(path: Path, data: DataSettings) -> BagSet:
    """scipy's ARFF reader takes neither the {weight} suffix nor trailing commas."""
    row = re.compile(
        r"""('[^']*'|"[^"]*"|[^,]*)\s*,\s*(['"])(.*?)\2\s*,\s*([^,]*)(,\s*\{.*\})?,?"""
    )
    found = Collector()
    for where, line in _weka_rows(path, data.encoding):
        if not (match := row.fullmatch(line)):
            raise InputError(
                f"{where} is not a relational row: a bag, its quoted instances, a class."
            )
        label = match[4].strip("'\" ")
        for instance in match[3].removesuffix("\\n").split("\\n"):
            cells = instance.rstrip(", ").split(",")
            found.add(
                where, match[1].strip("'\""), None if label == "?" else clean_label(label), cells
            )
    return found.finish()
