"""An exported package's command: rows in, JSON Lines out."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..selection import parse_top_k
from ..tables.delimited import read_delimited
from ..tables.json_rows import read_json
from ..tables.rows import Request, Row, column_key, lines
from .predictor import ExportedBagModel, ExportedModel


def _rows(data: str, request: Request) -> Iterator[Row]:
    path = Path(data)
    if path.suffix.lower() in (".csv", ".tsv"):
        return read_delimited(path, request)
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        return read_json(path, request)
    if path.suffix.lower() not in ("", ".txt"):
        raise InputError(f"End {data} in .csv, .tsv, .jsonl, .json or .txt.")
    rows = lines(None if data == "-" else path, request)
    return ((where, {column_key(request.required[0]): row["text"]}) for where, row in rows)


def _records(
    model: ExportedBagModel | ExportedModel,
    data: str,
    encoding: str,
    query: str | None,
    **options: Any,
) -> Iterable[dict[str, Any]]:
    if isinstance(model, ExportedBagModel):
        if query or any(value for name, value in options.items() if name != "top_k"):
            raise InputError("A bag model takes only --top-k.")
        bags = (row for _, row in read_json(Path(data), Request(["instances"], encoding)))
        return model.predict(bags, top_k=options["top_k"])
    rows: Iterable[Row] = _rows(data, Request(model.input_columns.text, encoding))
    if query:
        if not model.input_columns.query:
            raise InputError("This model takes no questions.")
        column = column_key(model.input_columns.query)
        rows = ((where, {**row, column: query}) for where, row in rows)
    return model.stream(rows, **options)


def main(load: Callable[[], ExportedBagModel | ExportedModel], name: str) -> int:
    parser = argparse.ArgumentParser(
        name, description="Write a record for each row, as JSON Lines."
    )
    parser.add_argument(
        "data",
        metavar="DATA",
        nargs="?",
        default="-",
        help="a .csv, .tsv, .jsonl or .json table, or one text a line in a .txt file or on "
        "standard input; for a bag model, JSON Lines with `instances`",
    )
    parser.add_argument("--query", help="a question to ask of every text")
    parser.add_argument("--top-k", type=parse_top_k, help="sentences to select: 3, 0.3 or all")
    parser.add_argument("--all-sentences", action="store_true", help="select every given sentence")
    parser.add_argument("--unselected", action="store_true", help="list the other sentences too")
    parser.add_argument("--min-score", type=float, help="below this score, an answer abstains")
    parser.add_argument("--encoding", default="utf-8", help="of DATA (default: utf-8)")
    options = vars(parser.parse_args())
    try:
        for record in _records(load(), **options):
            print(json.dumps(record))
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0
