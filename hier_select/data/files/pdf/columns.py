"""Puts a page's fragments in reading order, as columns of lines."""

import re
from itertools import groupby, pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from .lines import BULLET, ITEM_NUMBER, Fragment, Line, is_level, level_groups, rows_of

_PROSE_CHARACTERS = 18  # A shorter fragment is no evidence of a column of prose.
_MIN_FULL_SHARE = 0.4
_STRAY = re.compile(rf"{ITEM_NUMBER.pattern}|{BULLET.pattern}|st|nd|rd|th")
_MIN_LINES_AT_NARROW_GUTTER = 4
_MAX_SPLITS = 3


class _Gutter(NamedTuple):
    """The space between two columns. It may hold the second column's hanging item numbers."""

    left: float
    right: float

    def sides(self, fragments: list[Fragment]) -> tuple[list[Fragment], list[Fragment]]:
        before = [fragment for fragment in fragments if fragment.left < self.left]
        return before, [fragment for fragment in fragments if fragment.left >= self.left]

    def is_crossed(self, row: list[Fragment]) -> bool:
        return any(f.left < self.left and f.right > self.right for f in row)


def _find_gutter(fragments: list[Fragment]) -> _Gutter | None:
    """Find the vertical strip with the most prose on both sides and the least across it."""
    prose = [f for f in fragments if len(f.text) >= _PROSE_CHARACTERS]
    lefts, rights = np.sort([f.left for f in prose]), np.sort([f.right for f in prose])
    candidates = lefts - 1
    before = np.searchsorted(rights, candidates)
    after = len(prose) - np.searchsorted(lefts, candidates)
    if not np.any(before):
        return None
    across = len(prose) - before - after
    best = np.argmax(np.minimum(before, after) / (1 + across))
    return _Gutter(float(rights[before[best] - 1]), float(candidates[best]))


def _full_share(lines: list[Line]) -> float:
    """Return the share of lines that fill the column's width, as a table's cells seldom do."""
    left, right = min(line.left for line in lines), max(line.right for line in lines)
    full = sum(
        len(line.text) >= _PROSE_CHARACTERS
        and "\t" not in line.text
        and line.right - line.left > 0.7 * (right - left)
        for line in lines
    )
    return full / len(lines)


def _is_prose(fragments: list[Fragment]) -> bool:
    """Return whether the fragments are one column of prose, or two."""
    if _full_share(rows_of(fragments)) >= _MIN_FULL_SHARE:
        return True
    gutter = _find_gutter(fragments)
    return gutter is not None and all(
        side and _full_share(rows_of(side)) >= _MIN_FULL_SHARE for side in gutter.sides(fragments)
    )


def _are_columns(left: list[Fragment], right: list[Fragment]) -> bool:
    if not left or not right:
        return False
    sides = rows_of(left), rows_of(right)
    by_top = sorted(sides[0] + sides[1], key=attrgetter("top"))
    if len(sides[0]) < 2 or all(b.top > a.bottom - 0.2 * a.height for a, b in pairwise(by_top)):
        return False  # No lines are side by side.
    # Wide spaces in justified text can line up by chance, but only over a few lines.
    gap = min(f.left for f in right) - max(f.right for f in left)
    is_interleaved = max(f.start for f in left) > min(f.start for f in right)
    is_short = min(map(len, sides)) < _MIN_LINES_AT_NARROW_GUTTER
    if is_interleaved and is_short and gap < 1.5 * left[0].height:
        return False
    widths = [max(f.right for f in side) - min(f.left for f in side) for side in (left, right)]
    # The width may be that of two columns, on a page that has three.
    if max(widths) > 2.6 * min(widths):
        return False
    # In a table of terms and definitions, the terms are capitalised and of uneven length.
    is_wrapped = (
        any(not line.text[0].isupper() or line.ends_sentence for line in sides[0])
        or _full_share(sides[0]) > 0.8
    )
    return is_wrapped and _is_prose(left) and _is_prose(right)


def _follows(before: Fragment, after: Fragment) -> bool:
    """Return whether `after` is on the line of `before`, on the next line or in the next cell."""
    if after.left >= before.right - 1 and after.top < before.bottom:
        return True
    return after.top > before.top and after.top - before.bottom < 0.6 * before.height


def _merge_strays(lines: list[list[Fragment]]) -> None:
    """Move superscripts and item numbers that were drawn out of order into their lines."""
    stray_lines = {line[0]: line for line in lines if all(_STRAY.fullmatch(f.text) for f in line)}
    if not stray_lines:
        return
    hosts = {line[0]: line for line in lines if line[0] not in stray_lines}
    for group in level_groups([*hosts, *stray_lines]):
        level_hosts = [hosts[head] for head in group if head in hosts]
        if len(level_hosts) == 1 < len(group):
            for stray in (stray_lines[head] for head in group if head in stray_lines):
                level_hosts[0] += stray
                stray.clear()
            level_hosts[0].sort(key=attrgetter("left"))


def _lines_in_order(fragments: list[Fragment]) -> list[Line]:
    """Sort by position, but keep together what is consecutive in the content stream.

    The stream usually has a table cell by cell, and position alone would mix the cells' lines.
    """
    runs: dict[Fragment, list[Fragment]] = {}
    run: list[Fragment] = []
    for fragment in sorted(fragments, key=attrgetter("start")):
        if not run or not _follows(run[-1], fragment):
            run = runs[fragment] = []
        run.append(fragment)
    lines: list[list[Fragment]] = []
    for fragment in (f for group in level_groups(runs) for head in group for f in runs[head]):
        if lines and is_level(lines[-1][-1], fragment):
            lines[-1].append(fragment)
        else:
            lines.append([fragment])
    _merge_strays(lines)
    return [Line(line) for line in lines if line]


def _columns(fragments: list[Fragment], splits: int) -> list[list[Line]]:
    """Split fragments into columns. Text across the gutter, such as a title, ends a band."""
    gutter = _find_gutter(fragments) if splits else None
    if gutter is None:
        return [_lines_in_order(fragments)] if fragments else []
    columns: list[list[Line]] = []
    single: list[Fragment] = []  # Text above the next band of columns.
    for crosses, rows in groupby(level_groups(fragments), gutter.is_crossed):
        band = [fragment for row in rows for fragment in row]
        left, right = gutter.sides(band)
        if not crosses and _are_columns(left, right):
            columns += (
                _columns(single, 0) + _columns(left, splits - 1) + _columns(right, splits - 1)
            )
            single = []
        else:
            single += band
    return columns + _columns(single, 0)


def reading_order(rows: list[Line]) -> list[list[Line]]:
    """Return the columns of a section of a page, from its rows, which span the whole width."""
    return _columns([fragment for row in rows for fragment in row.fragments], _MAX_SPLITS)
