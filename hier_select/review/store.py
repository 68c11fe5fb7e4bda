"""A project's SQLite file. Every write is on the disk by the time that it returns."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError

FILE = "project.sqlite"
# To change the schema, raise this, upgrade older files when they are opened, and add a fixture.
SCHEMA_VERSION = 1

# A column named `json` holds JSON. Nothing is ever deleted from any table.
_SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, json TEXT NOT NULL);
-- Decisions name a label by its number, so that it can be renamed.
CREATE TABLE labels (number INTEGER PRIMARY KEY, json TEXT NOT NULL);
-- A copy of each text, which is stored once however many questions are asked of it.
CREATE TABLE texts (number INTEGER PRIMARY KEY, hash TEXT UNIQUE NOT NULL, json TEXT NOT NULL);
-- `position` is the row's place in the data, and is NULL once the data no longer has the row.
CREATE TABLE rows (
    number INTEGER PRIMARY KEY,
    text INTEGER NOT NULL REFERENCES texts,
    position INTEGER,
    json TEXT NOT NULL
);
-- A row's last decision counts. The JSON `null` takes the one before it back.
CREATE TABLE decisions (
    revision INTEGER PRIMARY KEY,
    row INTEGER NOT NULL REFERENCES rows,
    json TEXT NOT NULL,
    time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
-- The random sample in the order of its draw. `last_row` was then the highest row number.
CREATE TABLE audit (
    place INTEGER PRIMARY KEY,
    row INTEGER UNIQUE NOT NULL REFERENCES rows,
    last_row INTEGER NOT NULL
);
"""


class NotSaved(OSError):
    """A write failed, and the file is as it was before."""


class Store:
    """It is thread-safe."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        self._lock = threading.RLock()
        try:
            self._db = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
            self._db.execute("PRAGMA synchronous = EXTRA")
            self._db.execute("PRAGMA fullfsync = ON")  # On macOS, fsync alone does not flush.
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._db.executescript(
                    f"BEGIN; {_SCHEMA} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;"
                )
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.path} cannot be opened: {error}.") from None
        if version > SCHEMA_VERSION:
            self.close()
            raise InputError(f"{self.path} is from a newer release. Upgrade hier_select.")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def read(self, query: str) -> list[Any]:
        with self._lock:
            return self._db.execute(query).fetchall()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction: all of the block's writes are stored, or none."""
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
