"""Special functions of lanes, without branches, good to about 1e-13."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from latentfit.data.arrays import Floats
from latentfit.kernels.lanes import (
    Lanes,
    inlined,
    multiply_add,
    nearest_exponent,
    spread,
    sqrt,
    times_power_of_two,
    where,
)

_LOG_2 = math.log(2)
_ROUNDER = 1.5 * 2.0**52  # Adding this leaves no bits for a fraction.
_EXP_LIMIT = 700.0
_SHIFT = 4.0


def _fitted(
    function: Callable[[Floats], Floats], low: float, high: float, degree: int
) -> tuple[float, ...]:
    """The coefficients, highest power first, of a polynomial close to the best on low..high."""
    series = Chebyshev.interpolate(function, degree, domain=[low, high])
    return tuple(series.convert(kind=Polynomial).coef[::-1].tolist())


def _stirling_remainder(y: Floats) -> Floats:
    """log Gamma(y) less Stirling's formula: by its series far out, then by recurrence to y."""
    far, near = y + 40, y[:, None] + np.arange(40)
    series = 1 / (12 * far) - 1 / (360 * far**3) + 1 / (1260 * far**5) - 1 / (1680 * far**7)
    return np.asarray(series + ((near + 0.5) * np.log1p(1 / near) - 1).sum(axis=1))


_EXP = _fitted(np.exp, -_LOG_2 / 2, _LOG_2 / 2, 10)
_ATANH = _fitted(lambda w: 2 * np.arctanh(w**0.5) / w**0.5, 0, (3 - 8**0.5) ** 2, 6)
_STIRLING = _fitted(lambda w: _stirling_remainder(w**-0.5) * w**-0.5, 0, _SHIFT**-2, 6)
# In t = (z - 5) / (z + 5), as far as z = 9, past which the tail is under 1e-18.
_TAIL = _fitted(lambda t: special.erfcx(5 * (1 + t) / (1 - t) / 2**0.5) / 2, -1, 2 / 7, 16)

ROUGH_ERROR = 1e-4
ROUGH_FROM = 0.8
"""`rough_log_beta_density` keeps within ROUGH_ERROR for a and b from ROUGH_FROM to 100."""
_ROUGH_LOG = _fitted(lambda u: np.log1p(u) / u, 0.5**0.5 - 1, 2**0.5 - 1, 6)
_ROUGH_STIRLING = _fitted(lambda w: _stirling_remainder(w**-0.5) * w**-0.5, 0, ROUGH_FROM**-2, 2)


@inlined
def _polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    total = spread(coefficients[0])
    for power in range(1, len(coefficients)):
        total = multiply_add(total, x, coefficients[power])
    return total


@inlined
def log(x: Lanes) -> Lanes:
    """For positive, finite x."""
    exponent = nearest_exponent(x)
    near_one = times_power_of_two(x, -exponent)
    s = (near_one - 1) / (near_one + 1)
    return multiply_add(s, _polynomial(_ATANH, s * s), exponent * _LOG_2)


@inlined
def exp(x: Lanes) -> Lanes:
    held = where(x > _EXP_LIMIT, _EXP_LIMIT, x)
    exponent = multiply_add(held, 1 / _LOG_2, _ROUNDER) - _ROUNDER
    near_one = _polynomial(_EXP, multiply_add(exponent, -_LOG_2, held))
    return where(x > -_EXP_LIMIT, times_power_of_two(near_one, exponent), 0.0)


@inlined
def normal_cdf(z: Lanes) -> Lanes:
    size = where(abs(z) < 9, abs(z), 9.0)
    tail = exp(-0.5 * size * size) * _polynomial(_TAIL, (size - 5) / (size + 5))
    return where(z < 0, tail, 1 - tail)


@inlined
def _rising(x: Lanes) -> Lanes:
    """x (x + 1) (x + 2) (x + 3), which is Gamma(x + _SHIFT) / Gamma(x)."""
    ends = x * (x + 3)
    return ends * (ends + 2)


@inlined
def beta_density(a: Lanes, b: Lanes, log_x: Lanes, log_rest: Lanes) -> Lanes:
    """The Beta density at x, given the logs of x and 1 - x."""
    exponent, factor = beta_density_parts(a, b, log_x, log_rest)
    return exp(exponent) * factor


@inlined
def beta_density_parts(a: Lanes, b: Lanes, log_x: Lanes, log_rest: Lanes) -> tuple[Lanes, Lanes]:
    """Its exponent and its factor.

    Stirling's formula is applied at p = a + 4, q = b + 4 and their sum, where it is accurate
    and its three logarithms reduce to two. Rising products lead back down to a and b.
    """
    p, q = a + _SHIFT, b + _SHIFT
    total, product = p + q, p * q
    total_steps = _rising(a + b) * _rising(total - _SHIFT)
    # One division gives four reciprocals.
    triple = product * total
    inverse = 1 / (triple * total_steps)
    over_triple = inverse * total_steps
    over_total, over_product = over_triple * product, over_triple * total
    over_p, over_q = over_product * q, over_product * p

    exponent = over_total * _polynomial(_STIRLING, over_total * over_total)
    exponent = multiply_add(-over_p, _polynomial(_STIRLING, over_p * over_p), exponent)
    exponent = multiply_add(-over_q, _polynomial(_STIRLING, over_q * over_q), exponent)
    exponent = multiply_add(0.5 - p, log(p * over_total), exponent)
    exponent = multiply_add(0.5 - q, log(q * over_total), exponent)
    exponent = multiply_add(a - 1, log_x, multiply_add(b - 1, log_rest, exponent))
    steps = _rising(a) * _rising(b) * (inverse * triple)
    return exponent, steps * sqrt(total * (0.5 / math.pi))


@inlined
def _rough_log(x: Lanes) -> Lanes:
    exponent = nearest_exponent(x)
    u = times_power_of_two(x, -exponent) - 1
    return multiply_add(u, _polynomial(_ROUGH_LOG, u), exponent * _LOG_2)


@inlined
def rough_log_beta_density(a: Lanes, b: Lanes, x: Lanes) -> Lanes:
    """By Stirling's formula, for 0 < x < 1, at a third of the cost of `beta_density`."""
    total, product, rest = a + b, a * b, 1 - x
    inverse = 1 / (product * total)
    over_total, over_product = inverse * product, inverse * total
    over_a, over_b = over_product * b, over_product * a
    result = over_total * _polynomial(_ROUGH_STIRLING, over_total * over_total)
    result = multiply_add(-over_a, _polynomial(_ROUGH_STIRLING, over_a * over_a), result)
    result = multiply_add(-over_b, _polynomial(_ROUGH_STIRLING, over_b * over_b), result)
    result = multiply_add(a - 0.5, _rough_log(x * total * over_a), result)
    result = multiply_add(b - 0.5, _rough_log(rest * total * over_b), result)
    return multiply_add(-0.5, _rough_log(2 * math.pi * x * rest * over_total), result)
