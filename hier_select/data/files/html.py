"""HTML as paragraphs of text, without scripts, styles and navigation."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from lxml import etree
from w3lib.encoding import html_to_unicode

from .document import PARAGRAPH_BREAK, Document
from .limits import MAX_NESTING, UnreadableError, check_characters, check_limit

_SKIPPED = re.compile(
    "script|style|noscript|template|title|nav|svg|iframe|noframes|noembed|select|datalist|button"
    "|audio|video|canvas|rt|rp"
)
_SKIPPED_ROLES = {"navigation", "search", "menu", "menubar", "toolbar"}
# Many pages mark navigation only with an id or a class. Such an element must also be mostly links.
_NAVIGATION_NAME = re.compile(
    r"nav(?:bar|box|igation)?(?![a-z])|menu|breadcrumb|sidebar|\btoc\b|footer|header|banner"
)
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_BLOCKS = re.compile(
    "address|article|aside|blockquote|caption|center|dd|details|div|dl|dt|fieldset|figcaption"
    "|figure|footer|form|h[1-6]|header|hr|legend|li|main|ol|p|pre|section|summary|table|tr|ul"
)
_SPACES = re.compile(r"\s+")
_SEPARATOR = re.compile(r"[ \t\n]{2,}")
_CHUNK_BYTES = 65_536


def _is_skipped(tag: str, attributes: Mapping[str, str]) -> bool:
    if _SKIPPED.fullmatch(tag):
        return True
    if not attributes or tag in ("html", "body"):  # A script may reveal a hidden body.
        return False
    return (
        "hidden" in attributes
        or attributes.get("role") in _SKIPPED_ROLES
        or bool(_HIDDEN_STYLE.search(attributes.get("style", "")))
    )


def _may_be_navigation(tag: str, attributes: Mapping[str, str]) -> bool:
    if tag not in ("div", "ul", "ol", "table", "td", "aside", "header", "footer", "menu"):
        return False
    names = " ".join([tag, *(attributes.get(key, "") for key in ("id", "class", "role"))])
    return bool(_NAVIGATION_NAME.search(names.lower()))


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
    """An lxml parser target. It receives tags and text in order, and no tree is built."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.title = ""
        self.characters = self.link_characters = self.links = 0
        self.marks: list[_Mark] = []
        self.depth = 0
        self.skipped_depth = 0  # How many of the open elements are skipped.
        self.pre_depth = 0
        self.in_title = self.in_link = False

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.depth += 1
        check_limit(self.depth, MAX_NESTING, "nested elements")
        self.in_title = tag == "title" and not self.skipped_depth
        if self.skipped_depth or _is_skipped(tag, attributes):
            self.skipped_depth += 1
            return
        if _may_be_navigation(tag, attributes):
            counts = self.characters, self.link_characters, self.links
            self.marks.append(_Mark(self.depth, len(self.parts), *counts))
        if tag == "a" and "href" in attributes:
            self.in_link = True
            self.links += 1
        elif tag == "br":
            self.parts.append("\n")
        elif tag in ("td", "th"):
            self.parts.append("\t")
        elif _BLOCKS.fullmatch(tag):
            self.parts.append(PARAGRAPH_BREAK)
            self.pre_depth += tag == "pre"

    def end(self, tag: str) -> None:
        if self.marks and self.marks[-1].depth == self.depth:
            self._drop_if_links(self.marks.pop())
        self.depth -= 1
        self.in_title = False
        self.in_link &= tag != "a"
        if self.skipped_depth:
            self.skipped_depth -= 1
        elif _BLOCKS.fullmatch(tag):
            self.parts.append(PARAGRAPH_BREAK)
            self.pre_depth -= tag == "pre"

    def _drop_if_links(self, mark: _Mark) -> None:
        linked = self.link_characters - mark.link_characters
        if self.links - mark.links > 1 and linked > 0.6 * (self.characters - mark.characters):
            del self.parts[mark.parts :]
            self.characters, self.link_characters = mark.characters, mark.link_characters

    def data(self, text: str) -> None:
        if self.in_title:
            self.title += text
        elif not self.skipped_depth:
            self.parts.append(text if self.pre_depth else _SPACES.sub(" ", text))
            self.characters += len(text.strip())
            self.link_characters += self.in_link * len(text.strip())
            check_characters(self.characters)

    def close(self) -> str:
        body = _SEPARATOR.sub(_strongest_separator, "".join(self.parts)).strip()
        title = " ".join(self.title.split())
        return body if title in body else f"{title}{PARAGRAPH_BREAK}{body}" if body else ""


def html_to_text(html: str) -> str:
    data = html.encode("utf-8", "replace") or b" "
    parser = etree.HTMLParser(
        target=_TextCollector(), encoding="utf-8", no_network=True, huge_tree=True
    )
    # In chunks, so that a file over a limit is refused before the rest of it is parsed.
    for start in range(0, len(data), _CHUNK_BYTES):
        parser.feed(data[start : start + _CHUNK_BYTES])
    return parser.close()


def decoding_warnings(text: str) -> tuple[str, ...]:
    """The decoders for HTML and mail write U+FFFD for bytes that the charset does not allow."""
    if "\ufffd" not in text:
        return ()
    return ("Some characters do not match the declared charset, and were replaced with \ufffd.",)


def read_html(path: Path) -> Document:
    _, html = html_to_unicode(None, path.read_bytes())
    if "\0" in html[:1024]:
        raise UnreadableError("It is damaged, or it is not HTML: it holds binary data.")
    text = html_to_text(html)
    return Document(text, warnings=decoding_warnings(text))
