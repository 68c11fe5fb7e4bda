"""A tokenizer and a sentence encoder that do their work once for each text, however many fits."""

import hashlib
import logging
import sqlite3
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..linear.model import Embedder
from ..linear.preparation import Start
from ..runtime.text.encoder import Encoded, TextEncoder
from ..runtime.text.sentences import Cell, Document
from .store import PRIVATE

logger = logging.getLogger(__name__)

FILE = "vectors.sqlite"  # It is only a cache, and may be deleted.
# Past these limits, texts are tokenised again and vectors are read from the disk.
_MAX_CHARACTERS = 50_000_000
_MAX_VECTORS = 400_000


class CachedEncoder(TextEncoder):
    """A tokenizer that remembers its documents, which must have no question."""

    def __init__(self, encoder: TextEncoder) -> None:
        super().__init__(encoder.backend, encoder.options)
        self._encoded: dict[object, Encoded] = {}
        self._characters = 0

    def encode(self, documents: Sequence[Cell | Document]) -> list[Encoded]:
        whole = [Document.of(document) for document in documents]
        keys = [(document.key, document.may_have_escapes) for document in whole]
        new = {key: d for key, d in zip(keys, whole, strict=True) if key not in self._encoded}
        found = dict(zip(new, super().encode(list(new.values())) if new else [], strict=True))
        if self._characters < _MAX_CHARACTERS:
            self._encoded.update(found.items())
            self._characters += sum(len(document.text) for document in found.values())
        return [found.get(key) or self._encoded[key] for key in keys]


class CachedEmbedder:
    """A thread-safe sentence encoder that keeps its vectors in memory and on the disk."""

    def __init__(self, embedder: Embedder, file: Path) -> None:
        self.weights, self.width, self.identity = (
            embedder.weights,
            embedder.width,
            embedder.identity,
        )
        self.device, self.int8 = embedder.device, embedder.int8
        self._embedder, self._file = embedder, file
        self._salt = hashlib.sha256(f"{self.identity} {self.int8}".encode()).digest()
        self._vectors: dict[bytes, np.ndarray] = {}
        self._lock = threading.Lock()
        self._has_warned = False

    def _on_disk(self, query: str, values: list[Any], many: bool = False) -> list[Any]:
        """Run a query on the cache. If that fails, as on a full disk, it only costs time."""
        try:
            self._file.touch(PRIVATE)
            db = sqlite3.connect(self._file)
            try:
                with db:
                    db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector)")
                    if many:
                        return db.executemany(query, values).fetchall()
                    return [db.execute(query, (value,)).fetchone() for value in values]
            finally:
                db.close()
        except (sqlite3.DatabaseError, OSError) as error:
            if not self._has_warned:
                self._has_warned = True
                logger.warning("Sentence vectors are not kept in %s: %s.", self._file, error)
            return [None] * len(values)

    def _fetch(self, sentences: list[bytes]) -> dict[bytes, np.ndarray]:
        keys = {ids: hashlib.sha256(self._salt + ids).digest()[:16] for ids in sentences}
        stored = self._on_disk("SELECT vector FROM vectors WHERE key = ?", list(keys.values()))
        pairs = zip(keys, stored, strict=True)
        found = {ids: np.frombuffer(row[0], np.float32) for ids, row in pairs if row}
        if new := [ids for ids in keys if ids not in found]:
            (vectors,) = self._embedder.embed([np.frombuffer(ids, np.int32) for ids in new])
            found.update(zip(new, vectors, strict=True))
            rows = [(keys[ids], found[ids].tobytes()) for ids in new]
            self._on_disk("REPLACE INTO vectors VALUES (?, ?)", rows, many=True)
        return found

    def embed(self, sequences: list[np.ndarray]) -> list[np.ndarray]:
        keys = [ids.astype(np.int32, copy=False).tobytes() for ids in sequences]
        found: dict[bytes, np.ndarray] = {}
        if missing := [key for key in keys if key not in self._vectors]:
            with self._lock:
                found = self._fetch(missing)
            if len(self._vectors) < _MAX_VECTORS:
                self._vectors.update(found)
        return [np.array([found[key] if key in found else self._vectors[key] for key in keys])]


def with_caches(start: Start, folder: Path, int8: bool) -> Start:
    assert start.embedder is not None
    start.embedder.int8 = int8
    embedder = CachedEmbedder(start.embedder, folder / FILE)
    return replace(start, encoder=CachedEncoder(start.encoder), embedder=embedder)
