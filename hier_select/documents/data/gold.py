"""People's rationales, as spans of a document's text."""

import re
from collections.abc import Iterator
from typing import Any

from ...errors import InputError
from ...io.cells import parse_collection, plain
from ..lines import Span


def _places(quotation: str, text: str) -> list[Span]:
    """Where a quotation stands, whatever kind of white space parts its words."""
    pattern = r"\s+".join(map(re.escape, quotation.split()))
    found = [match.span() for match in re.finditer(pattern, text)] if pattern else [(0, 0)]
    whole_words = [
        (start, end)
        for start, end in found
        if not text[start - 1 : start].isalnum() and not text[end : end + 1].isalnum()
    ]
    return whole_words or found


def _flat(items: Any) -> Iterator[Any]:
    """Evidence by label, [{"label": ..., "spans": [...]}], counts as one pool."""
    for item in items:
        yield from item["spans"] if isinstance(item, dict) and "spans" in item else [item]


def read_spans(cell: Any, text: str, where: str, ambiguous: list[str]) -> list[Span] | None:
    """From [start, end] pairs, {start, end} mappings, or quotations of the text.

    A quotation that stands in several places takes the first one not yet taken, and is added to
    `ambiguous`.
    """
    items = plain(cell)
    if not items:
        return None
    spans: list[Span] = []
    try:
        for item in _flat(parse_collection(items) if isinstance(items, str) else items):
            if isinstance(item, str):
                places = _places(item, text)
                start, end = next((place for place in places if place not in spans), places[0])
                if len(places) > 1:
                    ambiguous.append(f"{item!r:.40} ({where})")
            else:
                start, end = (item["start"], item["end"]) if isinstance(item, dict) else item
            if not 0 <= start <= end <= len(text):
                raise ValueError
            spans.append((int(start), int(end)))
    except (ValueError, TypeError, LookupError):
        raise InputError(
            f"{where}: a gold rationale must be a list of [start, end] offsets within the text, "
            f"or of quotations from it, not {cell!r:.80}."
        ) from None
    return spans or None
