"""Parses gold rationales, given as offsets or as quotations, into spans of a document's text."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from ..runtime.decisions import as_list
from ..runtime.examples import Example, LabelSpans
from ..runtime.tables.rows import MISSING, is_blank, plain
from ..runtime.text.normalise import Span
from ..utils.errors import InputError, listing
from .cells import parse_collection
from .tasks.base import label_name
from .tasks.numbers import as_number

_ANCHOR = 8  # The letters that must match on each side of a page break.
_MAX_FOOTER = 300  # The letters of a footer and a header that a quotation may include.


def find_quotation(quotation: str, text: str) -> list[Span]:
    """The quotation's occurrences, with any white space between its words."""
    pattern = r"\s+".join(map(re.escape, quotation.split()))
    found = [match.span() for match in re.finditer(pattern, text)] if pattern else [(0, 0)]
    return _whole_words(found, text) or found


def _whole_words(spans: list[Span], text: str) -> list[Span]:
    return [
        (start, end)
        for start, end in spans
        if not text[start - 1 : start].isalnum() and not text[end : end + 1].isalnum()
    ]


@lru_cache(4096)
def _fold(character: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", character).casefold()))


@lru_cache(2)  # The text, and its latest quotation.
def _letters(text: str) -> tuple[str, list[int]]:
    """The case-folded letters and digits, and the offset of each in `text`."""
    folded = list(map(_fold, text))
    return "".join(folded), [offset for offset, letters in enumerate(folded) for _ in letters]


def _across_page_break(wanted: str, letters: str, page_start: int) -> list[Span]:
    """The match of a quotation that includes the footer and header, which the text lacks."""
    start = letters.rfind(wanted[:_ANCHOR], max(page_start - len(wanted), 0), page_start)
    last = letters.find(wanted[-_ANCHOR:], page_start, page_start + len(wanted))
    end = last + _ANCHOR
    if start < 0 or last < 0 or not 0 < len(wanted) - (end - start) <= _MAX_FOOTER:
        return []
    head, tail = letters[start:page_start], letters[page_start:end]
    return [(start, end)] if wanted.startswith(head) and wanted.endswith(tail) else []


def find_copied_quotation(quotation: str, text: str, page_starts: Sequence[int]) -> list[Span]:
    """The occurrences of a quotation that was copied from a viewer, or typed from a page.

    Only letters and digits are compared, since hyphens, ligatures and quote marks differ.
    """
    (letters, offsets), (wanted, _) = _letters(text), _letters(quotation)
    if not wanted:
        return []
    found = [match.span() for match in re.finditer(re.escape(wanted), letters)]
    if not found:
        breaks = dict.fromkeys(bisect_left(offsets, start) for start in page_starts)
        found = [span for place in breaks for span in _across_page_break(wanted, letters, place)]
    return _whole_words([(offsets[start], offsets[end - 1] + 1) for start, end in found], text)


def _occurrences(quotation: str, example: Example) -> list[Span]:
    text = example.document.text
    found = find_quotation(quotation, text)
    if found or not example.file:
        return found
    return find_copied_quotation(quotation, text, example.file.page_starts)


def _spans(items: Iterable[Any], example: Example, where: str, ambiguous: list[str]) -> list[Span]:
    text = example.document.text
    spans: list[Span] = []
    for item in items:
        if isinstance(item, str):
            places = _occurrences(item, example)
            if not places:
                raise InputError(f"{where}: the gold quotation {item!r:.80} is not in the text.")
            start, end = next((place for place in places if place not in spans), places[0])
            if len(places) > 1:
                ambiguous.append(f"{item!r:.40} ({where})")
        else:
            start, end = (item["start"], item["end"]) if isinstance(item, dict) else item
        if not 0 <= start <= end <= len(text):
            raise InputError(
                f"{where}: the gold span [{start}, {end}] lies outside the text, which has "
                f"{len(text):,} characters. Offsets count within the text alone."
            )
        spans.append((int(start), int(end)))
    return spans


def _is_by_label(item: object) -> bool:
    return isinstance(item, dict) and "spans" in item


def _label_name(label: object) -> str:
    """Spell a label in one way, so that `1`, `1.0` and `"1"` are the same."""
    number = as_number(label)
    return label_name(str(label)) if number is None else str(number)


def read_gold(
    cell: object, example: Example, where: str, ambiguous: list[str]
) -> tuple[list[Span] | None, LabelSpans | None]:
    """All of a row's gold spans, and each label's own if they are given by label.

    A span is a [start, end] pair, a {start, end} mapping, or a quotation of the text. A quotation
    that occurs several times gets its first unused occurrence, and is added to `ambiguous`. A cell
    of plain text is one quotation. An empty cell gives None, and an empty list an empty list.
    """
    items = plain(cell)
    if isinstance(items, str):
        if is_blank(items) or items in MISSING:
            return None, None
        parsed = parse_collection(items)
        items = [items] if parsed is None else parsed
    elif not items and items != []:
        return None, None
    by_label: LabelSpans = {}
    try:
        spans = _spans(
            [item for item in items if not _is_by_label(item)], example, where, ambiguous
        )
        for item in filter(_is_by_label, items):
            own = _spans(plain(item["spans"]) or [], example, where, ambiguous)
            by_label.setdefault(_label_name(plain(item["label"])), []).extend(own)
            spans += own
    except InputError:
        raise
    except (ValueError, TypeError, LookupError):
        raise InputError(
            f"{where}: a gold rationale must be a list of [start, end] offsets within the text, "
            f'of quotations from it, or of {{"label": ..., "spans": [...]}}, not {cell!r:.80}.'
        ) from None
    return spans, by_label or None


def _names_of(label: object) -> set[str]:
    """The names under which a row may give evidence. One-hot labels are named by index."""
    names = [_label_name(value) for value in as_list(label)]
    if isinstance(label, list) and len(label) > 1 and set(names) <= {"0", "1"}:
        return {*names, *(str(place) for place, mark in enumerate(names) if mark == "1")}
    return set(names)


def spans_of(by_label: LabelSpans, label: object) -> list[Span]:
    return by_label.get(_label_name(label), [])


def for_labels(by_label: LabelSpans, label: object) -> LabelSpans:
    """The evidence for the labels that a row has."""
    names = _names_of(label)
    return {name: spans for name, spans in by_label.items() if name in names}


def with_spans(by_label: LabelSpans | None) -> LabelSpans:
    """Leaves out the labels whose evidence is an empty list."""
    return {name: spans for name, spans in (by_label or {}).items() if spans}


def refuse_other_labels(by_label: LabelSpans, label: object, where: str) -> None:
    if others := with_spans(by_label).keys() - for_labels(by_label, label).keys():
        raise InputError(
            f"{where} has evidence for the label {min(others)!r}, which the row lacks. Its labels "
            f"are: {listing(as_list(label), 10) or 'none'}. Add the label, or remove its evidence."
        )
