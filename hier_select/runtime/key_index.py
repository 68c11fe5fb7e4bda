"""Hash tables of int64 keys, with vectorised insertion and lookup."""

import numpy as np

MISSING = -1
_SLOTS_PER_KEY = 4  # With at least this many, most searches end at their first slot.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing


def _slots(keys: np.ndarray, table: np.ndarray) -> np.ndarray:
    hashes = keys.view(np.uint64) * _MULTIPLIER
    hashes >>= np.uint64(65 - len(table).bit_length())
    return hashes.view(np.int64)


def _empty_table(key_count: int) -> np.ndarray:
    return np.full(1 << (_SLOTS_PER_KEY * key_count + 1).bit_length(), MISSING, np.int32)


def last_places(keys: np.ndarray) -> np.ndarray:
    """Return the index of each key's last occurrence, which is faster than sorting."""
    table = _empty_table(len(keys) // 2)
    slots = _slots(keys, table)
    table[slots] = np.arange(len(keys), dtype=np.int32)
    last = table.take(slots)
    # Equal keys share a slot. Keys whose slot was taken by a different key try again.
    waiting = np.flatnonzero(keys.take(last) != keys)
    while len(waiting):
        own_slots = slots[waiting]
        table[own_slots] = waiting
        last[waiting] = winners = table.take(own_slots)
        waiting = waiting[keys.take(winners) != keys[waiting]]
    return last


class KeyIndex:
    """Finds keys in a sorted int64 array that is not empty. It is thread-safe.

    It uses binary search until that has cost as much as building a hash table, which is several
    times as fast. A single short request therefore does not wait for the table.
    """

    def __init__(self, keys: np.ndarray) -> None:
        self.keys = keys
        self._searched = 0
        self._table: np.ndarray | None = None

    def _new_table(self) -> np.ndarray:
        """Open addressing with linear probing. A slot holds the key's index."""
        table = _empty_table(len(self.keys))
        waiting, slots = np.arange(len(self.keys)), _slots(self.keys, table)
        while len(waiting):
            free = table[slots] == MISSING
            table[slots[free]] = waiting[free]
            lost = table[slots] != waiting
            waiting, slots = waiting[lost], (slots[lost] + 1) % len(table)
        return table

    def _probe(self, table: np.ndarray, keys: np.ndarray) -> np.ndarray:
        slots = _slots(keys, table)
        numbers = table.take(slots)
        waiting = np.flatnonzero((self.keys.take(numbers) != keys) & (numbers != MISSING))
        slots = slots[waiting]
        while len(waiting):
            slots += 1
            numbers[waiting] = found = table.take(slots, mode="wrap")
            unsettled = (self.keys.take(found) != keys[waiting]) & (found != MISSING)
            waiting, slots = waiting[unsettled], slots[unsettled]
        return numbers

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each int64 key's number in `self.keys`, or MISSING."""
        self._searched += len(keys)
        if self._table is None and self._searched > len(self.keys) // 4:
            self._table = self._new_table()
        if self._table is not None:
            return self._probe(self._table, keys)
        numbers = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[numbers] == keys, numbers, MISSING).astype(np.int32)
