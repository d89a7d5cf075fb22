"""Evolution that keeps only the best point of each niche, so that no one basin takes over."""

from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.inference.objective import Sample, Sampler, joined

FEWEST_GENERATIONS = 25
FRESH_START = 0.1
"""A child this far from its parent, or one nat better, inherits 1/e of the parent's tries."""
_HASH = 1_000_003

BROOD = 16
"""Children per parent. Siblings mostly take the same branches, which suits a SIMD kernel."""
NEAR_A_FACE = 0.3
NUDGE = 0.002


class Stage(NamedTuple):
    """How one run of evolution weighs variety against depth."""

    divisions: int
    """The cells along each axis. A cell keeps one point."""
    spread_in_piece: bool
    """Whether a piece keeps a point in every cell, which traces its shape, or only one in all."""
    size: int
    parents: int
    neighbours: int
    jitter: tuple[float, float]
    patience: tuple[float, float]
    """At the start and the end: the nats of rank that a point loses as its tries grow e-fold."""


def evolve(
    sampler: Sampler, start: Sample, stage: Stage, evaluations: float, rng: np.random.Generator
) -> Sample:
    """Breed from the points that are good and little tried. Returns the archive, the best first."""
    archive = start.take(_survivors(start, stage))
    tries = np.zeros(len(archive.nll))
    parents = int(np.clip(evaluations / BROOD / FEWEST_GENERATIONS, 1, stage.parents))
    for patience in np.geomspace(*stage.patience, int(evaluations / BROOD / parents)):
        rank = archive.nll + patience * np.log(BROOD / 2 + tries)
        picks = np.resize(np.argsort(rank, kind="stable")[:parents], parents)
        tries[picks] += BROOD
        brood = sampler(children(archive.units, picks, stage.neighbours, stage.jitter, rng))

        worst = archive.nll[-1] if len(archive.nll) >= stage.size else np.inf
        viable = np.flatnonzero(brood.nll < worst)
        brood, origins = brood.take(viable), picks[viable // BROOD]
        # Tries are inherited, so a lineage that only makes variants of itself loses its turn.
        gain = np.maximum(archive.nll[origins] - brood.nll, 0)
        distance = np.abs(archive.units[origins] - brood.units).max(axis=1)
        inherited = tries[origins] * np.exp(-gain - distance / FRESH_START)

        everyone = joined(archive, brood)
        kept = _survivors(everyone, stage)
        archive, tries = everyone.take(kept), np.concatenate([tries, inherited])[kept]
    return archive


def _survivors(sample: Sample, stage: Stage) -> Ints:
    order, cells = np.argsort(sample.nll, kind="stable"), _cells(sample.units, stage.divisions)
    niches = [sample.pieces * _HASH + cells] if stage.spread_in_piece else [sample.pieces, cells]
    for keys in niches:
        order = order[np.sort(np.unique(keys[order], return_index=True)[1])]
    return order[: stage.size]


def _cells(units: Floats, divisions: int) -> Ints:
    places = np.minimum(units * divisions, divisions - 1).astype(np.int64)
    return places @ _HASH ** np.arange(units.shape[1])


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
