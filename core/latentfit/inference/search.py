"""The global search: explore apart, merge, follow the best pieces, and polish.

Its evolution keeps only the best point of each niche, so that no one basin takes over.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.inference.objective import Objective, Sample, Sampler, joined

FEWEST_GENERATIONS = 25
FRESH_START = 0.1
"""A child this far from its parent, or one nat better, inherits 1/e of the parent's tries."""
_HASH = 1_000_003

BROOD = 16
"""Children per parent. Siblings mostly take the same branches, which suits a SIMD kernel."""
NEAR_A_FACE = 0.3
NUDGE = 0.002

SMALLEST_STEP = 1e-7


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


class SearchBudget(NamedTuple):
    """Evaluations at an effort of 1."""

    islands: int
    per_island: int
    per_corner: int
    merging: int
    tracing: int
    polishing: int


PIECEWISE = SearchBudget(3, 42_000, 26_000, merging=50_000, tracing=60_000, polishing=10_000)
SMOOTH = SearchBudget(1, 12_000, 3_000, merging=0, tracing=4_000, polishing=16_000)
PLAIN = SearchBudget(1, 2_000, 500, merging=0, tracing=0, polishing=4_000)

EXPLORE = Stage(8, False, 300, parents=32, neighbours=24, jitter=(3e-3, 0.2), patience=(4, 4))
MERGE = Stage(20, False, 400, parents=48, neighbours=16, jitter=(3e-3, 0.1), patience=(2, 2))
TRACE = Stage(40, True, 400, parents=32, neighbours=12, jitter=(5e-4, 0.03), patience=(1.5, 0.5))

SCATTERED_SHARE = 0.12
POINTS_HANDED_ON = 5
APART = 0.05
"""Two points are distinct if they differ by this much on some axis of the cube."""


def search(objective: Objective, effort: float, rng: np.random.Generator) -> Floats:
    """A few good and distinct points of the cube, the best first."""
    piecewise = objective.target.is_piecewise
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


def descend(
    objective: Objective,
    starts: Sample,
    step: float,
    population: int,
    generations: int,
    rng: np.random.Generator,
) -> Sample:
    """The best point that each descent saw, its start included."""
    count, size = starts.units.shape
    weights = np.log((population + 1) / 2 / np.arange(1, population // 2 + 1))
    weights /= weights.sum()
    # The usual learning rates, from the effective number of parents.
    parents = 1 / (weights**2).sum()
    path_rate = (parents + 2) / (size + parents + 5)
    damping = 1 + path_rate + 2 * max(0, np.sqrt((parents - 1) / (size + 1)) - 1)
    shape_rate = min(0.6, 2 * (parents - 0.75 + 1 / parents) / ((size + 2) ** 2 + parents))
    random_length = np.sqrt(size) * (1 - 1 / (4 * size) + 1 / (21 * size**2))

    best, each = starts.take(np.arange(count)), np.arange(count)
    means, steps = starts.units, np.full(count, step)
    shapes, paths = np.tile(np.eye(size), (count, 1, 1)), np.zeros((count, size))
    for _ in range(generations):
        roots = np.linalg.cholesky(shapes + 1e-12 * np.eye(size))
        moves = rng.standard_normal((count, population, size)) @ roots.mT
        tried = objective.sample((means[:, None] + steps[:, None, None] * moves).reshape(-1, size))
        order = np.argsort(tried.nll.reshape(count, -1), axis=1, kind="stable")

        leaders = tried.take(each * population + order[:, 0])
        improved = leaders.nll < best.nll
        for kept, new in zip(best, leaders, strict=True):
            kept[improved] = new[improved]

        chosen = moves[each[:, None], order[:, : len(weights)]]
        # The mean stays in the cube. On a face, half of the candidates lie exactly on the bound.
        moved = np.clip(means + steps[:, None] * (weights @ chosen), 0.0, 1.0)
        shift = np.linalg.solve(roots, ((moved - means) / steps[:, None])[..., None])[..., 0]
        paths = (1 - path_rate) * paths + np.sqrt(path_rate * (2 - path_rate) * parents) * shift
        shapes = (1 - shape_rate) * shapes + shape_rate * (chosen.mT * weights) @ chosen
        growth = path_rate / damping * (np.linalg.norm(paths, axis=1) / random_length - 1)
        # The step carries the whole scale, so that the shape stays well conditioned.
        scale = np.einsum("kii->k", shapes) / size
        shapes /= scale[:, None, None]
        steps = np.clip(steps * np.sqrt(scale) * np.exp(np.minimum(growth, 1)), SMALLEST_STEP, 0.5)
        means = moved
    return best
