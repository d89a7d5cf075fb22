"""The amplitude response's negative log likelihoods. Arrays are `[block, row, lane]`."""

import math

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.kernels.compile import kernel
from latentfit.kernels.lanes import WIDTH, load, multiply_add, spread, store
from latentfit.kernels.special import log

_ROOT_TWO_PI = math.sqrt(2 * math.pi)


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
