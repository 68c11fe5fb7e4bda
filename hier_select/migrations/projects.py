"""Upgrades the file of a review project that an earlier release made."""

import json
import random
import sqlite3
from contextlib import suppress
from pathlib import Path


def upgrade(db: sqlite3.Connection, folder: Path) -> None:
    """Turn schema 1 into schema 2, within the caller's transaction.

    Schema 1 drew an audit from the rows that nobody had labelled yet. That sample is kept as the
    `earlier_audit`, and every row gets its place in the random order of later audits.
    """
    db.execute("ALTER TABLE rows ADD COLUMN luck REAL")
    chance, numbers = random.SystemRandom(), db.execute("SELECT number FROM rows").fetchall()
    lucks = [(chance.random(), number) for (number,) in numbers]
    db.executemany("UPDATE rows SET luck = ? WHERE number = ?", lucks)
    drawn = [row for (row,) in db.execute("SELECT row FROM audit ORDER BY place").fetchall()]
    settings = {"earlier_audit": drawn, "last_row": max(numbers, default=[0])[0]}
    for name, value in settings.items():
        db.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))
    db.execute("DROP TABLE audit")
    db.execute("PRAGMA user_version = 2")
    for path in (folder / "project.sqlite", folder / "vectors.sqlite", folder / "models"):
        with suppress(OSError):  # It may not exist, or may be another user's.
            path.chmod(path.stat().st_mode & 0o700)
