"""XlsxWriter's worksheet, with a short path for the two kinds of cell that fill our sheets."""

from html import escape
from typing import Any

from xlsxwriter.utility import xl_rowcol_to_cell_fast
from xlsxwriter.worksheet import CellNumberTuple, CellStringTuple, Worksheet


class FastWorksheet(Worksheet):
    """Writes the same cells sooner. Each needs a format, and a text must be a `cell_text`."""

    def _write_cell(self, row: int, col: int, cell: Any) -> None:
        if type(cell) is CellNumberTuple:
            content = f"><v>{cell.number:.16G}</v>"
        # XlsxWriter handles a text that may look like one of Excel's escapes, such as _x000D_.
        elif type(cell) is CellStringTuple and "_x" not in cell.string:
            text = escape(cell.string, quote=False)
            content = f' t="inlineStr"><is><t xml:space="preserve">{text}</t></is>'
        else:
            return super()._write_cell(row, col, cell)
        place, style = xl_rowcol_to_cell_fast(row, col), cell.format._get_xf_index()
        self.fh.write(f'<c r="{place}" s="{style}"{content}</c>')
