"""Reads the training labels as a whole column, since one cell alone can mean several things."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from ...utils.errors import InputError, listing
from .base import TASKS, Task, as_list, label_name
from .multi_label import Labels, are_marks, from_marks
from .numbers import as_number, is_number, spelling

logger = logging.getLogger(__name__)

_SEPARATOR = re.compile(r"[,;|#]")
_CODE_LIST = re.compile(r"(0|[1-9]\d*),([1-9]\d*)")
_MAYBE_MISSING = {"NA", "N/A", "n/a", "None"}


def _distinct(cells: Sequence[Any]) -> list[Any]:
    return list(dict.fromkeys(label for cell in cells for label in as_list(cell)))


def _replace(cells: Sequence[Any], values: dict[Any, Any]) -> list[Any]:
    return [
        Labels(values[label] for label in cell) if isinstance(cell, list) else values[cell]
        for cell in cells
    ]


def _refuse_joined_labels(labels: list[Any]) -> None:
    """Refuses `a;b` beside `a` and `b`, and `1,2`, which may be two labels or a decimal."""
    texts = [str(label).strip() for label in labels]
    alone = set(texts)
    pairs = [match for text in texts if (match := _CODE_LIST.fullmatch(text))]
    codes = alone | {pair[1] for pair in pairs}
    # No list of codes has a cell such as `2,05`, `-1,5` or `3,3`.
    surely_decimals = any(pair[1] == pair[2] for pair in pairs) or any(
        "," in text and as_number(text) is not None and not _CODE_LIST.fullmatch(text)
        for text in texts
    )
    for text in texts:
        if as_number(text) is not None:
            pair = _CODE_LIST.fullmatch(text)
            joined = pair is not None and not surely_decimals and pair[2] in codes
        else:
            parts = [part.strip() for part in _SEPARATOR.split(text.strip("[]"))]
            joined = len(parts) > 1 and all(part in alone for part in parts)
        if joined:
            raise InputError(
                f"The label {text!r} may be one label or several. If it is several, give "
                "data.label_separator. If it is one, set data.task to classification, or to "
                "regression for decimal numbers."
            )


def as_classes(cells: Sequence[Any]) -> list[Any]:
    """Gives each label one spelling. It becomes a number unless that merges `1.10` and `1.1`."""
    labels = _distinct(cells)
    numbers = {label: as_number(label) for label in labels}
    lossless = all(
        number is None or not isinstance(label, str) or spelling(label) == str(number)
        for label, number in numbers.items()
    )
    values = {}
    for label, number in numbers.items():
        stays = number is None or (isinstance(label, str) and not lossless)
        name = label_name(label) if isinstance(label, str) else label
        values[label] = name if stays else number
    return _replace(cells, values)


def _guess_task(cells: Sequence[Any]) -> str:
    if any(isinstance(cell, list) for cell in cells):
        return "multi_label"
    labels = _distinct(cells)
    _refuse_joined_labels(labels)
    spellings: dict[int | float, set[str]] = {}
    for label in labels:
        if (number := as_number(label)) is not None:
            spellings.setdefault(number, set()).add(spelling(label))
    if not any(isinstance(number, float) for number in spellings):
        return "classification"
    for ways in spellings.values():
        if len(ways) > 1:
            logger.warning(
                "The labels %s are one number, so they are read as the names of classes. If they "
                "are amounts, set data.task to regression.",
                listing(sorted(ways)),
            )
            return "classification"
    return "regression"


def read_column(
    cells: Sequence[Any], ids: Sequence[object], task_name: str | None = None
) -> tuple[type[Task], list[Any], bool]:
    """The task, the cells as its values, and whether they were lists of 0 and 1."""
    one_hot = are_marks(cells)
    if one_hot:
        logger.info("The labels are lists of 0 and 1, so each label is a place in the list.")
        cells = from_marks(cells, ids)
    kind = TASKS[task_name or _guess_task(cells)]
    if not kind.has_classes:
        return kind, kind(["value"]).read(cells, ids), one_hot
    if doubtful := _MAYBE_MISSING.intersection(_distinct(cells)):
        logger.warning(
            "%s is kept as a label, since it can be a real one. If it means that a row has no "
            "label, leave those cells empty.",
            listing(sorted(doubtful)),
        )
    if not kind.several_labels:
        cells = kind([]).read(cells, ids)
    elif not one_hot:
        for row, cell in zip(ids, cells, strict=True):
            if any(is_number(label) and 0 < label < 1 for label in as_list(cell)):
                raise InputError(
                    f"Row {row} has the labels {cell!r:.60}, which look like probabilities. "
                    "Give each row its labels' names, or a list of 0 and 1."
                )
    return kind, as_classes(cells), one_hot
