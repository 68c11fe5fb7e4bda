"""The text of a Word file, with its tracked changes accepted."""

from collections.abc import Iterator
from pathlib import Path

from ..document import PARAGRAPH_BREAK, Document
from ..limits import check_characters
from .numbering import Numbering
from .package import Element, attribute, find, load_parts, local_name

_CHARACTERS = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "sym": " "}
# Deleted text, the old place of moved text, phonetic guides, and properties.
_SKIPPED = {"del", "moveFrom", "rt", "pPr", "rPr", "sdtPr", "tblPr", "trPr", "tcPr", "sectPr"}
_NOTE_MARK = "\0"  # XML cannot contain it. It is removed with the brackets that some styles add.
_NOTE_PARTS = {"footnoteReference": "footnotes", "endnoteReference": "endnotes"}


def _children(element: Element) -> Iterator[tuple[str, Element]]:
    """The children that hold content, each with its local name."""
    # The branches of AlternateContent repeat one thing, such as a text box, in several markups.
    is_choice = local_name(element) == "AlternateContent"
    for child in element[:1] if is_choice else element:
        if (name := local_name(child)) and name not in _SKIPPED:
            yield name, child


def _descendants(element: Element, *names: str) -> Iterator[Element]:
    """The outermost elements with these names, also inside wrappers such as content controls."""
    for name, child in _children(element):
        if name in names:
            yield child
        else:
            yield from _descendants(child, *names)


def _is_hidden(run: Element) -> bool:
    flag = find(run, "rPr", "vanish")
    return flag is not None and attribute(flag, "val") not in ("0", "false", "off")


def _is_repeated_cell(cell: Element) -> bool:
    """Whether the cell continues a merged cell, whose text is in the first cell only."""
    merges = (find(cell, "tcPr", name) for name in ("vMerge", "hMerge"))
    return any(merge is not None and attribute(merge, "val") != "restart" for merge in merges)


class _Walker:
    """Turns the body, a table cell, a text box or a note into a list of paragraphs."""

    def __init__(self, parts: dict[str, Element]) -> None:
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
        for block in _descendants(container, "p", "tbl"):
            label, rows = "", []
            if local_name(block) == "tbl":
                rows = self._table(block)
            else:
                self._collect(block, pieces, boxes)
                properties = find(block, "pPr")
                if any(find(properties, "rPr", name) is not None for name in ("del", "moveFrom")):
                    continue  # The paragraph mark is deleted, so the text joins the next paragraph.
                label = self.numbering.next_label(properties)
            found += self._finish(label, pieces, boxes) + rows
            pieces, boxes = [], []
        return found + self._finish("", pieces, boxes)

    def _finish(self, label: str, pieces: list[str], boxes: list[Element]) -> list[str]:
        """A paragraph, followed by the text boxes that are anchored in it."""
        text = "".join(pieces).replace(f"({_NOTE_MARK})", "").replace(_NOTE_MARK, "")
        text = f"{label} {text.strip()}".strip()
        self.characters += len(text)
        check_characters(self.characters)
        boxed = [paragraph for box in boxes for paragraph in self.paragraphs(box)]
        return [text, *boxed] if text else boxed

    def _collect(self, element: Element, pieces: list[str], boxes: list[Element]) -> None:
        for name, child in _children(element):
            if name == "t":
                pieces.append(child.text or "")
            elif name in _CHARACTERS:
                is_layout_break = attribute(child, "type") in ("page", "column")
                pieces.append(" " if is_layout_break else _CHARACTERS[name])
            elif name == "txbxContent":
                boxes.append(child)
            elif name in _NOTE_PARTS:
                note = self.notes.pop((_NOTE_PARTS[name], attribute(child, "id")), None)
                pieces.append(_NOTE_MARK)
                self.cited_notes += [] if note is None else [note]
            elif name != "r" or not _is_hidden(child):
                self._collect(child, pieces, boxes)

    def _table(self, table: Element) -> list[str]:
        """Each row is one paragraph with tabs between cells, unless a cell has several."""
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


def read_word(path: Path) -> Document:
    parts = load_parts(path)
    walker = _Walker(parts)
    paragraphs = walker.paragraphs(parts["body"])
    for note in walker.cited_notes:
        paragraphs += walker.paragraphs(note)
    warnings = []
    if next(parts["body"].iter("{*}altChunk"), None) is not None:
        warnings.append("An imported document inside it was not read. Save it again in Word.")
    if not paragraphs and next(parts["body"].iter("{*}drawing", "{*}pict"), None) is not None:
        warnings.append("Its pictures were not read. If they are scans, run an OCR tool on them.")
    return Document(PARAGRAPH_BREAK.join(paragraphs), warnings=tuple(warnings))
