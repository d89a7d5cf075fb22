"""Simulated ratings under a response that drifts. Predictive checks draw them by the million."""

import math

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.kernels.compile import kernel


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
