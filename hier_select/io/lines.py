"""Plain text with one document a line."""

from collections.abc import Iterator
from pathlib import Path

from .rows import Request, Row, open_text, refuse_nul


def lines(path: Path | None, request: Request) -> Iterator[Row]:
    """One document a line. `None` is standard input."""
    with open_text(path, request.encoding) as file:
        for number, line in enumerate(file, 1):
            if number == 1:
                refuse_nul(line)
            yield f"line {number}", {"text": line.rstrip("\r\n")}
