"""Understands the cells of a field's column, however they were typed."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from ..errors import InputError
from .base import FieldType, Patterns, Value
from .dates import Dates, is_ambiguous, orders_shown
from .language import day_comes_first
from .names import Names, Places
from .quantities import Durations, Money, Numbers
from .spec import FieldSpec

SET_THE_ORDER = "Set data.language to en-GB for the day first, or to en-US for the month first."


@lru_cache(maxsize=256)
def _type(name: str, pattern: str | None, language: str, day_first: bool | None) -> FieldType:
    if name == "pattern":
        return Patterns(pattern or "")
    if name == "date":
        return Dates(language, day_first)
    if name == "name":
        return Names()
    return {"duration": Durations, "money": Money, "number": Numbers, "place": Places}[name](
        language
    )


def type_of(spec: FieldSpec, language: str, day_first: bool | None = None) -> FieldType:
    """The field's type. Fields of one type share the object. `day_first` overrules the language."""
    if day_first is None and spec.type == "date":
        day_first = day_comes_first(language)
    return _type(spec.type, spec.pattern, language, day_first if spec.type == "date" else None)


def typed_column(
    name: str, rows: Sequence[Mapping[str, Sequence[str]] | None]
) -> dict[int, Sequence[str]]:
    """A field's cells by row number. A column without any value is still to be filled."""
    typed = {number: cells[name] for number, cells in enumerate(rows) if cells and name in cells}
    return typed if any(typed.values()) else {}


def column_order(spec: FieldSpec, cells: Iterable[Sequence[str]]) -> bool | None:
    """Whether a column's dates have the day first, if they show one order and not the other."""
    shown = orders_shown("\n".join(typed for cell in cells for typed in cell))
    return shown.pop() if spec.type == "date" and len(shown) == 1 else None


def read_column(
    spec: FieldSpec, cells: Sequence[Sequence[str]], language: str, day_first: bool | None = None
) -> list[list[Value]]:
    """Normalise each cell's values. `day_first` is for dates that the column does not settle."""
    order = column_order(spec, cells)
    kind = type_of(spec, language, day_first if order is None else order)
    column = [list({v.key: v for v in map(kind.value_of, cell)}.values()) for cell in cells]
    for value in (value for cell in column for value in cell if spec.type == "date"):
        if is_ambiguous(value.text):
            raise InputError(
                f"The column {spec.name!r} has the date {value.text}, and its other dates do not "
                f"show whether the day or the month comes first. {SET_THE_ORDER} Or type the date "
                "as in 2022-05-04."
            )
    return column
