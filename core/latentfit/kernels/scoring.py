"""The responses' negative log likelihoods. Arrays are `[block, row, lane]`, as in a Forecast.

`terms` has a row for each row of the series, led by NaN where there is no rating.
"""

import math

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.kernels.compile import kernel
from latentfit.kernels.lanes import WIDTH, Lanes, inlined, load, spread, sqrt, store, where
from latentfit.kernels.special import beta_density, log, normal_cdf

# Likelihoods are multiplied, and a logarithm is taken only this often. None is far under 1e-12.
ROWS_PER_LOG = 16


@kernel
def score_beta(a: Floats, b: Floats, terms: Floats, floor: float) -> Floats:
    """`terms` holds the logs of r and 1 - r."""
    scores = np.empty((len(a), WIDTH))
    for block in range(len(a)):
        nll, own_a, own_b = spread(0.0), a[block], b[block]
        for first in range(0, len(terms), ROWS_PER_LOG):
            product = spread(1.0)
            for row in range(first, min(first + ROWS_PER_LOG, len(terms))):
                if not math.isnan(terms[row, 0]):
                    density = beta_density(
                        load(own_a, row), load(own_b, row), terms[row, 0], terms[row, 1]
                    )
                    product = product * (floor + density)
            nll = nll - log(product)
        store(scores, block, nll)
    return scores


@inlined
def _level_probability(
    mean: Lanes, precision: Lanes, terms: Floats, row: int, lapse: float
) -> Lanes:
    """`terms` holds the edges of the rating's level, and the chance of lapsing onto it."""
    below = normal_cdf((terms[row, 0] - mean) * precision)
    through = normal_cdf((terms[row, 1] - mean) * precision)
    return (1 - lapse) * (through - below) + terms[row, 2]


@inlined
def spoilt(nll: Lanes, prediction: Lanes) -> Lanes:
    """A prediction that is not finite must spoil the total."""
    return where(abs(prediction) < math.inf, nll, math.nan)


@kernel
def score_gaussian(expectancy: Floats, parameters: Floats, terms: Floats, lapse: float) -> Floats:
    scores = np.empty((len(expectancy), WIDTH))
    for block in range(len(expectancy)):
        nll, precision, means = spread(0.0), 1 / load(parameters[block], 0), expectancy[block]
        for first in range(0, len(terms), ROWS_PER_LOG):
            product = spread(1.0)
            for row in range(first, min(first + ROWS_PER_LOG, len(terms))):
                if not math.isnan(terms[row, 0]):
                    mean = load(means, row)
                    product = product * _level_probability(mean, precision, terms, row, lapse)
                    nll = spoilt(nll, mean)
            nll = nll - log(product)
        store(scores, block, nll)
    return scores


@kernel
def score_correlated(
    expectancy: Floats, parameters: Floats, terms: Floats, order: Ints, lapse: float
) -> Floats:
    """`order` lists the rated rows cue by cue.

    After the gaussian's three, `terms` holds the rating, and whether it is its cue's first.
    """
    scores = np.empty((len(expectancy), WIDTH))
    for block in range(len(expectancy)):
        own, means = parameters[block], expectancy[block]
        persistence, usual = load(own, 1), 1 / load(own, 0)
        gain = load(own, 2) * persistence
        at_first = usual / sqrt(1 + gain * gain / (1 - persistence * persistence))
        nll, drift = spread(0.0), spread(0.0)
        for first in range(0, len(order), ROWS_PER_LOG):
            product = spread(1.0)
            for place in range(first, min(first + ROWS_PER_LOG, len(order))):
                row, precision = order[place], usual
                if terms[row, 4]:
                    drift, precision = spread(0.0), at_first
                centre = load(means, row) + drift
                product = product * _level_probability(centre, precision, terms, row, lapse)
                drift = persistence * drift + gain * (terms[row, 3] - centre)
                nll = spoilt(nll, centre)
            nll = nll - log(product)
        store(scores, block, nll)
    return scores
