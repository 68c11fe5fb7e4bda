"""A project's SQLite file. Every write is on the disk by the time that it returns."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..migrations.projects import upgrade
from ..utils.errors import InputError

FILE = "project.sqlite"
PRIVATE = 0o600  # A project's files hold the documents, so only their owner may read them.
# To change the schema, raise this, extend migrations/projects.py, and add a fixture.
SCHEMA_VERSION = 2

# A column named `json` holds JSON.
_SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, json TEXT NOT NULL);
-- Decisions name a label by its number, so that it can be renamed, deleted and merged.
CREATE TABLE labels (number INTEGER PRIMARY KEY, json TEXT NOT NULL);
-- A copy of each text, which is stored once however many questions are asked of it.
CREATE TABLE texts (number INTEGER PRIMARY KEY, hash TEXT UNIQUE NOT NULL, json TEXT NOT NULL);
-- `position` is the row's place in the data. It is NULL if only a decision keeps the row here.
-- `luck` is uniform from 0 to 1 and never changes. An audit takes the rows in its order.
CREATE TABLE rows (
    number INTEGER PRIMARY KEY,
    text INTEGER NOT NULL REFERENCES texts,
    position INTEGER,
    json TEXT NOT NULL,
    luck REAL
);
-- Every decision ever made. A row's last one counts, and the JSON `null` takes the others back.
CREATE TABLE decisions (
    revision INTEGER PRIMARY KEY,
    row INTEGER NOT NULL REFERENCES rows,
    json TEXT NOT NULL,
    time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
"""


class NotSaved(OSError):
    """A write failed, and the file is as it was before."""


class Store:
    """Thread-safe access to a project's SQLite file."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        self._lock = threading.RLock()
        if not self.path.exists():
            self.path.touch(PRIVATE)
        try:
            self._db = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
            self._db.execute("PRAGMA synchronous = EXTRA")
            self._db.execute("PRAGMA fullfsync = ON")  # On macOS, fsync alone does not flush.
            self._db.execute("PRAGMA secure_delete = ON")  # A deleted text is overwritten.
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._db.executescript(
                    f"BEGIN; {_SCHEMA} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;"
                )
            elif version < SCHEMA_VERSION:
                with self.writing() as db:
                    upgrade(db, folder)
        except (sqlite3.DatabaseError, NotSaved) as error:
            raise InputError(f"{self.path} cannot be opened: {error}.") from None
        if version > SCHEMA_VERSION:
            self.close()
            raise InputError(f"{self.path} is from a newer release. Upgrade hier_select.")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def read(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Open one transaction: all of the block's writes are stored, or none."""
        with self._lock:
            try:
                with self._db:
                    self._db.execute("BEGIN IMMEDIATE")
                    yield self._db
            except sqlite3.DatabaseError as error:
                raise NotSaved(f"Could not write to {self.path}: {error}.") from None

    def settings(self) -> dict[str, Any]:
        return {name: json.loads(value) for name, value in self.read("SELECT * FROM settings")}


def put_settings(db: sqlite3.Connection, **values: object) -> None:
    pairs = [(name, json.dumps(value)) for name, value in values.items()]
    db.executemany("REPLACE INTO settings VALUES (?, ?)", pairs)
