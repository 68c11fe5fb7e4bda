"""Parses cells of labels, lists and values, as pandas, numpy, `datasets` and Excel write them."""

import ast
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ..runtime.tables.rows import MISSING, column_key, plain
from ..utils.errors import InputError
from .tasks.base import label_name
from .tasks.numbers import as_number

_MARKS = {"true": True, "yes": True, "false": False, "no": False}

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_BARE = r"[-+]?\d+\.?\d*(?:e[-+]?\d+)?|True|False|None|nan|\.\.\."
_ITEM = re.compile(rf"\s*(?:np\.\w+\()?({_STRING}|{_BARE})\)?(?:\s*,|\s+|$)", re.DOTALL)
_ARRAY = re.compile(r"array\((\[.*\])(?:,\s*dtype=[^()]*)?\)", re.DOTALL)


def _literal(text: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # Python warns of unknown escapes.
        return ast.literal_eval(text)


def _items(inside: str) -> list[Any] | None:
    """Parses items that commas separate or, as in a numpy array, only spaces."""
    items, at = [], 0
    inside = inside.rstrip()
    while at < len(inside):
        match = _ITEM.match(inside, at)
        if match is None:
            return None
        items.append(None if match[1] == "nan" else _literal(match[1]))
        at = match.end()
    return items


def parse_collection(text: str) -> Any:
    """The list or dict that `text` represents in JSON, Python or numpy syntax, or else None."""
    text = text.strip()
    if text == "set()":
        return []
    if array := _ARRAY.fullmatch(text):
        text = array[1]
    brackets = text[:1] + text[-1:]
    # `(1)` is not a tuple, but it is a common way to number a class.
    if brackets not in ("[]", "{}") and not (brackets == "()" and "," in text):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    try:
        items = _items(text[1:-1])
        return plain(_literal(text)) if items is None else items
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def read_mark(cell: object, where: str) -> bool | None:
    """Whether a 0/1 cell is set. None is an empty cell."""
    cell = _one_label(cell, where)
    if cell is None:
        return None
    mark = _MARKS.get(str(cell).strip().lower(), as_number(cell))
    if mark not in (0, 1):
        raise InputError(f"{where} has {cell!r:.40} where a label's 0 or 1 belongs.")
    return bool(mark)


def _one_label(cell: object, where: str) -> object:
    cell = plain(cell)
    if isinstance(cell, list | Mapping):
        raise InputError(f"{where} has lists or dicts inside its label. Give one flat list.")
    if cell is Ellipsis:
        raise InputError(
            f"{where} has a list of labels that numpy shortened with '...'. Save the labels as "
            "Python lists, or as JSON Lines or Parquet."
        )
    if isinstance(cell, str):
        name = label_name(cell)
        return name if name and name not in MISSING else None
    return cell if isinstance(cell, int | float | None) else str(cell)


def read_label(cell: object, where: str, separator: str | None = None) -> object:
    """A label, a list of labels, or None. A numeric string is not converted here."""
    cell = plain(cell)
    if isinstance(cell, str):
        if cell.startswith("[[["):
            _one_label([], where)  # It raises, before deep nesting is parsed.
        collection = parse_collection(cell)
        if collection is not None:
            cell = collection
        elif separator and cell.strip() not in MISSING:
            bracketed = cell.startswith("[") and cell.endswith("]")
            cell = (cell[1:-1] if bracketed else cell).split(separator)
    if (
        isinstance(cell, Mapping)
        and list(cell) == ["choices"]
        and isinstance(cell["choices"], list)
    ):
        cell = cell["choices"]  # Label Studio writes several choices so.
    if isinstance(cell, Mapping):  # {"spam": true, "rude": false}
        return [label_name(str(name)) for name, mark in cell.items() if read_mark(mark, where)]
    if isinstance(cell, list):
        labels = (_one_label(item, where) for item in cell)
        return [label for label in labels if label is not None]
    return _one_label(cell, where)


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
