"""When one score beats another."""

import numpy as np

from latentfit.data.arrays import Bools, Floats

ROUNDING = 1e-6
"""Scores this close are equal."""


def level_with_best(scores: Floats, variances: Floats | float = 0.0) -> Bools:
    """Along the last axis: the lowest score, and those within rounding or two standard errors."""
    best = scores.argmin(axis=-1)[..., None]
    spread = np.broadcast_to(variances, scores.shape)
    error = np.sqrt(spread + np.take_along_axis(spread, best, axis=-1))
    behind = scores - np.take_along_axis(scores, best, axis=-1)
    return np.asarray(behind <= np.maximum(ROUNDING, 2 * error))


def wins_and_ties(scores: Floats, variances: Floats | float = 0.0) -> tuple[Bools, Bools]:
    """Who is lowest alone, and who shares that place. A lone score has beaten nothing."""
    level = level_with_best(scores, variances)
    shared = level.sum(axis=-1, keepdims=True) > 1
    return level & ~shared & (scores.shape[-1] > 1), level & shared
