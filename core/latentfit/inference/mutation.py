"""New points of the unit cube: scattered afresh, or bred from good ones."""

import numpy as np

from latentfit.data.arrays import Floats, Ints

BROOD = 16
"""Children per parent. Siblings mostly take the same branches, which suits a SIMD kernel."""
NEAR_A_FACE = 0.3
NUDGE = 0.002


def scattered(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Uniform, but with many coordinates on a face or close to one, where optima often lie."""
    uniform = rng.random(shape)
    gaps = np.maximum(10 ** rng.uniform(-3.5, -0.7, shape) - 1e-3, 0)
    by_face = np.where(uniform < 0.5, gaps, 1 - gaps)
    return np.where(rng.random(shape) < NEAR_A_FACE, by_face, uniform)


def children(
    units: Floats,
    picks: Ints,
    neighbours: int,
    jitter: tuple[float, float],
    rng: np.random.Generator,
) -> Floats:
    """BROOD children of each picked point, in a row. They may lie outside the cube.

    Good pieces are thin slivers, so most moves take their direction from the nearest good points.
    """
    count, size, share = len(picks), units.shape[1], BROOD // 8
    parents = units[picks][:, None]
    distances = (units**2).sum(axis=1) - 2 * units[picks] @ units.T
    neighbours = min(neighbours, len(units))
    near = units[np.argpartition(distances, neighbours - 1, axis=1)[:, :neighbours]]
    mates = near[np.arange(count)[:, None], rng.integers(neighbours, size=(4, count, share))]

    def scales(low: float, high: float, shares: int) -> Floats:
        return np.exp(rng.uniform(np.log(low), np.log(high), (count, shares * share, 1)))

    def normal(shares: int, width: int = size) -> Floats:
        return rng.standard_normal((count, shares * share, width))

    spread = (near - near.mean(axis=1, keepdims=True)) / np.sqrt(neighbours)
    like_the_neighbours = parents + normal(2, neighbours) @ spread * scales(0.1, 1.25, 2)
    along_a_difference = parents + (mates[0] - mates[1]) * scales(0.1, 1, 1)
    in_line = parents + (mates[2] - parents) * 0.7 * normal(1, 1) + NUDGE * normal(1)
    crossed = np.where(rng.random(mates[3].shape) < 0.35, mates[3], parents + NUDGE * normal(1))
    jittered = parents + scales(*jitter, 2) * normal(2) * (normal(2) > 0)
    axes = rng.integers(size, size=(count, share, 1)) == np.arange(size)
    redrawn = np.where(axes, scattered((count, share, 1), rng), parents)
    kinds = (like_the_neighbours, along_a_difference, in_line, crossed, jittered, redrawn)
    return np.concatenate(kinds, axis=1).reshape(-1, size)
