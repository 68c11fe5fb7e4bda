"""Tables as people save them, streamed as rows. Text cells stay exactly as typed."""

import codecs
import csv
import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from .errors import MAX_DOCUMENT_CHARACTERS, InputError, listing, unknown

Row = tuple[str, dict[str, Any]]  # where it is, for messages; its cells by column key
SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")
SEPARATORS = ",;\t|"
HEADER_SEARCH = 30  # rows; a title or notes may stand above the header


class RaggedRow(InputError):
    """A row that does not fit its header. `cells` holds what it has, by column key."""

    cells: dict[str, Any]


def column_key(name: object) -> str:
    return str(name).strip("\ufeff \t\xa0").casefold()


def keyed(cells: Mapping[Any, Any], where: str, required: Sequence[str] = ()) -> dict[str, Any]:
    row = {column_key(name): cell for name, cell in cells.items()}
    if len(row) < len(cells):
        raise InputError(
            f"{where} has columns that differ only in case or spaces: {listing(cells)}."
        )
    for name in required:
        if column_key(name) not in row:
            raise InputError(f"{where}: {unknown('column', name, map(str, cells))}")
    return row


@contextmanager
def open_text(path: Path | None, encoding: str) -> Iterator[IO[str]]:
    """`None` is standard input."""
    try:
        name = codecs.lookup(encoding).name
        codec = "utf-8-sig" if name == "utf-8" else name
        with open(path or 0, encoding=codec, newline="", closefd=path is not None) as file:
            yield file
    except UnicodeError as error:
        raise InputError(
            f"{path or 'Standard input'} is not {encoding} text ({error}). Name its encoding, "
            "such as cp1252 or utf-16, with --data.encoding (in training) or --encoding."
        ) from None
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise InputError(
            f"There is no encoding {encoding!r}. Try utf-8, cp1252 or utf-16."
        ) from None


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _names_all(cells: Sequence[Any], required: Sequence[str]) -> bool:
    return set(map(column_key, required)) <= set(map(column_key, cells))


def _header_row(rows: Sequence[Sequence[Any]], required: Sequence[str]) -> int | None:
    found = [i for i, row in enumerate(rows) if _names_all(row, required) and any(row)]
    # A one-word title may repeat a column's name; the header is then the wider row below.
    return max(found, key=lambda i: sum(not is_blank(c) for c in rows[i]) > 1, default=None)


def _no_header(path: Path, rows: Iterable[Sequence[Any]], required: Sequence[str]) -> InputError:
    named = [[str(cell) for cell in row if not is_blank(cell)] for row in rows]
    header = max(
        named,
        key=lambda row: (sum(_names_all(row, [n]) for n in required), len(row) > 1),
        default=[],
    )
    if not header:
        return InputError(f"{path} is empty.")
    missing = next(name for name in required if not _names_all(header, [name]))
    return InputError(f"{path}: {unknown('column', missing, header)}")


def _under_header(
    path: Path, header: Sequence[Any], rows: Iterable[tuple[str, Sequence[Any]]]
) -> Iterator[Row]:
    named = [(i, column_key(name)) for i, name in enumerate(header) if not is_blank(name)]
    if len(dict(map(reversed, named))) < len(named):  # type: ignore[arg-type]
        raise InputError(f"{path} has two columns of one name: {listing(header)}. Rename one.")
    width = named[-1][0] + 1
    for where, cells in rows:
        if all(map(is_blank, cells)) or list(cells) == list(header):
            continue
        if len(cells) < width or not all(map(is_blank, cells[width:])):
            error = RaggedRow(
                f"{where} (starting {listing(cells[:2])!r}) has {len(cells)} cells under a header "
                f"of {width}. Fill in what is missing, or put text that holds the separator or a "
                'line break in "double quotes".'
            )
            error.cells = {key: cells[i] for i, key in named if i < len(cells)}
            raise error
        yield where, {key: cells[i] for i, key in named}


def csv_rows(
    path: Path, lines: Iterable[str], separator: str, skipped: int = 0
) -> Iterator[tuple[str, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_DOCUMENT_CHARACTERS))
    reader = csv.reader(lines, delimiter=separator, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield f"{path}, line {line}", cells
            line = skipped + reader.line_num + 1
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


def _delimited(path: Path, required: Sequence[str], encoding: str) -> Iterator[Row]:
    with open_text(path, encoding) as file:
        head = list(islice(file, HEADER_SEARCH))
        if "\0" in "".join(head[:1]):
            raise UnicodeError("it holds NUL bytes")
        tries = {
            s: [
                next(csv.reader([line[:100_000]], delimiter=s, skipinitialspace=True))
                for line in head
            ]
            for s in SEPARATORS
        }
        found = [(s, at) for s in SEPARATORS if (at := _header_row(tries[s], required)) is not None]
        if not found:
            raise _no_header(path, chain.from_iterable(zip(*tries.values(), strict=True)), required)
        separator, at = max(found, key=lambda pair: len(tries[pair[0]][pair[1]]))
        header = tries[separator][at]
        if len(header) == 1:  # With no other column, no character can be a separator.
            separator = "\x1f"
        lines = chain(head[at + 1 :], file)
        rows: Iterable[tuple[str, list[str]]] = csv_rows(path, lines, separator, at + 1)
        if len(header) > 1 and head[at].count(separator + " ") == len(header) - 1:
            # Typed with a space after each separator: that space belongs to no cell.
            rows = ((where, [cell.removeprefix(" ") for cell in cells]) for where, cells in rows)
        yield from _under_header(path, header, rows)


def _excel(path: Path, required: Sequence[str]) -> Iterator[Row]:
    from openpyxl import load_workbook  # slow to import, and rarely needed

    book = load_workbook(path, read_only=True, data_only=True)
    try:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some writers state a wrong size, which would hide rows.
        heads = {s: list(islice(s.values, HEADER_SEARCH)) for s in book.worksheets}
        found = {s: at for s in heads if (at := _header_row(heads[s], required)) is not None}
        if not found:
            raise _no_header(path, chain.from_iterable(heads.values()), required)
        if len(found) > 1:
            names = listing(sheet.title for sheet in found)
            raise InputError(f"{path} has these columns on several sheets: {names}. Keep one.")
        ((sheet, at),) = found.items()
        header = heads[sheet][at]
        rows = (
            (f"{path}, row {number}", [*map(_shown, cells), *[None] * (len(header) - len(cells))])
            for number, cells in enumerate(sheet.iter_rows(min_row=at + 2), at + 2)
        )
        yield from _under_header(path, header, rows)
    finally:
        book.close()


def _shown(cell: Any) -> Any:
    """A spreadsheet cell's value; a number formatted as 007 keeps its zeros."""
    if (
        isinstance(cell.value, int)
        and set(cell.number_format) == {"0"}
        and cell.number_format != "0"
    ):
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def _json(path: Path, required: Sequence[str], encoding: str) -> Iterator[Row]:
    def parse(text: str, where: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where} is not JSON ({error}). Write one object a line.") from None

    with open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            where = f"{path}, line {number}"
            if line.lstrip().startswith("["):
                array = enumerate(parse(line + file.read(), where), 1)
                items = [(f"{path}, item {n}", item) for n, item in array]
            else:
                items = [(where, parse(line, where))] if line.strip() else []
            for place, item in items:
                if not isinstance(item, dict):
                    raise InputError(f"{place} is not a JSON object with named fields.")
                if not all(map(is_blank, item.values())) or _names_all(list(item), required):
                    yield place, keyed(item, place, required)


def _parquet(path: Path, required: Sequence[str]) -> Iterator[Row]:
    with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        schema = file.schema_arrow
        keys = list(keyed(dict.fromkeys(schema.names), str(path), required))
        saved = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        features = saved.get("info", {}).get("features", {})
        batches = (
            b.rename_columns(keys).to_pylist() for b in file.iter_batches(256, use_threads=False)
        )
        for number, row in enumerate(chain.from_iterable(batches), 1):
            yield f"{path}, row {number}", with_class_names(row, features)


def with_class_names(row: dict[str, Any], features: Mapping[str, Any]) -> dict[str, Any]:
    """Turns the numbers in `datasets` ClassLabel columns into names; -1 is no label."""
    for name, feature in features.items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        cell = row.get(key := column_key(name))
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel" and cell is not None:
            if isinstance(cell, list):
                row[key] = [inner["names"][number] for number in cell]
            else:
                row[key] = inner["names"][cell] if cell >= 0 else None
    return row


def read_table(path: Path, required: Sequence[str], encoding: str = "utf-8") -> Iterator[Row]:
    """`required` names the columns by which the header and the separator are recognised."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            yield from _parquet(path, required)
        elif suffix == ".xlsx":
            yield from _excel(path, required)
        elif suffix in (".jsonl", ".ndjson", ".json"):
            yield from _json(path, required, encoding)
        elif suffix in (".csv", ".tsv", ".txt", ".data"):
            yield from _delimited(path, required, encoding)
        else:
            raise InputError(f"Cannot read {path}. Save it as one of: {listing(SUFFIXES)}.")
    except (pyarrow.ArrowInvalid, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is not a {suffix} file: {error}") from None
