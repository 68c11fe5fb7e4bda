"""Writers of records. Each takes a batch at a time, so memory does not grow with the rows."""

import csv
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet

from ..errors import InputError
from ..labels import Labels
from ..plain import encodable, printable, spreadsheet_cell
from ..storage import whole_file
from .agreement import Tokens
from .records import Record
from .words import standing_out

Writer = Callable[[Sequence[Record]], object]
BY_SUFFIX = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".parquet": "parquet",
    ".txt": "text",
}


def choose_format(output: str | None, wanted: str | None, stdout: IO[str]) -> str:
    if output is None:
        if wanted == "parquet":
            raise InputError("Parquet needs a file. Add --output FILE.parquet.")
        return wanted or ("text" if stdout.isatty() else "jsonl")
    suffix = Path(output).suffix.lower()
    if not wanted and suffix and suffix not in BY_SUFFIX:
        raise InputError(f"End {output} in .jsonl, .csv, .parquet or .txt, or give --format.")
    return wanted or BY_SUFFIX.get(suffix, "jsonl")


def shown_label(label: Any) -> Any:
    return ", ".join(map(str, label)) if isinstance(label, list) else label


def eraser_row(record: Record) -> dict[str, Any]:
    """Needs the unselected sentences too, for their scores."""
    tokens, entries = Tokens(record.text), record["rationale"] + record["unselected"]
    ranges = tokens.ranges([(entry["start"], entry["end"]) for entry in entries])
    hard = ranges[: len(record["rationale"])].tolist()
    rationale = {
        "docid": str(record["id"]),
        "hard_rationale_predictions": [{"start_token": a, "end_token": b} for a, b in hard],
        "soft_rationale_predictions": tokens.paint(
            ranges, [entry["score"] for entry in entries]
        ).tolist(),
    }
    return {
        "annotation_id": str(record["id"]),
        "classification": str(shown_label(record["label"])),
        "classification_scores": record["probabilities"],
        "rationales": [rationale],
    }


def terminal_text(record: Record, colour: bool) -> str:
    def styled(text: object, code: str = "") -> str:
        line = printable(text).replace("\n", " ")
        return f"\x1b[{code}m{line}\x1b[0m" if colour and code else line

    score = "" if record["score"] is None else f" ({record['score']:.0%})"
    lines = [f"{styled(record['id'], '2')}  {styled(shown_label(record['label']), '1')}{score}"]
    for entry in record["rationale"]:
        polarity, at = entry["polarity"], entry["start"]
        code = "36" if polarity is None else "32" if polarity > 0 else "31"
        line = "  " if polarity is None else f"  {polarity:+.2f}  "
        for word in standing_out(entry["words"]):
            line += styled(record.text[at : word["start"]], code) + styled(
                word["text"], f"1;4;{code}"
            )
            at = word["end"]
        lines.append(line + styled(record.text[at : entry["end"]], code))
    return "\n".join(lines) + "\n\n"


def _csv_writer(file: IO[str], labels: Labels) -> Writer:
    names = [] if labels.task == "regression" else labels.names
    table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)  # Quotes hold under any separator.
    header = [
        "id",
        "label",
        "score",
        "faithful",
        "rationale",
        "spans",
        *(f"p({name})" for name in names),
    ]
    table.writerow(map(spreadsheet_cell, header))

    def row(record: Record) -> Iterator[object]:
        sentences = "\n".join(entry["text"] for entry in record["rationale"])
        spans = json.dumps([[entry["start"], entry["end"]] for entry in record["rationale"]])
        cells = [
            record["id"],
            shown_label(record["label"]),
            record["score"],
            record["faithful"],
            sentences,
            spans,
        ]
        return map(spreadsheet_cell, [*cells, *record["probabilities"].values()])

    return lambda records: table.writerows(map(row, records))


def _cleaned(value: Any) -> Any:
    """Arrow takes no lone surrogates."""
    if isinstance(value, dict):
        return {key: _cleaned(item) for key, item in value.items()}
    return (
        list(map(_cleaned, value))
        if isinstance(value, list)
        else encodable(value)
        if isinstance(value, str)
        else value
    )


class _Parquet:
    """The schema comes from the labels, and the type of `id` from the first rows."""

    def __init__(self, path: Path, labels: Labels) -> None:
        self.path, self.labels = path, labels
        self.file: Any = None
        self.named = labels.task != "regression" and any(
            isinstance(value, str) for value in labels.values
        )

    def _schema(self, records: Sequence[Record]) -> Any:
        number, labels = pa.float64(), self.labels
        per_label = pa.struct([(name, number) for name in labels.names])
        span = [
            ("start", pa.int64()),
            ("end", pa.int64()),
            ("text", pa.string()),
            ("weight", number),
        ]
        vote = [("score", number), ("logits", per_label), ("polarity", number)]
        entries = pa.list_(
            pa.struct([("index", pa.int64()), *span, *vote, ("words", pa.list_(pa.struct(span)))])
        )
        label = (
            pa.string()
            if self.named
            else number
            if labels.task == "regression"
            else pa.array(labels.values).type
        )
        fields = {
            "id": pa.int64()
            if all(isinstance(record["id"], int) for record in records)
            else pa.string(),
            "label": pa.list_(label) if labels.task == "multi_label" else label,
            "score": number,
            "probabilities": per_label,
            **dict.fromkeys(("faithful", "additive", "truncated"), pa.bool_()),
            "rationale": entries,
        }
        extra = {"label_rationales": pa.map_(pa.string(), entries), "unselected": entries}
        return pa.schema(
            fields | {name: extra[name] for name in extra if records and name in records[0]}
        )

    def __call__(self, records: Sequence[Record]) -> None:
        self.file = self.file or pyarrow.parquet.ParquetWriter(self.path, self._schema(records))
        rows, named_ids = (
            list(map(_cleaned, records)),
            self.file.schema.field("id").type == pa.string(),
        )
        for row in rows:
            if not named_ids and not isinstance(row["id"], int):
                raise InputError(
                    f"The id {row['id']!r} follows numbered rows, and a Parquet column has "
                    "one type. Fill in every id, or write .jsonl."
                )
            row["id"] = str(row["id"]) if named_ids else row["id"]
            if self.named:
                row["label"] = (
                    list(map(str, row["label"]))
                    if isinstance(row["label"], list)
                    else str(row["label"])
                )
        self.file.write_table(pa.Table.from_pylist(rows, self.file.schema))

    def close(self) -> None:
        if self.file is None:
            self([])
        self.file.close()


@contextmanager
def open_writer(output: str | None, kind: str, labels: Labels, stdout: IO[str]) -> Iterator[Writer]:
    """A file takes its name only when it is complete."""
    with ExitStack() as stack:
        file = stdout
        if output is not None:
            partial = stack.enter_context(whole_file(Path(output)))
            if kind == "parquet":
                writer = _Parquet(partial, labels)
                stack.callback(writer.close)
                yield writer
                return
            # Excel reads UTF-8 only after a byte-order mark.
            file = stack.enter_context(
                partial.open("w", encoding="utf-8-sig" if kind == "csv" else "utf-8", newline="")
            )
        if kind == "csv":
            yield _csv_writer(file, labels)
        elif kind == "text":
            colour = file.isatty() and not os.environ.get("NO_COLOR")
            yield lambda records: file.writelines(
                terminal_text(record, colour) for record in records
            )
        else:
            rows: Callable[[Record], Any] = eraser_row if kind == "eraser" else dict
            yield lambda records: file.writelines(
                json.dumps(rows(record)) + "\n" for record in records
            )
