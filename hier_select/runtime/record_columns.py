"""A batch of records as nested columns. Parquet stores them so, and `rows_of` makes the dicts."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .ragged import places_of, starts_of


class ByName(NamedTuple):
    """A column in which each row is a dict from the same names to numbers."""

    names: Sequence[str]
    numbers: np.ndarray  # [rows, names]


class Lists(NamedTuple):
    """A column in which each row is a list of the next `lengths[row]` items.

    With `keys`, each row is a dict of them.
    """

    lengths: np.ndarray
    items: "Column"
    keys: list[str] | None = None


class OmittedIfNone(list[Any]):
    """A column whose key is left out of the rows where it is None."""


Column: TypeAlias = "list[Any] | np.ndarray | ByName | Lists | Table"
Table: TypeAlias = dict[str, Column]  # Each row is a dict with these keys.


def taken(column: Column, rows: np.ndarray) -> Any:
    """These rows of a column, which is made of arrays, lists, tables and `Lists` without keys."""
    if isinstance(column, dict):
        return {key: taken(own, rows) for key, own in column.items()}
    if isinstance(column, Lists):
        lengths = column.lengths[rows]
        return Lists(
            lengths, taken(column.items, places_of(starts_of(column.lengths)[rows], lengths))
        )
    if isinstance(column, list):
        return type(column)(map(column.__getitem__, rows.tolist()))
    return column[rows]


def _dicts(columns: Table) -> list[dict[str, Any]]:
    cells = zip(*map(rows_of, columns.values()), strict=True)
    rows = [dict(zip(columns, row, strict=False)) for row in cells]
    for key, column in columns.items():
        if isinstance(column, OmittedIfNone):
            for row in rows:
                if row[key] is None:
                    del row[key]
    return rows


def rows_of(column: Column) -> list[Any]:
    """Each row of the column, as plain Python values."""
    if isinstance(column, dict):
        return _dicts(column)
    if isinstance(column, ByName):
        return [dict(zip(column.names, row, strict=True)) for row in column.numbers.tolist()]
    if isinstance(column, Lists):
        items, ranges = rows_of(column.items), pairwise(starts_of(column.lengths).tolist())
        if column.keys is None:
            return [items[a:b] for a, b in ranges]
        return [dict(zip(column.keys[a:b], items[a:b], strict=True)) for a, b in ranges]
    return column.tolist() if isinstance(column, np.ndarray) else column
