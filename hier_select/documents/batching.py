"""Rows in batches that are bounded by their text."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from .data.columns import Example

BATCH_CHARACTERS = 250_000
BATCH_ROWS = 512
Item = TypeVar("Item")


def batches(items: Iterable[Item], size: Callable[[Item], int]) -> Iterator[list[Item]]:
    """In order, and bounded by characters, so that memory does not depend on document length."""
    batch: list[Item] = []
    total = 0
    for item in items:
        batch.append(item)
        total += size(item)
        if total >= BATCH_CHARACTERS or len(batch) >= BATCH_ROWS:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def example_batches(examples: Iterable[Example]) -> Iterator[list[Example]]:
    return batches(examples, lambda example: len(example.document.text))
