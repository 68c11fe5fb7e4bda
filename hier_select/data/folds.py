"""Assigns rows to cross-validation folds, for documents and for bags."""

import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..utils.errors import InputError

MAX_STRATA = 100  # With groups, balancing more than these is slow and gains nothing.
RUNS_PER_STRATUM = 20


def stratum(label: object) -> str:
    """What a fold balances: the label, or the whole set of labels."""
    return str(sorted(map(str, label))) if isinstance(label, list) else str(label)


def group_numbers(groups: Iterable[Hashable]) -> np.ndarray:
    """Rows that share a group share a number. A row without a group has one of its own."""
    numbers: dict[Hashable, int] = {}
    keys = [(row,) if group is None else group for row, group in enumerate(groups)]
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def merge_groups(first: Sequence[Hashable], second: Sequence[Hashable]) -> np.ndarray:
    """Group numbers that keep rows together if they share a group of either kind."""
    rows, numbers = len(first), group_numbers(first)
    pairs = (numbers, group_numbers(second) + rows)
    links = sparse.coo_array((np.ones(rows), pairs), (2 * rows, 2 * rows))
    return group_numbers(connected_components(links, directed=False)[1][numbers].tolist())


def with_neighbours(strata: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Merges consecutive groups of each stratum into a few runs.

    Neighbouring rows of a file often have one source. If folds separated them, a model that
    memorises the source's names would look better than it is.
    """
    _, first_rows, numbers = np.unique(groups, return_index=True, return_inverse=True)
    _, own_strata, sizes = np.unique(strata[first_rows], return_inverse=True, return_counts=True)
    order = np.lexsort((first_rows, own_strata))
    ranks = np.argsort(order) - (sizes.cumsum() - sizes)[own_strata]
    runs = ranks * RUNS_PER_STRATUM // sizes[own_strata]
    return (own_strata * RUNS_PER_STRATUM + runs)[numbers]


def repeat_seed(seed: int, repeat: int) -> int:
    return int(np.random.SeedSequence([seed, repeat]).generate_state(1)[0])


def _deal_groups(strata: list[str], groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Gives the groups to the folds in turn, so that a stratum's groups get different folds."""
    random = np.random.default_rng(seed)
    group_strata = group_numbers(strata)[np.unique(groups, return_index=True)[1]]
    shuffled_strata = random.permutation(len(strata))[group_strata]
    return (
        np.argsort(np.lexsort((random.random(len(group_strata)), shuffled_strata)))[groups] % folds
    )


def assign_folds(
    labels: Iterable[object], groups: Iterable[Hashable], folds: int, seed: int
) -> np.ndarray:
    """The fold in which each row is held out. A group's rows all have the same one."""
    strata, numbers = [stratum(label) for label in labels], group_numbers(groups)
    count = numbers.max() + 1
    if count < folds:
        unit = "rows" if count == len(strata) else "groups"
        raise InputError(f"There are {count} {unit} for {folds} folds. Lower training.folds.")
    sizes, has_groups = Counter(strata), count < len(strata)
    if max(sizes.values()) < folds or (has_groups and len(sizes) > MAX_STRATA):
        return _deal_groups(strata, numbers, folds, seed)
    # scikit-learn is slow to import, and a review's first model needs no folds.
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold

    kind = StratifiedKFold
    if has_groups:
        kind = StratifiedGroupKFold if count >= 4 * folds else GroupKFold
    assigned = np.zeros(len(strata), dtype=np.int64)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about rare labels
        splitter = kind(folds, shuffle=True, random_state=seed)
        for fold, (_, held_out) in enumerate(splitter.split(strata, strata, numbers)):
            assigned[held_out] = fold
    return assigned
