"""Parses labels that are numbers, or are written like them."""

import math
import re
from typing import TypeGuard

_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,300})([.,]\d+)?([eE][-+]?\d{1,2})?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def is_number(value: object) -> TypeGuard[int | float]:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def as_number(label: object) -> int | float | None:
    """A label as a number, or None. It accepts a decimal comma, and gives whole numbers as ints."""
    if isinstance(label, str):
        text = label.strip()
        if not _NUMBER.fullmatch(text) or _MAYBE_THOUSANDS.fullmatch(text):
            return None
        label = int(text) if text.lstrip("+-").isdigit() else float(text.replace(",", "."))
    if not is_number(label):
        return None
    number: int | float = int(label) if isinstance(label, float) and label.is_integer() else label
    return number


def spelling(label: object) -> str:
    """How a number was written, ignoring what programs add by themselves, as in `1.0` for `1`."""
    text = str(label).strip().removeprefix("+").replace(",", ".")
    return re.sub(r"\.0+$", "", text)
