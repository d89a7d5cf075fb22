"""The population's sampler, against posteriors that are known."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from latentfit.data.packing import pack, unpack
from latentfit.data.series import Series
from latentfit.inference.population import chains
from latentfit.inference.population.convergence import shortfall
from latentfit.inference.population.hierarchy import Hierarchy
from latentfit.inference.population.likelihood import Likelihood
from latentfit.inference.population.sites import Sites
from latentfit.inference.target import Target


def population(person, size):
    slope = np.linspace(-1, 1, len(person))
    matrix = np.tile(np.column_stack([np.ones(len(person)), slope]), (size, 1, 1))
    return Hierarchy(matrix, np.tile([1.0, 0.5], (size, 1)), np.array(person))


def started(hierarchy, likelihood):
    size, series, _ = hierarchy.matrix.shape
    rng = np.random.default_rng(0)
    places = rng.standard_normal((series, size, 128))
    own = Sites.joined([Sites.fit(z, np.zeros(size), np.ones(size), rng) for z in places])
    state = chains.start(hierarchy, likelihood, places, "test")
    return partial(chains.advance, hierarchy, likelihood, own), state


def sampled(hierarchy, likelihood, sweeps):
    """As `[parameter, term, draw]`."""
    advance, state = started(hierarchy, likelihood)
    stretch = advance(state, sweeps)[1]
    return np.concatenate(stretch.effects[64:], axis=-1)


def unrated(count):
    series = Series.of_one_cue(np.ones(3), np.full(3, np.nan))
    return Likelihood([Target(series, "constant", "gaussian")] * count)


@pytest.mark.parametrize("person", [[0, 1, 2, 3, 4], [0, 0, 1, 2, 2, 2, 3]])
def test_with_no_rating_it_returns_the_priors(person):
    effects = sampled(population(person, 2), unrated(len(person)), 400)
    priors = [stats.norm(0, 1), stats.norm(0, 0.5), stats.halfnorm, stats.halfnorm]
    for own in effects:
        for draws, prior in zip(own, priors, strict=False):
            assert stats.kstest(draws, prior.cdf).statistic < 0.03


@pytest.mark.parametrize("person", [[0, 1, 2, 3], [0, 0, 1, 2, 2]])
def test_with_two_modes_to_each_series_it_agrees_with_weighted_draws_of_the_prior(person):
    rng, hierarchy = np.random.default_rng(1), population(person, 1)
    peaks = rng.normal(0.6, 0.4, (len(person), 1))

    def likelihood(z, wanted=None):
        near, far = (z[:, 0] - peaks) / 0.25, (z[:, 0] - peaks + 2) / 0.15
        found = np.logaddexp(-(near**2) / 2, -(far**2) / 2)
        return found if wanted is None else np.where(wanted[:, None], found, -np.inf)

    count, nested = 1_000_000, hierarchy.levels > 1
    prior = rng.standard_normal((4, count)) * [[1], [0.5], [1], [nested]]
    prior[2:] = abs(prior[2:])
    z = hierarchy.matrix[0] @ prior[:2] + prior[3] * rng.standard_normal((len(person), count))
    z += prior[2] * rng.standard_normal((person[-1] + 1, count))[person]
    weights = np.exp(likelihood(z[:, None]).sum(axis=0))
    for draws, wanted in zip(sampled(hierarchy, likelihood, 1000)[0], prior, strict=False):
        mean = np.average(wanted, weights=weights)
        sd = np.average((wanted - mean) ** 2, weights=weights) ** 0.5
        assert abs(draws.mean() - mean) < 0.1 * sd
        assert draws.std() == pytest.approx(sd, rel=0.07)


def test_a_stored_state_goes_on_as_the_one_in_memory():
    advance, state = started(population([0, 0, 1, 2], 2), unrated(4))
    state = advance(state, 13)[0]
    stored = chains.State.from_json(unpack(pack(state.to_json())))
    ends = [advance(each, 5)[1].effects for each in (state, stored)]
    np.testing.assert_allclose(*ends, rtol=1e-6)


def test_one_stray_chain_on_one_effect_is_not_convergence():
    draws = np.random.default_rng(0).standard_normal((3, 32, 384))
    assert not shortfall(draws)
    draws[1, 7] += 1.5
    assert shortfall(draws)


def test_a_start_that_is_still_remembered_is_not_convergence():
    draws = np.random.default_rng(0).standard_normal((3, 32, 32))
    assert not shortfall(draws)
    draws[1, 8:16] += 0.4
    assert shortfall(draws)
