"""Loads the XML parts of a .docx file, within the limit on unpacked size."""

import posixpath
import zlib
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from lxml import etree

from ..limits import MAX_UNPACKED_BYTES, UnreadableError, check_limit

Element: TypeAlias = Any  # lxml has no type annotations.

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # The container of both encrypted .docx and old .doc files.
_RELATED_PARTS = ("styles", "numbering", "footnotes", "endnotes")


def local_name(element: Element) -> str:
    """The tag without its namespace, which differs between Transitional and Strict files."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def attribute(element: Element, name: str) -> str | None:
    """The attribute `name` in the element's own namespace."""
    return element.get(element.tag[: element.tag.find("}") + 1] + name)


def find(element: Element | None, *names: str) -> Element | None:
    """The descendant that is reached through children with these local names."""
    for name in names:
        if element is None:
            break
        element = next(element.iterchildren("{*}" + name), None)
    return element


def value(element: Element | None, *names: str) -> str | None:
    """The `val` attribute of a descendant, which is how Word stores most properties."""
    found = find(element, *names)
    return None if found is None else attribute(found, "val")


class _Package:
    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.names = {name.lower(): name for name in archive.namelist()}
        self.unpacked_bytes = 0

    def parse(self, name: str) -> Element | None:
        if name.lower() not in self.names:
            return None
        info = self.archive.getinfo(self.names[name.lower()])
        if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise BadZipFile("Word does not use this compression method")
        self.unpacked_bytes += info.file_size
        check_limit(self.unpacked_bytes, MAX_UNPACKED_BYTES, "unpacked bytes")
        with self.archive.open(info) as file:
            data = file.read(info.file_size)  # The size bounds the work if the header is false.
        parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False)
        return etree.fromstring(data, parser)

    def related(self, name: str) -> dict[str, str]:
        """The names of the parts that the part `name` refers to, by relationship type."""
        folder, file = posixpath.split(name)
        root = self.parse(posixpath.join(folder, "_rels", f"{file}.rels"))
        return {
            posixpath.basename(link.get("Type", "")): posixpath.normpath(
                posixpath.join("/", folder, link.get("Target", ""))
            ).lstrip("/")
            for link in (() if root is None else root.iterchildren("{*}Relationship"))
        }


def load_parts(path: Path) -> dict[str, Element]:
    """The document's "body", and the root of each of `_RELATED_PARTS` that the file has."""
    with path.open("rb") as file:
        if file.read(len(_OLE_SIGNATURE)) == _OLE_SIGNATURE:
            raise UnreadableError(
                "It is locked with a password, or it is in the old .doc format. "
                "Save it as a .docx file without a password."
            )
        try:
            package = _Package(ZipFile(file))
            main = package.related("").get("officeDocument", "word/document.xml")
            related = package.related(main)
            parts = {"body": find(package.parse(main), "body")}
            parts |= {kind: package.parse(related.get(kind, "")) for kind in _RELATED_PARTS}
        except (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, SyntaxError) as error:
            raise UnreadableError(f"It is damaged, or it is not a Word file: {error}.") from None
    if parts["body"] is None:
        raise UnreadableError("It is damaged, or it is not a Word file: it has no document body.")
    return {kind: root for kind, root in parts.items() if root is not None}
