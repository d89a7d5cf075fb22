"""Least-squares sigmoids through the ten ratings around many switch points at once.

A sigmoid centred on its window is odd, so only the rise between mirrored ratings bears on its
steepness a: that rise is size * tanh(a * distance / 2), at a distance from the centre.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Floats, Ints

STEEPEST = 12.0
"""A perfect step has no finite optimum. Ratings in whole percent give no finite one above 11."""
FLATTEST = 1e-6
"""Less than this is rounding error, whose log would be a wild outlier."""
DISTANCES = np.arange(5) + 0.5
GRID = np.geomspace(FLATTEST / 2, 1.25 * STEEPEST, 120)


class Sigmoids(NamedTuple):
    steepness: Floats
    """With asymptotes at 0 and 1."""
    free_steepness: Floats
    """With asymptotes anywhere in 0..1. NaN where the ratings neither rise nor fall."""
    size: Floats
    """The later free asymptote minus the earlier one."""


class Pairs(NamedTuple):
    rise: Floats
    """As [switch, distance], and 0 where a rating of the pair is missing."""
    rated: Floats
    headroom: Floats
    """How far the mean rating is from the nearer end of the scale."""


def fit_sigmoids(ratings: Floats) -> Sigmoids:
    """Fit `ratings[switch, 10]`, each row of which has at least one complete mirrored pair.

    A missing rating takes its mirror image with it. Otherwise flat ratings away from 0.5 would
    tilt the curve.
    """
    before, after = ratings[:, 4::-1], ratings[:, 5:]
    level = np.nanmean((before + after) / 2, axis=1)
    rise = after - before
    pairs = Pairs(np.nan_to_num(rise), np.isfinite(rise) * 1.0, np.minimum(level, 1 - level))

    signed_grid = np.concatenate([-GRID[::-1], [0], GRID])
    steepness = np.abs(_minimise(_fixed_loss, pairs, signed_grid))
    steepness[steepness < FLATTEST] = 0

    free = _minimise(lambda a, some: _free_fit(a, some)[0], pairs, GRID)
    size = _free_fit(free, pairs)[1]
    free[(free < FLATTEST) | (np.abs(size) < FLATTEST)] = np.nan
    return Sigmoids(steepness, free, size)


def _shape(steepness: Floats, pairs: Pairs) -> Floats:
    return np.tanh(steepness[:, None] * DISTANCES / 2) * pairs.rated


def _fixed_loss(steepness: Floats, pairs: Pairs) -> Floats:
    loss: Floats = ((pairs.rise - _shape(steepness, pairs)) ** 2).sum(axis=1)
    return loss


def _free_fit(steepness: Floats, pairs: Pairs) -> tuple[Floats, Floats]:
    """The loss and the size at the best asymptotes for a given steepness."""
    shape = _shape(steepness, pairs)
    match, norm = (shape * pairs.rise).sum(axis=1), (shape**2).sum(axis=1)
    count = pairs.rated.sum(axis=1)
    # Where the best size would not fit in the scale, one asymptote rests on the scale's end.
    pinned = np.minimum((2 * count * pairs.headroom + np.abs(match)) / (count + norm), 1)
    fits = np.abs(match) <= 2 * pairs.headroom * norm
    size = np.where(fits, match / norm, np.copysign(pinned, match))
    level_error = np.where(fits, 0, pinned / 2 - pairs.headroom)
    loss = ((pairs.rise - size[:, None] * shape) ** 2).sum(axis=1) + 4 * count * level_error**2
    return loss, size


def _minimise(loss: Callable[[Floats, Pairs], Floats], pairs: Pairs, grid: Floats) -> Floats:
    """Search a grid first, since the loss can have several minima, and then refine."""

    def loss_of_rows(steepness: Floats, rows: Ints) -> Floats:
        return loss(steepness, Pairs(*(field[rows] for field in pairs)))

    best = np.argmin([loss(np.array([point]), pairs) for point in grid], axis=0)
    steepness: Floats = grid[best]
    inner = np.flatnonzero((best > 0) & (best < len(grid) - 1))
    bracket = [grid[best[inner] + offset] for offset in (-1, 0, 1)]
    from scipy.optimize import elementwise  # Slow to import, and most workers never need it.

    steepness[inner] = elementwise.find_minimum(loss_of_rows, bracket, args=(inner,)).x
    return np.clip(steepness, -STEEPEST, STEEPEST)
