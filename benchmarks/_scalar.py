"""The yardstick: the beta models' likelihoods as anyone would write them in numba, with libm."""

import math

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.kernels.compile import kernel
from latentfit.models.belief import CAP, FLOOR
from latentfit.models.n_state import DIFFICULTY, MAX_STATES
from latentfit.responses.beta import DENSITY_FLOOR, RATING_CLIP


@kernel
def _density(x: float, a: float, b: float) -> float:
    normaliser = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    if 0 < x < 1:
        return math.exp(normaliser + (a - 1) * math.log(x) + (b - 1) * math.log(1 - x))
    return math.exp(normaliser) * math.pow(x, a - 1) * math.pow(1 - x, b - 1)


@kernel
def _cost(rating: float, a: float, b: float) -> float:
    if math.isnan(rating):
        return 0.0
    clipped = min(max(rating, RATING_CLIP[0]), RATING_CLIP[1])
    return -math.log(DENSITY_FLOOR + _density(clipped, a, b))


@kernel
def _floored(weight: float) -> float:
    return weight if weight > 1 else FLOOR


@kernel
def _bounded(a: float, b: float) -> tuple[float, float]:
    a, b = _floored(a), _floored(b)
    return (a * CAP / (a + b), b * CAP / (a + b)) if a + b > CAP else (a, b)


@kernel
def _sd(a: float, b: float) -> float:
    return math.sqrt(a * b / ((a + b) * (a + b) * (a + b + 1)))


@kernel
def one_state(values: Floats, outcomes: Floats, ratings: Floats) -> float:
    tau_shock, tau_noshock, a, b, decay = values
    nll = 0.0
    for row, o in enumerate(outcomes):
        nll += _cost(ratings[row], a, b)
        a, b = _bounded((a + tau_shock * o) * decay, (b + tau_noshock * (1 - o)) * decay)
    return nll


@kernel
def n_state(values: Floats, outcomes: Floats, ratings: Floats) -> float:
    tau_shock, tau_noshock, alpha0, beta0, decay, eta = values
    a, b, surprise, mode, expected = np.zeros((5, MAX_STATES))
    a[0], b[0], first_sd = alpha0, beta0, _sd(alpha0, beta0)
    nll, count, active = 0.0, 1, 0
    for row, o in enumerate(outcomes):
        nll += _cost(ratings[row], a[active], b[active])
        for k in range(count):
            mode[k] = 0.5 if a[k] + b[k] == 2 else (a[k] - 1) / (a[k] + b[k] - 2)
            surprise[k] = 0.7 * surprise[k] + 0.3 * abs(o - mode[k])
            raw = mode[k] + surprise[k] * (2 * o - 1)
            expected[k] = 0.999 if raw > 1 else 0.001 if raw < 0 else raw

        threshold, mean = _sd(a[active], b[active]) * eta, expected[active]
        if surprise[active] >= threshold:
            create = count < MAX_STATES and surprise[active] >= threshold * DIFFICULTY[count - 1]
            for k in range(count if create else 0):
                reach = _sd(a[k], b[k]) * eta
                create = create and not mode[k] - reach < mean < mode[k] + reach
            if create:
                active = count
            elif count > 1:
                highest = -1.0
                for k in range(count):
                    density = _density(expected[k], a[k], b[k])
                    if density > highest:
                        active, highest = k, density

        for k in range(count):
            if k == active:
                grown_a, grown_b = a[k] + tau_shock * o, b[k] + tau_noshock * (1 - o)
                a[k], b[k] = _bounded(grown_a * decay, grown_b * decay)
            else:
                a[k], b[k] = _floored(a[k] * decay), _floored(b[k] * decay)
        if active == count:
            new_a = ((1 - mean) / (first_sd * first_sd) - 1 / mean) * (mean * mean)
            a[count], b[count] = _bounded(new_a, new_a * (1 / mean - 1))
            count += 1
    return nll


@kernel
def score_each(candidates: Floats, outcomes: Floats, ratings: Floats) -> Floats:
    """Loops inside compiled code, so that the yardstick pays for no Python calls."""
    nll = np.empty(len(candidates))
    for i, values in enumerate(candidates):
        if len(values) == 5:
            nll[i] = one_state(values, outcomes, ratings)
        else:
            nll[i] = n_state(values, outcomes, ratings)
    return nll
