"""The audit's random sample: the first rows of a fixed random order of the whole collection.

The order is fixed before anything is suggested, so the sample is as hard as new rows are, whatever
was reviewed before it. A row that is added to the data later falls into the order by chance too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..utils.errors import InputError
from .rows import ProjectRow
from .store import Store, put_settings

FEWEST_ROWS = 40  # Half of fewer rows would measure nothing, and they are soon reviewed.
MAX_RESERVED = 500


class Draw(NamedTuple):
    """One extension of the sample."""

    luck: float  # The sample then had the rows up to this one.
    revision: int  # The project's last decision at that time.


class Sample:
    """The rows of the audit. No fit sees them or their copies, and no card shows their answers."""

    def __init__(self, store: Store, rows: Sequence[ProjectRow]) -> None:
        self._store, stored = store, store.settings()
        self._luck = np.array([row.luck for row in rows])
        order = np.argsort(self._luck)
        self._order = order[np.array([row.in_data for row in rows], bool)[order]]
        contents: dict[object, int] = {}
        self._contents = np.array([contents.setdefault(r.content, len(contents)) for r in rows])
        # The sample and its copies may take up half of the rows.
        _, firsts = np.unique(self._contents[self._order], return_index=True)
        taken = np.zeros(len(self._order), int)
        taken[firsts] = np.bincount(self._contents)[self._contents[self._order[firsts]]]
        self.most = int(np.sum(taken.cumsum() <= len(rows) / 2)) * (len(rows) >= FEWEST_ROWS)
        # These are suggested last, so that an audit finds them unseen.
        self.is_reserved = self._with_copies(self._order[: min(self.most // 2, MAX_RESERVED)])
        places = {row.number: place for place, row in enumerate(rows)}
        # A sample of the rows that were left at the time, from a project of schema 1.
        self._earlier = [places[row] for row in stored.get("earlier_audit", []) if row in places]
        self._set([Draw(*draw) for draw in stored.get("draws", [])])

    def _with_copies(self, places: np.ndarray) -> np.ndarray:
        return np.isin(self._contents, self._contents[places])

    def _set(self, draws: list[Draw]) -> None:
        self.draws = draws
        self.is_earlier = bool(self._earlier) and not draws
        self.places = np.array(self._earlier, int)
        if draws:
            self.places = self._order[self._luck[self._order] <= draws[-1].luck]
        self.is_withheld = self._with_copies(self.places)

    def _change(self, draws: list[Draw]) -> None:
        with self._store.writing() as db:
            put_settings(db, draws=draws)
        self._set(draws)

    @property
    def room(self) -> int:
        """How many more rows can be drawn."""
        return max(self.most - (len(self.places) if self.draws else 0), 0)

    def drawn_at(self) -> np.ndarray:
        """Return the project's revision at the time that each of the sample's rows was drawn."""
        if not self.draws:
            return np.zeros(len(self.places), int)
        lucks, revisions = map(np.array, zip(*self.draws, strict=True))
        return np.asarray(revisions[lucks.searchsorted(self._luck[self.places])])

    def draw(self, count: int, revision: int) -> None:
        """Add the next rows of the order, or as many as leave enough rows to learn from."""
        if not self.most:
            raise InputError("There are too few documents for an audit. Review them all instead.")
        if not self.room:
            raise InputError("The audit has half of the documents. The model needs the others.")
        last = self._order[self.most - self.room + min(count, self.room) - 1]
        self._change([*self.draws, Draw(float(self._luck[last]), revision)])

    def needed_until(self, revisions: np.ndarray) -> int:
        """Return the length that the sample keeps if the last draw is taken back.

        `revisions` are those of the decisions on its rows. A row that was audited stays.
        """
        if not self.draws:
            return 0
        is_older = self._luck[self.places] <= (self.draws[-2].luck if self.draws[1:] else -1)
        stays = is_older | (revisions > self.draws[-1].revision)
        return int(np.flatnonzero(stays).max(initial=-1)) + 1

    def take_back(self, revisions: np.ndarray) -> None:
        """Return the last draw's unanswered end to the review, or end an audit of schema 1."""
        if not self.draws:
            with self._store.writing() as db:
                put_settings(db, earlier_audit=[])
            self._earlier = []
            return self._set([])
        *older, last = self.draws
        kept = self._luck[self.places[: self.needed_until(revisions)]].max(initial=-1)
        is_started = kept > (older[-1].luck if older else -1)
        self._change([*older, last._replace(luck=float(kept))] if is_started else older)
