"""A mixture of Student t's, for points that are `[block, axis, lane]`.

A component has a mean, a lower-triangular whitener that undoes its scale, and a height: its
density at the mean, times its weight.
"""

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.kernels.compile import kernel
from latentfit.kernels.lanes import WIDTH, Lanes, inlined, load, multiply_add, spread, sqrt, store

_TINY = 1e-300


@inlined
def _closeness(
    block: Floats, mean: Floats, whitener: Floats, freedom: int, offsets: Floats
) -> Lanes:
    """1 / (1 + the squared distance / freedom). It leaves point - mean in `offsets`."""
    squared = spread(0.0)
    for i in range(len(mean)):
        store(offsets, i, load(block, i) - mean[i])
        whitened = spread(0.0)
        for j in range(i + 1):
            whitened = multiply_add(load(offsets, j), whitener[i, j], whitened)
        squared = multiply_add(whitened, whitened, squared)
    return freedom / (freedom + squared)


@inlined
def _half_power(x: Lanes, twice: int) -> Lanes:
    result = sqrt(x) if twice % 2 else spread(1.0)
    for _ in range(twice // 2):
        result = result * x
    return result


@kernel
def density(
    points: Floats, means: Floats, whiteners: Floats, heights: Floats, freedom: int
) -> Floats:
    axes = means.shape[1]
    densities, offsets = np.empty((len(points), WIDTH)), np.empty((axes, WIDTH))
    for number in range(len(points)):
        total = spread(_TINY)
        for k in range(len(means)):
            near = _closeness(points[number], means[k], whiteners[k], freedom, offsets)
            total = total + heights[k] * _half_power(near, freedom + axes)
        store(densities, number, total)
    return densities


@kernel
def moments(
    points: Floats,
    weights: Floats,
    means: Floats,
    whiteners: Floats,
    heights: Floats,
    freedom: int,
) -> Floats:
    """The expectation step of EM: per component, sums over its share of the points.

    With x = (point - mean, 1), they are x x' in the lower triangle, with far points counting for
    less as a t demands; then the share, and the sum of its squares. The lanes are yet to be added.
    """
    count, axes = means.shape
    cells = (axes + 1) * (axes + 2) // 2
    sums, offsets = np.zeros((count, cells + 2, WIDTH)), np.ones((count, axes + 1, WIDTH))
    nearness, parts = np.empty((count, WIDTH)), np.empty((count, WIDTH))
    for number in range(len(points)):
        total = spread(_TINY)
        for k in range(count):
            near = _closeness(points[number], means[k], whiteners[k], freedom, offsets[k])
            part = heights[k] * _half_power(near, freedom + axes)
            store(nearness, k, near)
            store(parts, k, part)
            total = total + part
        per_density = load(weights, number) / total
        for k in range(count):
            own, x, share = sums[k], offsets[k], load(parts, k) * per_density
            pull, cell = share * load(nearness, k) * (1 + axes / freedom), 0
            for i in range(axes + 1):
                pulled = pull * load(x, i)
                for j in range(i + 1):
                    store(own, cell, multiply_add(pulled, load(x, j), load(own, cell)))
                    cell += 1
            store(own, cells, load(own, cells) + share)
            store(own, cells + 1, multiply_add(share, share, load(own, cells + 1)))
    return sums
