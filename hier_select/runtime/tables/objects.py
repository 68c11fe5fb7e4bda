"""Reads rows from Python objects: lists, DataFrames and `Dataset` objects."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..errors import InputError
from ..examples import Columns
from .rows import Request, Row, column_key, keyed, plain

# The Hub's copy of ERASER Movies is renamed so, and one recipe then works for any copy.
_MOVIES_COLUMNS = {"review": "text", "evidences": "rationales"}


def _usual_column_names(columns: list[str]) -> dict[str, str]:
    """Return the renaming that a public set's columns need, which is empty for other tables."""
    return _MOVIES_COLUMNS if set(columns) == {*_MOVIES_COLUMNS, "label"} else {}


def named_row(row: Mapping[Any, Any], where: str, request: Request) -> dict[str, Any]:
    """Key a row's cells, and give a public data set's columns our default names too."""
    aliases = {new: row[old] for old, new in _usual_column_names(list(row)).items()}
    return keyed({**row, **aliases}, where, request.required)


def _items(data: Any) -> Iterable[Any]:
    if hasattr(data, "itertuples"):  # a DataFrame, which would iterate over its column names
        if not data.columns.is_unique:
            raise InputError("The DataFrame has two columns of one name. Rename one.")
        return (dict(zip(data.columns, row, strict=True)) for row in data.itertuples(False, None))
    try:
        return iter(data)
    except TypeError:
        raise InputError(f"The data must be a path, a list or a table, not {data!r:.60}.") from None


def object_rows(data: Any, columns: Columns, request: Request) -> Iterator[Row]:
    """Yield the rows of a `Dataset`, a DataFrame, or any sequence of texts or of dicts."""
    for number, item in enumerate(_items(data)):
        where = f"row {number}"
        if isinstance(item, Mapping):
            yield where, named_row(item, where, request)
        elif isinstance(item, int | float) and plain(item) is not None:
            raise InputError(f"{where}: a text is a string or a list of sentences, not {item!r}.")
        else:
            yield where, {column_key(columns.text[0]): item}
