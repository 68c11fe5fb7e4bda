"""Reads a row's cells for `data.fields`, as spreadsheets, pandas and JSON store them."""

import re
from collections.abc import Mapping, Sequence

from ..errors import InputError
from ..runtime.tables.rows import MISSING, column_key, plain
from .cells import parse_collection

NOT_LOOKED_AT = "?"
_NONE = {"none", "n/a", "-", "–", "—", "[]"}  # They state that the document has no value.
_SEPARATOR = re.compile(r";(?![^()]{0,200}\))|\n")  # Excel users also put each value on a line.


def _typed(item: object, where: str) -> str:
    item = plain(item)
    if isinstance(item, Mapping) and "value" in item:  # An entry of a record's `fields`.
        item = item["value"]
    if isinstance(item, list | Mapping | bytes):
        raise InputError(f"{where} has {item!r:.60}. Give one value, or a flat list of values.")
    if isinstance(item, float):  # With three decimals, some languages would read thousands.
        text = f"{item:.10f}".rstrip("0")
        return text + "0" * bool(re.search(r"\.\d{3}$", text))
    return "" if item is None else str(item).strip()


def read_cell(cell: object, where: str) -> list[str] | None:
    """A cell's values as they were typed. None is a `?`, which says that nobody has looked."""
    cell = plain(cell)
    if isinstance(cell, str):
        listed = parse_collection(cell) if cell.lstrip().startswith("[") else None
        cell = listed if isinstance(listed, list) else _SEPARATOR.split(cell)
    values = [_typed(item, where) for item in (cell if isinstance(cell, list) else [cell])]
    if values == [NOT_LOOKED_AT]:
        return None
    return [text for text in values if text and text not in MISSING and text.lower() not in _NONE]


def read_cells(
    row: Mapping[str, object], names: Sequence[str], where: str, has_label: bool = False
) -> dict[str, list[str]] | None:
    """The cells that someone has looked at. A row in which nothing is filled has none."""
    cells, is_filled = {}, has_label
    for name in names:
        if (key := column_key(name)) in row:
            values = read_cell(row[key], f"{where}, column {name!r},")
            if values is not None:
                cells[name] = values
                says_none = row[key] is not None and str(row[key]).strip().lower() in _NONE
                is_filled |= bool(values) or says_none
    return cells if is_filled and cells else None
