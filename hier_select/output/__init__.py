"""Writes records to files, in each of the output formats."""

from . import parquet  # noqa: F401  (It registers its format.)
