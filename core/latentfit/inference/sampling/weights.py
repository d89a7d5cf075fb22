"""Arithmetic on importance weights."""

import math

import numpy as np

from latentfit.data.arrays import Floats, Ints


def log_prior(z: Floats) -> Floats:
    return np.asarray(-0.5 * (np.einsum("ij,ij->i", z, z) + z.shape[1] * math.log(2 * math.pi)))


def relative(log_weights: Floats) -> Floats:
    """The weights, with the largest as 1."""
    return np.asarray(np.exp(log_weights - log_weights.max()))


def log_mean(log_weights: Floats) -> float:
    top = float(log_weights.max())
    return top + math.log(relative(log_weights).mean()) if top > -math.inf else top


def effective_size(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def power_keeping(log_weights: Floats, share: float, most: float = 1.0) -> float:
    """The highest power of the weights that keeps this share of the possible points effective."""
    possible = log_weights[log_weights > -np.inf]
    possible, wanted = possible - possible.max(), share * len(possible)
    if effective_size(np.exp(most * possible)) >= wanted:
        return most
    low, high = math.log(most) - 24, math.log(most)
    for _ in range(9):
        middle = (low + high) / 2
        enough = effective_size(np.exp(math.exp(middle) * possible)) >= wanted
        low, high = (middle, high) if enough else (low, middle)
    return math.exp(low)


def clipped(log_weights: Floats) -> Floats:
    """Weights to fit a proposal to: the largest few are made equal, so that none rules the fit."""
    possible = log_weights[log_weights > -np.inf]
    rank = max(0, len(possible) - math.isqrt(len(log_weights)) // 2)
    return relative(np.minimum(log_weights, np.partition(possible, rank)[rank]))


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling. The rows come in rising order."""
    edges = np.cumsum(weights)
    marks = (np.arange(count) + 1 - rng.random()) / count * edges[-1]
    return np.asarray(edges.searchsorted(marks))
