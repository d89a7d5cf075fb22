"""The volatile Kalman filter for a batch of candidates."""

import math

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.kernels.compile import kernel
from latentfit.kernels.exponential import logistic
from latentfit.kernels.lanes import WIDTH, load, spread, sqrt, store


@kernel
def volatile_kalman(parameters: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
    """Each row's expectancy and volatility. All are `[block, row, lane]`."""
    found = np.empty((2, len(parameters), len(outcomes), WIDTH))
    for block in range(len(parameters)):
        own, expectancy, volatility = parameters[block], found[0, block], found[1, block]
        rate, v, noise = load(own, 0), load(own, 1), load(own, 2)
        m, w = spread(0.0), noise
        for row, outcome in enumerate(outcomes):
            p = logistic(m)
            store(expectancy, row, p)
            store(volatility, row, v)
            if not math.isnan(outcome):
                k = (w + v) / (w + v + noise)
                new_m = m + sqrt(w + v) * (outcome - p)
                new_w = (1 - k) * (w + v)
                v = v + rate * ((new_m - m) * (new_m - m) + w + new_w - 2 * (1 - k) * w - v)
                m, w = new_m, new_w
    return found[0], found[1]
