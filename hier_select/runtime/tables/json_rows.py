"""Reads JSON Lines, and the shapes of JSON that pandas writes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ..errors import InputError
from .rows import Request, Row, filled, keyed, open_text


def _parse(text: str, where: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not JSON ({error}). Write one object a line.") from None


def _records(path: Path, whole: Any, request: Request) -> list[Any]:
    """Return the rows of a file that is one JSON value."""
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else [whole]
    values = list(whole.values())
    if values and all(isinstance(value, dict) for value in values):
        if not request.is_header(whole):
            return values  # {row: {column: cell}}
        index = dict.fromkeys(row for column in values for row in column)  # {column: {row: cell}}
        return [{name: column.get(row) for name, column in whole.items()} for row in index]
    if not request.is_header(whole) and isinstance(whole.get("data"), list):
        if "columns" not in whole:
            return whole["data"]
        if all(isinstance(r, list) and len(r) == len(whole["columns"]) for r in whole["data"]):
            return [dict(zip(whole["columns"], row, strict=True)) for row in whole["data"]]
    lengths = {len(value) if isinstance(value, list) else None for value in values}
    if len(values) > 1 and len(lengths) == 1 and not lengths & {None, 0, 1}:
        raise InputError(
            f"{path} may be one row of lists, or columns of {lengths.pop()} rows. "
            "Write one object a line, in a .jsonl file."
        )
    return [whole]


def _is_one_value(path: Path, file: IO[str]) -> bool:
    """Return whether the file is a single JSON value, as opposed to one for each line."""
    lines = (line.strip() for line in file if line.strip())
    first, second = next(lines, ""), next(lines, None)
    file.seek(0)
    if first.startswith("[") or first == "{":
        return True
    return path.suffix.lower() == ".json" and bool(first) and second is None


def json_objects(path: Path, request: Request) -> Iterator[Row]:
    """Yield each row as it is in the file, with no check of its columns."""
    with open_text(path, request.encoding) as file:
        items: Iterator[tuple[str, Any]]
        if _is_one_value(path, file):
            records = _records(path, _parse(file.read(), path), request)
            items = ((f"{path}, item {n}", item) for n, item in enumerate(records, 1))
        else:
            lines = ((f"{path}, line {n}", line) for n, line in enumerate(file, 1) if line.strip())
            items = ((where, _parse(line, where)) for where, line in lines)
        for where, item in items:
            if not isinstance(item, dict):
                raise InputError(f"{where} is not a JSON object with named fields.")
            if filled(item.values()) or request.is_header(item):
                yield where, item
            else:
                request.skipped["empty"] += 1


def read_json(path: Path, request: Request) -> Iterator[Row]:
    for where, item in json_objects(path, request):
        yield where, keyed(item, where, request.required)
