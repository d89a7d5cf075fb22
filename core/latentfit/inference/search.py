"""The global search: explore apart, merge, follow the best pieces, and polish."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.inference.archive import Stage, evolve
from latentfit.inference.descent import descend
from latentfit.inference.mutation import scattered
from latentfit.inference.objective import Objective, Sample, joined


class Budget(NamedTuple):
    """Evaluations at an effort of 1."""

    islands: int
    per_island: int
    per_corner: int
    merging: int
    tracing: int
    polishing: int


PIECEWISE = Budget(3, 42_000, 26_000, merging=50_000, tracing=60_000, polishing=10_000)
SMOOTH = Budget(1, 12_000, 3_000, merging=0, tracing=4_000, polishing=16_000)
PLAIN = Budget(1, 2_000, 500, merging=0, tracing=0, polishing=4_000)

EXPLORE = Stage(8, False, 300, parents=32, neighbours=24, jitter=(3e-3, 0.2), patience=(4, 4))
MERGE = Stage(20, False, 400, parents=48, neighbours=16, jitter=(3e-3, 0.1), patience=(2, 2))
TRACE = Stage(40, True, 400, parents=32, neighbours=12, jitter=(5e-4, 0.03), patience=(1.5, 0.5))

SCATTERED_SHARE = 0.12
POINTS_HANDED_ON = 5
APART = 0.05
"""Two points are distinct if they differ by this much on some axis of the cube."""


def search(objective: Objective, effort: float, rng: np.random.Generator) -> Floats:
    """A few good and distinct points of the cube, the best first."""
    piecewise = objective.is_piecewise()
    budget = PIECEWISE if piecewise else SMOOTH if objective.batched else PLAIN
    # Effort goes in equal parts to more runs and to longer ones.
    runs = max(1, round(math.sqrt(effort)))
    length = effort / runs
    runs *= objective.target.model.search_runs
    whole = np.array([[0.0], [1.0]]).repeat(objective.dimensions, axis=1)
    regions = [(whole, budget.per_island)] * budget.islands
    regions += [(corner, budget.per_corner) for corner in _corners(objective)]

    results = []
    for _ in range(runs):
        found = joined(*(_explore(objective, box, share * length, rng) for box, share in regions))
        if budget.merging:
            found = evolve(objective.sample, found, MERGE, budget.merging * length, rng)
        traced = evolve(objective.sample, found, TRACE, budget.tracing * length, rng)
        # Tracing crowds into the best basin, so the others come from the stage before it.
        results += [traced, found]
    starts = _distinct(joined(*results), POINTS_HANDED_ON * runs)
    polished = _polish(objective, starts, piecewise, budget.polishing * length, rng)
    return _distinct(polished, POINTS_HANDED_ON).units


def _corners(objective: Objective) -> Iterator[Floats]:
    """The model's corners as boxes in the cube: a row of lows and a row of highs."""
    cube, free = objective.cube, objective.target.free
    for corner in objective.target.model.corners:
        ends = np.array([corner.get(p.name, p.bounds) for p in free], dtype=np.float64).T
        box = cube.to_unit(np.clip(ends, cube.low, cube.high))
        if (box[1] > box[0]).any():
            yield box


def _explore(
    objective: Objective, box: Floats, evaluations: float, rng: np.random.Generator
) -> Sample:
    """Evolve from scratch within a box, which is stretched to a unit cube of its open axes."""
    low, high = box
    stretch = np.diag(high - low)[high > low]

    def sample(units: Floats) -> Sample:
        inside = np.clip(units, 0.0, 1.0)
        return objective.sample(low + inside @ stretch)._replace(units=inside)

    start = sample(scattered((max(16, int(SCATTERED_SHARE * evaluations)), len(stretch)), rng))
    found = evolve(sample, start, EXPLORE, (1 - SCATTERED_SHARE) * evaluations, rng)
    return found._replace(units=low + found.units @ stretch)


def _polish(
    objective: Objective,
    starts: Sample,
    piecewise: bool,
    evaluations: float,
    rng: np.random.Generator,
) -> Sample:
    """Descend from every start, and then again, with small steps, from the best two."""
    population = 32 if objective.batched else 10
    generations = int(np.clip(evaluations / population / (POINTS_HANDED_ON + 2), 8, 200))
    step = 0.002 if piecewise else 0.03
    ends = descend(objective, starts, step, population, generations, rng)
    again = descend(objective, _distinct(ends, 2), step / 10, population, generations, rng)
    return joined(again, ends)


def _distinct(sample: Sample, most: int) -> Sample:
    left = np.argsort(sample.nll, kind="stable")
    kept: list[int] = []
    while len(left) and len(kept) < most:
        kept.append(left[0])
        left = left[np.abs(sample.units[left] - sample.units[left[0]]).max(axis=1) > APART]
    return sample.take(np.array(kept))
