"""Finds a `min_score` at which answers reach a target accuracy, with 95% confidence.

The method is Learn then Test (Angelopoulos et al. 2021) with fixed-sequence testing. Thresholds are
tested from strict to loose with an exact binomial test, and the first failure ends the search.
The rows must be a random sample that the model has not trained on.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from ..data.tasks import Task
from ..errors import InputError

CONFIDENCE = 0.95
# The first test has enough rows to pass with this many errors, so one error cannot end the search.
_FIRST_TEST_ERRORS = 3
_STEP = 1.05  # Each threshold answers this many times the rows of the one before.
_SAMPLE_GROWTHS = np.geomspace(1.1, 100, 48)  # Tried in turn, to estimate the rows still needed.


class Outcomes(NamedTuple):
    """For each row: its score, how many labels the model gave it, and how many were wrong."""

    scores: np.ndarray
    given: np.ndarray
    wrong: np.ndarray

    @classmethod
    def of(cls, task: Task, logits: np.ndarray, targets: np.ndarray) -> "Outcomes":
        predicted = task.marks(task.decide(logits)) > 0
        wrong = predicted & (task.marks(targets) == 0)
        return cls(task.scores(logits), predicted.sum(1), wrong.sum(1))


class Certificate(NamedTuple):
    """`min_score` and `coverage` are None if no threshold could be certified."""

    min_score: float | None
    coverage: float | None  # The share of the rows that reach `min_score`.
    more_rows: int | None = None  # An estimate of the rows to add, if more rows would help.

    def describe(self, target: float) -> str:
        if self.min_score is not None:
            return (
                f"With {CONFIDENCE:.0%} confidence, at least {100 * target:g}% of the labels are "
                f"right in answers that score {self.min_score} or more. Those are "
                f"{self.coverage:.0%} of these rows."
            )
        failure = f"No threshold can be certified for {100 * target:g}%."
        if self.more_rows is None:
            return f"{failure} The surest answers are wrong too often for more rows to help."
        return f"{failure} At these error rates, it needs about {self.more_rows:,} more rows."


def check_target(task: Task, target: float) -> None:
    if not task.has_classes:
        raise InputError("target_accuracy needs classes, and this model does regression.")
    if not 0 < target < 1:
        raise InputError(f"target_accuracy is a share between 0 and 1, such as 0.95, not {target}.")


def _lower_bound(right: np.ndarray, total: np.ndarray, confidence: float) -> np.ndarray:
    """Clopper and Pearson's exact one-sided bound on a proportion."""
    return np.where(right > 0, betaincinv(right, total - right + 1, 1 - confidence), 0.0)


def accuracy_interval(right: float, total: float) -> tuple[float, float]:
    """The exact two-sided 95% interval for the accuracy of `right` answers in `total`."""
    counts = np.array([right, total - right])
    lowest = _lower_bound(counts, np.array(total), (1 + CONFIDENCE) / 2)
    return float(lowest[0]), float(1 - lowest[1])


class _Thresholds(NamedTuple):
    """Each distinct score from high to low, and the figures of the rows that reach it."""

    scores: np.ndarray
    trials: np.ndarray  # How many independent trials the labels amount to.
    precision: np.ndarray


def _thresholds(outcomes: Outcomes) -> _Thresholds:
    labelled = outcomes.given > 0
    negated, ranks = np.unique(-outcomes.scores[labelled], return_inverse=True)
    given, squares, wrong = (
        np.bincount(ranks, counts[labelled], len(negated)).cumsum()
        for counts in (outcomes.given, outcomes.given**2, outcomes.wrong)
    )
    # A row's labels may all fail together, so the number of trials is Kish's effective sample size.
    # With one label a row it is the number of rows.
    return _Thresholds(-negated, given**2 / squares, 1 - wrong / given)


@cache
def _trials_to_pass(target: float, errors: int) -> float:
    """The fewest trials with which the test passes despite this many errors."""
    trials = np.unique(np.ceil(np.geomspace(errors + 1, 100 / (1 - target), 4000)))
    return float(trials[np.argmax(_lower_bound(trials - errors, trials, CONFIDENCE) >= target)])


def _loosest_certified(thresholds: _Thresholds, target: float) -> float | None:
    """Which thresholds are tested depends on the scores alone, and never on the errors."""
    scores, trials, precision = thresholds
    if not len(scores):
        return None
    # A small sample starts at half of its rows, so that it can still certify its surest answers.
    wanted = min(_trials_to_pass(target, _FIRST_TEST_ERRORS), trials[-1] / 2)
    wanted = max(wanted, _trials_to_pass(target, 0))
    certified = None
    while certified != scores[-1]:
        enough = np.flatnonzero(trials >= wanted)
        index = enough[0] if len(enough) else -1
        if _lower_bound(precision[index] * trials[index], trials[index], CONFIDENCE) < target:
            break
        certified, wanted = float(scores[index]), trials[index] * _STEP
    return certified


def certify(outcomes: Outcomes, target: float) -> Certificate:
    """The loosest threshold at which the share of right labels is certified to reach `target`."""
    thresholds = _thresholds(outcomes)
    min_score = _loosest_certified(thresholds, target)
    if min_score is not None:
        return Certificate(min_score, float(np.mean(outcomes.scores >= min_score)))
    for growth in _SAMPLE_GROWTHS:
        larger = thresholds._replace(trials=thresholds.trials * growth)
        if _loosest_certified(larger, target) is not None:
            more_rows = np.ceil(len(outcomes.scores) * (growth - 1))
            return Certificate(None, None, int(float(f"{more_rows:.2g}")))
    return Certificate(None, None)
