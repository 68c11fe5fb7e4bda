"""Confidence intervals for accuracy, and a `min_score` that is certified to reach a target.

Certification is Learn then Test (Angelopoulos et al. 2021): each threshold is a hypothesis test.
A finished sample with one label a row gets exact binomial tests. A sample that is still growing,
or whose rows have several labels, gets tests by betting (Waudby-Smith and Ramdas 2024). Those hold
at every look, and however the labels of one row depend on each other.

The rows must be a random sample that the model has not trained on.
"""

from functools import cache
from itertools import count
from math import ceil, log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from ..data.tasks import Task
from ..utils.errors import InputError

CONFIDENCE = 0.95
_RISK = 1 - CONFIDENCE

# The first test has enough rows to pass with this many errors, so one error cannot end the search.
_FIRST_TEST_ERRORS = 3
_STEP = 1.05  # Each threshold answers this many times the rows of the one before.

# Betting tests need thresholds that do not depend on the sample.
_FIXED_THRESHOLDS = (0.99, 0.97, 0.95, 0.9, 0.8, 0.7, 0.6, 0.0)
# The shares of its capital that each gambler stakes. The last, who stakes all, starts with a third.
_STAKES = np.linspace(0.025, 1, 40)
_CAPITALS = np.append(np.full(39, 2 / 3 / 39), 1 / 3)

_SAMPLE_GROWTHS = np.geomspace(1.1, 100, 48)  # Tried in turn, to estimate the rows still needed.
_FEWEST_TO_PLAN = 200  # With fewer rows, one more error changes that estimate several times over.
_TIGHTEST_AT = 100  # The sample size near which the interval of a mean is at its best.


class Outcomes(NamedTuple):
    """For each row: its score, how many labels the model gave it, and how many were wrong."""

    scores: np.ndarray
    given: np.ndarray
    wrong: np.ndarray
    most_labels: int = 1  # How many labels the model could give to any row, in the sample or not.
    # Each entry's row, if a row has several entries with scores of their own, such as its values.
    owners: np.ndarray | None = None

    @classmethod
    def of(cls, task: Task, logits: np.ndarray, targets: np.ndarray) -> "Outcomes":
        predicted = task.marks(task.decide(logits)) > 0
        wrong = predicted & (task.marks(targets) == 0)
        most_labels = len(task.values) if task.several_labels else 1
        return cls(task.scores(logits), predicted.sum(1), wrong.sum(1), most_labels)

    def take(self, entries: np.ndarray) -> "Outcomes":
        columns = (self.scores[entries], self.given[entries], self.wrong[entries])
        owners = None if self.owners is None else self.owners[entries]
        return Outcomes(*columns, self.most_labels, owners)

    def abstaining(self, entries: np.ndarray) -> "Outcomes":
        """The outcomes if the entries of a mask get no answer at any threshold."""
        given, wrong = self.given * ~entries, self.wrong * ~entries
        return self._replace(scores=np.where(entries, -1.0, self.scores), given=given, wrong=wrong)

    def by_row(self) -> tuple[np.ndarray, np.ndarray]:
        """How many labels each row was given, and how many of them were wrong."""
        if self.owners is None:
            return self.given, self.wrong
        rows = np.unique(self.owners, return_inverse=True)[1]
        return np.bincount(rows, self.given), np.bincount(rows, self.wrong)


class Certificate(NamedTuple):
    """A certified threshold. `min_score` and `coverage` are None if there is none."""

    min_score: float | None
    coverage: float | None  # The share of the rows that reach `min_score`.
    more_rows: int | None = None  # An estimate of the rows to add, if the sample allows one.
    fewest_rows: int | None = None  # If it does not, the rows that a sample without errors needs.

    def describe(self, target: float) -> str:
        if self.min_score is not None:
            which = f"answers that score {self.min_score} or more"
            return (
                f"With {CONFIDENCE:.0%} confidence, at least {100 * target:g}% of the labels are "
                f"right in {which if self.min_score else 'all answers'}. Those are "
                f"{self.coverage:.0%} of these rows."
            )
        failure = f"No threshold can be certified for {100 * target:g}%."
        if self.more_rows:
            return f"{failure} At these error rates, it needs about {self.more_rows:,} more rows."
        if self.fewest_rows:
            return (
                f"{failure} That takes {self.fewest_rows:,} rows if no answer is wrong, and "
                "several times as many otherwise."
            )
        return f"{failure} The surest answers are wrong too often for more rows to help."


def check_target(task: Task, target: float) -> None:
    if not task.has_classes:
        raise InputError("target_accuracy needs classes, and this model does regression.")
    check_share(target)


def check_share(target: float) -> None:
    if not 0 < target < 1:
        raise InputError(f"target_accuracy is a share between 0 and 1, such as 0.95, not {target}.")


# Tests by betting


def _log_winnings(
    right: np.ndarray, total: np.ndarray, most_labels: int, share: float, copies: float = 1
) -> float:
    """The log capital of gamblers who bet, row by row, that more than `share` of labels are right.

    If they are mistaken, the chance that it ever reaches log(1 / risk) is at most that risk
    (Ville's inequality). `copies` counts each row that many times.
    """
    # A row returns -1 at worst, when it has every label and each is wrong.
    returns, rows = np.unique((right / share - total) / most_labels, return_counts=True)
    with np.errstate(divide="ignore"):
        by_gambler = np.log1p(np.outer(_STAKES, returns)) @ rows
    return float(np.logaddexp.reduce(np.log(_CAPITALS) + copies * by_gambler))


def _lowest_share(right: np.ndarray, total: np.ndarray, most_labels: int) -> float:
    """The lower end of `share_interval`. Winnings fall as the share rises, so it bisects."""
    low, high = 0.0, 1.0
    for _ in range(20):
        middle = (low + high) / 2
        is_refuted = _log_winnings(right, total, most_labels, middle) >= log(2 / _RISK)
        low, high = (middle, high) if is_refuted else (low, middle)
    return low


def share_interval(right: np.ndarray, total: np.ndarray, most_labels: int) -> tuple[float, float]:
    """A 95% interval for accuracy, precision or recall that holds at every look at a sample.

    Args:
        right: For each row, how many of its `total` labels are right.
        total: For each row, how many labels count.
        most_labels: The largest `total` that any row could have.
    """
    lowest_wrong = _lowest_share(total - right, total, most_labels)
    return _lowest_share(right, total, most_labels), 1 - lowest_wrong


def mean_interval(errors: np.ndarray) -> tuple[float, float]:
    """An approximate 95% interval for a mean error that holds at every look at a sample.

    Errors have no upper limit, so it relies on the central limit theorem. It is Robbins's normal
    mixture, with the sample's own deviation.
    """
    rows = len(errors)
    spread = 1 + 8 * rows / _TIGHTEST_AT
    reach = errors.std(ddof=1) * sqrt(spread / (spread - 1) * log(spread / _RISK**2) / rows)
    return max(float(errors.mean() - reach), 0.0), float(errors.mean() + reach)


def _loosest_by_betting(outcomes: Outcomes, target: float, copies: float = 1) -> float | None:
    """Find the lowest threshold that a betting test certifies.

    Each threshold has an equal part of the risk, and passes it on if it is certified.
    """
    certified, risk = None, 0.0
    for threshold in _FIXED_THRESHOLDS:
        risk += _RISK / len(_FIXED_THRESHOLDS)
        given, wrong = outcomes.take(outcomes.scores >= threshold).by_row()
        winnings = _log_winnings(given - wrong, given, outcomes.most_labels, target, copies)
        if winnings >= log(1 / risk):
            certified = threshold
        else:
            risk = 0.0
    return certified


def _fewest_by_betting(outcomes: Outcomes, target: float) -> int:
    """The rows that a certificate takes if all are right, and have the usual number of labels."""
    given = outcomes.by_row()[0]
    labels = np.array([given.mean() if given.any() else 1.0])
    flawless = Outcomes(np.ones(1), labels, np.zeros(1), outcomes.most_labels)
    sizes = (int(float(f"{1.05**power:.2g}")) for power in count(48))
    return next(size for size in sizes if _loosest_by_betting(flawless, target, size) is not None)


# Exact binomial tests


def _lower_bound(right: np.ndarray, total: np.ndarray, confidence: float) -> np.ndarray:
    """Clopper and Pearson's exact one-sided bound on a proportion."""
    return np.where(right > 0, betaincinv(right, total - right + 1, 1 - confidence), 0.0)


@cache
def _trials_to_pass(target: float, errors: int) -> int:
    """The fewest trials with which the test passes despite this many errors."""
    trials = np.unique(np.ceil(np.geomspace(errors + 1, 100 / (1 - target), 4000)))
    return int(trials[np.argmax(_lower_bound(trials - errors, trials, CONFIDENCE) >= target)])


def _loosest_by_counting(outcomes: Outcomes, target: float, copies: float = 1) -> float | None:
    """Tests thresholds from strict to loose, and stops at the first failure.

    Which thresholds are tested depends on the scores alone, and never on the errors.
    """
    answered = outcomes.take(outcomes.given > 0)
    if not len(answered.scores):
        return None
    negated, ranks = np.unique(-answered.scores, return_inverse=True)
    trials = copies * np.bincount(ranks).cumsum()
    right = trials - copies * np.bincount(ranks, answered.wrong).cumsum()
    # A small sample starts at half of its rows, so that it can still certify its surest answers.
    wanted = min(_trials_to_pass(target, _FIRST_TEST_ERRORS), trials[-1] / 2)
    wanted = max(wanted, _trials_to_pass(target, 0))
    certified = None
    while certified != -negated[-1]:
        index = min(int(np.searchsorted(trials, wanted)), len(trials) - 1)
        if _lower_bound(right[index], trials[index], CONFIDENCE) < target:
            break
        certified, wanted = -float(negated[index]), trials[index] * _STEP
    return certified


def certify(outcomes: Outcomes, target: float, every_look: bool = False) -> Certificate:
    """The loosest threshold at which the share of right labels is certified to reach `target`.

    Args:
        outcomes: The sample.
        target: The share of the given labels that must be right.
        every_look: The sample may grow and be certified again, as often as one likes.
    """
    given = outcomes.by_row()[0]
    rows, most_labels = len(given), int(given.max(initial=outcomes.most_labels))
    outcomes = outcomes._replace(most_labels=most_labels)
    bets = every_look or most_labels > 1
    loosest = _loosest_by_betting if bets else _loosest_by_counting
    min_score = loosest(outcomes, target)
    if min_score is not None:
        return Certificate(min_score, float(np.mean(outcomes.scores >= min_score)))
    if every_look or (rows < _FEWEST_TO_PLAN and outcomes.wrong.any()):
        fewest = _fewest_by_betting(outcomes, target) if bets else _trials_to_pass(target, 0)
        return Certificate(None, None, fewest_rows=fewest)
    for growth in _SAMPLE_GROWTHS:
        if loosest(outcomes, target, growth) is not None:
            return Certificate(None, None, int(float(f"{ceil(rows * (growth - 1)):.2g}")))
    return Certificate(None, None)
