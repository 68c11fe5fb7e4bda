"""Reads bags from text files without a header: label, bag, features; or UCI's layout."""

import csv
from collections.abc import Sequence
from itertools import chain, islice, pairwise
from pathlib import Path

from ...data.cells import read_label
from ...runtime.tables.delimited import SEPARATORS, csv_rows
from ...runtime.tables.rows import HEADER_SEARCH, Request, column_key, filled, is_blank, open_text
from ..recipe import DataSettings
from .bagset import BagSet
from .collector import NUMBER, Collector

Rows = list[list[str]]


def _is_instance(cells: Sequence[str]) -> bool:
    features = filled(cells[2:])
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in features) > len(features)


def _starts_with_names(cells: Sequence[str]) -> bool:
    return not any(NUMBER.fullmatch(cell) for cell in cells[:2])


def _names_features_by_number(first: list[str], below: Rows) -> bool:
    """Whether a row such as `target,slide,0,1` is a header, and not an instance."""
    labels_below = [cells[0] for cells in below if cells]
    if not _starts_with_names(first) or not labels_below or first[0] in labels_below:
        return False
    features = [cell.strip() for cell in filled(first[2:])]
    counts_up = all(cell.isdecimal() for cell in features) and all(
        int(a) < int(b) for a, b in pairwise(features)
    )
    return counts_up or all(NUMBER.fullmatch(label) for label in labels_below)


def _has_header(rows: Rows, first: int, data: DataSettings) -> bool:
    """Whether the file has a header. `first` is the first row that is mostly numbers."""
    words = set(map(column_key, chain(*rows[: first + 1])))
    if words & {column_key(data.bag_column), column_key(data.label_column)}:
        return True
    if any(len(filled(cells)) > 2 for cells in rows[:first]):  # wider than a title
        return True
    return _names_features_by_number(rows[first], rows[first + 1 :])


def read_headerless(path: Path, data: DataSettings, request: Request) -> BagSet | None:
    """Returns None if the file has a header. UCI's columns are bag, instance, features, label."""
    with open_text(path, data.encoding) as file:
        head = list(islice(file, HEADER_SEARCH))
        parsed = {s: [next(csv.reader([line], delimiter=s)) for line in head] for s in SEPARATORS}
        # A comma may be a decimal mark, so any other separator that fits comes first.
        fitting = [s for s in reversed(SEPARATORS) if any(map(_is_instance, parsed[s]))]
        if not fitting:
            return None
        separator, rows = fitting[0], parsed[fitting[0]]
        first = next(i for i, cells in enumerate(rows) if _is_instance(cells))
        if _has_header(rows, first, data):
            return None
        ends_as_uci = rows[first][-1].strip() in ("0.", "1.")
        uci = path.suffix.lower() == ".data" or (ends_as_uci and _starts_with_names(rows[first]))
        trailing_separator = all(is_blank(cells[-1]) for cells in rows[first:] if cells)
        if above := len(filled(head[:first])):
            request.skipped["above the first instance"] += above
        collector = Collector()
        for where, cells in csv_rows(path, chain(head[first:], file), separator, first):
            if not filled(cells):
                request.skipped["empty"] += 1
                continue
            if trailing_separator and is_blank(cells[-1]):
                cells = cells[:-1]
            if uci:
                label = read_label(cells[-1].strip().rstrip("."), where)
                collector.add(where, cells[0], label, cells[2:-1])
            else:
                label = read_label(cells[0], where, data.label_separator)
                collector.add(where, "".join(cells[1:2]), label, cells[2:])
        return collector.finish()
