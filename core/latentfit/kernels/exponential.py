"""The exponential for a model's recursion, where an error would be carried from trial to trial."""

import math

from latentfit.kernels.lanes import Lanes, inlined, multiply_add, times_power_of_two, where

# log 2 in two parts, the first so short that its whole multiples are exact.
_LOG_2_HIGH = round(math.log(2) * 2**32) / 2**32
_LOG_2_LOW = -4.2009150726810846e-11
_ROUNDER = 1.5 * 2.0**52  # Adding this leaves no bits for a fraction.
_TAYLOR = tuple(1 / math.factorial(power) for power in range(14))


@inlined
def _four_terms(first: int, x: Lanes, square: Lanes) -> Lanes:
    low = multiply_add(x, _TAYLOR[first + 1], _TAYLOR[first])
    return multiply_add(square, multiply_add(x, _TAYLOR[first + 3], _TAYLOR[first + 2]), low)


@inlined
def exp(x: Lanes) -> Lanes:
    """Good to the last digit or so, and infinite where libm's overflows. Never under exp(-700)."""
    held = where(x > 710, 710.0, where(x < -700, -700.0, x))
    twos = multiply_add(held, 1 / math.log(2), _ROUNDER) - _ROUNDER
    rest = multiply_add(twos, -_LOG_2_LOW, multiply_add(twos, -_LOG_2_HIGH, held))
    # In groups that do not wait for one another: the next trial waits for this.
    square = rest * rest
    fourth = square * square
    tail = multiply_add(fourth, _four_terms(10, rest, square), _four_terms(6, rest, square))
    tail = multiply_add(fourth, tail, _four_terms(2, rest, square))
    return 2 * times_power_of_two(1 + multiply_add(square, tail, rest), twos - 1)


@inlined
def logistic(x: Lanes) -> Lanes:
    return 1 / (1 + exp(-x))
