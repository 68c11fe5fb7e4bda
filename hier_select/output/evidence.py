"""A record's evidence as people read it: by label, with pages, and with marks on fragments."""

from collections.abc import Mapping
from typing import Any

from ..runtime.decisions import as_list
from ..runtime.examples import DocumentFile

Record = Mapping[str, Any]
Entry = Mapping[str, Any]  # One sentence of a record.


def file_of(record: Record) -> DocumentFile | None:
    example = getattr(record, "example", None)
    return example.file if example else None


def page_range(record: Record, entry: Entry) -> tuple[int | None, int | None]:
    """The sentence's first and last page. Both are None unless the document is a PDF."""
    file, first = file_of(record), entry.get("page")
    return first, file.page_of(entry["end"] - 1) if file else first


def page_reference(record: Record, entry: Entry) -> str:
    """Such as "p. 3" or "pp. 3–4"."""
    first, last = page_range(record, entry)
    if first is None:
        return ""
    return f"p. {first}" if first == last else f"pp. {first}–{last}"


def with_ellipses(entry: Entry, text: str) -> str:
    """Puts an ellipsis on each side of `text` where its sentence continues."""
    fragment = entry.get("fragment")
    return "… " * (fragment in ("middle", "end")) + text + " …" * (fragment in ("start", "middle"))


def cited(record: Record, entry: Entry, text: str) -> str:
    """The sentence's `text`, with its ellipses and its page."""
    reference = page_reference(record, entry)
    return with_ellipses(entry, text) + (f" [{reference}]" if reference else "")


def evidence_by_label(record: Record) -> dict[str, list[Entry]]:
    """The sentences of each predicted label. Labels that share their sentences share one key."""
    names = [str(label) for label in as_list(record["label"]) if label is not None]
    if "label_rationales" in record:  # If no label is predicted, that key has the likeliest one.
        return {name: record["label_rationales"].get(name, []) for name in names}
    return {", ".join(names): record["rationale"]} if names else {}


def evidence_columns(record: Record) -> dict[str, str]:
    """The column `evidence` or, with per-label selection, `evidence(LABEL)` for each label."""

    def cell(entries: list[Entry]) -> str:
        return "\n".join(cited(record, entry, " ".join(entry["text"].split())) for entry in entries)

    if "label_rationales" not in record:
        return {"evidence": cell(record["rationale"])}
    by_label = evidence_by_label(record)
    return {f"evidence({name})": cell(by_label.get(name, [])) for name in record["probabilities"]}
