"""Reads the JSON exports of Label Studio and doccano, with their classes and their spans."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from ..runtime.tables.json_rows import json_objects
from ..runtime.tables.rows import Request, Row, column_key, keyed
from ..utils.errors import InputError, listing
from .columns import LabelledColumns
from .gold import find_quotation

logger = logging.getLogger(__name__)

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_SAMPLE = 200  # The rows by which an export is recognised.
_SPAN_COLUMNS = ("label", "labels", "entities")
_CLASS_CONTROLS = ("choices", "rating", "number")

JsonObject = dict[str, Any]


class _Span(NamedTuple):
    label: str
    start: int
    end: int
    quotation: str | None = None


@dataclass
class _Annotation:
    classes: list[object] = field(default_factory=list)
    spans: list[_Span] = field(default_factory=list)


def _parse_span(item: object) -> list[_Span]:
    """Return a span for each label of `item`, and none if it is not a labelled span."""
    match item:
        case [int(start), int(end), str(label)]:  # doccano
            return [_Span(label, start, end)]
        case {"start_offset": int(start), "end_offset": int(end), "label": str(label)}:
            return [_Span(label, start, end)]  # doccano, with relations
        case {"start": int(start), "end": int(end), "labels": list(labels), **rest}:
            quotation = rest.get("text")  # Label Studio
            quotation = quotation if isinstance(quotation, str) else None
            return [_Span(label, start, end, quotation) for label in labels]
    return []


def _has_spans(cell: object) -> bool:
    return isinstance(cell, list) and any(map(_parse_span, cell))


def _is_label_studio_task(row: JsonObject) -> bool:
    return isinstance(row.get("data"), dict) and isinstance(row.get("annotations"), list)


class _LabelStudio:
    """Parses Label Studio's tasks. `control` chooses among several controls with classes."""

    def __init__(self, tasks: list[Row], control: str) -> None:
        self.ignored: set[str] = set()
        self.disputed: list[str] = []
        controls = {
            column_key(result.get("from_name"))
            for _, task in tasks
            for annotation in task["annotations"]
            for result in annotation["result"]
            if result.get("type") in _CLASS_CONTROLS and "start" not in result["value"]
        }
        if len(controls) > 1 and control not in controls:
            raise InputError(
                f"The Label Studio export has classes from several controls: "
                f"{listing(sorted(controls))}. Name one in data.label_column."
            )
        self.controls = {control} & controls or controls

    def _parse(self, annotation: JsonObject) -> _Annotation:
        parsed = _Annotation()
        for result in annotation["result"]:
            kind, value = result.get("type"), result.get("value", {})
            if spans := _parse_span(value):
                parsed.spans += spans
            elif kind in _CLASS_CONTROLS and column_key(result.get("from_name")) in self.controls:
                parsed.classes += value[kind] if kind == "choices" else [value[kind]]
            else:
                self.ignored.add(str(result.get("from_name") or kind))
        return parsed

    def read(self, where: str, task: JsonObject) -> tuple[JsonObject, _Annotation | None]:
        """Return the task's columns, and its ground truth or else its last annotation."""
        given = [item for item in task["annotations"] if not item.get("was_cancelled")]
        truths = [item for item in given if item.get("ground_truth")]
        parsed = [self._parse(item) for item in truths or given]
        if any(other != parsed[-1] for other in parsed):
            self.disputed.append(where)
        return {"id": task.get("id")} | keyed(task["data"], where), parsed[-1] if parsed else None


def _label_studio(
    path: Path, tasks: list[Row], control: str
) -> list[tuple[JsonObject, _Annotation | None]]:
    try:
        reader = _LabelStudio(tasks, control)
        parsed = [reader.read(where, task) for where, task in tasks]
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a valid Label Studio export ({error!r}).") from None
    if reader.ignored:
        logger.warning(
            "Results in %s that are not used: %s.", path, listing(sorted(reader.ignored))
        )
    if reader.disputed:
        logger.warning(
            "Tasks whose annotations differ, of which the last is used: %s.",
            listing(reader.disputed, 3),
        )
    return parsed


def _flat_row(where: str, row: JsonObject, column: str) -> tuple[JsonObject, _Annotation | None]:
    """Parse a row of doccano's export or Label Studio's JSON-MIN, with spans in `column`."""
    items = row.get(column) or []
    if not isinstance(items, list) or not all(map(_parse_span, items)):
        raise InputError(f"{where} has {items!r:.60} where a list of labelled spans belongs.")
    spans = [span for item in items for span in _parse_span(item)]
    return row, _Annotation(list(row.get("cats") or []), spans)


def _location(span: _Span, text: object) -> list[int] | str:
    """Locate a span by its quotation, since offsets can be off after an emoji or a CR LF."""
    offsets = [span.start, span.end]
    if not span.quotation or not isinstance(text, str):
        return offsets
    unescaped = span.quotation.replace("\\n", "\n")
    if text[span.start : span.end].split() in (span.quotation.split(), unescaped.split()):
        return offsets
    found = find_quotation(span.quotation, text) or find_quotation(unescaped, text)
    return list(min(found, key=lambda other: abs(other[0] - span.start))) if found else unescaped


def _labels(annotations: list[_Annotation | None]) -> list[object]:
    """Return each row's classes, or in an export without classes the labels of its spans."""
    has_classes = any(item.classes for item in annotations if item)

    def labels_of(item: _Annotation) -> list[object]:
        return item.classes if has_classes else [*dict.fromkeys(s.label for s in item.spans)]

    lists = [labels_of(item) if item else None for item in annotations]
    counts = {len(labels) for labels in lists if labels is not None}
    # A text without spans is a negative example, whereas one without a class is unlabelled.
    if max(counts, default=0) > 1 or (0 in counts and not has_classes):
        return list(lists)
    return [labels[0] if labels else None for labels in lists]


def _evidence(spans: list[_Span], label: object, text: object) -> list[object] | None:
    """Return each span as evidence for its label if the row has that, or else for the row."""
    own = label if isinstance(label, list) else []
    return [
        {"label": span.label, "spans": [_location(span, text)]}
        if span.label in own
        else _location(span, text)
        for span in spans
    ] or None


def _span_column(sample: list[Row], columns: LabelledColumns) -> str | None:
    """Return the column of labelled spans, unless the rows have labels of another kind."""
    label = column_key(columns.labels[0])
    rows = [row for _, row in sample]
    candidates = [label] if any(label in row for row in rows) else _SPAN_COLUMNS
    return next((key for key in candidates if any(_has_spans(r.get(key)) for r in rows)), None)


def json_rows(path: Path, columns: LabelledColumns, request: Request) -> Iterator[Row]:
    """Yield a JSON file's rows. An export's annotations become labels and rationales."""
    rows = ((where, keyed(item, where)) for where, item in json_objects(path, request))
    sample = list(islice(rows, _SAMPLE))
    label_key, text_key = column_key(columns.labels[0]), column_key(columns.text[0])
    if sample and all(_is_label_studio_task(row) and text_key not in row for _, row in sample):
        sample += rows
        parsed = _label_studio(path, sample, label_key)
    elif column := _span_column(sample, columns):
        sample += rows
        parsed = [_flat_row(where, row, column) for where, row in sample]
    else:
        yield from ((w, keyed(row, w, request.required)) for w, row in chain(sample, rows))
        return
    labels = _labels([annotation for _, annotation in parsed])
    for (where, _), (row, annotation), label in zip(sample, parsed, labels, strict=True):
        row = {**row, label_key: label}
        if columns.rationale and annotation and annotation.spans:
            evidence = _evidence(annotation.spans, label, row.get(text_key))
            row[column_key(columns.rationale)] = evidence
        yield where, keyed(row, where, request.required)


def has_marked_spans(path: Path, columns: LabelledColumns, encoding: str) -> bool:
    """Return whether the file is an annotation tool's export with spans."""
    if path.suffix.lower() not in JSON_SUFFIXES or not path.is_file():
        return False
    items = json_objects(path, Request(columns.text, encoding))
    sample = [(where, keyed(item, where)) for where, item in islice(items, _SAMPLE)]
    return bool(_span_column(sample, columns)) or any(
        _parse_span(result.get("value"))
        for _, row in sample
        if _is_label_studio_task(row)
        for annotation in row["annotations"]
        if isinstance(annotation, dict)
        for result in annotation.get("result") or []
        if isinstance(result, dict)
    )
