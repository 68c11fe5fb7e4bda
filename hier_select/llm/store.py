"""Keeps each of the LLM's answers on disk as soon as it arrives, so none is paid for twice."""

import sqlite3
import threading
from pathlib import Path

from ..utils.errors import InputError
from .questionnaire import LlmAnswer


class AnswerStore:
    """The finished answers, in an SQLite file that one run holds at a time. It is thread-safe.

    With the `path` None, they are kept in memory only.
    """

    def __init__(self, path: Path | None) -> None:
        self.path, self._lock = path, threading.Lock()
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)  # Fields' values are parts of the user's documents.
        self._db = sqlite3.connect(path or ":memory:", 0, check_same_thread=False)
        try:
            self._db.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, json TEXT); COMMIT"
            )
        except sqlite3.Error as error:
            self._db.close()
            if error.sqlite_errorname == "SQLITE_BUSY":
                raise InputError(f"Another run is writing to {path}. Wait for it.") from None
            raise InputError(f"{path} cannot keep the LLM's answers: {error}.") from None

    def get(self, key: str) -> LlmAnswer:
        with self._lock:
            found = self._db.execute("SELECT json FROM answers WHERE key = ?", [key]).fetchone()
        return LlmAnswer.model_validate_json(found[0])

    def keys(self) -> list[str]:
        """The answers' keys, from the oldest to the newest."""
        with self._lock:
            return [key for (key,) in self._db.execute("SELECT key FROM answers ORDER BY rowid")]

    def put(self, key: str, answer: LlmAnswer) -> None:
        try:
            with self._lock, self._db:
                values = key, answer.model_dump_json()
                self._db.execute("REPLACE INTO answers VALUES (?, ?)", values)
        except sqlite3.Error as error:
            raise OSError(f"Could not write to {self.path}: {error}.") from None

    def close(self) -> None:
        self._db.close()
