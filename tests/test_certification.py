"""`evaluate --target-accuracy`: simulations of its promise, and its exact values."""

import numpy as np
import pytest
from scipy.stats import binomtest

import hier_select
from examples.generate_reviews import reviews
from hier_select.evaluation import certification
from hier_select.evaluation.certification import Outcomes, certify, mean_interval, share_interval

from .models import ROOT, rows_for

STORED = ROOT / "tests/fixtures/format-3"
TARGET, DRAWS = 0.9, 200
# The chance that an answer with this score is wrong.
ERROR_RATES = {
    "calibrated": lambda scores: 1 - scores,
    "overconfident": lambda scores: np.minimum(2 * (1 - scores), 1),
    "just under the target": lambda scores: np.full(len(scores), 0.101),
    "surest are worst": lambda scores: np.where(scores > 0.97, 0.2, 0.05),
}


def draw(rng, rows, error_rate, most_labels=1):
    """A row's labels are all right or all wrong, which is the hardest case for the test."""
    scores = 1 - 0.5 * rng.random(rows) ** 2
    given = rng.integers(1, most_labels + 1, rows)
    return Outcomes(scores, given, given * (rng.random(rows) < error_rate(scores)), most_labels)


def true_accuracy(min_score, error_rate):
    scores = 1 - 0.5 * np.linspace(0, 1, 20_000) ** 2
    return 1 - error_rate(scores[scores >= min_score]).mean()


def simulate(case, rows, most_labels=1):
    """The share of the draws that broke the promise, and the mean certified coverage."""
    rng, rate = np.random.default_rng(0), ERROR_RATES[case]
    found = [certify(draw(rng, rows, rate, most_labels), TARGET) for _ in range(DRAWS)]
    broken = [c.min_score is not None and true_accuracy(c.min_score, rate) < TARGET for c in found]
    return np.mean(broken), np.mean([c.coverage or 0 for c in found])


@pytest.fixture
def no_planning(monkeypatch):
    """The estimate of the rows still needed takes most of a failed certificate's time."""
    monkeypatch.setattr(certification, "_SAMPLE_GROWTHS", ())
    monkeypatch.setattr(certification, "_fewest_by_betting", lambda *_: 1)


@pytest.mark.slow
@pytest.mark.usefixtures("no_planning")
@pytest.mark.parametrize("case", ERROR_RATES)
@pytest.mark.parametrize(("rows", "most_labels"), [(80, 1), (600, 1), (600, 8)])
def test_the_promise_is_broken_in_at_most_one_draw_of_twenty(case, rows, most_labels):
    broken, _ = simulate(case, rows, most_labels)
    assert binomtest(round(broken * DRAWS), DRAWS, 0.05, alternative="greater").pvalue > 0.05


def test_it_answers_nearly_as_many_rows_as_the_true_threshold_would():
    # The true threshold answers 77% of the rows.
    assert 0.62 < simulate("calibrated", 1500)[1] < 0.77


@pytest.mark.usefixtures("no_planning")
@pytest.mark.parametrize("rows", [60, 150, 400])
def test_rare_rows_with_many_wrong_labels_get_no_certificate(rows):
    rng, certified = np.random.default_rng(0), 0
    for _ in range(100):  # The true precision is 0.99 / 1.09, or 91%.
        wrong = 10 * (rng.random(rows) < 0.01)
        outcomes = Outcomes(np.full(rows, 0.9), wrong.clip(1), wrong, most_labels=10)
        certified += certify(outcomes, 0.95).min_score is not None
    assert certified == 0


@pytest.mark.slow
@pytest.mark.usefixtures("no_planning")
def test_looking_again_and_again_breaks_neither_certificate_nor_interval():
    rng, ones, certified, missed = np.random.default_rng(0), np.ones(300, int), 0, 0
    for _ in range(40):
        outcomes = draw(rng, 300, ERROR_RATES["just under the target"])
        looks = [outcomes.take(np.arange(rows)) for rows in range(30, 301, 30)]
        certified += any(certify(look, TARGET, every_look=True).coverage for look in looks)
        ends = [share_interval(1 - o.wrong, ones[: len(o.wrong)], 1) for o in looks[::2]]
        missed += any(not low <= 0.899 <= high for low, high in ends)
    assert certified <= 1
    assert missed <= 2


def test_a_growing_sample_is_certified_and_gets_no_estimate_of_more_rows():
    assert certify(all_right(150), 0.95, every_look=True)[:2] == (0.0, 1.0)
    assert "right in all answers" in certify(all_right(150), 0.95, every_look=True).describe(0.95)
    assert certify(all_right(100), 0.95, every_look=True) == (None, None, None, 120)


def test_the_values_of_one_row_count_as_one_trial():
    together = all_right(400)._replace(owners=np.arange(400) // 100)
    assert certify(together, 0.9).min_score is None
    assert certify(all_right(400)._replace(owners=np.arange(400) // 2), 0.9).min_score == 0


def all_right(rows):
    return Outcomes(np.linspace(0.99, 0.6, rows), np.ones(rows, int), np.zeros(rows, int))


def test_95_percent_needs_59_right_answers():
    assert certify(all_right(59), 0.95) == (0.6, 1.0, None, None)
    assert certify(all_right(58), 0.95).min_score is None
    assert 29 <= certify(all_right(30), 0.95).more_rows <= 35


def test_more_rows_are_not_suggested_to_a_model_that_is_too_often_wrong():
    outcomes = all_right(200)._replace(wrong=(np.arange(200) % 2 == 0).astype(int))
    assert certify(outcomes, 0.95) == (None, None, None, None)


def test_rows_without_any_label_certify_nothing():
    assert certify(all_right(200)._replace(given=np.zeros(200, int)), 0.9).min_score is None


def test_rows_with_equal_scores_are_answered_together():
    wrong = np.arange(400) >= 300
    outcomes = Outcomes(np.repeat([0.9, 0.8], 200), np.ones(400, int), wrong.astype(int))
    assert certify(outcomes, 0.95) == (0.9, 0.5, None, None)


def test_a_small_sample_with_errors_gets_only_the_firm_minimum():
    outcomes = all_right(50)._replace(wrong=(np.arange(50) % 20 == 0).astype(int))
    assert "takes 59 rows if no answer is wrong" in certify(outcomes, 0.95).describe(0.95)


@pytest.mark.parametrize(("right", "total"), [(0, 7), (7, 7), (45, 50), (900, 1000)])
def test_the_interval_is_wider_than_one_for_a_single_look_but_not_twice_as_wide(right, total):
    exact = binomtest(right, total).proportion_ci()
    low, high = share_interval((np.arange(total) < right) * 1, np.ones(total, int), 1)
    assert low <= exact.low
    assert exact.high <= high < low + 2 * (exact.high - exact.low)


def test_the_interval_of_a_mean():
    errors = np.tile([1.0, 3.0], 50)  # Its standard error is 0.1.
    assert mean_interval(errors) == pytest.approx((1.695, 2.305), abs=0.001)


def test_the_certified_threshold_is_one_for_min_score():
    model, rows = hier_select.load(STORED / "ngrams"), reviews(300, seed=5)
    scores = [record["score"] for record in hier_select.predict(model, rows)]
    for number in np.argsort(scores)[:60]:
        rows[number]["label"] = {"pos": "neg", "neg": "pos"}[rows[number]["label"]]
    metrics = hier_select.evaluate(model, rows, target_accuracy=0.95)
    again = hier_select.evaluate(model, rows, min_score=metrics["certified_min_score"])
    assert 0.75 < metrics["certified_coverage"] == again["coverage"] < 0.83
    assert again["answered_accuracy"] > 0.97


def test_with_several_labels_a_missed_label_is_no_error_but_a_wrong_one_is():
    model, rows = hier_select.load(STORED / "ngrams_labels"), rows_for("ngrams_labels", 150, 5)
    for label, coverage in ((["neg", "pos"], 1.0), (["neg"], None)):
        relabelled = [{**row, "label": label} for row in rows]
        metrics = hier_select.evaluate(model, relabelled, target_accuracy=0.9)
        assert metrics["certified_coverage"] == coverage


def test_the_command_says_how_many_more_rows_it_needs(corpus, cli, refusal):
    (metrics,) = cli("evaluate", STORED / "ngrams", corpus, "--target-accuracy", 0.95)
    assert metrics["certified_min_score"] is metrics["certified_coverage"] is None
    assert "about 20 more rows" in cli.stderr
    assert "such as 0.95" in refusal("evaluate", STORED / "ngrams", corpus, "--target-accuracy", 95)
    regression = STORED / "ngrams_regression"
    assert "regression" in refusal("evaluate", regression, corpus, "--target-accuracy", 0.9)
