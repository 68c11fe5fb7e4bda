"""Output formats that only documents have: coloured text, and ERASER's."""

import json
import os
from collections.abc import Sequence

from ..data.whitespace_tokens import WhitespaceTokens, without_overlaps
from ..runtime.rationales import highlighted_words
from ..runtime.selection import TopK
from .escaping import printable
from .evidence import (
    MODEL_LABELLED,
    Entry,
    cited,
    evidence_by_label,
    field_values,
    is_unread,
    kept_cells,
    near_misses,
    one_line,
)
from .records import Record
from .writers import Writer, register_format, shown_label

_DIM, _BOLD, _STRESSED, _RED, _GREEN, _CYAN = "2", "1", "1;4", "31", "32", "36"


def _percent(scored: Entry) -> str:
    return "" if scored.get("score") is None else f" ({scored['score']:.0%})"


def terminal_text(record: Record, colour: bool) -> str:
    """A record as a paragraph for people, with its heaviest words stressed if it has `colour`."""

    def styled(text: object, code: str) -> str:
        line = printable(text).replace("\n", " ")
        return f"\x1b[{code}m{line}\x1b[0m" if colour else line

    def sentence(entry: Entry) -> str:
        line, code, at = "", _CYAN, entry["start"]
        polarity = ""
        if entry["polarity"] is not None:
            polarity = f"{entry['polarity']:+.2f}  "
            code = _GREEN if entry["polarity"] > 0 else _RED
        for word in highlighted_words(entry["words"]):
            line += styled(record.text[at : word["start"]], code)
            line += styled(word["text"], f"{_STRESSED};{code}")
            at = word["end"]
        line += styled(record.text[at : entry["end"]], code)
        return f"  {polarity}{cited(record, entry, line)}"

    def value(name: str, entry: Entry) -> str:
        quote = cited(record, entry, styled(one_line(entry["sentence"]), _CYAN))
        return (
            f"  {styled(name, _DIM)}: {styled(entry['value'], _BOLD)}{_percent(entry)}\n    {quote}"
        )

    label = "not read" if is_unread(record) else shown_label(record.get("label"))
    lines = [styled(record["id"], _DIM)]
    if label is not None:
        lines[0] += f"  {styled('no labels' if label == '' else label, _BOLD)}{_percent(record)}"
    if record.get("abstained"):
        lines[0] += "  abstained"
    if record.get("model_labelled"):
        lines[0] += f"  {MODEL_LABELLED}"
    lines += [f"  {styled(f'{key}: {cell}', _DIM)}" for key, cell in kept_cells(record).items()]
    if "query" in record:
        lines.append(f"  {styled(record['query'], _DIM)}")
    if record.get("warning"):
        lines.append(f"  {printable(record['warning'])}")
    if "label_rationales" in record:
        for name, entries in evidence_by_label(record).items():
            lines += [f"  {styled(name, _BOLD)}", *(f"  {sentence(entry)}" for entry in entries)]
        for name, entry in near_misses(record).items():
            heading = f"not {name}, but {record['probabilities'][name]:.0%} likely"
            lines += [f"  {styled(heading, _DIM)}", f"  {sentence({**entry, 'against': False})}"]
    else:
        lines += map(sentence, record.get("rationale", ()))
    for name, values in () if is_unread(record) else field_values(record).items():
        lines += [value(name, entry) for entry in values] or [f"  {styled(name, _DIM)}: none"]
    return "\n".join(lines) + "\n\n"


@register_format("text")
class Text(Writer):
    """Writes each record as a paragraph, in colour on a terminal."""

    suffixes = (".txt",)
    takes_bags = False

    def write(self, records: Sequence[Record]) -> None:
        colour = self.file.isatty() and not os.environ.get("NO_COLOR")
        self.file.writelines(terminal_text(record, colour) for record in records)


@register_format("eraser")
class Eraser(Writer):
    """Writes the results file that ERASER's `metrics.py` scores."""

    takes_bags = False
    needs_unselected = True

    def _probabilities(self, records: Sequence[Record], part: str, top_k: TopK) -> list[object]:
        """Each record's probabilities when the model is given only one part of its sentences."""
        documents = [[entry["text"] for entry in record[part]] for record in records]
        examples = [record.example for record in records]
        answers = self.task.answers(self.model.logits_given(documents, examples, top_k))
        return [answer["probabilities"] for answer in answers]

    def _rationale(self, record: Record) -> dict[str, object]:
        tokens = WhitespaceTokens(record.example.document.text)
        entries = record["rationale"] + record["unselected"]
        ranges = tokens.ranges([(entry["start"], entry["end"]) for entry in entries])
        hard = without_overlaps(ranges[: len(record["rationale"])]).tolist()
        soft = tokens.token_values(ranges, [entry["score"] for entry in entries])
        return {
            "docid": record.example.doc_id or str(record["id"]),
            "hard_rationale_predictions": [{"start_token": a, "end_token": b} for a, b in hard],
            "soft_rationale_predictions": soft.tolist(),
        }

    def write(self, records: Sequence[Record]) -> None:
        if not records:
            return
        alone = self._probabilities(records, "rationale", self.model.give_back_k)
        without = self._probabilities(records, "unselected", self.model.top_k)
        for record, sufficiency, comprehensiveness in zip(records, alone, without, strict=True):
            row = {
                "annotation_id": str(record["id"]),
                "classification": str(shown_label(record["label"])),
                "classification_scores": record["probabilities"],
                "sufficiency_classification_scores": sufficiency,
                "comprehensiveness_classification_scores": comprehensiveness,
                "rationales": [self._rationale(record)],
            }
            if record["label"] is None:
                row = dict.fromkeys(row) | {"annotation_id": row["annotation_id"], "rationales": []}
            if record["warning"]:
                row["warning"] = record["warning"]
            self.file.write(json.dumps(kept_cells(record) | row) + "\n")
