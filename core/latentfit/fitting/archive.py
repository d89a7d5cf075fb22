"""Evolution that keeps the best point of each niche, so that no one basin takes over."""

from collections.abc import Callable

import numpy as np

from latentfit.arrays import Floats, Ints
from latentfit.fitting.objective import Objective, Sample, joined

Niches = Callable[[Sample], Ints]

ARCHIVE_SIZE, BROOD = 256, 512


def by_piece(column: int) -> Niches:
    return lambda sample: sample.pieces[:, column]


def by_cell(divisions: int) -> Niches:
    def cells(sample: Sample) -> Ints:
        places = np.minimum(sample.units * divisions, divisions - 1).astype(np.int64)
        return places @ divisions ** np.arange(places.shape[1])

    return cells


def elites(sample: Sample, niches: Niches, most: int) -> Sample:
    """The best point of each of the best niches, the best first."""
    order = np.argsort(sample.nll, kind="stable")
    _, firsts = np.unique(niches(sample)[order], return_index=True)
    return sample.take(order[np.sort(firsts)[:most]])


def evolve(
    objective: Objective, start: Sample, niches: Niches, evaluations: int, rng: np.random.Generator
) -> Sample:
    archive = elites(start, niches, ARCHIVE_SIZE)
    for _ in range(evaluations // BROOD):
        children = objective.sample(_mutants(archive.units, BROOD, rng))
        if len(archive.nll) == ARCHIVE_SIZE:
            children = children.take(np.flatnonzero(children.nll < archive.nll[-1]))
        archive = elites(joined(archive, children), niches, ARCHIVE_SIZE)
    return archive


def _mutants(ranked: Floats, count: int, rng: np.random.Generator) -> Floats:
    size = ranked.shape[1]
    picks = (len(ranked) * rng.random(count) ** 2).astype(np.int64)
    parents = ranked[np.sort(picks)]
    scales = 10 ** rng.uniform(-2.7, -0.6, (count, 1))
    jitter = scales * rng.standard_normal((count, size)) * (rng.random((count, size)) < 0.6)
    one, other = ranked[rng.integers(len(ranked), size=(2, count))]
    along = (one - other) * 10 ** rng.uniform(-1.3, 0, (count, 1))
    kind = rng.random((count, 1))
    children = parents + np.where(kind < 0.4, along + 0.05 * jitter, jitter)
    redrawn = np.flatnonzero(kind > 1 - 0.15)
    children[redrawn, rng.integers(size, size=len(redrawn))] = rng.uniform(-0.1, 1.1, len(redrawn))
    return children
