"""Reads the text that a Word file shows, with its tracked changes accepted."""

import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

from ..document import PARAGRAPH_BREAK, FileText, check_characters
from ..typography import LOWER, RAISE, REMOVED, TICKED, UNTICKED, resolve_formatting, symbol_table
from .formatting import Styles, equation_text, in_font
from .numbering import Numbering
from .package import Element, Package, attribute, find, is_on, local_name, value

_CHARACTERS = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Deleted text, the old place of moved text, phonetic guides, and properties.
_SKIPPED = {"del", "moveFrom", "rt", "pPr", "rPr", "sdtPr", "tblPr", "trPr", "tcPr", "sectPr"}
_NOTE_MARK = "\0"  # XML cannot contain it. It is removed with the brackets that some styles add.
_NOTE_PARTS = {"footnoteReference": "footnotes", "endnoteReference": "endnotes"}
_CODE = re.compile("[0-9A-Fa-f]{1,5}")


def _branch(alternatives: Element) -> list[Element]:
    """Choose among branches that repeat one thing in several markups. The last is the plainest."""
    with_text = [branch for branch in alternatives if list(branch.iter("{*}t", "{*}sym"))]
    return with_text[-1:] or alternatives[:1]


def _children(element: Element) -> Iterator[tuple[str, Element]]:
    """Yield the children that hold content, each with its local name."""
    for child in _branch(element) if local_name(element) == "AlternateContent" else element:
        if (name := local_name(child)) and name not in _SKIPPED:
            yield name, child


def _descendants(element: Element, *names: str) -> Iterator[Element]:
    """Yield the outermost elements with these names, also from inside content controls."""
    for name, child in _children(element):
        if name in names:
            yield child
        else:
            yield from _descendants(child, *names)


def _symbol_text(symbol: Element) -> str:
    """Return the character of an inserted symbol or emoji."""
    digits, font = attribute(symbol, "char") or "", attribute(symbol, "font")
    code = int(digits, 16) if _CODE.fullmatch(digits) else 0xFFFD
    if not symbol_table(font) and 0xF000 <= code <= 0xF0FF:  # Word offsets a text font's codes too.
        return bytes([code - 0xF000]).decode("cp1252", "replace")
    return " " if code < 32 or 0xD800 <= code < 0xE000 else in_font(chr(code), font)


def _field_text(field: Element) -> str:
    """Return the state of a form's tick box or drop-down list, which no run of text has."""
    if (box := find(field, "checkBox")) is not None:
        state = find(box, "checked")
        return TICKED if is_on(find(box, "default") if state is None else state) else UNTICKED
    if (choices := find(field, "ddList")) is not None:
        entries = enumerate(choices.iterchildren("{*}listEntry"))
        texts = {str(number): attribute(entry, "val") for number, entry in entries}
        return texts.get(value(choices, "result") or value(choices, "default") or "0") or ""
    return ""


def _is_repeated_cell(cell: Element) -> bool:
    """Return whether the cell continues a merged cell, whose text is in the first cell only."""
    merges = (find(cell, "tcPr", name) for name in ("vMerge", "hMerge"))
    return any(merge is not None and attribute(merge, "val") != "restart" for merge in merges)


class _Walker:
    """Turns the body, a table cell, a text box or a note into a list of paragraphs."""

    def __init__(self, package: Package) -> None:
        self.package, parts = package, package.parts
        self.styles = Styles(parts.get("styles"))
        self.warnings: list[str] = []
        self.numbering = Numbering(parts.get("numbering"), parts.get("styles"))
        self.notes = {
            (kind, attribute(note, "id")): note
            for kind in _NOTE_PARTS.values()
            for _, note in (_children(parts[kind]) if kind in parts else ())
        }
        self.cited_notes: list[Element] = []
        self.characters = 0

    def paragraphs(self, container: Element) -> list[str]:
        found: list[str] = []
        pieces: list[str] = []
        boxes: list[Element] = []
        for block in _descendants(container, "p", "tbl", "altChunk"):
            label, rows = "", []
            if local_name(block) == "tbl":
                rows = self._table(block)
            elif local_name(block) == "altChunk":
                rows = self._embedded(block)
            else:
                properties = find(block, "pPr")
                style = value(properties, "pStyle") or self.numbering.default_style
                self._collect(block, style, pieces, boxes)
                if any(find(properties, "rPr", name) is not None for name in ("del", "moveFrom")):
                    continue  # The paragraph mark is deleted, so the text joins the next paragraph.
                mark = self.styles.format_of(properties, style)
                is_gone = not "".join(pieces).strip(f" {REMOVED}")
                if not (is_gone and mark.hidden):  # Word does not count a hidden paragraph.
                    label = self.numbering.next_label(properties)
                    label = "" if is_gone and (mark.struck or REMOVED in pieces) else label
            found += self._finish(label, pieces, boxes) + rows
            pieces, boxes = [], []
        return found + self._finish("", pieces, boxes)

    def _finish(self, label: str, pieces: list[str], boxes: list[Element]) -> list[str]:
        """Return a paragraph, followed by the text boxes that are anchored in it."""
        text = resolve_formatting("".join(pieces))
        text = text.replace(f"({_NOTE_MARK})", "").replace(_NOTE_MARK, "")
        text = f"{label} {text.strip()}".strip()
        self.characters += len(text)
        check_characters(self.characters)
        boxed = [paragraph for box in boxes for paragraph in self.paragraphs(box)]
        return [text, *boxed] if text else boxed

    def _collect(
        self,
        element: Element,
        style: str | None,
        pieces: list[str],
        boxes: list[Element],
        font: str | None = None,
    ) -> None:
        """Add an element's text to `pieces`, and its text boxes to `boxes`."""
        for name, child in _children(element):
            if name == "r":
                own = self.styles.format_of(child, style)
                if own.hidden or own.struck:
                    pieces.append(REMOVED)
                else:
                    run: list[str] = []
                    self._collect(child, style, run, boxes, own.font)
                    text = "".join(run)
                    pieces.append(f"{RAISE}{text}{LOWER}" if own.raised and text else text)
            elif name == "t":
                pieces.append(in_font(child.text or "", font))
            elif name in ("sym", "symEx"):
                pieces.append(_symbol_text(child))
            elif name == "ffData":
                pieces.append(_field_text(child))
            elif name == "oMath":
                is_after_number = "".join(pieces[-1:])[-1:].isdigit()
                pieces.append(" " * is_after_number + equation_text(child).strip())
            elif name in _CHARACTERS:
                is_layout_break = attribute(child, "type") in ("page", "column")
                pieces.append(" " if is_layout_break else _CHARACTERS[name])
            elif name == "txbxContent":
                boxes.append(child)
            elif name in _NOTE_PARTS:
                note = self.notes.pop((_NOTE_PARTS[name], attribute(child, "id")), None)
                pieces.append(_NOTE_MARK)
                self.cited_notes += [] if note is None else [note]
            else:
                self._collect(child, style, pieces, boxes, font)

    def _embedded(self, chunk: Element) -> list[str]:
        """Read a file that Word shows as part of the body, such as a web page."""
        from ..html import read_html
        from ..mail import read_mail

        link = next((text for key, text in chunk.items() if key.endswith("}id")), "")
        suffix, data = self.package.embedded(link)
        if data.startswith(b"PK") and self.package.outer is None:
            inner = _read_package(Package(BytesIO(data), self.package))
        elif suffix in (".mht", ".mhtml"):
            inner = read_mail(data)
        elif suffix in (".html", ".htm", ".xhtml") or data.lstrip().startswith(b"<"):
            inner = read_html(data)
        elif suffix == ".txt":
            inner = FileText(data.decode("utf-8-sig", "replace").strip())
        else:
            self.warnings.append("A document inside it was not read. Save it again in Word.")
            return []
        self.warnings += inner.warnings
        self.characters += len(inner.text)
        check_characters(self.characters)
        return [inner.text] if inner.text else []

    def _table(self, table: Element) -> list[str]:
        """Return a paragraph for each row, with tabs between cells, unless a cell has several."""
        found: list[str] = []
        for row in _descendants(table, "tr"):
            if find(row, "trPr", "del") is not None:
                continue
            cells = [
                self.paragraphs(c) for c in _descendants(row, "tc") if not _is_repeated_cell(c)
            ]
            texts = [text for cell in cells for text in cell]
            found += ["\t".join(texts)] if max(map(len, cells), default=0) == 1 else texts
        return found


def _read_package(package: Package) -> FileText:
    body, walker = package.parts["body"], _Walker(package)
    paragraphs = walker.paragraphs(body)
    for note in walker.cited_notes:
        paragraphs += walker.paragraphs(note)
    text, warnings = PARAGRAPH_BREAK.join(paragraphs), walker.warnings
    if "\ufffd" in text:
        warnings.append("Some symbols could not be read, and were replaced with \ufffd.")
    if next(body.iter("{*}control"), None) is not None:
        warnings.append("Its ActiveX form controls, such as tick boxes, were not read.")
    if not paragraphs and next(body.iter("{*}drawing", "{*}pict"), None) is not None:
        warnings.append("Its pictures were not read. If they are scans, save it as a PDF for OCR.")
    return FileText(text, warnings=tuple(dict.fromkeys(warnings)))


def read_word(path: Path) -> FileText:
    """Read a .docx file's body, and then the notes that it cites."""
    with path.open("rb") as file:
        return _read_package(Package(file))
