"""A list of rows that is kept on disk, so that a large corpus does not fill the memory."""

import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

Row = TypeVar("Row")


class RowFile(Generic[Row]):
    """A read-only list whose rows are in a file.

    The file is open only during a read. Other processes can share it, and Windows can delete it.

    It contains pickles, so it must be a scratch file that this run wrote.
    """

    def __init__(self, rows: Iterable[Row], path: Path) -> None:
        self.path = path.absolute()
        self.offsets: list[int] = []
        with path.open("wb") as file:
            for row in rows:
                self.offsets.append(file.tell())
                pickle.dump(row, file)

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, number: int) -> Row:
        with self.path.open("rb") as file:
            file.seek(self.offsets[number])
            return pickle.load(file)

    def __iter__(self) -> Iterator[Row]:
        return map(self.__getitem__, range(len(self)))
