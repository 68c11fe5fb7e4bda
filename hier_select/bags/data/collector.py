"""Groups a file's rows, one instance each, into bags."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...data.cells import read_label
from ...data.tasks.numbers import as_number, spelling
from ...errors import InputError
from ...runtime.bag_checks import check_size
from ...runtime.tables.rows import is_blank
from .bagset import BagSet, group_name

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
