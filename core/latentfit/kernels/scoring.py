"""The responses' negative log likelihoods and draws. Arrays are `[block, row, lane]`.

`terms` has a row for each row of the series, with NaN where there is no rating.
"""

import math

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.kernels.compile import kernel
from latentfit.kernels.constants import LEAST_ERROR
from latentfit.kernels.exponential import logistic
from latentfit.kernels.lanes import (
    WIDTH,
    Lanes,
    inlined,
    load,
    multiply_add,
    spread,
    sqrt,
    store,
    where,
)
from latentfit.kernels.special import beta_density_parts, exp, log, normal_cdf

# Likelihoods are multiplied, and a logarithm is taken only this often. None is far under 1e-12.
ROWS_PER_LOG = 16

_ROOT_TWO_PI = math.sqrt(2 * math.pi)


@kernel
def score_beta(a: Floats, b: Floats, terms: Floats, floor: float) -> Floats:
    """`terms` holds the logs of r and 1 - r."""
    scores = np.empty((len(a), WIDTH))
    exponents, factors = np.empty((ROWS_PER_LOG, WIDTH)), np.empty((ROWS_PER_LOG, WIDTH))
    for block in range(len(a)):
        nll, own_a, own_b = spread(0.0), a[block], b[block]
        for first in range(0, len(terms), ROWS_PER_LOG):
            # A CPU overlaps the rows of two short loops better than those of one long one.
            product, count = spread(1.0), 0
            for row in range(first, min(first + ROWS_PER_LOG, len(terms))):
                if not math.isnan(terms[row, 0]):
                    exponent, factor = beta_density_parts(
                        load(own_a, row), load(own_b, row), terms[row, 0], terms[row, 1]
                    )
                    store(exponents, count, exponent)
                    store(factors, count, factor)
                    count += 1
            for k in range(count):
                product = product * (floor + exp(load(exponents, k)) * load(factors, k))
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


@inlined
def _rescaling(parameters: Floats, usual: int) -> tuple[Lanes, Lanes]:
    """The offset and the gain. Any rows after the `usual` ones are rating_low and rating_high."""
    if len(parameters) == usual:
        return spread(0.0), spread(1.0)
    return load(parameters, usual), load(parameters, usual + 1) - load(parameters, usual)


@kernel
def score_gaussian(expectancy: Floats, parameters: Floats, terms: Floats, lapse: float) -> Floats:
    scores = np.empty((len(expectancy), WIDTH))
    for block in range(len(expectancy)):
        nll, precision, means = spread(0.0), 1 / load(parameters[block], 0), expectancy[block]
        low, span = _rescaling(parameters[block], 1)
        for first in range(0, len(terms), ROWS_PER_LOG):
            product = spread(1.0)
            for row in range(first, min(first + ROWS_PER_LOG, len(terms))):
                if not math.isnan(terms[row, 0]):
                    mean = multiply_add(span, load(means, row), low)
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
        low, span = _rescaling(own, 3)
        for first in range(0, len(order), ROWS_PER_LOG):
            product = spread(1.0)
            for place in range(first, min(first + ROWS_PER_LOG, len(order))):
                row, precision = order[place], usual
                if terms[row, 4]:
                    drift, precision = spread(0.0), at_first
                centre = multiply_add(span, load(means, row), low) + drift
                product = product * _level_probability(centre, precision, terms, row, lapse)
                drift = persistence * drift + gain * (terms[row, 3] - centre)
                nll = spoilt(nll, centre)
            nll = nll - log(product)
        store(scores, block, nll)
    return scores


@inlined
def _t4_mass(low: Lanes, high: Lanes, four_variances: Lanes) -> Lanes:
    """Four times the mass of Student's t with 4 degrees of freedom between two deviations."""
    low_root = sqrt(multiply_add(low, low, four_variances))
    high_root = sqrt(multiply_add(high, high, four_variances))
    inverse = 1 / (low_root * high_root)  # One division serves both.
    u, v = low * high_root * inverse, high * low_root * inverse
    return v * multiply_add(-v, v, 3) - u * multiply_add(-u, u, 3)


@inlined
def anchored_nll(means: Floats, parameters: Floats, terms: Floats, lapse: float) -> Lanes:
    """For one block. `terms` lists all rows, cue by cue, and has finite edges.

    After the gaussian's three, it holds the rating, whether the row is its cue's first, the
    outcome of the cue's previous row, and the row's place in `means`.
    """
    sigma, carry_over = load(parameters, 0), load(parameters, 1)
    four_variances = 4 * sigma * sigma
    low, span = _rescaling(parameters, 2)
    nll, drift, left, before = spread(0.0), spread(0.0), spread(1.0), spread(0.0)
    for first in range(0, len(terms), 2 * ROWS_PER_LOG):  # A lapse keeps each far above 1e-9.
        product = spread(1.0)
        for place in range(first, min(first + 2 * ROWS_PER_LOG, len(terms))):
            mean = load(means, int(terms[place, 6]))
            rating, outcome = terms[place, 3], terms[place, 5]
            if not math.isnan(outcome):
                error = outcome - before
                share = (outcome - mean) / error
                share = where(share > 0, where(share < 1, share, 1.0), 0.0)
                left = where(abs(error) > LEAST_ERROR, share, left)
                drift = drift * left
            elif terms[place, 4]:
                drift, left = spread(0.0), spread(1.0)
            before = mean
            if not math.isnan(rating):
                centre = multiply_add(span, mean, low) + drift
                mass = _t4_mass(terms[place, 0] - centre, terms[place, 1] - centre, four_variances)
                product = product * multiply_add(mass, (1 - lapse) / 4, terms[place, 2])
                drift = multiply_add(carry_over, rating - centre, drift)
        nll = spoilt(nll - log(product), product)
    return nll


@kernel
def score_anchored(expectancy: Floats, parameters: Floats, terms: Floats, lapse: float) -> Floats:
    scores = np.empty((len(expectancy), WIDTH))
    for block in range(len(expectancy)):
        store(scores, block, anchored_nll(expectancy[block], parameters[block], terms, lapse))
    return scores


@kernel
def score_amplitude(
    signal: Floats, parameters: Floats, rows: Ints, amplitudes: Floats, places: Floats
) -> Floats:
    """`amplitudes` and `places` belong to the scored `rows`."""
    scores = np.empty((len(signal), WIDTH))
    for block in range(len(signal)):
        own, by_row = parameters[block], signal[block]
        baseline, gain, fall, sigma = load(own, 0), load(own, 1), -load(own, 2), load(own, 3)
        squares = spread(0.0)
        for k in range(len(rows)):
            rest = multiply_add(fall, places[k], baseline - amplitudes[k])
            miss = multiply_add(gain, load(by_row, rows[k]), rest)
            squares = multiply_add(miss, miss, squares)
        store(scores, block, squares / (2 * sigma * sigma) + len(rows) * log(_ROOT_TWO_PI * sigma))
    return scores


@kernel
def score_choice(
    expectancy: Floats, parameters: Floats, signs: Floats, clip: tuple[float, float], lapse: float
) -> Floats:
    """`signs` is 1 for a yes, -1 for a no, and NaN where there is no answer."""
    scores = np.empty((len(expectancy), WIDTH))
    low, high = clip
    for block in range(len(expectancy)):
        bias, slope = load(parameters[block], 0), load(parameters[block], 1)
        nll, by_row = spread(0.0), expectancy[block]
        for first in range(0, len(signs), ROWS_PER_LOG):
            product = spread(1.0)
            for row in range(first, min(first + ROWS_PER_LOG, len(signs))):
                if not math.isnan(signs[row]):
                    p = load(by_row, row)
                    nll = spoilt(nll, p)
                    p = where(p > low, where(p < high, p, high), low)
                    chosen = logistic(signs[row] * (bias + slope * log(p / (1 - p))))
                    product = product * (lapse / 2 + (1 - lapse) * chosen)
            nll = nll - log(product)
        store(scores, block, nll)
    return scores


@kernel
def drifting_ratings(
    rows: Floats, levels: int, carry_over: float, lapse: float, heavy_tails: bool
) -> Floats:
    """The lowest level that reaches each rated row's quantile, on 0..1."""
    expected, kept, scales, quantiles, rated, cues = rows
    top, ratings = levels - 1, np.full(len(cues), np.nan)
    drifts = np.zeros(int(cues.max()) + 1 if len(cues) else 0)
    for row in range(len(cues)):
        cue = int(cues[row])
        drifts[cue] *= kept[row]
        if not rated[row]:
            continue
        centre, low, high = expected[row] + drifts[cue], 0, top
        while low < high:
            level = (low + high) // 2
            x = ((level + 0.5) / top - centre) / scales[row]
            if heavy_tails:
                u = x / math.sqrt(4 + x * x)
                below = 0.5 + u * (3 - u * u) / 4
            else:
                below = math.erfc(-x / math.sqrt(2)) / 2
            if (1 - lapse) * below + lapse / levels * (level + 1) < quantiles[row]:
                low = level + 1
            else:
                high = level
        ratings[row] = low / top
        drifts[cue] += carry_over * (ratings[row] - centre)
    return ratings
