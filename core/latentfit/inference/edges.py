"""Backing an optimum off the edge of its piece, where a last digit would move the likelihood."""

import numpy as np

from latentfit.data.arrays import Bools, Floats
from latentfit.inference.objective import Objective

MARGIN = 1e-8
"""The relative change that a point must survive: enough for 1e-9 in every parameter at once."""
LARGEST_JUMP = 1e-6
RADII = np.geomspace(1e-7, 1e-2, 11)
ACCEPTED_LOSS = 1e-3


def backed_off(objective: Objective, point: Floats, rng: np.random.Generator) -> Floats | None:
    """The point if it is steady, else the best steady one found nearby, else None."""
    if _steady(objective, point[None])[0]:
        return point
    low, high = objective.cube.low, objective.cube.high
    tries, tested = (512, 32) if objective.batched else (32, 4)
    good_enough = objective.nll(point[None])[0] + ACCEPTED_LOSS
    best, best_nll = None, np.inf
    for radius in RADII:
        factors = 1 + radius * rng.standard_normal((tries, objective.dimensions))
        cloud = objective.completed(np.clip(point[objective.is_free] * factors, low, high))
        nll = objective.nll(cloud)
        order = np.argsort(nll, kind="stable")[:tested]
        steady = order[_steady(objective, cloud[order])]
        if len(steady) and nll[steady[0]] < best_nll:
            best, best_nll = cloud[steady[0]], nll[steady[0]]
        if best_nll <= good_enough:
            break
    return best


def _steady(objective: Objective, points: Floats) -> Bools:
    """Whether the likelihood has no jump within MARGIN along any axis, fixed ones included."""
    count, size = points.shape
    low, high = np.array([p.allowed for p in objective.target.parameters]).T
    directions = np.concatenate([np.eye(size), -np.eye(size)])
    factors = 1 + MARGIN * np.array([directions / 2, directions])
    nudged = np.clip(points[:, None, None] * factors, low, high)
    here = objective.nll(points)[:, None]
    half, whole = objective.nll(nudged.reshape(-1, size)).reshape(count, 2, -1).swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        # A slope cancels out of the second difference, and a jump does not.
        return np.asarray((np.abs(whole - 2 * half + here) < LARGEST_JUMP).all(axis=1))
