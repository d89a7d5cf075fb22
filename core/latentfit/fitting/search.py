"""The global search: scatter, evolve niches, and polish the best."""

import numpy as np

from latentfit.arrays import Floats
from latentfit.fitting.archive import Niches, by_cell, by_piece, elites, evolve
from latentfit.fitting.descent import descend
from latentfit.fitting.objective import Objective, Sample, joined

# Evaluations at an effort of 1.
PIECEWISE_BUDGET, SMOOTH_BUDGET, PLAIN_BUDGET = 200_000, 40_000, 6_000
OVERHANG = 0.08
"""How far past the cube's faces points are scattered. Those outside land on a bound."""
POINTS_HANDED_ON = 5
APART = 0.05


def search(objective: Objective, effort: float, rng: np.random.Generator) -> Floats:
    """A few good and distinct points of the cube, the best first."""
    first = _scatter(objective, 32, rng)
    keys = first.pieces.shape[1]
    budget = PIECEWISE_BUDGET if keys else SMOOTH_BUDGET if objective.batched else PLAIN_BUDGET
    budget = round(budget * effort)
    kinds: list[Niches] = [*map(by_piece, range(keys)), by_cell(4)]
    found = [first]
    for niches in kinds:
        share = budget // len(kinds)
        start = _scatter(objective, share // 8 + 1, rng)
        found.append(evolve(objective, start, niches, share // 2, rng))
    merged = evolve(objective, joined(*found), kinds[0], budget // 5 if keys else 0, rng)
    best = _distinct(merged, POINTS_HANDED_ON)
    population = 32 if objective.batched else 10
    generations = max(15, min(150, budget // 3 // population // POINTS_HANDED_ON))
    best = descend(objective, best, 0.003 if keys else 0.03, population, generations, rng)
    return _distinct(elites(best, kinds[0], POINTS_HANDED_ON), POINTS_HANDED_ON).units


def _scatter(objective: Objective, count: int, rng: np.random.Generator) -> Sample:
    return objective.sample(rng.uniform(-OVERHANG, 1 + OVERHANG, (count, objective.dimensions)))


def _distinct(sample: Sample, most: int) -> Sample:
    """The best points that differ from every better one by APART on some axis."""
    left = np.argsort(sample.nll, kind="stable")
    kept: list[int] = []
    while len(left) and len(kept) < most:
        kept.append(left[0])
        left = left[np.abs(sample.units[left] - sample.units[left[0]]).max(axis=1) > APART]
    return sample.take(np.array(kept))
