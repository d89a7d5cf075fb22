"""The responses' likelihoods, for WIDTH candidates at a time."""

import math

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.data.series import Series
from latentfit.kernels.compile import kernel
from latentfit.kernels.lanes import WIDTH, Lanes, inlined, load, spread, store, where
from latentfit.kernels.special import beta_density, log, normal_cdf
from latentfit.responses import DENSITY_FLOOR, LAPSE, RATING_CLIP, Response, rating_levels

# Likelihoods are multiplied, and a logarithm is taken only this often. None is far under 1e-12.
_ROWS_PER_LOG = 16


def rating_terms(series: Series, response: Response) -> Floats:
    """What a response needs of each rating, one row each, led by NaN where there is none.

    Beta: the logs of r and 1 - r. Gaussian: the edges of r's level, and the chance of a lapse.
    """
    terms = np.empty((len(series), 3))
    if response.name == "beta":
        ratings = np.clip(series.ratings, *RATING_CLIP)
        terms[:, 0], terms[:, 1] = np.log(ratings), np.log1p(-ratings)
    else:
        level, top = rating_levels(series), series.levels - 1
        terms[:, 0] = np.where(level <= 0, -np.inf, (level - 0.5) / top)
        terms[:, 1] = np.where(level >= top, np.inf, (level + 0.5) / top)
        terms[:, 2] = LAPSE / series.levels
    return terms


@inlined
def take_block(rows: Floats, first: int, block: Floats) -> None:
    """Turn WIDTH candidates' rows into the block's lanes. The last candidate fills any spare."""
    for lane in range(WIDTH):
        row = min(first + lane, len(rows) - 1)
        for column in range(rows.shape[1]):
            block[column, lane] = rows[row, column]


@inlined
def block_count(candidates: Floats) -> int:
    return (len(candidates) + WIDTH - 1) // WIDTH


@inlined
def beta_nll(a: Floats, b: Floats, terms: Floats) -> Lanes:
    nll = spread(0.0)
    for first in range(0, len(terms), _ROWS_PER_LOG):
        product = spread(1.0)
        for row in range(first, min(first + _ROWS_PER_LOG, len(terms))):
            if not math.isnan(terms[row, 0]):
                density = beta_density(load(a, row), load(b, row), terms[row, 0], terms[row, 1])
                product = product * (DENSITY_FLOOR + density)
        nll = nll - log(product)
    return nll


@inlined
def gaussian_nll(expectancy: Floats, sigma: Lanes, terms: Floats) -> Lanes:
    nll, precision = spread(0.0), 1 / sigma
    for first in range(0, len(terms), _ROWS_PER_LOG):
        product = spread(1.0)
        for row in range(first, min(first + _ROWS_PER_LOG, len(terms))):
            if not math.isnan(terms[row, 0]):
                mean = load(expectancy, row)
                below = normal_cdf((terms[row, 0] - mean) * precision)
                through = normal_cdf((terms[row, 1] - mean) * precision)
                product = product * ((1 - LAPSE) * (through - below) + terms[row, 2])
                # A prediction that is not finite must spoil the total.
                nll = where(abs(mean) < math.inf, nll, math.nan)
        nll = nll - log(product)
    return nll


@kernel
def score_expectancies(expectancies: Floats, sigmas: Floats, terms: Floats) -> Floats:
    """Each candidate's gaussian NLL, from its row of expectancies and its row of one sigma."""
    nll = np.empty((block_count(expectancies), WIDTH))
    block, sigma = np.empty((len(terms), WIDTH)), np.empty((1, WIDTH))
    for number in range(len(nll)):
        take_block(expectancies, number * WIDTH, block)
        take_block(sigmas, number * WIDTH, sigma)
        store(nll, number, gaussian_nll(block, load(sigma, 0), terms))
    return nll
