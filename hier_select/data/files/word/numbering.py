"""Computes automatic list and clause numbers, which Word does not store in the text.

A paragraph or its style names a list (`num`) and a level. The list refers to a definition
(`abstractNum`), and may override its levels. Lists with the same definition share counters.
"""

import re
from dataclasses import dataclass, replace

from .package import Element, attribute, find, is_on, value

_LEVELS = 9
MAX_STYLE_DEPTH = 20  # Styles in a damaged file can inherit in a circle.
_MAX_SPELT_NUMBER = 4000  # Letters and Roman numerals grow in length with the number.
_MAX_PATTERN_CHARACTERS = 100
_ROMAN_DIGITS = list(
    zip(
        (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1),
        ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i"),
        strict=True,
    )
)


@dataclass(frozen=True)
class _Level:
    start: int = 1
    format: str = "decimal"
    pattern: str = ""  # Such as "%1.%2", where %1 is the counter of the first level.
    style: str | None = None  # The paragraph style that selects this level.
    all_decimal: bool = False
    restart_after: int = _LEVELS  # Only this many of the top levels restart the counter.


def _integer(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else default


def _read_level(level: Element) -> _Level:
    return _Level(
        start=_integer(value(level, "start"), 0),
        format=value(level, "numFmt")
        or value(level, "AlternateContent", "Fallback", "numFmt")
        or "decimal",
        pattern=(value(level, "lvlText") or "")[:_MAX_PATTERN_CHARACTERS],
        style=value(level, "pStyle"),
        all_decimal=is_on(find(level, "isLgl")),
        restart_after=_integer(value(level, "lvlRestart"), _LEVELS),
    )


def _roman(number: int) -> str:
    digits = ""
    for size, digit in _ROMAN_DIGITS:
        count, number = divmod(number, size)
        digits += digit * count
    return digits


def _format(number: int, name: str) -> str:
    if name in ("none", "bullet"):
        return ""
    if name.endswith(("Letter", "Roman")) and 0 < number < _MAX_SPELT_NUMBER:
        repeats, letter = divmod(number - 1, 26)  # After z come aa and bb.
        text = _roman(number) if name.endswith("Roman") else chr(ord("a") + letter) * (repeats + 1)
        return text.upper() if name.startswith("upper") else text
    return f"{number:02}" if name == "decimalZero" else str(number)


def _by_id(root: Element | None, tag: str, key: str) -> dict[str | None, Element]:
    children = () if root is None else root.iterchildren("{*}" + tag)
    return {attribute(child, key): child for child in children}


def _by_level(root: Element | None, tag: str) -> dict[int, Element]:
    found = {_integer(key, 0): child for key, child in _by_id(root, tag, "ilvl").items()}
    return {depth: child for depth, child in found.items() if depth < _LEVELS}


@dataclass
class _List:
    levels: dict[int, _Level]
    counters: dict[int, int]
    restarts: set[int]  # The levels that restart when this list first uses them.


class Numbering:
    """The counters of a document's lists. Call `next_label` for each paragraph, in order."""

    def __init__(self, numbering: Element | None, styles: Element | None) -> None:
        self.styles = {
            name: (value(style, "basedOn"), find(style, "pPr", "numPr"))
            for name, style in _by_id(styles, "style", "styleId").items()
            if name
        }
        self.default_style = next(
            (
                name
                for name, style in _by_id(styles, "style", "styleId").items()
                if attribute(style, "type") == "paragraph"
                and attribute(style, "default") in ("1", "true")
            ),
            None,
        )
        definitions = _by_id(numbering, "abstractNum", "abstractNumId")
        # A definition may only point, through a numbering style, to the one with the levels.
        by_style = {value(root, "styleLink"): key for key, root in definitions.items()}
        shared: dict[str | None, tuple[dict[int, _Level], dict[int, int]]] = {
            key: ({depth: _read_level(lvl) for depth, lvl in _by_level(root, "lvl").items()}, {})
            for key, root in definitions.items()
        }
        for key, root in definitions.items():
            if (link := value(root, "numStyleLink")) and link in by_style:
                shared[key] = shared[by_style[link]]
        self.lists: dict[str | None, _List] = {}
        for key, root in _by_id(numbering, "num", "numId").items():
            levels, counters = shared.get(value(root, "abstractNumId"), ({}, {}))
            self.lists[key] = found = _List(dict(levels), counters, set())
            for depth, override in _by_level(root, "lvlOverride").items():
                if (level := find(override, "lvl")) is not None:
                    found.levels[depth] = _read_level(level)
                if (start := value(override, "startOverride")) and depth in found.levels:
                    found.levels[depth] = replace(found.levels[depth], start=_integer(start, 1))
                    found.restarts.add(depth)

    def _list_and_depth(self, properties: Element | None) -> tuple[_List | None, int]:
        own = find(properties, "numPr")
        key, depth = value(own, "numId"), value(own, "ilvl")
        style = value(properties, "pStyle") or self.default_style
        styles: list[str] = []
        while key is None and style in self.styles and len(styles) < MAX_STYLE_DEPTH:
            styles.append(style)
            style, inherited = self.styles[style]
            key, depth = value(inherited, "numId"), depth or value(inherited, "ilvl")
        found = self.lists.get(key)
        if found and depth is None:
            linked = (n for name in styles for n, lvl in found.levels.items() if lvl.style == name)
            return found, next(linked, 0)
        return found, _integer(depth, 0)

    def next_label(self, properties: Element | None) -> str:
        """Return the number or bullet of the paragraph with these properties, if it has one."""
        found, depth = self._list_and_depth(properties)
        if found is None or depth not in found.levels:
            return ""
        levels, counters = found.levels, found.counters
        level = levels[depth]
        if depth in found.restarts:
            counters.pop(depth, None)
        found.restarts -= set(range(depth + 1))
        counters[depth] = counters.get(depth, level.start - 1) + 1
        for other, definition in levels.items():
            if other < depth:
                counters.setdefault(other, definition.start)
            elif other > depth and depth < definition.restart_after:
                counters.pop(other, None)
        if level.format == "bullet":
            return "•" if level.pattern.strip() else ""

        def counter_text(match: re.Match[str]) -> str:
            index = int(match[1]) - 1
            shown = levels.get(index, _Level())
            name = (
                "decimal" if level.all_decimal and shown.format != "decimalZero" else shown.format
            )
            return _format(counters.get(index, shown.start), name)

        return re.sub(r"%([1-9])", counter_text, level.pattern).strip()
