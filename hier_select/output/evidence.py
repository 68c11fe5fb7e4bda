"""A record's evidence as people read it: by label, with pages, ellipses and votes against."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

from ..runtime.decisions import as_list
from ..runtime.errors import listing
from ..runtime.examples import DocumentFile

Record = Mapping[str, Any]
Entry = Mapping[str, Any]  # One sentence of a record, or one value of a field.

AGAINST = "[against]"  # Marks a sentence that votes against the answer.
MODEL_LABELLED = "model-labelled"  # Marks an answer that an LLM gave.
SHOWN_FROM = 0.1  # From this probability, a label that was not predicted is shown too.


def file_of(record: Record) -> DocumentFile | None:
    example = getattr(record, "example", None)
    return example.file if example else None


def ocr_notes(pages: Sequence[int] | None) -> list[str]:
    return [f"Pages that were read by OCR: {listing(pages, 10)}."] if pages else []


def kept_cells(record: Record) -> dict[str, object]:
    """The input columns that `predict --keep` copied into the record."""
    kept = getattr(getattr(record, "example", None), "kept", None)
    return {key: record[key] for key in kept or () if key in record}


def is_unread(record: Record) -> bool:
    """Whether the record has no answer because its file, or an LLM's reply, could not be read."""
    file = file_of(record)
    if (file and file.error) or record.get("model_labelled") is False:
        return True
    is_answered = record.get("label") is not None or bool(field_values(record))
    return not is_answered and "by" not in record


def page_range(record: Record, entry: Entry) -> tuple[int | None, int | None]:
    """The sentence's first and last page. Both are None unless the document is a PDF."""
    file, first = file_of(record), entry.get("page")
    return first, file.page_of(entry["end"] - 1) if file else first


def page_reference(record: Record, entry: Entry) -> str:
    """The sentence's pages as a citation, such as "p. 3" or "pp. 3–4"."""
    first, last = page_range(record, entry)
    if first is None:
        return ""
    return f"p. {first}" if first == last else f"pp. {first}–{last}"


def with_ellipses(entry: Entry, text: str) -> str:
    """Puts an ellipsis on each side of `text` where its sentence continues."""
    fragment = entry.get("fragment")
    return "… " * (fragment in ("middle", "end")) + text + " …" * (fragment in ("start", "middle"))


def cited(record: Record, entry: Entry, text: str) -> str:
    """The sentence's `text`, with its ellipses, its page and a mark if it votes against."""
    reference = page_reference(record, entry)
    mark = f"{AGAINST} " if entry.get("against") else ""
    return mark + with_ellipses(entry, text) + (f" [{reference}]" if reference else "")


def one_line(text: str) -> str:
    return " ".join(text.split())


def evidence_by_label(record: Record) -> dict[str, list[Entry]]:
    """The sentences of each predicted label. Labels that share their sentences share one key."""
    names = [str(label) for label in as_list(record.get("label")) if label is not None]
    if "label_rationales" in record:  # That key also has labels that were nearly predicted.
        return {name: record["label_rationales"].get(name, []) for name in names}
    return {", ".join(names): record["rationale"]} if names else {}


def near_misses(record: Record) -> dict[str, Entry]:
    """The best sentence of each label that was not predicted, but is likely enough to check."""
    found, probabilities = evidence_by_label(record), record.get("probabilities", {})
    return {
        name: max(entries, key=lambda entry: (entry.get("logits") or {}).get(name, 0))
        for name, entries in record.get("label_rationales", {}).items()
        if entries and name not in found and (probabilities.get(name) or 0) >= SHOWN_FROM
    }


def best_quote(entries: Sequence[Entry], label: str | None = None) -> Entry | None:
    """The strongest sentence for the answer or, with several labels, for `label`.

    Sentences that a person or an LLM chose have no votes. The first of those is the best.
    """

    def strength(entry: Entry) -> float:
        score = (entry.get("logits") or {}).get(label, entry.get("score"))
        return inf if score is None else score

    return max((own for own in entries if not own.get("against")), key=strength, default=None)


def field_values(record: Record) -> Mapping[str, Sequence[Entry]]:
    """Each field's values, best first."""
    return record.get("fields") or {}


def joined_values(entries: Sequence[Entry]) -> str | None:
    """A field's values in one cell, as training reads them."""
    return "; ".join(entry["value"] for entry in entries) or None


def joined_quotes(entries: Sequence[Entry]) -> str | None:
    """The sentences of a field's values, each once and on a line of its own."""
    return "\n".join(dict.fromkeys(one_line(entry["sentence"]) for entry in entries)) or None


def joined_pages(entries: Sequence[Entry]) -> int | str | None:
    """The page of a field's values, or their pages as a text."""
    pages = list(dict.fromkeys(filter(None, (entry.get("page") for entry in entries))))
    return pages[0] if len(pages) == 1 else ", ".join(map(str, pages)) or None


def field_columns(record: Record, names: Sequence[str]) -> dict[str, object]:
    """For each field, the columns `NAME`, `quote(NAME)`, `page(NAME)` and `score(NAME)`."""
    columns: dict[str, object] = {}
    for name in names:
        entries = field_values(record).get(name, ())
        columns[f"value({name})" if name in record else name] = joined_values(entries)
        columns[f"quote({name})"] = joined_quotes(entries)
        columns[f"page({name})"] = joined_pages(entries)
        scores = [entry["score"] for entry in entries if entry["score"] is not None]
        columns[f"score({name})"] = min(scores, default=None)
    return columns


def evidence_columns(record: Record) -> dict[str, str]:
    """The column `evidence` or, with per-label selection, `evidence(LABEL)` for each label."""

    def cell(entries: list[Entry]) -> str:
        return "\n".join(cited(record, entry, one_line(entry["text"])) for entry in entries)

    if "label_rationales" not in record:
        return {"evidence": cell(record["rationale"])}
    by_label = evidence_by_label(record)
    return {f"evidence({name})": cell(by_label.get(name, [])) for name in record["probabilities"]}
