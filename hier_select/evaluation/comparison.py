"""Compares two models on the same rows, and one model on groups of rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..data.tasks import Task
from ..runtime.decisions import NEVER

Figures = dict[str, float | int | None]


def without_unanswered(
    logits: np.ndarray, targets: np.ndarray, known: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Make each label that nobody answered a true negative, which F1 does not count.

    `known` is [rows, labels], and None if every label was answered.
    """
    return (logits, targets) if known is None else (np.where(known, logits, NEVER), targets * known)


class RowScores(NamedTuple):
    """A metric by row. Its value on any set of rows is their `parts` over their `wholes`."""

    parts: np.ndarray
    wholes: np.ndarray
    counted: np.ndarray  # Whether the row has what the metric needs, such as a label.

    @classmethod
    def of(
        cls, task: Task, logits: np.ndarray, targets: np.ndarray, cells: Sequence[object] = ()
    ) -> "RowScores":
        """The task's main metric. With `cells`, labels that the model lacks count as missed."""
        parts, wholes = task.row_scores(logits, targets)
        if task.several_labels and cells:
            true = task.read(cells, range(len(cells)))
            wholes = wholes + [len(set(map(str, own)) - task.numbering.keys()) for own in true]
        return cls(parts.astype(float), wholes.astype(float), np.ones(len(targets), bool))

    def take(self, rows: np.ndarray) -> "RowScores":
        return RowScores(self.parts[rows], self.wholes[rows], self.counted[rows])

    def spread(self, counted: np.ndarray) -> "RowScores":
        """The same scores among more rows, of which these are the `counted` ones."""
        parts, wholes = np.zeros((2, len(counted)))
        parts[counted], wholes[counted] = self.parts, self.wholes
        return RowScores(parts, wholes, counted)

    def errors(self, lower_is_better: bool) -> np.ndarray:
        """Each row's wrong and missed answers or, in regression, its squared error."""
        return self.parts if lower_is_better else self.wholes - self.parts

    def value(self) -> float:
        return float(self.parts.sum() / (self.wholes.sum() or 1))

    def influences(self) -> np.ndarray:
        """How far each row moves the value. Their norm is its standard error."""
        return (self.parts - self.value() * self.wholes) / (self.wholes.sum() or 1)


def paired_difference(metric: str, own: RowScores, other: RowScores) -> dict[str, float]:
    """How far `own` is above `other`, with its standard error.

    Rows that both models get right, or both get wrong, add nothing to that error. It is thus
    smaller than the two figures' own errors suggest.
    """
    return {
        f"{metric}_difference": own.value() - other.value(),
        f"{metric}_difference_se": float(np.linalg.norm(own.influences() - other.influences())),
    }


def verdict(metric: str, figures: Mapping[str, float], lower_is_better: bool) -> str:
    """A `paired_difference` in words, such as "better by 0.031 ± 0.008"."""
    difference, error = figures[f"{metric}_difference"], figures[f"{metric}_difference_se"]
    if not difference:
        return "neither better nor worse"
    word = "worse" if (difference > 0) == lower_is_better else "better"
    doubt = ", which could be chance" if abs(difference) < 2 * error else ""
    return f"{word} by {abs(difference):.3f} ± {error:.3f}{doubt}"


def by_group(
    groups: Sequence[str], own: Mapping[str, RowScores], other: Mapping[str, RowScores]
) -> dict[str, Figures]:
    """For each group of rows, its size and each metric, and any difference from `other`."""
    rows: dict[str, list[int]] = {}
    for row, group in enumerate(groups):
        rows.setdefault(group, []).append(row)
    table = {}
    for group in sorted(rows):
        figures: Figures = {}
        for metric, scores in own.items():
            part = scores.take(np.array(rows[group]))
            if not part.wholes.any():  # F1 is undefined if nothing is given and nothing is true.
                figures |= {metric: None, f"{metric}_se": None}
                continue
            figures[metric] = part.value()
            figures[f"{metric}_se"] = float(np.linalg.norm(part.influences()))
            if metric in other:
                figures |= paired_difference(
                    metric, part, other[metric].take(np.array(rows[group]))
                )
        table[group] = figures | {"rows": len(rows[group])}
    return table
