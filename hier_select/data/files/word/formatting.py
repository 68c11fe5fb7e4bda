"""The formatting that changes what a Word file says: styles, symbol fonts and equations."""

import re
from typing import NamedTuple

from ..typography import symbol_table
from .numbering import MAX_STYLE_DEPTH
from .package import Element, attribute, find, is_on, local_name, value

Properties = dict[str, Element]  # A run's properties, by local name.

_SIMPLE_TERM = re.compile(r"[\w.]*|\([^()]*\)")
_SYMBOL_CODES = re.compile("[\x20-\xff\uf020-\uf0ff]")


def in_font(text: str, font: str | None) -> str:
    """Return the characters that `text` shows in this font. An unknown symbol is U+FFFD."""
    table = symbol_table(font)
    if table is None:
        return text
    return _SYMBOL_CODES.sub(lambda match: table.get(ord(match[0]) & 0xFF, "\ufffd"), text)


class RunFormat(NamedTuple):
    """How a run of text is shown."""

    hidden: bool
    struck: bool
    raised: bool
    font: str | None


def _own_properties(element: Element | None) -> Properties:
    found = find(element, "rPr")
    return {} if found is None else {local_name(child): child for child in found}


class Styles:
    """Resolves a run's format from its own properties, its style and its paragraph's style."""

    def __init__(self, root: Element | None) -> None:
        children = () if root is None else root.iterchildren("{*}style")
        self._styles = {attribute(style, "styleId"): style for style in children}
        self._resolved: dict[str | None, Properties] = {None: {}}

    def _inherited(self, name: str | None) -> Properties:
        if name not in self._resolved:
            found: Properties = {}
            style = self._styles.get(name)
            for _ in range(MAX_STYLE_DEPTH):
                found = _own_properties(style) | found
                parent = value(style, "basedOn")
                style = self._styles.get(parent) if parent else None
            self._resolved[name] = found
        return self._resolved[name]

    def format_of(self, run: Element | None, paragraph_style: str | None) -> RunFormat:
        """Return the format of a run, or of a paragraph's mark given the paragraph's properties."""
        own = _own_properties(run)
        of_paragraph = self._inherited(paragraph_style)
        of_run = self._inherited(value(own.get("rStyle")))
        merged = of_paragraph | of_run | own

        def toggle(name: str) -> bool:
            """Resolve a property that two styles together switch off (ECMA-376, 17.7.3)."""
            if name in own or name not in merged:
                return is_on(own.get(name))
            return is_on(of_paragraph.get(name)) != is_on(of_run.get(name))

        fonts = merged.get("rFonts")
        return RunFormat(
            hidden=toggle("vanish"),
            struck=toggle("strike") or is_on(merged.get("dstrike")),
            raised=value(merged.get("vertAlign")) == "superscript",
            font=None if fonts is None else attribute(fonts, "ascii"),
        )


def _grouped(term: str) -> str:
    return term if _SIMPLE_TERM.fullmatch(term) else f"({term})"


def equation_text(element: Element) -> str:
    """Write an Office Math element on one line, such as `1/2`, `x^2` or `√(a+b)`."""
    name = local_name(element)
    if name == "t":
        return element.text or ""
    if name in ("del", "moveFrom") or name.endswith("Pr"):
        return ""
    children = [(local_name(child), equation_text(child)) for child in element]
    texts = [text for key, text in children if not key.endswith("Pr")]
    parts = {key: _grouped(text.strip()) for key, text in children if text}
    scripts = "".join(
        sign + parts[key] for key, sign in (("sub", "_"), ("sup", "^")) if key in parts
    )

    def sign(key: str, default: str) -> str:
        given = value(element, f"{name}Pr", key)
        return default if given is None else given

    match name:
        case "f":  # The space keeps a whole number apart from its fraction.
            return f" {parts.get('num', '')}/{parts.get('den', '')} "
        case "sSup" | "sSub" | "sSubSup":
            return parts.get("e", "") + scripts
        case "nary":
            return f"{sign('chr', '∫')}{scripts} {parts.get('e', '')}"
        case "rad":
            base = parts.get("e", "")
            return f"{base}^(1/{parts['deg']})" if "deg" in parts else f"√{base}"
        case "d":
            inside = sign("sepChr", "|").join(map(str.strip, texts))
            return f"{sign('begChr', '(')}{inside}{sign('endChr', ')')}"
        case "func" | "limLow" | "limUpp" | "mr" | "sPre":
            return " ".join(texts)
        case "m" | "eqArr":
            return "; ".join(texts)
    return "".join(texts)
