"""The project's copy of the data's rows, and how it follows changes in the data and the readers."""

import hashlib
import json
import logging
import os
import random
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from itertools import count
from typing import Any, NamedTuple

from ..runtime.examples import DocumentFile, Example
from ..runtime.text.sentences import Document
from ..utils.errors import listing
from .alignment import Alignment
from .answers import Answer
from .store import Store, put_settings

logger = logging.getLogger(__name__)

Content = tuple[int, str | None]  # A text's number, and the question about it.

_SAME_DOCUMENT = 0.7  # The share of words that two readings of one file have in common, at least.
_LAST_DECISIONS = """
SELECT row, revision, json, strftime('%s', time) FROM decisions
WHERE revision IN (SELECT max(revision) FROM decisions GROUP BY row) AND json != 'null'
"""


@dataclass
class ProjectRow:
    """One document, or one question about a document."""

    number: int
    text_number: int
    example: Example  # It has the data's cells, but no label and no evidence.
    truth: Answer | None  # The label in the data, as stored. `example` says if a model gave it.
    in_data: bool
    luck: float  # Its place in the order of audits.

    @property
    def content(self) -> Content:
        return self.text_number, self.example.document.query

    @cached_property
    def size(self) -> int:
        return len(self.example.document.text)


def _row_json(example: Example, truth: Answer | None, digest: str | None) -> str:
    """Return all of a row but its text. `digest` is that of the file that it was read from."""
    return json.dumps(
        {
            "id": example.id,
            "has_id": example.has_id,
            "doc_id": example.doc_id,
            "group": example.group,
            "cells": example.cells,
            "model_labelled": example.model_labelled,
            "query": example.document.query,
            "may_have_escapes": example.document.may_have_escapes,
            "file": example.file and example.file._asdict(),
            "truth": truth and asdict(truth),
            "digest": digest,
        }
    )


def _example(stored: dict[str, Any], cells: list[Any]) -> Example:
    file = stored["file"]
    if file:
        keys: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in file.items()}
        file = DocumentFile(**keys)
    document = Document(cells, stored["query"], stored["may_have_escapes"])
    names = stored.keys() & {"doc_id", "group", "has_id", "cells", "model_labelled"}
    return Example(stored["id"], document, file=file, **{key: stored[key] for key in names})


def _rename_earlier_texts(rows: Sequence[ProjectRow], other_ids: Iterable[str]) -> None:
    """Give a row that left the data an id of its own, if its id now names another text."""
    owners = dict.fromkeys(other_ids, -1)
    owners |= {str(row.example.id): row.text_number for row in rows if row.in_data}
    for row in (row for row in rows if not row.in_data):
        name, numbers = row.example.id, count(1)
        while owners.setdefault(str(name), row.text_number) != row.text_number:
            name = f"{row.example.id} (earlier text {next(numbers)})"
        row.example = row.example._replace(id=name)


def load_rows(store: Store, unreadable_ids: Iterable[str]) -> list[ProjectRow]:
    """Return the data's rows in order, and then those that left it after they got a decision."""
    texts = {n: json.loads(cells) for n, cells in store.read("SELECT number, json FROM texts")}
    found = store.read(
        "SELECT number, text, position, json, luck FROM rows"
        f" WHERE position IS NOT NULL OR number IN (SELECT row FROM ({_LAST_DECISIONS}))"
        " ORDER BY position IS NULL, position, number"
    )
    rows = []
    for number, text, position, stored_json, luck in found:
        stored = json.loads(stored_json)
        example = _example(stored, texts[text])
        truth = stored["truth"] and Answer(**stored["truth"])
        rows.append(ProjectRow(number, text, example, truth, position is not None, luck))
    _rename_earlier_texts(rows, unreadable_ids)
    return rows


class _StoredRow(NamedTuple):
    number: int
    text: int
    luck: float
    keys: dict[str, Any]  # Those of `_row_json`.


class _Import:
    """Matches the data's rows with the stored ones, within one transaction."""

    def __init__(self, db: sqlite3.Connection, examples: Sequence[Example], data: str) -> None:
        self.db, self.examples = db, examples
        self.paths = [example.file.path if example.file else data for example in examples]
        self.digests = list(map(cache(_digest), self.paths))
        self.texts = self._text_numbers()
        self.decided = {row: rest for row, *rest in db.execute(_LAST_DECISIONS)}
        stored = db.execute("SELECT number, text, luck, json FROM rows").fetchall()
        stored.sort(key=lambda row: (row[0] not in self.decided, row[0]))  # These match first.
        self.free = {
            n: _StoredRow(n, text, luck, json.loads(keys)) for n, text, luck, keys in stored
        }
        self.matches: list[_StoredRow | None] = [None] * len(examples)

    def _text_numbers(self) -> list[int]:
        """Return each example's number in `texts`, and store the new ones."""
        known, numbers = dict(self.db.execute("SELECT hash, number FROM texts")), []
        for example in self.examples:
            # It is of the joined text, which is all that a decision's offsets depend on.
            key = hashlib.sha256(example.document.text.encode("utf-8", "surrogatepass")).hexdigest()
            if key not in known:
                values = (key, json.dumps(example.document.cells))
                added = self.db.execute("INSERT INTO texts VALUES (NULL, ?, ?)", values)
                known[key] = added.lastrowid
            numbers.append(known[key])
        return numbers

    def match(self, by_text: bool, by_id: bool) -> None:
        """Pair rows that have no match yet. Without `by_text`, a row's file must be unchanged."""
        candidates = defaultdict(list)
        for row in reversed(self.free.values()):
            key = (by_text and row.text, by_id and str(row.keys["id"]), row.keys["query"])
            candidates[key].append(row)
        for place, example in enumerate(self.examples):
            key = (by_text and self.texts[place], by_id and str(example.id), example.document.query)
            same = [] if self.matches[place] else candidates.get(key, [])
            if not by_text:
                same = [row for row in same if self._is_read_anew(row, place)]
            if same and same[-1].number in self.free:
                self.matches[place] = self.free.pop(same.pop().number)

    def _alignment(self, row: _StoredRow, place: int) -> Alignment:
        (cells,) = self.db.execute("SELECT json FROM texts WHERE number = ?", [row.text]).fetchone()
        return Alignment(Document(json.loads(cells)).text, self.examples[place].document.text)

    def _is_read_anew(self, row: _StoredRow, place: int) -> bool:
        """Return whether the row's file is the same, so that only our reading of it differs."""
        example, digest = self.examples[place], self.digests[place]
        if digest is None or row.keys.get("digest", digest) != digest:
            return False
        is_same_file = "digest" in row.keys
        if not is_same_file and row.number in self.decided:  # Schema 1 kept no digest.
            is_same_file = (
                os.stat(self.paths[place]).st_mtime < int(self.decided[row.number][2]) + 1
            )
        if is_same_file and example.has_id:
            return True
        # A file that was only copied is newer, and a row's number shifts with the rows above it.
        may_be_same = is_same_file or example.file is not None
        return may_be_same and self._alignment(row, place).similarity >= _SAME_DOCUMENT

    def move_evidence(self) -> None:
        """Give the decisions on texts that now read differently their new offsets."""
        moved, lost = [], []
        for place, row in enumerate(self.matches):
            if row is None or row.text == self.texts[place] or row.number not in self.decided:
                continue
            revision, stored, _ = self.decided[row.number]
            answer, alignment = json.loads(stored), self._alignment(row, place)
            moved.append(row.keys["id"])
            for key, spans in answer["evidence"].items():
                found = [alignment.span(*span) for span in spans]
                answer["evidence"][key] = [span for span in found if span]
                lost += [row.keys["id"]] * (None in found)
            for values in answer.get("cells", {}).values():
                for own in values:  # A value that lost its quote stays, and is looked up.
                    span = alignment.span(own["start"], own["end"]) if own["end"] else None
                    own["start"], own["end"] = span or (0, 0)
                    lost += [row.keys["id"]] * (span is None)
            update = "UPDATE decisions SET json = ? WHERE revision = ?"
            self.db.execute(update, (json.dumps(answer), revision))
        if moved:
            logger.info("These now read differently, and keep their decisions: %s.", listing(moved))
        if lost:
            logger.warning("A ticked sentence is no longer in the text of: %s.", listing(lost, 50))


def _digest(path: str) -> str | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def put_rows(
    db: sqlite3.Connection,
    examples: Sequence[Example],
    truths: Sequence[Answer | None],
    data: str,
    last_row: int,
) -> None:
    """Make these the data's rows. Any other row is deleted with its text, unless it is decided.

    A row keeps its number while its text or its file stays the same. No number is used twice, since
    a page that is still open may send one.
    """
    found = _Import(db, examples, data)
    found.match(by_text=True, by_id=True)
    found.match(by_text=True, by_id=False)
    found.match(by_text=False, by_id=True)
    found.move_evidence()
    numbers, chance = count(last_row + 1), random.SystemRandom()
    kept = [(r.number, r.luck) if r else (next(numbers), chance.random()) for r in found.matches]
    stored = zip(kept, found.texts, map(_row_json, examples, truths, found.digests), strict=True)
    db.execute("UPDATE rows SET position = NULL")
    db.executemany(
        "REPLACE INTO rows (position, number, luck, text, json) VALUES (?, ?, ?, ?, ?)",
        ((position, *own, text, keys) for position, (own, text, keys) in enumerate(stored)),
    )
    gone = [(number,) for number in found.free if number not in found.decided]
    db.executemany("DELETE FROM rows WHERE number = ?", gone)
    db.execute("DELETE FROM texts WHERE number NOT IN (SELECT text FROM rows)")
    put_settings(db, last_row=next(numbers) - 1)
