"""Reads bags from Weka's relational ARFF files."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError
from ...runtime.tables.rows import open_text
from ..recipe import DataSettings
from .bagset import BagSet
from .collector import Collector

# A bag's name, its quoted instances, its class, and perhaps a {weight} or a trailing comma.
_ROW = re.compile(r"""('[^']*'|"[^"]*"|[^,]*)\s*,\s*(['"])(.*?)\2\s*,\s*([^,]*)(,\s*\{.*\})?,?""")


def _weka_rows(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    with open_text(path, encoding) as file:
        lines = ((f"{path}, line {number}", line.strip()) for number, line in enumerate(file, 1))
        if not any(line.lower() == "@data" for _, line in lines):
            raise InputError(f"{path} has no @data line, so it is not an ARFF file.")
        yield from ((where, line) for where, line in lines if line and line[0] != "%")


def read_weka(path: Path, data: DataSettings) -> BagSet:
    """Parses the file here, as scipy accepts neither the {weight} suffix nor trailing commas."""
    collector = Collector()
    for where, line in _weka_rows(path, data.encoding):
        match = _ROW.fullmatch(line)
        if match is None:
            raise InputError(
                f"{where} is not a relational row: a bag, its quoted instances, a class."
            )
        name, label = match[1].strip("'\""), match[4].strip("'\" ")
        for instance in match[3].removesuffix("\\n").split("\\n"):
            cells = instance.rstrip(", ").split(",")
            collector.add(where, name, None if label in ("?", "") else label, cells)
    return collector.finish()
