"""Reads corpora that are not tables, as rows of `text` and perhaps `id`, `label` and `gold`."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..runtime.tables.delimited import SEPARATORS
from ..runtime.tables.rows import HEADER_SEARCH, Request, Row, column_key, lines, open_text
from ..utils.errors import InputError
from .tables import read_table

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+) ?")


def _read(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        return file.read()


def _head(path: Path, encoding: str) -> list[str]:
    with open_text(path, encoding) as file:
        return [line[:100_000] for line in islice(file, HEADER_SEARCH) if line.strip()]


def has_header(path: Path, request: Request) -> bool:
    """Return whether a .txt file is a table, such as Excel's export, and not plain lines."""
    for number, line in enumerate(_head(path, request.encoding)):
        for separator in SEPARATORS:
            names = [column_key(name) for name in next(csv.reader([line], delimiter=separator))]
            # Prose can begin "Text, " too, so commas alone prove nothing.
            is_conclusive = (separator == "\t" and number == 0) or {"id", "label"} & set(names)
            if len(names) > 1 and request.is_header(names) and is_conclusive:
                return True
    return False


def is_fasttext(path: Path, request: Request) -> bool:
    return any(_FASTTEXT_LABEL.search(line) for line in _head(path, request.encoding)[:1])


def fasttext_file(path: Path, request: Request) -> Iterator[Row]:
    """Read fastText's lines, such as `__label__price __label__speed cheap and quick`."""
    several = any(row["text"].count("__label__") > 1 for _, row in lines(path, request))
    for where, row in lines(path, request):
        labels = _FASTTEXT_LABEL.findall(row["text"])
        label = labels if several and labels else next(iter(labels), None)
        yield f"{path}, {where}", {"text": _FASTTEXT_LABEL.sub("", row["text"]), "label": label}


def tang_file(path: Path, request: Request) -> Iterator[Row]:
    """Read the Yelp and IMDB files of Tang et al. (2015)."""
    for line, row in lines(path, request):
        if not row["text"].strip():
            request.skipped["empty"] += 1
            continue
        where, fields = f"{path}, {line}", row["text"].split("\t\t", 3)
        if len(fields) != 4:
            raise InputError(
                f"{where} needs user, product, rating and text, separated by two tabs."
            )
        sentences = [sentence.strip() for sentence in fields[3].split("<sssss>")]
        yield where, {"text": sentences, "label": fields[2]}


def is_eraser(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"annotation_id"' in file.readline() and (path.parent / "docs").is_dir()


def eraser_file(path: Path, request: Request) -> Iterator[Row]:
    """Read an ERASER split. Token offsets locate evidence, as sentence numbers may be absent."""
    docs = path.parent / "docs"
    fields = ["annotation_id", "classification", "evidences"]
    for where, row in read_table(path, Request(fields, request.encoding, request.skipped)):
        evidence = [item for group in row["evidences"] for item in group]
        names = set(row.get("docids") or [item["docid"] for item in evidence])
        name = names.pop() if names else row["annotation_id"]
        if names or Path(name).name != name or not (docs / name).is_file():
            raise InputError(f"{where} must name exactly one file in {docs}.")
        sentences = _read(docs / name, request.encoding).splitlines()
        text = "\n".join(sentences)
        tokens = [match.span() for match in re.finditer(r"\S+", text)]
        starts = [start for start, _ in tokens] + [len(text)]
        gold = []
        for item in evidence:
            first, last = item["start_token"], item["end_token"]
            if not 0 <= first <= last <= len(tokens):
                raise InputError(
                    f"{where} has evidence outside the {len(tokens)} tokens of {name}."
                )
            gold.append((starts[first], tokens[last - 1][1] if first < last else starts[first]))
        identifiers = {"id": row["annotation_id"], "doc_id": name, "query": row.get("query")}
        yield (
            where,
            {**identifiers, "text": sentences, "label": row["classification"], "gold": gold},
        )
