"""Keeps sentence embeddings on disk, so that a benchmark encodes each sentence only once."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hier_select.frozen_encoder import FrozenEncoder

Embed = Callable[[FrozenEncoder, list[np.ndarray]], list[np.ndarray]]


def cache_embeddings(folder: Path) -> None:
    """The key is a sentence's tokens, so each encoder needs a folder of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    known: dict[bytes, np.ndarray] = {}
    for file in folder.glob("*.npz"):
        with np.load(file) as saved:
            sentences = np.split(saved["ids"], saved["lengths"].cumsum()[:-1])
            known.update(zip((ids.tobytes() for ids in sentences), saved["vectors"], strict=True))
    encode: Embed = FrozenEncoder.embed

    def embed(self: FrozenEncoder, sentences: list[np.ndarray]) -> list[np.ndarray]:
        keys = [ids.astype(np.int32).tobytes() for ids in sentences]
        if new := [key for key in dict.fromkeys(keys) if key not in known]:
            ids = [np.frombuffer(key, np.int32) for key in new]
            (vectors,) = encode(self, ids)
            known.update(zip(new, vectors, strict=True))
            lengths = np.array([len(sentence) for sentence in ids])
            unfinished = folder / f"unfinished-{os.getpid()}"
            with unfinished.open("wb") as file:
                np.savez(file, ids=np.concatenate(ids), lengths=lengths, vectors=vectors)
            unfinished.replace(folder / f"{len(known)}.npz")
        return [np.stack([known[key] for key in keys])]

    FrozenEncoder.embed = embed  # type: ignore[method-assign]
