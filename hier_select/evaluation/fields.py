"""Scores a model's values against typed cells, as pairs of a field and a value."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.fields.cells import typed_column
from ..runtime.fields.reader import FieldReader, FieldValue
from ..utils.errors import InputError, listing

logger = logging.getLogger(__name__)

Cells = Mapping[str, Sequence[str]]  # One row's typed values, as in `Example.cells`.
Found = Mapping[str, Sequence[FieldValue]]  # One record's `fields`.


def _ratio(above: float, below: float) -> float:
    return float(above / below) if below else 0.0


class FieldResults(NamedTuple):
    """Which of the given values are right. A cell that nobody has looked at is not counted."""

    names: list[str]
    known: np.ndarray  # [rows, fields]: whether the row has a cell for the field.
    wanted: np.ndarray  # [rows, fields]: the number of values in the cell.
    rows: np.ndarray  # For each given value: its row,
    fields: np.ndarray  # its field,
    scores: np.ndarray  # its score,
    is_right: np.ndarray  # and whether the cell has it.

    @classmethod
    def of(
        cls, reader: FieldReader, cells: Sequence[Cells | None], found: Sequence[Found]
    ) -> "FieldResults":
        names = list(reader.scorers)
        known = np.zeros((len(cells), len(names)), bool)
        wanted, given = np.zeros(known.shape, int), []
        for field, name in enumerate(names):
            kind = reader.type_of(name)
            typed = typed_column(name, cells)
            column = reader.read_column(name, list(typed.values()))
            for row, cell in zip(typed, column, strict=True):
                known[row, field], wanted[row, field] = True, len(cell)
                for value in found[row].get(name, ()):
                    own = kind.value_of(value["value"])
                    match = next((other for other in cell if kind.matches(other, own)), None)
                    cell = [other for other in cell if other is not match]
                    given.append((row, field, value["score"], match is not None))
        rows, fields, scores, is_right = np.array(given, float).reshape(-1, 4).T
        return cls(names, known, wanted, rows.astype(int), fields.astype(int), scores, is_right > 0)

    def _counts(self, chosen: np.ndarray) -> np.ndarray:
        counts = np.zeros(self.known.shape, int)
        np.add.at(counts, (self.rows[chosen], self.fields[chosen]), 1)
        return counts

    def row_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's part of the numerator and of the denominator of `field_f1`."""
        given = self._counts(np.ones(len(self.rows), bool))
        return 2 * self._counts(self.is_right).sum(1), (given + self.wanted).sum(1)

    def _at_min_score(self, min_score: float) -> dict[str, float | None]:
        kept = self.is_right[self.scores >= min_score]
        return {
            "field_coverage": _ratio(len(kept), len(self.scores)),
            "answered_field_precision": float(kept.mean()) if len(kept) else None,
        }

    def _figures(self, field: int) -> dict[str, float]:
        own, wanted = self.is_right[self.fields == field], int(self.wanted[:, field].sum())
        return {
            "precision": _ratio(own.sum(), len(own)),
            "recall": _ratio(own.sum(), wanted),
            "f1": _ratio(2 * own.sum(), len(own) + wanted),
            "values": wanted,
            "rows": int(self.known[:, field].sum()),
        }

    def _certified(self, target: float) -> dict[str, float | None]:
        from .certification import Outcomes, certify, check_share  # They need scipy.

        check_share(target)
        most = max(len(self.names), int(np.bincount(self.rows).max(initial=0)))
        ones = np.ones(len(self.scores), int)
        outcomes = Outcomes(self.scores, ones, ones - self.is_right, most, self.rows)
        certificate = certify(outcomes, target)
        level = logging.WARNING if certificate.min_score is None else logging.INFO
        logger.log(level, "Fields: %s", certificate.describe(target))
        return {
            "certified_field_min_score": certificate.min_score,
            "certified_field_coverage": certificate.coverage,
        }

    def metrics(
        self, min_score: float | None = None, target_accuracy: float | None = None
    ) -> dict[str, Any]:
        """`field_f1` with its standard error, precision and recall, and the table `per_field`."""
        if not self.known.any():
            raise InputError(f"No row has a value to score, in the columns {listing(self.names)}.")
        above, below = self.row_scores()
        f1, right = _ratio(above.sum(), below.sum()), self.is_right.sum()
        metrics: dict[str, Any] = {
            "field_f1": f1,
            "field_f1_se": _ratio(np.sqrt(np.square(above - f1 * below).sum()), below.sum()),
            "field_precision": _ratio(right, len(self.is_right)),
            "field_recall": _ratio(right, self.wanted.sum()),
        }
        if min_score is not None:
            metrics |= self._at_min_score(min_score)
        if target_accuracy is not None:
            metrics |= self._certified(target_accuracy)
        scored = np.flatnonzero(self.known.any(0)).tolist()
        return metrics | {"per_field": {self.names[n]: self._figures(n) for n in scored}}
