"""Loads the parts of a .docx file within the limit on unpacked size, and queries their XML."""

import posixpath
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeAlias
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from lxml import etree

from ..document import MAX_UNPACKED_BYTES, UnreadableError, check_limit

Element: TypeAlias = Any  # lxml has no type annotations.

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # The container of both encrypted .docx and old .doc files.
_RELATED_PARTS = ("styles", "numbering", "footnotes", "endnotes")


def local_name(element: Element) -> str:
    """Return the tag without its namespace, which differs between Transitional and Strict files."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def attribute(element: Element, name: str) -> str | None:
    """Return the attribute `name` in the element's own namespace."""
    return element.get(element.tag[: element.tag.find("}") + 1] + name)


def find(element: Element | None, *names: str) -> Element | None:
    """Return the descendant that is reached through children with these local names."""
    for name in names:
        if element is None:
            break
        element = next(element.iterchildren("{*}" + name), None)
    return element


def value(element: Element | None, *names: str) -> str | None:
    """Return the `val` attribute of a descendant, which is how Word stores most properties."""
    found = find(element, *names)
    return None if found is None else attribute(found, "val")


def is_on(flag: Element | None) -> bool:
    """Return whether an on/off property is there and is not switched off."""
    return flag is not None and attribute(flag, "val") not in ("0", "false", "off")


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, SyntaxError) as error:
        raise UnreadableError(f"It is damaged, or it is not a Word file: {error}.") from None


class Package:
    """An open .docx file.

    Attributes:
        parts: The document's "body", and the root of each of `_RELATED_PARTS` that the file has.
        outer: The file that this one is embedded in, whose limit on size it shares.
    """

    def __init__(self, file: IO[bytes], outer: "Package | None" = None) -> None:
        if file.read(len(_OLE_SIGNATURE)) == _OLE_SIGNATURE:
            raise UnreadableError(
                "It is locked with a password, or it is in the old .doc format. "
                "Save it as a .docx file without a password."
            )
        self.outer = outer
        self._unpacked_bytes = 0
        with _unpacking():
            self._archive = ZipFile(file)
            self._names = {name.lower(): name for name in self._archive.namelist()}
            main = self._related("", "Type").get("officeDocument", "word/document.xml")
            related, self._by_id = self._related(main, "Type"), self._related(main, "Id")
            parts = {"body": find(self._parse(main), "body")}
            parts |= {kind: self._parse(related.get(kind, "")) for kind in _RELATED_PARTS}
        if parts["body"] is None:
            raise UnreadableError("It is damaged, or it is not a Word file: it has no body.")
        self.parts = {kind: root for kind, root in parts.items() if root is not None}

    def embedded(self, link_id: str) -> tuple[str, bytes]:
        """Return the suffix and the bytes of the part that a relationship of the body names."""
        name = self._by_id.get(link_id, "")
        with _unpacking():
            return posixpath.splitext(name)[1].lower(), self._read(name) or b""

    def _read(self, name: str) -> bytes | None:
        if name.lower() not in self._names:
            return None
        info = self._archive.getinfo(self._names[name.lower()])
        if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise BadZipFile("Word does not use this compression method")
        counter = self.outer or self
        counter._unpacked_bytes += info.file_size
        check_limit(counter._unpacked_bytes, MAX_UNPACKED_BYTES, "unpacked bytes")
        with self._archive.open(info) as file:
            return file.read(info.file_size)  # The size bounds the work if the header is false.

    def _parse(self, name: str) -> Element | None:
        data = self._read(name)
        parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False)
        return None if data is None else etree.fromstring(data, parser)

    def _related(self, name: str, key: str) -> dict[str, str]:
        """Return the names of the parts that the part `name` refers to, by "Type" or by "Id"."""
        folder, file = posixpath.split(name)
        root = self._parse(posixpath.join(folder, "_rels", f"{file}.rels"))
        return {
            posixpath.basename(link.get(key, "")): posixpath.normpath(
                posixpath.join("/", folder, link.get("Target", ""))
            ).lstrip("/")
            for link in (() if root is None else root.iterchildren("{*}Relationship"))
        }
