"""Fearnhead and Clifford's resampling, without listing every child.

The scheme keeps each child of weight h or more and samples the others systematically. Where the
sample falls among light children depends only on their running total, so they travel in bundles,
and a bundle is looked into only if the sample hits it. The survivors have the same distribution as
if every child had been listed.
"""

from typing import NamedTuple

from latentfit.arrays import Floats, Ints
from latentfit.kernels.compile import kernel

NEGLIGIBLE = 1e-10
"""Children below this share of the total weight are dropped."""

POOLED = -1
"""In place of a cause: all of a particle's light causes together."""


class Children(NamedTuple):
    """A list of children, or of bundles of them, in the order of their parents."""

    weight: Floats
    parent: Ints
    cause: Ints
    position: Floats
    """Where, within the weight of that parent and cause, a bundle starts or a survivor lies."""


@kernel
def shortlist(
    table: Floats,
    rows: int,
    parents: Ints,
    count: int,
    negligible: float,
    floor: float,
    pooled: Floats,
    listed: Children,
) -> int:
    """List the entries of `table[cause, slot]` that reach the floor, and pool the rest by parent.

    `pooled[cause, slot]` receives the pooled weight of the causes before this one.
    """
    for cause in range(rows):
        for slot in range(table.shape[1]):
            weight = table[cause, slot]
            light = weight if (weight >= negligible) & (weight < floor) else 0.0
            pooled[cause + 1, slot] = pooled[cause, slot] + light
    size = 0
    for index in range(count):
        parent = parents[index]
        # Writing always and advancing sometimes is faster than a branch that cannot be predicted.
        for cause in range(rows):
            listed.parent[size], listed.cause[size] = parent, cause
            size += table[cause, parent] >= floor
        listed.parent[size], listed.cause[size] = parent, POOLED
        size += pooled[rows, parent] > 0
    for entry in range(size):
        parent, cause = listed.parent[entry], listed.cause[entry]
        listed.weight[entry] = pooled[rows, parent] if cause == POOLED else table[cause, parent]
    return size


@kernel(fastmath={"reassoc"})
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


@kernel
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


@kernel
def unpool(survivors: Children, count: int, pooled: Floats, rows: int) -> None:
    """Name the cause of each survivor that was sampled from a pool."""
    for child in range(count):
        if survivors.cause[child] == POOLED:
            parent, position = survivors.parent[child], survivors.position[child]
            cause = 0
            for row in range(1, rows):
                cause += pooled[row, parent] <= position
            survivors.cause[child] = cause
            survivors.position[child] = position - pooled[cause, parent]


@kernel
def assign_slots(
    survivors: Children, count: int, total: float, weights: Floats, slots: Ints, copies: Ints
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
