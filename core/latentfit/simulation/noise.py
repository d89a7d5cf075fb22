"""Rating noise that may carry over from one rating to the next."""

import math

import numpy as np

from latentfit.data.arrays import Bools, Floats

MAX_CORRELATION = 0.99


def autoregressive_noise(rated: Bools, correlation: float, rng: np.random.Generator) -> Floats:
    """A stationary Gaussian AR(1) process of variance 1 over the rated rows; 0 elsewhere."""
    values = rng.standard_normal(int(rated.sum())).tolist()
    fresh = math.sqrt(1 - correlation**2)
    for t in range(1, len(values)):
        values[t] = correlation * values[t - 1] + fresh * values[t]
    noise = np.zeros(len(rated))
    noise[rated] = values
    return noise


def lag_one_correlation(scores: Floats) -> float:
    """0 where there are too few scores, or too little spread, to tell."""
    earlier, later = scores[:-1], scores[1:]
    if len(earlier) < 3 or min(np.ptp(earlier), np.ptp(later)) < 1e-9:
        return 0.0
    return float(np.clip(np.corrcoef(earlier, later)[0, 1], -MAX_CORRELATION, MAX_CORRELATION))
