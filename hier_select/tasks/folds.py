"""Cross-validation folds, for documents and bags."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from ..errors import InputError

MAX_STRATA = 100  # With groups, balancing more than these is slow and gains nothing.


def stratum(label: Any) -> str:
    """What a fold balances: the label, or the whole set of labels."""
    return str(sorted(map(str, label))) if isinstance(label, list) else str(label)


def group_numbers(groups: Sequence[Any]) -> np.ndarray:
    """Rows that share a group share a number. A row without a group has one of its own."""
    numbers: dict[Any, int] = {}
    keys = [(row,) if group is None else group for row, group in enumerate(groups)]
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def repeat_seed(seed: int, repeat: int) -> int:
    return int(np.random.SeedSequence([seed, repeat]).generate_state(1)[0])


def assign_folds(labels: Sequence[Any], groups: Sequence[Any], folds: int, seed: int) -> np.ndarray:
    """The fold in which each row is held out. A group's rows all have the same one."""
    numbers = group_numbers(groups)
    count = len(set(numbers))
    if count < folds:
        unit = "rows" if count == len(labels) else "groups"
        raise InputError(f"There are {count} {unit} for {folds} folds. Lower training.folds.")
    strata = [stratum(label) for label in labels]
    sizes = Counter(strata)
    balanced = max(sizes.values()) >= folds
    if count == len(labels):
        kind, by_group = StratifiedKFold if balanced else KFold, None
    else:
        balanced = balanced and len(sizes) <= MAX_STRATA and count >= 4 * folds
        kind, by_group = StratifiedGroupKFold if balanced else GroupKFold, numbers
    assigned = np.zeros(len(labels), dtype=np.int64)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about rare labels
        splits = kind(folds, shuffle=True, random_state=seed).split(strata, strata, by_group)
        for fold, (_, held_out) in enumerate(splits):
            assigned[held_out] = fold
    return assigned
