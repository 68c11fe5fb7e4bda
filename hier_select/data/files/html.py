"""Reads HTML as paragraphs of text, without scripts, navigation and struck-out text."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from lxml import etree
from w3lib.encoding import html_to_unicode

from .document import (
    MAX_NESTING,
    PARAGRAPH_BREAK,
    FileText,
    UnreadableError,
    check_characters,
    check_limit,
)
from .typography import LOWER, RAISE, REMOVED, TICKED, UNTICKED, resolve_formatting

_SKIPPED = re.compile(
    "script|style|noscript|template|title|nav|svg|iframe|noframes|noembed|select|datalist"
    "|audio|video|canvas|rt|rp"
)
_SKIPPED_ROLES = {"navigation", "search", "menu", "menubar", "toolbar"}
# Many pages mark navigation only with an id or a class. Such an element must also be mostly links.
_NAVIGATION_NAME = re.compile(
    r"nav(?:bar|box|igation)?(?![a-z])|menu|breadcrumb|sidebar|\btoc\b|footer|header|banner"
)
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_STRUCK_STYLE = re.compile(r"text-decoration(?:-line)?\s*:[^;]{0,60}line-through", re.IGNORECASE)
_RAISED_STYLE = re.compile(r"vertical-align\s*:\s*super", re.IGNORECASE)
_CLASS_SELECTOR = re.compile(r"\s*\w*\.([\w-]+)\s*")
# Names of the parts of an accordion or a set of tabs, which a click unfolds.
_FOLDING_NAME = re.compile(r"accordion|collaps|faq|answer|panel|tab-?(?:pane|content)|toggle")
_BLOCKS = re.compile(
    "address|article|aside|blockquote|caption|center|dd|details|div|dl|dt|fieldset|figcaption"
    "|figure|footer|form|h[1-6]|header|hr|legend|li|main|ol|p|pre|section|summary|table|tr|ul"
)
_HEADING = re.compile("h[1-6]|dt")
_SPACES = re.compile(r"\s+")
_SEPARATOR = re.compile(r"[ \t\n]{2,}")
_CHUNK_BYTES = 65_536


def _names(attributes: Mapping[str, str]) -> str:
    return " ".join(attributes.get(key, "") for key in ("id", "class", "role")).lower()


def _unfolds_text(attributes: Mapping[str, str]) -> bool:
    """Return whether an element is the heading of folded text, and not a menu's button."""
    names = f"{_names(attributes)} {attributes.get('aria-controls', '').lower()}"
    if attributes.get("aria-haspopup", "false") != "false" or _NAVIGATION_NAME.search(names):
        return False
    has_state = "aria-expanded" in attributes or "aria-controls" in attributes
    toggles = attributes.get("data-bs-toggle") or attributes.get("data-toggle") or ""
    return has_state or bool(_FOLDING_NAME.search(f"{names} {toggles}"))


def _may_be_navigation(tag: str, attributes: Mapping[str, str]) -> bool:
    if tag not in ("div", "ul", "ol", "table", "td", "aside", "header", "footer", "menu"):
        return False
    return bool(_NAVIGATION_NAME.search(f"{tag} {_names(attributes)}"))


def _strongest_separator(match: re.Match[str]) -> str:
    newlines = match[0].count("\n")
    return "\n" * min(newlines, 2) or ("\t" if "\t" in match[0] else " ")


class _Mark(NamedTuple):
    """The collector's counts at the start of an element that may be navigation."""

    depth: int
    parts: int
    characters: int
    link_characters: int
    links: int


class _TextCollector:
    """Collects the text as an lxml parser target, which gets tags in order and builds no tree."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.title = ""
        self.characters = self.link_characters = self.links = 0
        self.marks: list[_Mark] = []
        self.open: list[tuple[str, str]] = []  # Each open element's tag, and the text that ends it.
        self.skipped_depth = 0  # How many of the open elements are skipped.
        self.pre_depth = 0
        self.in_title = self.in_link = False
        self.sheet: list[str] = []  # The text of the open style element.
        self.class_styles: dict[str, str] = {}
        self.folded_ids: set[str] = set()
        self.after_toggle = False  # No block has started since the heading of folded text.

    def _is_skipped(self, tag: str, attributes: Mapping[str, str]) -> bool:
        if _SKIPPED.fullmatch(tag) or attributes.get("role") in _SKIPPED_ROLES:
            return True
        if tag == "button":
            in_heading = any(_HEADING.fullmatch(name) for name, _ in self.open[-3:])
            return not (in_heading or _unfolds_text(attributes))
        is_hidden = "hidden" in attributes or _HIDDEN_STYLE.search(attributes.get("style", ""))
        if not is_hidden or tag in ("html", "body"):  # A script may reveal a hidden body.
            return False
        return not (
            attributes.get("hidden") == "until-found"
            or attributes.get("id") in self.folded_ids
            or attributes.get("role") == "region"
            or _FOLDING_NAME.search(_names(attributes))
            or (_BLOCKS.fullmatch(tag) and (self.after_toggle or tag == "dd"))
        )

    def _style(self, attributes: Mapping[str, str]) -> str:
        classes = attributes.get("class", "").split() if self.class_styles else []
        styles = (self.class_styles.get(name, "") for name in classes)
        return ";".join([attributes.get("style", ""), *styles])

    def _read_sheet(self) -> None:
        """Keep the rules that strike out or raise a class, as word processors export them."""
        for rule in "".join(self.sheet).split("}"):
            selectors, _, style = rule.rpartition("{")
            if _STRUCK_STYLE.search(style) or _RAISED_STYLE.search(style):
                for match in filter(None, map(_CLASS_SELECTOR.fullmatch, selectors.split(","))):
                    self.class_styles[match[1]] = style[:1000]
        self.sheet = []

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.in_title = tag == "title" and not self.skipped_depth
        style = self._style(attributes)
        ending = ""
        if self.skipped_depth or self._is_skipped(tag, attributes):
            self.skipped_depth += 1
        elif tag in ("del", "s", "strike") or _STRUCK_STYLE.search(style):
            self.skipped_depth += 1
            self.parts.append(PARAGRAPH_BREAK if _BLOCKS.fullmatch(tag) else REMOVED)
        else:
            ending = self._start_shown(tag, attributes, style)
        self.open.append((tag, ending))
        check_limit(len(self.open), MAX_NESTING, "nested elements")

    def _start_shown(self, tag: str, attributes: Mapping[str, str], style: str) -> str:
        """Add the text that starts an element, and return the text that will end it."""
        if _may_be_navigation(tag, attributes):
            counts = self.characters, self.link_characters, self.links
            self.marks.append(_Mark(len(self.open) + 1, len(self.parts), *counts))
        if "aria-controls" in attributes and _unfolds_text(attributes):
            self.folded_ids.update(attributes["aria-controls"].split())
        if tag == "a" and "href" in attributes:
            self.in_link = True
            self.links += 1
        elif tag == "br":
            self.parts.append("\n")
        elif tag in ("td", "th"):
            self.parts.append("\t")
        elif tag == "input" and attributes.get("type", "").lower() in ("checkbox", "radio"):
            if "role" not in attributes and not _FOLDING_NAME.search(_names(attributes)):
                self.parts.append(f" {TICKED if 'checked' in attributes else UNTICKED} ")
        elif tag == "sup" or _RAISED_STYLE.search(style):
            self.parts.append(RAISE)
            return LOWER
        elif tag == "button" or _BLOCKS.fullmatch(tag):
            self.after_toggle = tag == "button" or "aria-expanded" in attributes
            self.parts.append(PARAGRAPH_BREAK)
            self.pre_depth += tag == "pre"
            return PARAGRAPH_BREAK
        return ""

    def end(self, tag: str) -> None:
        if self.marks and self.marks[-1].depth == len(self.open):
            self._drop_if_links(self.marks.pop())
        _, ending = self.open.pop() if self.open else ("", "")
        self.in_title = False
        self.in_link &= tag != "a"
        if tag == "style":
            self._read_sheet()
        if self.skipped_depth:
            self.skipped_depth -= 1
        else:
            self.parts.append(ending)
            self.pre_depth -= tag == "pre" and ending == PARAGRAPH_BREAK

    def _drop_if_links(self, mark: _Mark) -> None:
        linked = self.link_characters - mark.link_characters
        if self.links - mark.links > 1 and linked > 0.6 * (self.characters - mark.characters):
            del self.parts[mark.parts :]
            self.characters, self.link_characters = mark.characters, mark.link_characters

    def data(self, text: str) -> None:
        if self.in_title:
            self.title += text
        elif self.open and self.open[-1][0] == "style":
            self.sheet.append(text)
        elif not self.skipped_depth:
            self.parts.append(text if self.pre_depth else _SPACES.sub(" ", text))
            self.characters += len(text.strip())
            self.link_characters += self.in_link * len(text.strip())
            check_characters(self.characters)

    def close(self) -> str:
        body = resolve_formatting("".join(self.parts))
        body = _SEPARATOR.sub(_strongest_separator, body).strip()
        title = " ".join(self.title.split())
        return body if title in body else f"{title}{PARAGRAPH_BREAK}{body}" if body else ""


def html_to_text(html: str) -> str:
    """Return the text of a page, with a blank line between paragraphs."""
    data = html.encode("utf-8", "replace") or b" "
    parser = etree.HTMLParser(
        target=_TextCollector(), encoding="utf-8", no_network=True, huge_tree=True
    )
    # In chunks, so that a file over a limit is refused before the rest of it is parsed.
    for start in range(0, len(data), _CHUNK_BYTES):
        parser.feed(data[start : start + _CHUNK_BYTES])
    return parser.close()


def decoding_warnings(text: str) -> tuple[str, ...]:
    """Warn of U+FFFD, which a decoder writes for bytes that the charset does not allow."""
    if "\ufffd" not in text:
        return ()
    return ("Some characters do not match the declared charset, and were replaced with \ufffd.",)


def read_html(data: bytes) -> FileText:
    """Read a page in its declared charset, or else in the one that a browser would choose."""
    _, html = html_to_unicode(None, data)
    if "\0" in html[:1024]:
        raise UnreadableError("It is damaged, or it is not HTML: it holds binary data.")
    text = html_to_text(html)
    return FileText(text, warnings=decoding_warnings(text))
