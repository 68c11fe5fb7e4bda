"""A worksheet that is written row by row, with a frozen header, filters and wrapped text."""

import re
from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from openpyxl import Workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from ..errors import InputError
from .escaping import printable

# Excel's limits. A cell's length is in UTF-16 code units.
MAX_CELL_LENGTH, MAX_ROWS, MAX_COLUMNS = 32_767, 1_048_576, 16_384
CUT_MARK = " … [cut: too long for a cell]"
_LINE_HEIGHT, _MAX_ROW_HEIGHT = 15, 409  # In points.
_LINE_FILL = 0.85  # The share of a column's width that wrapped words fill, at the least.
_MAX_EXACT_INTEGER = 10**15

_NOT_XML = re.compile("[\ufffe\uffff]")
_EXCEL_ESCAPE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")  # Excel reads _x0041_ as "A".
_WRAPPED = Alignment(wrap_text=True, horizontal="left", vertical="top")
_HEADER_FONT, _HEADER_FILL = Font(name="Calibri", bold=True), PatternFill("solid", fgColor="DDE5F0")


class Column(NamedTuple):
    title: str
    width: int  # In characters.
    is_probability: bool = False


def cell_text(value: object) -> str:
    text = _EXCEL_ESCAPE.sub("_x005F_", _NOT_XML.sub("\ufffd", printable(value)))
    units = text.encode("utf-16-le")
    if len(units) <= 2 * MAX_CELL_LENGTH:
        return text
    return units[: 2 * (MAX_CELL_LENGTH - len(CUT_MARK))].decode("utf-16-le", "ignore") + CUT_MARK


def _line_count(cell: Cell, column: Column) -> int:
    """An estimate of the lines that the cell's wrapped text needs."""
    lines = cell.value.split("\n") if cell.data_type == "s" else [""]
    return sum(ceil((len(line) or 1) / (_LINE_FILL * column.width)) for line in lines)


class Sheet:
    """`book` must be write-only. Rows then go to a temporary file, and are not kept in memory."""

    def __init__(self, book: Workbook, title: str, columns: Sequence[Column], index: int) -> None:
        self._sheet = book.create_sheet(title, index)
        self._columns = columns
        self._rows = 1
        self._check_limit(len(columns), MAX_COLUMNS, "columns")
        self._sheet.freeze_panes = "B2"
        for number, column in enumerate(columns, 1):
            self._sheet.column_dimensions[get_column_letter(number)].width = column.width
        header = [self._cell(column.title) for column in columns]
        for cell in header:
            cell.font, cell.fill = _HEADER_FONT, _HEADER_FILL
        self._write(header)

    def _check_limit(self, count: int, limit: int, unit: str) -> None:
        if count > limit:
            raise InputError(
                f"The sheet {self._sheet.title} would exceed Excel's limit of {limit:,} {unit}. "
                "Write .csv, or predict fewer rows at a time."
            )

    def _write(self, cells: list[Cell]) -> None:
        """Sets the row's height too, since not every viewer fits rows to their wrapped text."""
        lines = max(map(_line_count, cells, self._columns))
        self._sheet.row_dimensions[self._rows].height = min(lines * _LINE_HEIGHT, _MAX_ROW_HEIGHT)
        self._sheet.append(cells)
        del self._sheet.row_dimensions[self._rows]
        self._sheet.auto_filter.ref = f"A1:{get_column_letter(len(self._columns))}{self._rows}"

    def _cell(self, value: object, is_probability: bool = False) -> Cell:
        is_exact_integer = isinstance(value, int) and abs(value) < _MAX_EXACT_INTEGER
        if value is None or is_exact_integer or isinstance(value, float):
            cell = WriteOnlyCell(self._sheet, value)
            if is_probability:
                cell.number_format = "0.0%"
        else:
            text = cell_text(value)
            cell = WriteOnlyCell(self._sheet, text)
            cell.data_type = "s"  # openpyxl would store "=1+1" as a formula and "#N/A" as an error.
            cell.quotePrefix = text.startswith(tuple("=+-@"))  # It stays text when it is edited.
        cell.alignment = _WRAPPED
        return cell

    def append(self, values: Sequence[object]) -> None:
        self._rows += 1
        self._check_limit(self._rows, MAX_ROWS, "rows")
        pairs = zip(values, self._columns, strict=True)
        self._write([self._cell(value, column.is_probability) for value, column in pairs])
