"""Groups a file's rows, one instance each, into bags."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...data.cells import read_label
from ...errors import InputError
from ...runtime.bag_checks import check_size
from ...runtime.tables.rows import is_blank
from ...tasks.numbers import as_number, spelling
from .bagset import BagSet, group_name

NUMBER = re.compile(r"\s*[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_MAYBE_THOUSANDS = re.compile(r"\s*[-+−]?[1-9]\d{0,2},\d{3}\s*")
_PLAIN = str.maketrans(",−", ".-")


@dataclass
class Collector:
    """Groups instances by bag, in order of first appearance."""

    instances: dict[Any, list[np.ndarray]] = field(default_factory=dict)
    labels: dict[Any, Any] = field(default_factory=dict)
    marks: dict[Any, list[float]] = field(default_factory=dict)
    groups: dict[Any, str | None] = field(default_factory=dict)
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
            odd = next((c for c in cells if not NUMBER.fullmatch(str(c))), "")
            raise InputError(
                f"{place} has {odd!r:.40} where a plain number such as -1234.5 belongs. Mend "
                "it, or list the columns that are features in data.feature_columns."
            ) from None

    def add(
        self,
        where: str,
        name: Any,
        label: Any,
        cells: Sequence[Any],
        mark: Any = None,
        group: Any = None,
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
        number = as_number(read_label(mark, place) or 0)
        if number is None:
            raise InputError(
                f"{place} has the instance label {mark!r}. Use 1 for a key instance, else 0."
            )
        self.marks.setdefault(name, []).append(number)
        if label is not None and spelling(self.labels.setdefault(name, label)) != spelling(label):
            raise InputError(
                f"{place} has conflicting labels: {self.labels[name]!r} and {label!r}."
            )
        group = group_name(group)
        if group is not None and self.groups.setdefault(name, group) != group:
            raise InputError(f"{place} is in two groups: {self.groups[name]!r} and {group!r}.")

    def finish(self) -> BagSet:
        if self.comma and (self.point or not self.decimal_comma):
            raise InputError(
                f"{self.comma} has a number whose comma may mark decimals or thousands. Save "
                "the file with one decimal mark and no thousands separators."
            )
        labels = [self.labels.get(name) for name in self.instances]
        return BagSet.of(self.instances.values(), labels, self.instances, self.marks.values())
