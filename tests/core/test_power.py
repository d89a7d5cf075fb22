"""Cohorts drawn from made-up pools, whose power is known."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.power import TTestIndPower
from statsmodels.stats.proportion import proportion_confint

from latentfit.analysis.power import (
    Correlation,
    Difference,
    Leadership,
    normal_scores,
    pearson,
    power_of,
    size_needed,
    wilson_interval,
)
from latentfit.inference.request import random_stream

STREAM = partial(random_stream, 0)


def pool(quality, people=400, seed=0):
    true, error = np.random.default_rng(seed).standard_normal((2, people))
    return true, quality * true + np.sqrt(1 - quality**2) * error


def textbook(r, people):
    return stats.norm.cdf((np.arctanh(r) + r / (2 * people - 2)) * np.sqrt(people - 3) - 1.96)


def share(question, size, cohorts=8000):
    return question.found(size, cohorts, STREAM("test")).mean()


def test_with_the_true_parameter_84_people_find_a_correlation_of_three_tenths():
    true, _ = pool(1)
    assert share(Correlation(np.exp(true), np.exp(true), 0.3), 84) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(("quality", "r", "size"), [(0.7, 0.3, 170), (0.4, -0.5, 60)])
def test_an_error_of_measurement_shrinks_the_effect(quality, r, size):
    true, estimates = pool(quality)
    q = pearson(normal_scores(true), normal_scores(estimates))
    found = power_of(Correlation(true, estimates**3, r), size, 2000, STREAM)
    assert found.power == pytest.approx(textbook(abs(r) * q, size), abs=0.035)
    assert found.power_if_exact == pytest.approx(textbook(abs(r), size), abs=0.02)
    assert found.lower < textbook(abs(r) * quality, size) < found.upper


@pytest.mark.parametrize("test", [Correlation, Difference])
def test_no_effect_is_found_once_in_twenty_even_with_estimates_on_a_bound(test):
    true, estimates = pool(0.7)
    assert share(test(true, np.maximum(estimates, 0), 0), 41) == pytest.approx(0.05, abs=0.008)


def test_two_groups_have_the_textbooks_power():
    true, _ = pool(1)
    expected = TTestIndPower().power(0.5, 64, 0.05)
    assert share(Difference(true, true, -0.5), 128) == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize("test", [Correlation, Difference])
def test_estimates_that_are_backwards_or_all_alike_find_nothing(test):
    true, _ = pool(1)
    assert share(test(true, -true, 0.8), 100, 200) == 0
    assert share(test(true, np.full(400, 0.1), 0.8), 100, 200) == 0


def test_the_interval_is_as_wide_as_pools_differ():
    def asked(seed):
        return Correlation(*pool(0.6, people=40, seed=seed), 0.5)

    spread = np.std([share(asked(seed), 40, 1000) for seed in range(40)])
    intervals = [power_of(asked(seed), 40, 1000, STREAM) for seed in range(6)]
    width = np.mean([each.upper - each.lower for each in intervals])
    assert width == pytest.approx(2 * 1.96 * spread, rel=0.3)
    assert width > 3 * (2 * 1.96 * np.sqrt(0.25 / 1000))


def test_a_model_is_named_as_often_as_its_share_and_the_evidence_allow():
    lead = np.random.default_rng(0).normal(2, 2, (2, 100, 1))
    evidence = [lead[0] * [1, 0], lead[1] * [0, 1]]
    mostly = Leadership(evidence, np.array([0.25, 0.75]), 1)
    assert share(mostly.without_effect(), 40, 100) < 0.05
    assert share(mostly, 40, 100) + 0.1 < share(mostly.exact(), 40, 100) < 0.9
    assert share(Leadership(evidence, np.array([0.0, 1.0]), 1), 40, 100) > 0.8
    assert share(Leadership(evidence, np.array([1.0, 0.0]), 1), 40, 100) == 0


@given(st.lists(st.integers(0, 5), min_size=2, max_size=30))
def test_normal_scores_share_ties(values):
    expected = stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))
    assert normal_scores(np.array(values, dtype=float)) == pytest.approx(expected)
    cohorts = np.random.default_rng(0).integers(len(values), size=(3, 7))
    expected = stats.norm.ppf((stats.rankdata(np.take(values, cohorts), axis=1) - 0.5) / 7)
    assert normal_scores(np.array(values, dtype=float), cohorts) == pytest.approx(expected)


@pytest.mark.parametrize(("quality", "r"), [(0.87, 0.5), (0.9, 0.3)])
def test_the_size_is_searched_for(quality, r):
    true, estimates = pool(quality)
    q = pearson(normal_scores(true), normal_scores(estimates))
    needed, sizes = size_needed(Correlation(true, estimates, r), 2000, STREAM), np.arange(6, 500)
    for found, seen in ((needed.estimate, r * q), (needed.size_if_exact, r)):
        assert found == pytest.approx(sizes[textbook(seen, sizes) >= 0.8][0], rel=0.08)
    assert needed.lower < needed.estimate < needed.upper < 1.3 * needed.lower


def test_no_size_serves_an_estimate_that_says_nothing():
    true, _ = pool(1)
    needed = size_needed(Correlation(true, np.zeros(400), 0.5), 500, STREAM)
    assert needed.estimate is None and 25 < needed.size_if_exact < 35


def test_a_model_that_always_wins_is_counted_where_it_is_false():
    always = Leadership([np.array([[0.0, 9.0]])] * 2, np.array([0.0, 1.0]), 1)
    found = power_of(always, 20, 100, STREAM)
    assert (found.power, found.false_wins) == (1, 1)


@given(st.floats(0, 1), st.floats(1, 1e5))
def test_wilsons_interval_is_that_of_statsmodels(share, count):
    expected = proportion_confint(share * count, count, method="wilson")
    assert wilson_interval(share, count) == pytest.approx(expected, abs=1e-12)
