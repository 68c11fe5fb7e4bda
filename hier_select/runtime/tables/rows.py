"""Helpers of the table readers: column names, header detection, cells, and opening text files."""

import codecs
import io
import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import InputError, listing, unknown

logger = logging.getLogger(__name__)

Row = tuple[str, dict[str, Any]]  # The row's location, for messages, and its cells by column key.
HEADER_SEARCH = 30  # Rows. A title or notes may come before the header.
# What programs write for a missing value. `NA` and `None` are not here: they can be real labels.
MISSING = {"NaN", "nan", "NAN", "NULL", "null", "<NA>", "NaT", "\\N"}
MISSING |= {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"}
_SURVEY_TITLES = [("ResponseId", "Response ID"), ("StartDate", "Start Date")]
_IMPORT_ID = re.compile(r"""\{["']ImportId["']:""")


@dataclass
class Request:
    """The options for reading a table, and the count of skipped rows for each reason."""

    required: Sequence[str]  # the columns by which the header is recognised
    encoding: str = "utf-8"
    skipped: Counter[str] = field(default_factory=Counter)

    def is_header(self, cells: Iterable[object]) -> bool:
        return set(map(column_key, self.required)) <= set(map(column_key, cells))

    def report(self, name: object, rows: int) -> None:
        """Log the rows read and the rows skipped."""
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())
        level = logging.WARNING if self.skipped else logging.INFO
        logger.log(level, "Rows read from %s: %s. Skipped: %s.", name, f"{rows:,}", reasons or 0)


class RaggedRow(InputError):
    """A row that does not fit its header. `cells` has its cells, by column key."""

    cells: dict[str, Any]


def column_key(name: object) -> str:
    """Return the key by which a column's name matches, whatever its case and outer spaces."""
    return str(name).strip("\ufeff \t\xa0").casefold()


def plain(cell: Any) -> Any:
    """Return a cell in Python's own types. Every kind of missing value becomes None."""
    if isinstance(cell, str | None):
        return cell
    if hasattr(cell, "tolist") and not isinstance(cell, np.datetime64):
        cell = cell.tolist()  # numpy arrays and scalars, and tensors
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    if isinstance(cell, tuple):
        return list(cell)
    if isinstance(cell, list | Mapping | str):
        return cell
    if str(cell) in MISSING:  # NaN, and pandas' NA and NaT
        return None
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def filled(cells: Iterable[Any]) -> list[Any]:
    return [cell for cell in cells if not is_blank(cell)]


def missing_column(where: object, name: str, header: Iterable[object]) -> InputError:
    hint = ""
    if column_key(name) == "label":
        hint = " Name it in data.label_column, which also takes a list of 0/1 columns."
    return InputError(f"{where}: {unknown('column', name, map(str, header))}{hint}")


def keyed(cells: Mapping[Any, Any], where: str, required: Sequence[str] = ()) -> dict[str, Any]:
    """Rename the cells by `column_key`, and check that the `required` columns are there."""
    row = {column_key(name): cell for name, cell in cells.items()}
    if len(row) < len(cells):
        raise InputError(
            f"{where} has columns that differ only in case or spaces: {listing(cells)}."
        )
    for name in required:
        if column_key(name) not in row:
            raise missing_column(where, name, cells)
    return row


@contextmanager
def open_text(path: Path | None, encoding: str) -> Iterator[IO[str]]:
    """Open a text file, or standard input for None. A byte-order mark overrides `encoding`."""
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        raise InputError(
            f"There is no encoding {encoding!r}. Try utf-8, cp1252 or utf-16."
        ) from None
    try:
        with open(path or 0, "rb", closefd=path is not None) as binary:
            marked = json.detect_encoding(binary.peek(4)[:4])
            if marked in ("utf-8-sig", "utf-16", "utf-32"):  # The answers that come from a mark.
                name = marked
            with io.TextIOWrapper(binary, name, newline="") as file:
                yield file
    except UnicodeError as error:
        raise InputError(
            f"{path or 'Standard input'} is not {name.removesuffix('-sig')} text ({error}). "
            "Name its encoding, such as cp1252 or utf-16, with --data.encoding (in training) or "
            "--encoding."
        ) from None


def refuse_nul(first_line: str) -> None:
    """Refuse UTF-16 without a byte-order mark, which decodes as UTF-8 with NULs."""
    if "\0" in first_line:
        raise UnicodeError("it holds NUL bytes")


def lines(path: Path | None, request: Request) -> Iterator[Row]:
    """Read one document from each line of a text file, or of standard input."""
    with open_text(path, request.encoding) as file:
        for number, line in enumerate(file, 1):
            if number == 1:
                refuse_nul(line)
            yield f"line {number}", {"text": line.rstrip("\r\n")}


def find_header(path: Path, head: Sequence[Sequence[Any]], request: Request) -> int | None:
    """Return the index of the header among a table's first rows, or None."""
    found = [i for i, cells in enumerate(head) if request.is_header(cells) and filled(cells)]
    if not found:
        return None
    wide = next((i for i in found if len(filled(head[i])) > 1), found[0])
    if wide == found[0]:
        return wide
    # One row has only the column's name, and a wider row below has that name too.
    if any(filled(cells) for cells in head[: found[0]]):
        return wide  # The word is part of a title.
    widths = {len(cells) for cells in head[wide:] if filled(cells)}
    if len(widths) == 1 and any(filled(cells) for cells in head[wide + 1 :]):
        raise InputError(
            f"{path} may have its header in row {found[0] + 1} or in row {wide + 1}. "
            "Remove the title above the header, or put that row in double quotes."
        )
    return found[0]


def no_header(path: Path, head: Iterable[Sequence[Any]], request: Request) -> InputError:
    """Return the error for a table without the required columns, with its likeliest header."""
    wanted = set(map(column_key, request.required))

    def similarity(cells: list[Any]) -> tuple[int, bool]:
        return len(wanted.intersection(map(column_key, cells))), len(cells) > 1

    header = max(map(filled, head), key=similarity, default=[])
    if not header:
        return InputError(f"{path} is empty.")
    present = set(map(column_key, header))
    missing = next(name for name in request.required if column_key(name) not in present)
    return missing_column(path, missing, header)


def _without_survey_headings(
    header: Sequence[Any], rows: Iterator[tuple[str, Sequence[Any]]], request: Request
) -> Iterator[tuple[str, Sequence[Any]]]:
    """Skip the rows of questions and of import ids that Qualtrics puts below its header."""
    first = list(islice(rows, 2))
    count = 0
    for number, (_, cells) in enumerate(first, 1):
        texts = filled(cells)
        has_ids = texts and all(_IMPORT_ID.match(str(text)) for text in texts)
        has_titles = any(pair in _SURVEY_TITLES for pair in zip(header, cells, strict=False))
        count = number if has_ids or has_titles else count
    if count:
        request.skipped["in a survey's header"] += count
    return chain(first[count:], rows)


def under_header(
    path: Path, header: Sequence[Any], rows: Iterable[tuple[str, Sequence[Any]]], request: Request
) -> Iterator[Row]:
    """Name each row's cells. A row without cells is an empty row."""
    places = {column_key(name): i for i, name in enumerate(header) if not is_blank(name)}
    if len(places) < len(filled(header)):
        raise InputError(f"{path} has two columns of one name: {listing(header)}. Rename one.")
    width = max(places.values()) + 1
    for where, cells in _without_survey_headings(header, iter(rows), request):
        if not cells:
            request.skipped["empty"] += 1
        elif len(places) > 1 and list(cells) == list(header):
            request.skipped["repeating the header"] += 1
        elif len(cells) < width or filled(cells[width:]):
            error = RaggedRow(
                f"{where} (starting {listing(cells[:2])!r}) has {len(cells)} cells under a header "
                f"of {width}. Fill in what is missing, or put text that holds the separator or a "
                'line break in "double quotes".'
            )
            error.cells = {key: cells[i] for key, i in places.items() if i < len(cells)}
            raise error
        else:
            yield where, {key: cells[i] for key, i in places.items()}
