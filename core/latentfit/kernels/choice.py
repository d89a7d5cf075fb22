"""The choice response's negative log likelihoods. Arrays are `[block, row, lane]`."""

import math

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.kernels.compile import kernel
from latentfit.kernels.exponential import logistic
from latentfit.kernels.lanes import WIDTH, load, spread, store, where
from latentfit.kernels.scoring import ROWS_PER_LOG, spoilt
from latentfit.kernels.special import log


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
