"""Reads PDF, Word, HTML, mail and text files as documents."""

from .document import Document
from .readers import READERS, has_reader, read_document

__all__ = ["READERS", "Document", "has_reader", "read_document"]
