"""Reads the rows of an Excel workbook."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from ..runtime.tables.rows import (
    HEADER_SEARCH,
    Request,
    Row,
    column_key,
    filled,
    find_header,
    no_header,
    under_header,
)
from ..utils.errors import InputError, listing

logger = logging.getLogger(__name__)

_MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]+(\d{1,7})["']""")
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # Excel writes "\r" as _x000D_.


def _open(path: Path, values: bool) -> Any:
    from openpyxl import load_workbook  # It is slow to import, and rarely needed.

    book = load_workbook(path, read_only=True, data_only=values)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some writers state a wrong size, which would hide rows.
    return book


def _displayed_value(cell: Any) -> Any:
    """Return a cell's value as Excel shows it. A number formatted as 007 keeps its zeros."""
    value = cell.value
    if value is None:
        return "" if cell.data_type in ("inlineStr", "str") else None
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return value


def _formulas(path: Path, title: str) -> set[str]:
    """Return the addresses of a sheet's formulas."""
    with closing(_open(path, values=False)) as book:
        rows = book[title].iter_rows()
        return {cell.coordinate for row in rows for cell in row if cell.data_type == "f"}


def _merged_ranges(sheet: Any) -> dict[int, dict[int, int]]:
    """Return the last row of each merged cell, by its first row and its column from 0."""
    from openpyxl.utils import column_index_from_string

    found: dict[int, dict[int, int]] = {}
    # They are stored after the rows, and openpyxl leaves them out of a sheet that it streams.
    with sheet._get_source() as xml:
        tail = b""
        while chunk := xml.read(1 << 20):
            for letters, first, last in _MERGED_RANGE.findall(tail + chunk):
                column = column_index_from_string(letters.decode()) - 1
                found.setdefault(int(first), {})[column] = int(last)
            tail = chunk[-100:]
    return found


def _rows(
    path: Path, sheet: Any, header_row: int, header: Sequence[Any], request: Request
) -> Iterator[tuple[str, list[Any]]]:
    needed = {"id", *map(column_key, request.required)}
    checked = [i for i, name in enumerate(header) if column_key(name) in needed]
    formulas = cache(lambda: _formulas(path, sheet.title))  # It costs a second pass.
    merged = _merged_ranges(sheet)
    spanning: dict[int, tuple[int, Any]] = {}  # The last row and the value, by column.
    for number, cells in enumerate(sheet.iter_rows(min_row=header_row + 1), header_row + 1):
        values = [_displayed_value(cell) for cell in cells] + [None] * (len(header) - len(cells))
        for i in checked:
            stored = i < len(cells) and hasattr(cells[i], "coordinate")
            if values[i] is None and stored and cells[i].coordinate in formulas():
                raise InputError(
                    f"{path}, cell {cells[i].coordinate} holds a formula with no stored value. "
                    "Open the file in a spreadsheet and save it. A text that starts with = "
                    "needs a CSV, JSON Lines or Parquet file."
                )
        is_empty = all(value is None for value in values)
        for i, (last, shown) in spanning.items():
            if number <= last:
                values[i] = shown
        starting = merged.get(number, {}).items()
        spanning |= {i: (last, values[i]) for i, last in starting if i < len(header)}
        yield f"{path}, row {number}", [] if is_empty else values


def read_excel(path: Path, request: Request) -> Iterator[Row]:
    """Yield the rows of the sheet that has the required columns. A visible one is preferred."""
    with closing(_open(path, values=True)) as book:
        heads = {sheet: list(islice(sheet.values, HEADER_SEARCH)) for sheet in book.worksheets}
        places = {sheet: find_header(path, head, request) for sheet, head in heads.items()}
        found = {sheet: place for sheet, place in places.items() if place is not None}
        if not found:
            raise no_header(path, [row for head in heads.values() for row in head], request)
        hidden = [sheet for sheet in found if sheet.sheet_state != "visible"]
        if 0 < len(hidden) < len(found):
            logger.info("Hidden sheets of %s not read: %s.", path, listing(s.title for s in hidden))
            found = {sheet: place for sheet, place in found.items() if sheet not in hidden}
        if len(found) > 1:
            names = listing(sheet.title for sheet in found)
            raise InputError(f"{path} has these columns on several sheets: {names}. Keep one.")
        sheet, place = found.popitem()
        if above := sum(bool(filled(row)) for row in heads[sheet][:place]):
            request.skipped["above the header"] += above
        header = heads[sheet][place]
        yield from under_header(
            path, header, _rows(path, sheet, place + 1, header, request), request
        )
