"""Reads PDF, Word, HTML, mail, picture and text files as documents."""

from .document import FileText
from .readers import DOCUMENT_SUFFIXES, has_reader, read_document

__all__ = ["DOCUMENT_SUFFIXES", "FileText", "has_reader", "read_document"]
