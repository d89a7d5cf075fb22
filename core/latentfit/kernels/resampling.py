"""Fearnhead and Clifford's resampling, without listing every child.

The scheme keeps each child of weight h or more and samples the others systematically. Where the
sample falls among light children depends only on their running total, so they travel in bundles,
and a bundle is looked into only if the sample hits it. The survivors have the same distribution as
if every child had been listed.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentfit.data.arrays import Floats
from latentfit.kernels.compile import kernel

Indices = NDArray[np.uint32]
"""Unsigned, which spares every look-up numba's test for a negative index."""

step = kernel(_nrt=False)
"""Compiles a step of the filter. None allocates, and counting references to their many arrays
would more than double the time to compile."""

NEGLIGIBLE = 1e-10
"""Children below this share of the total weight are dropped."""

POOLED = 2**32 - 1
"""In place of a cause: all of a particle's light causes together."""


class Children(NamedTuple):
    """A list of children, or of bundles of them, in the order of their parents."""

    weight: Floats
    parent: Indices
    cause: Indices
    position: Floats
    """Where, within the weight of that parent and cause, a bundle starts or a survivor lies."""


class PooledCauses(NamedTuple):
    """Each particle's causes, divided into the light, which are pooled, and the heavy."""

    weight: Floats
    """`[slot]`: the pool's weight."""
    last_heavy: Indices
    """`[slot]`: one more than the last heavy cause, or 0 if there is none."""
    weight_before: Floats
    heavy_before: Indices
    """`[cause, slot]`: the same two, of the causes before this one."""


@step
def pool(table: Floats, rows: int, negligible: float, floor: float, pools: PooledCauses) -> None:
    """Pool the entries of `table[cause, slot]` that are below the floor."""
    pooled, last_heavy, weight_before, heavy_before = pools
    for slot in range(len(pooled)):
        pooled[slot], last_heavy[slot] = 0.0, 0
    for cause in range(rows):
        for slot in range(len(pooled)):
            weight, so_far, last = table[cause, slot], pooled[slot], last_heavy[slot]
            weight_before[cause, slot], heavy_before[cause, slot] = so_far, last
            pooled[slot] = so_far + (weight if (weight >= negligible) & (weight < floor) else 0.0)
            last_heavy[slot] = np.uint32(cause + 1) if weight >= floor else last


@step
def shortlist(
    table: Floats, pools: PooledCauses, parents: Indices, count: int, listed: Children
) -> int:
    """List each parent's heavy causes and its pool. Returns the list's length."""
    size = 0
    for index in range(count):
        parent = parents[index]
        link = pools.last_heavy[parent]
        while link:
            cause = np.uint32(link - 1)
            listed.parent[size], listed.cause[size] = parent, cause
            listed.weight[size] = table[cause, parent]
            size += 1
            link = pools.heavy_before[cause, parent]
        # Writing always and advancing sometimes is faster than a branch that cannot be predicted.
        listed.parent[size], listed.cause[size] = parent, POOLED
        listed.weight[size] = pools.weight[parent]
        size += pools.weight[parent] > 0
    return size


@kernel(_nrt=False, fastmath={"reassoc"})
def find_threshold(listed: Children, size: int, total: float, places: int) -> float:
    """The h that solves sum min(w / h, 1) = places, or 0 if there is a place for every child."""
    threshold, kept_before = total / places, -1
    # Newton's method from above: each step keeps more children, and the last is exact.
    while True:
        kept, light = 0, 0.0
        for entry in range(size):
            heavy = (listed.weight[entry] >= threshold) & (listed.cause[entry] != POOLED)
            kept += heavy
            light += 0.0 if heavy else listed.weight[entry]
        if light == 0:
            return 0.0
        if kept <= kept_before or kept >= places:
            return threshold
        threshold, kept_before = light / (places - kept), kept


@step
def select(
    listed: Children, size: int, threshold: float, uniform: float, survivors: Children
) -> int:
    """Keep the heavy children and sample the light ones. Returns how many survive."""
    places, count = len(survivors.weight), 0
    ahead = uniform * threshold
    for entry in range(size):
        weight, start = listed.weight[entry], listed.position[entry]
        parent, cause = listed.parent[entry], listed.cause[entry]
        if (weight >= threshold) & (cause != POOLED):
            if count < places:
                survivors.weight[count], survivors.position[count] = weight, start + weight / 2
                survivors.parent[count], survivors.cause[count] = parent, cause
                count += 1
            continue
        while ahead < weight and count < places:
            survivors.weight[count], survivors.position[count] = threshold, start + ahead
            survivors.parent[count], survivors.cause[count] = parent, cause
            count += 1
            ahead += threshold
        ahead -= weight
    return count


@step
def unpool(survivors: Children, count: int, pools: PooledCauses, rows: int) -> None:
    """Name the cause of each survivor that was sampled from a pool."""
    for child in range(count):
        if survivors.cause[child] == POOLED:
            parent, position = survivors.parent[child], survivors.position[child]
            cause = 0
            for row in range(1, rows):
                cause += pools.weight_before[row, parent] <= position
            survivors.cause[child] = cause
            survivors.position[child] = position - pools.weight_before[cause, parent]


@step
def assign_slots(
    survivors: Children, count: int, total: float, weights: Floats, slots: Indices, copies: Indices
) -> int:
    """Leave each parent's first survivor in the parent's slot, and give the others free ones.

    `copies` receives the slots to copy from and to, in its two rows. Returns how many there are.
    """
    for slot in range(len(weights)):
        weights[slot] = 0.0
    moving, previous = 0, -1
    for child in range(count):
        parent = survivors.parent[child]
        slots[child] = parent
        weights[parent] = 1.0
        copies[0, moving] = child
        moving += parent == previous
        previous = parent
    free = 0
    for slot in range(len(weights)):
        copies[1, free] = slot
        free += weights[slot] == 0
    for move in range(moving):
        child = copies[0, move]
        copies[0, move], slots[child] = slots[child], copies[1, move]
    for child in range(count):
        weights[slots[child]] = survivors.weight[child] / total
    return moving
