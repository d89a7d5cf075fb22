import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear
from scipy.special import expit

from latentfit.analysis.steepness import STEEPEST, fit_sigmoids

X = np.arange(1, 11) - 5.5
windows = st.lists(st.integers(0, 100), min_size=10, max_size=10).map(lambda r: np.array(r) / 100)


def fit(ratings):
    return [values[0] for values in fit_sigmoids(np.array([ratings], dtype=float))]


@pytest.mark.parametrize("steepness", [0.01, 0.4, -2, 9])
def test_a_sigmoid_gives_back_its_steepness(steepness):
    assert fit(expit(steepness * X))[0] == pytest.approx(abs(steepness), rel=1e-5)


@pytest.mark.parametrize(("start", "end"), [(0.4, 0.6), (0.9, 0.1), (0, 0.3)])
def test_free_steepness_does_not_depend_on_the_size(start, end):
    steepness, free, size = fit(start + (end - start) * expit(1.5 * X))
    assert steepness < 1
    assert (free, size) == pytest.approx((1.5, end - start), abs=1e-5)


def test_a_step_is_held_at_the_limit():
    assert fit([0] * 5 + [1] * 5) == [STEEPEST, STEEPEST, 1]


@pytest.mark.parametrize(
    "ratings",
    [
        [0.3] * 10,
        [0] * 10,
        [0.1] * 9 + [np.nan],
        [0.1, 0.7, 0.2, 0.3, 0.9, 0.9, 0.3, 0.2, 0.7, 0.1],
    ],
)
def test_ratings_without_a_trend_have_exactly_no_steepness(ratings):
    np.testing.assert_equal(fit(ratings), [0, np.nan, 0])


@given(windows)
def test_no_steepness_fits_better(ratings):
    def loss(steepness):
        return ((expit(np.outer(steepness, X)) - ratings) ** 2).sum(axis=1).min()

    found = fit(ratings)[0]
    assert loss([found, -found]) <= loss(np.linspace(-STEEPEST, STEEPEST, 4001)) + 1e-10


@given(windows)
def test_no_free_sigmoid_fits_better(ratings):
    def best(steepness):
        basis = expit(steepness * np.column_stack([-X, X]))
        return lsq_linear(basis, ratings, bounds=(0, 1), method="bvls")

    _, free, size = fit(ratings)
    if np.isnan(free):
        assert ratings == pytest.approx(ratings[::-1])
        return
    assert size == pytest.approx(np.diff(best(free).x)[0], abs=1e-6)
    assert best(free).cost <= min(best(a).cost for a in np.geomspace(0.01, STEEPEST, 30)) + 1e-10
