import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from latentfit import Prediction, Series
from latentfit.responses.registry import get_response
from latentfit.simulation.people import autoregressive_noise, lag_one_correlation

GAUSSIAN, BETA = get_response("gaussian"), get_response("beta")


def every_level(levels):
    return Series.of_one_cue(np.zeros(levels), np.linspace(0, 1, levels), levels)


@given(st.floats(0, 1), st.floats(0.001, 2), st.integers(2, 101))
def test_the_gaussian_levels_sum_to_one_and_its_quantile_inverts_its_cdf(mean, sigma, levels):
    arguments = Prediction(np.full(levels, mean)), every_level(levels), {"sigma": sigma}
    assert np.exp(GAUSSIAN.log_likelihood(*arguments)).sum() == pytest.approx(1)
    ratings = GAUSSIAN.quantile(*arguments, GAUSSIAN.cdf(*arguments))
    assert ratings == pytest.approx(arguments[1].ratings)


def test_a_gaussian_rating_has_its_bin_and_a_share_of_the_lapse():
    logs = GAUSSIAN.log_likelihood(Prediction(np.full(5, 0.3)), every_level(5), {"sigma": 0.2})
    normal = stats.norm(0.3, 0.2)
    assert np.exp(logs[0]) == pytest.approx(0.98 * normal.cdf(0.125) + 0.004)
    assert np.exp(logs[2]) == pytest.approx(0.98 * (normal.cdf(0.625) - normal.cdf(0.375)) + 0.004)


def test_beta_ratings_follow_the_belief():
    n = 4000
    prediction = Prediction(np.zeros(n), belief=(np.full(n, 6.0), np.full(n, 3.0)))
    ratings = BETA.quantile(prediction, every_level(n), {}, np.random.default_rng(0).random(n))
    assert stats.kstest(ratings, stats.beta(6, 3).cdf).pvalue > 0.01


@pytest.mark.parametrize("correlation", [-0.4, 0, 0.55])
def test_noise_has_unit_variance_and_the_stated_correlation(correlation):
    rated = np.arange(30_000) % 3 > 0
    noise = autoregressive_noise(rated, correlation, np.random.default_rng(1))[rated]
    assert noise.var() == pytest.approx(1, abs=0.05)
    assert lag_one_correlation(noise) == pytest.approx(correlation, abs=0.02)
