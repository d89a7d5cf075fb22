"""Evolution that keeps only the best point of each niche, so that no one basin takes over."""

from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.inference.mutation import BROOD, children
from latentfit.inference.objective import Sample, Sampler, joined

FEWEST_GENERATIONS = 25
FRESH_START = 0.1
"""A child this far from its parent, or one nat better, inherits 1/e of the parent's tries."""
_HASH = 1_000_003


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
