"""The project's copy of the data's rows, and how it follows changes in the data."""

import hashlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from ..runtime.examples import DocumentFile, Example
from ..runtime.text.sentences import Document
from .answers import Answer
from .store import Store

Content = tuple[int, str | None]  # A text's number, and the question about it.


@dataclass
class Row:
    number: int
    text_number: int
    example: Example  # It has no label and no evidence.
    truth: Answer | None  # The label in the data.
    in_data: bool

    @property
    def content(self) -> Content:
        return self.text_number, self.example.document.query

    @cached_property
    def size(self) -> int:
        return len(self.example.document.text)


def _row_json(example: Example, truth: Answer | None) -> str:
    """Everything but the text."""
    return json.dumps(
        {
            "id": example.id,
            "has_id": example.has_id,
            "doc_id": example.doc_id,
            "group": example.group,
            "query": example.document.query,
            "may_have_escapes": example.document.may_have_escapes,
            "file": example.file and example.file._asdict(),
            "truth": truth and asdict(truth),
        }
    )


def _example(stored: dict[str, Any], cells: list[Any]) -> Example:
    file = stored["file"]
    if file:
        lists = {key: tuple(file[key]) for key in ("page_starts", "warnings")}
        file = DocumentFile(**file | lists)
    document = Document(cells, stored["query"], stored["may_have_escapes"])
    names = {key: stored[key] for key in ("doc_id", "group", "has_id")}
    return Example(stored["id"], document, file=file, **names)


def load_rows(store: Store) -> list[Row]:
    """The data's rows in order, and then those that left the data after they got a decision."""
    texts = {n: json.loads(cells) for n, cells in store.read("SELECT number, json FROM texts")}
    found = store.read(
        "SELECT number, text, position, json FROM rows"
        " WHERE position IS NOT NULL OR number IN (SELECT row FROM decisions)"
        " ORDER BY position IS NULL, position, number"
    )
    rows = []
    for number, text, position, stored_json in found:
        stored = json.loads(stored_json)
        truth = stored["truth"] and Answer(**stored["truth"])
        rows.append(Row(number, text, _example(stored, texts[text]), truth, position is not None))
    return rows


def _text_numbers(db: sqlite3.Connection, examples: Sequence[Example]) -> list[int]:
    """Each example's number in `texts`. New texts are stored."""
    known, numbers = dict(db.execute("SELECT hash, number FROM texts")), []
    for example in examples:
        # It is of the joined text, which is all that a decision's offsets depend on.
        key = hashlib.sha256(example.document.text.encode("utf-8", "surrogatepass")).hexdigest()
        if key not in known:
            cells = json.dumps(example.document.cells)
            known[key] = db.execute("INSERT INTO texts VALUES (NULL, ?, ?)", (key, cells)).lastrowid
        numbers.append(known[key])
    return numbers


def _matches(
    db: sqlite3.Connection, contents: Sequence[Content], examples: Sequence[Example]
) -> list[int | None]:
    """Each example's stored row: one with the same text and question, and if possible its id."""
    free: dict[Content, dict[int, None]] = defaultdict(dict)  # Ordered sets of row numbers.
    by_id: dict[tuple[Content, str], list[int]] = defaultdict(list)
    # Among equal rows, those that have a decision are matched first.
    for number, text, stored_json in db.execute(
        "SELECT number, text, json FROM rows"
        " ORDER BY number IN (SELECT row FROM decisions), number DESC"
    ):
        stored = json.loads(stored_json)
        free[text, stored["query"]][number] = None
        by_id[(text, stored["query"]), str(stored["id"])].append(number)
    matches: list[int | None] = [None] * len(examples)
    for place, (content, example) in enumerate(zip(contents, examples, strict=True)):
        if same := by_id.get((content, str(example.id))):
            matches[place] = same[-1]
            del free[content][same.pop()]
    for place, content in enumerate(contents):
        if matches[place] is None and free[content]:
            matches[place] = free[content].popitem()[0]
    return matches


def put_rows(
    db: sqlite3.Connection, examples: Sequence[Example], truths: Sequence[Answer | None]
) -> None:
    """Makes these the data's rows. A row keeps its number while its text stays the same."""
    texts = _text_numbers(db, examples)
    contents = [(text, row.document.query) for text, row in zip(texts, examples, strict=True)]
    columns = (_matches(db, contents, examples), texts, map(_row_json, examples, truths))
    db.execute("UPDATE rows SET position = NULL")
    db.executemany(
        "REPLACE INTO rows (position, number, text, json) VALUES (?, ?, ?, ?)",
        ((position, *row) for position, row in enumerate(zip(*columns, strict=True))),
    )
