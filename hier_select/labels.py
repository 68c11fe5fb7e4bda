"""The user's label values, their numbering, and the decision from logits back to values."""

import json
import logging
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import expit, softmax

from .errors import MAX_LABELS, InputError, listing

logger = logging.getLogger(__name__)

Task = Literal["classification", "rating", "multi_label", "regression"]
UNSEEN = -100  # a label that training never saw: left out of losses, wrong in metrics
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)([.,]\d+)?([eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def clean_label(cell: Any, separator: str | None = None) -> Any:
    """A cell as the value it stands for, alike from a CSV or a typed file. None is no label."""
    if isinstance(cell, str) and separator:
        cell = cell.split(separator)
    elif isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        try:
            cell = json.loads(cell if '"' in cell else cell.replace("'", '"'))
        except ValueError:
            return cell
    if isinstance(cell, list | tuple | np.ndarray):
        items = (clean_label(item.strip() if isinstance(item, str) else item) for item in cell)
        return [item for item in items if item is not None]
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, str):
        if _NUMBER.fullmatch(cell.strip()) and not _MAYBE_THOUSANDS.fullmatch(cell.strip()):
            whole = cell.strip().lstrip("+-").isdigit()
            cell = int(cell) if whole else float(cell.replace(",", "."))
        else:
            return cell if cell.strip() else None
    if isinstance(cell, float):
        return None if math.isnan(cell) else int(cell) if cell.is_integer() else cell
    return cell if cell is None or isinstance(cell, int) else str(cell)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _refuse_lookalikes(values: Sequence[Any]) -> None:
    seen: dict[str, Any] = {}
    for value in values:
        twin = seen.setdefault(" ".join(str(value).split()).casefold(), value)
        if str(twin) != str(value):
            raise InputError(
                f"The labels {twin!r} and {value!r} differ only in case or spaces. "
                "Spell them alike, or rename one."
            )


@dataclass
class Labels:
    task: str
    values: list[Any]
    thresholds: list[float] | None = None
    always_one_label: bool = False

    @classmethod
    def infer(cls, cells: Sequence[Any], ids: Sequence[Any], task: str | None = None) -> "Labels":
        """From the training rows' cleaned labels."""
        if task is None:
            task = "classification"
            if any(isinstance(cell, list) for cell in cells):
                task = "multi_label"
            elif any(isinstance(cell, float) for cell in cells):
                task = "regression"
        if task == "regression":
            return cls(task, ["value"])
        counts: Counter[Any] = Counter()
        for row, cell in zip(ids, cells, strict=True):
            if isinstance(cell, list) and task != "multi_label":
                raise InputError(f"Row {row} has a list of labels. Set data.task to multi_label.")
            if task == "rating" and not _is_number(cell):
                raise InputError(f"A rating must be a number, and row {row} has {cell!r}.")
            counts.update(cell if isinstance(cell, list) else [cell])
            if len(counts) > MAX_LABELS:
                raise InputError(
                    f"Row {row} takes the label count past the limit of {MAX_LABELS:,}. "
                    "Check data.label_column, or set data.task to regression."
                )
        values = sorted(counts, key=None if all(map(_is_number, counts)) else str)
        _refuse_lookalikes(values)
        if len(values) < 2:
            raise InputError(f"Training needs two labels or more, and found: {listing(values)}.")
        if lonely := [value for value in values if counts[value] == 1]:
            logger.warning("Labels with a single training row: %s.", listing(lonely, 10))
        return cls(task, values, always_one_label=task == "multi_label" and [] not in cells)

    @property
    def names(self) -> list[str]:
        return [str(value) for value in self.values]

    def config(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "label_values": self.values,
            "always_one_label": self.always_one_label,
        }

    def encode(self, cells: Sequence[Any], ids: Sequence[Any]) -> np.ndarray:
        """Class numbers [B], target values [B], or marks [B, labels]."""
        for row, cell in zip(ids, cells, strict=True):
            if self.task == "regression" and not _is_number(cell):
                raise InputError(
                    f"Row {row} has the label {cell!r}, and regression needs plain numbers such "
                    "as 1234.5. If the labels are classes, set data.task to classification."
                )
            if isinstance(cell, list) and self.task != "multi_label":
                raise InputError(f"Row {row} has a list of labels, and the model takes one.")
        if self.task == "regression":
            return np.asarray(cells, dtype=np.float32)
        number = {name: i for i, name in enumerate(self.names)}
        lists = [list(map(str, cell if isinstance(cell, list) else [cell])) for cell in cells]
        found = {name for names in lists for name in names}
        if unseen := sorted(found - number.keys()):
            _refuse_lookalikes([*self.names, *unseen])
            known = f"{listing(unseen, 10)}. The model knows: {listing(self.names, 10)}."
            if len(unseen) == len(found):
                raise InputError(f"None of these labels was seen in training: {known}")
            logger.warning("Labels unseen in training count as errors: %s", known)
        if self.task != "multi_label":
            return np.array([number.get(names[0], UNSEEN) for names in lists], dtype=np.int64)
        marks = np.zeros((len(cells), len(number)), dtype=np.float32)
        for row, names in enumerate(lists):
            marks[row, [number[name] for name in names if name in number]] = 1
        return marks

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """For regression, the values themselves."""
        wide = logits.astype(np.float64)
        if self.task == "regression":
            return wide
        return np.asarray(expit(wide) if self.task == "multi_label" else softmax(wide, axis=-1))

    def decide(self, logits: np.ndarray) -> np.ndarray:
        """Predictions in the form that `encode` gives."""
        if self.task == "regression":
            return logits[:, 0]
        if self.task != "multi_label":
            return np.asarray(logits.argmax(1))
        marks = self.probabilities(logits) >= np.asarray(self.thresholds or 0.5)
        if self.always_one_label:
            empty = np.flatnonzero(~marks.any(1))
            marks[empty, logits[empty].argmax(1)] = True
        return marks

    def answers(self, logits: np.ndarray) -> list[dict[str, Any]]:
        """Each row's `label`, `score` and `probabilities`, as records hold them."""
        decided, names = self.decide(logits).tolist(), self.names
        if self.task == "regression":
            return [{"label": value, "score": None, "probabilities": {}} for value in decided]
        answers = []
        for choice, row in zip(decided, self.probabilities(logits).tolist(), strict=True):
            if self.task == "multi_label":
                chosen = [i for i, mark in enumerate(choice) if mark]
                label = [self.values[i] for i in chosen]
                score = min((row[i] for i in chosen), default=1 - max(row))
            else:
                label, score = self.values[choice], row[choice]
            spread = dict(zip(names, row, strict=True))
            answers.append({"label": label, "score": score, "probabilities": spread})
        return answers
