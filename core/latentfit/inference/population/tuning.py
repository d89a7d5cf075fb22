"""What the proposals have learned from the chains' past."""

from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Bools, Floats
from latentfit.inference.population.hierarchy import Hierarchy
from latentfit.inference.population.sites import Sites, quadratic

_LANDMARKS = 32
_ROUGH = 0.5
"""The misfit from which one site is too poor a likeness, and a person gets more moves."""
_EVEN = 0.2
"""The share of the moves of effects that is dealt evenly."""
_BATCHES = 4
_POINTS_PER_ROW = 32


class Tuning(NamedTuple):
    precision: Floats
    shift: Floats
    """One site for each series."""
    hard: Bools
    """Per person: whether one site is a poor likeness of any of their series."""
    modes: Sites
    landmarks: Floats
    """For the hard people's series: places where the chains have been."""
    centre: Floats
    covariance: Floats
    """Of the `Hierarchy.flattened` rows."""
    shares: Floats
    """How often each of `Hierarchy.bundles` is moved. The slowest get the most."""


def tuned(
    hierarchy: Hierarchy,
    z: Floats,
    log_likelihood: Floats,
    flat: Floats,
    shares: Floats,
    rng: np.random.Generator,
) -> Tuning:
    """From visited points, which lie along each array's last axis."""
    fits = [quadratic(*pair) for pair in zip(z, log_likelihood, strict=True)]
    precision, shift, misfit = map(np.array, zip(*fits, strict=True))
    hard = np.maximum.reduceat(misfit, hierarchy.starts[:-1]) > _ROUGH
    of_hard = hard[hierarchy.person]

    coefficients, roots, _ = hierarchy.unflattened(flat[:, rng.permutation(flat.shape[1])[:256]])
    centres = hierarchy.centres(coefficients)
    sds = np.sqrt(centres.var(axis=2) + (roots**4).sum(axis=0).mean(axis=1))
    modes = [
        Sites.fit(z[s], centres[s].mean(axis=1), sds[s], rng) if wanted else Sites.none(z.shape[1])
        for s, wanted in enumerate(of_hard)
    ]
    landmarks = z[..., rng.permutation(z.shape[2])[:_LANDMARKS]][of_hard]

    # Few of the points are independent, so the covariances between bundles are mostly noise.
    trust = flat.shape[1] / (flat.shape[1] + _POINTS_PER_ROW * len(flat))
    kept = np.full((len(flat), len(flat)), trust)
    for rows in hierarchy.bundles:
        kept[np.ix_(rows, rows)] = max(trust, 1 - 4 * len(rows) / flat.shape[1])
    np.fill_diagonal(kept, 1)
    covariance = kept * np.cov(flat) + 1e-10 * np.eye(len(flat))
    centre = flat.mean(axis=1)
    return Tuning(
        precision, shift, hard, Sites.joined(modes), landmarks, centre, covariance, shares
    )


def reshared(hierarchy: Hierarchy, shares: Floats, flat: Floats) -> Floats:
    """From each sweep's flattened rows: more for the bundles that moved least."""
    batches = flat.reshape(_BATCHES, -1, *flat.shape[1:]).mean(axis=1)
    slowness = batches.var(axis=(0, 2)) / (flat.var(axis=(0, 2)) + 1e-300)
    wanted = shares * [slowness[rows].max() + 1e-9 for rows in hierarchy.bundles]
    return np.asarray((1 - _EVEN) * wanted / wanted.sum() + _EVEN / len(wanted))
