"""Reads CSV and TSV files. It detects the separator and the header, and logs any guess."""

import csv
import logging
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import MAX_DOCUMENT_CHARACTERS, InputError
from .rows import (
    HEADER_SEARCH,
    Request,
    Row,
    filled,
    find_header,
    no_header,
    open_text,
    refuse_nul,
    under_header,
)

logger = logging.getLogger(__name__)

SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\ud800"  # Decoded text never contains a lone surrogate.
_HEADER_CHARACTERS = 100_000


class Header(NamedTuple):
    """A table's header row."""

    names: list[str]
    separator: str
    first_line: int  # From 0.
    next_line: int  # A quoted name can span several lines.


def _record_at(head: list[str], line: int, separator: str) -> Header:
    lines = (text[:_HEADER_CHARACTERS] for text in head[line:])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return Header(next(reader), separator, line, line + reader.line_num)


def _allow_long_cells() -> None:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_DOCUMENT_CHARACTERS))


def _find_header(path: Path, head: list[str], request: Request) -> Header:
    _allow_long_cells()
    found, tried = [], []
    for separator in SEPARATORS:
        records = [_record_at(head, line, separator) for line in range(len(head))]
        tried += records
        place = find_header(path, [record.names for record in records], request)
        if place is not None:
            found.append(records[place])
    if not found:
        tried.sort(key=lambda record: record.first_line)
        raise no_header(path, [record.names for record in tried], request)
    first_filled = next(line for line, text in enumerate(head) if text.strip())
    return max(found, key=lambda header: (header.first_line == first_filled, len(header.names)))


def csv_rows(
    path: Path, lines: Iterable[str], separator: str, above: int = 0, quoted: bool = True
) -> Iterator[tuple[str, list[str]]]:
    """Yield each record's location and cells. An empty row has none, unless a cell is quoted."""
    _allow_long_cells()
    last_line = ""

    def tracked_lines() -> Iterator[str]:
        nonlocal last_line
        for text in lines:
            last_line = text
            yield text

    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(tracked_lines(), delimiter=separator, quoting=quoting, strict=True)
    line, line_ends = above + 1, set()
    try:
        for cells in reader:
            line_ends.add(last_line[-1])
            if line_ends >= {"\r", "\n"}:
                raise InputError(
                    f"{path}, line {line}: a carriage return may end a row or be part of a text. "
                    'Put such texts in "double quotes", or save the file as JSON Lines or Parquet.'
                )
            one_cell = separator == _NO_SEPARATOR and bool(cells)
            is_row = bool(filled(cells)) or '"' in last_line or one_cell
            yield f"{path}, line {line}", cells if is_row else []
            line = above + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(
                f"{path}, line {line}: a cell is past the limit of {MAX_DOCUMENT_CHARACTERS:,} "
                "characters. Split the document, or close its quote."
            ) from None
        raise InputError(
            f'{path}, line {line}: a quote is unmatched ({error}). Put the whole cell in "quotes", '
            'and write a quote inside it as "".'
        ) from None


def _count_rows(path: Path, header: Header, encoding: str, quoted: bool) -> int | None:
    """Count the rows, with or without quoting. None if they do not fit the header."""
    count = 0
    width = max(i for i, name in enumerate(header.names, 1) if name.strip())  # Tabs may trail.
    with open_text(path, encoding) as file:
        lines = islice(file, header.next_line, None)
        try:
            for _, cells in csv_rows(path, lines, header.separator, quoted=quoted):
                if cells and (len(cells) < width or filled(cells[width:])):
                    return None
                count += bool(cells)
        except InputError:
            return None
    return count


def _quotes_enclose_cells(path: Path, header: Header, encoding: str) -> bool:
    """Return whether quote marks are syntax. In many tab-separated files they are only text."""
    if header.separator != "\t":
        return True
    as_lines = _count_rows(path, header, encoding, quoted=False)
    if as_lines is None:
        return True
    as_quoted = _count_rows(path, header, encoding, quoted=True)
    if as_quoted is None:
        logger.warning("The quote marks in %s enclose no cells, so they are read as text.", path)
        return False
    if as_quoted != as_lines:
        raise InputError(
            f"{path} has {as_quoted} rows if its quote marks enclose cells, and {as_lines} if "
            "they are text. Save it as CSV, JSON Lines or Parquet."
        )
    return True


def read_delimited(path: Path, request: Request) -> Iterator[Row]:
    """Yield the rows of a CSV or TSV file."""
    with open_text(path, request.encoding) as file:
        head = list(islice(file, HEADER_SEARCH))
        refuse_nul("".join(head[:1]))
        header = _find_header(path, head, request)
        if above := len(filled(head[: header.first_line])):
            request.skipped["above the header"] += above
        # With no other column, no character can be a separator.
        separator = header.separator if len(header.names) > 1 else _NO_SEPARATOR
        quoted = _quotes_enclose_cells(path, header, request.encoding)
        lines = chain(head[header.next_line :], file)
        rows = csv_rows(path, lines, separator, header.next_line, quoted)
        if head[header.first_line].count(separator + " ") == len(header.names) - 1 > 0:
            # The file has a space after each separator, which is not part of the cell.
            rows = ((where, [cell.removeprefix(" ") for cell in cells]) for where, cells in rows)
        yield from under_header(path, header.names, rows, request)
