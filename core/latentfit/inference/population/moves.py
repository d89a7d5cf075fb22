"""One sweep of Metropolis within Gibbs, and the tuning of its proposals.

Every move is taken or refused on the true likelihood.

With z held, the effects are stuck where the series are weakly measured; with the deviations held,
where they are well measured. So a sweep interweaves (Yu & Meng, 2011) the centred Gibbs step with
partially non-centred ones (Papaspiliopoulos, Roberts & Skold, 2007), in which each series follows
the effects just as far as its data let it.
"""

from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Bools, Floats, Ints
from latentfit.inference.population.hierarchy import Hierarchy, Position
from latentfit.inference.population.likelihood import CohortLikelihood
from latentfit.inference.population.sites import Sites, quadratic
from latentfit.kernels.forecast import WIDTH

_LANDMARKS = 32
_ROUGH = 0.5
"""The misfit from which one site is too poor a likeness, and a person gets more moves."""
_EVEN = 0.2
"""The share of the moves of effects that is dealt evenly."""
_BATCHES = 4
_POINTS_PER_ROW = 32

CHAINS = WIDTH
"""One in each lane of the kernels."""
PERSON, SERIES = 0, 1
NON_CENTRED_STEPS = 2
"""Moves of the effects after each move of the people or the series."""
JUMPS = 2
"""Independence steps per sweep and level, for the hard people."""
SCOUTING = 4
"""Every so many sweeps, one is proposed from the series' own posteriors."""
DESCENT = 16
"""In so many first sweeps the SDs also take long steps, which no tuning holds back."""
_FREEDOM = 10.0
_TAKEN = 0.3
_GOLDEN = (5**0.5 - 1) / 2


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


class MoveCounts:
    """Each kind of move's step sizes, with how often it was tried and taken."""

    def __init__(self, table: dict[str, Floats]) -> None:
        self.table = {name: rows.copy() for name, rows in table.items()}

    def size(self, move: str, units: int) -> Floats:
        if move not in self.table:
            self.table[move] = np.tile([[0.5], [0.0], [0.0]], units)
        return np.asarray(self.table[move][0])

    def count(self, move: str, taken: Bools, tried: Bools | bool = True) -> None:
        self.table[move][1] += taken.shape[-1] * tried
        self.table[move][2] += taken.sum(axis=-1)

    def adapt(self) -> None:
        for size, tried, taken in self.table.values():
            change = np.exp(2 * (taken - _TAKEN * tried) / (tried + 10))
            size[:] = np.clip(size * change, 1e-3, 1.5)
            tried[:] = taken[:] = 0


class _Bundle(NamedTuple):
    """Some effects given the rest, under the normal approximation."""

    rows: Ints
    standardiser: Floats
    factor: Floats


class _Standard(NamedTuple):
    """The standard coordinates of `kernels.hierarchy.transform`."""

    levels: list[Floats]
    effects: Floats
    """As `Hierarchy.flattened` gives them."""
    log_density: Floats
    """Per chain: that of both, given no data."""


class Mover:
    def __init__(
        self,
        hierarchy: Hierarchy,
        likelihood: CohortLikelihood,
        own: Sites,
        tuning: Tuning,
        tally: MoveCounts,
        position: Position,
        rng: np.random.Generator,
    ) -> None:
        """`own` is the likeness of each series that its separate posterior gave."""
        self.hierarchy, self.likelihood, self.own, self.tuning = hierarchy, likelihood, own, tuning
        self.tally, self.at, self.rng = tally, position, rng
        precision = np.linalg.inv(tuning.covariance).astype(np.float64)
        self._bundles = [self._bundle(rows, precision[rows]) for rows in hierarchy.bundles]
        self._hard = tuning.hard, tuning.hard[hierarchy.person]
        self._turns = np.cumsum(tuning.shares)[:-1]

    def sweep(self, number: int) -> None:
        hierarchy, levels = self.hierarchy, self.hierarchy.levels
        if number % SCOUTING == 0:
            level = number // SCOUTING % levels
            self._independence(level, self.own, np.ones_like(self._hard[level]))
        for level in range(levels if self.tuning.hard.any() else 0):
            for _ in range(JUMPS):
                self._independence(level, self.tuning.modes, self._hard[level])
                self.at = hierarchy.gibbs(self.at, self.rng)
            self._differential_evolution(level, f"stride {level}")
        at = self.at = hierarchy.gibbs(self.at, self.rng)
        *both, log_density = self._transform(at.coefficients, at.priors, at.a, at.z, back=False)
        flat = hierarchy.flattened(at.effects, at.partials)
        standard = _Standard(both, flat, log_density + hierarchy.log_prior(flat))
        for half in range(2):
            level = half % levels
            standard = self._crank_nicolson(standard, level, f"redraw {level}")
            for turn in range(NON_CENTRED_STEPS):
                place = ((2 * number + half) * NON_CENTRED_STEPS + turn) * _GOLDEN % 1
                k = int(self._turns.searchsorted(place))
                standard = self._non_centred(standard, self._bundles[k], f"bundle {k}")
        for parameter in range(at.z.shape[1] if number <= DESCENT else 0):
            standard = self._rescale(standard, parameter)

    def _transform(
        self, coefficients: Floats, priors: Floats, *both: Floats, back: bool = True
    ) -> tuple[Floats, Floats, Floats]:
        from latentfit.kernels.hierarchy import transform

        sites = self.tuning.precision, self.tuning.shift, self.hierarchy.starts
        centres = self.hierarchy.centres(coefficients)
        return transform(*sites, centres, priors, both[0], both[1], not back)

    # Moves of each person, or of each series, on their own.

    def _independence(self, level: int, sites: Sites, who: Bools) -> None:
        """To a fresh draw, which may lie in another mode (Tierney, 1994).

        A person follows one of their series.
        """
        from latentfit.kernels.hierarchy import propose_independently

        at, hierarchy, rng = self.at, self.hierarchy, self.rng
        led = np.flatnonzero(who)
        if level == PERSON:
            led = hierarchy.starts[led] + rng.integers(hierarchy.counts[led])
        z, a = at.z[led], at.a[hierarchy.person[led]]
        centres = z - a if level == PERSON else hierarchy.centres(at.coefficients)[led] + a
        shape = len(led), 1, CHAINS
        noise = rng.standard_normal(z.shape) * np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, shape))
        pick, spans = rng.random((len(led), CHAINS)), sites.spans()[led]
        proposed, ratios = propose_independently(
            *sites[:3], spans, centres, at.priors[level], z, noise, pick, _FREEDOM
        )
        log_ratio = np.zeros((len(who), CHAINS))
        log_ratio[who] = ratios
        self._shift(level, who, proposed - z, log_ratio)

    def _differential_evolution(self, level: int, move: str) -> None:
        """Along the difference of two past points (ter Braak & Vrugt, 2008), for any shape."""
        landmarks, rng, who = self.tuning.landmarks, self.rng, self._hard[level]
        first, second = rng.integers(landmarks.shape[2], size=(2, CHAINS))
        step = landmarks[..., first] - landmarks[..., second]
        if level == PERSON:
            counts = self.hierarchy.counts[who]
            step = np.add.reduceat(step, np.cumsum(counts) - counts) / counts[:, None, None]
        lengths = self.tally.size(move, len(who))[who, None] * rng.lognormal(0, 0.7, CHAINS)
        self.tally.count(move, self._shift(level, who, lengths[:, None] * step, 0.0), who)

    def _shift(self, level: int, who: Bools, step: Floats, log_ratio: Floats | float) -> Bools:
        at, steps = self.at, np.zeros((len(who), *step.shape[1:]))
        steps[who] = step
        if level == SERIES:
            return self._offer(level, at.a, at.z + steps, log_ratio, who)[0]
        person = self.hierarchy.person
        return self._offer(level, at.a + steps, at.z + steps[person], log_ratio, who[person])[0]

    def _crank_nicolson(self, standard: _Standard, level: int, move: str) -> _Standard:
        """Part of the way to a fresh draw from the normal approximation (Cotter et al., 2013)."""
        at, both = self.at, standard.levels.copy()
        old = both[level]
        fresh = np.minimum(self.tally.size(move, len(old)), 1)[:, None, None]
        new = np.sqrt(1 - fresh**2) * old + fresh * self.rng.standard_normal(old.shape)
        both[level] = new
        a, z = self._transform(at.coefficients, at.priors, *both)[:2]
        taken, change = self._offer(level, a, z, (new * new - old * old).sum(axis=1) / 2)
        self.tally.count(move, taken)
        both[level] = np.where(taken[:, None], new, old)
        return _Standard(both, standard.effects, standard.log_density + change)

    def _offer(
        self,
        level: int,
        a: Floats,
        z: Floats,
        log_ratio: Floats | float,
        series: Bools | None = None,
    ) -> tuple[Bools, Floats]:
        """Which units took it, and by how much that changed each chain's log prior."""
        from latentfit.kernels.hierarchy import log_priors

        at, hierarchy, by_person = self.at, self.hierarchy, level == PERSON
        log_likelihood = self.likelihood(z, series)
        gain = log_likelihood - at.log_likelihood
        if by_person:
            gain = hierarchy.summed(gain)
        given = hierarchy.starts, hierarchy.centres(at.coefficients), at.priors
        prior = log_priors(*given, a, z, by_person) - log_priors(*given, at.a, at.z, by_person)
        taken = gain + prior + log_ratio > -self.rng.standard_exponential(gain.shape)
        moved = taken[hierarchy.person] if by_person else taken
        self.at = at._replace(
            a=np.where(taken[:, None], a, at.a) if by_person else at.a,
            z=np.where(moved[:, None], z, at.z),
            log_likelihood=np.where(moved, log_likelihood, at.log_likelihood),
        )
        return taken, prior.sum(axis=0, where=taken)

    # Moves of the effects, which take every series along.

    def _bundle(self, rows: Ints, precision: Floats) -> _Bundle:
        factor = np.linalg.cholesky(np.linalg.inv(precision[:, rows]))
        return _Bundle(rows, factor.T @ precision, factor)

    def _non_centred(self, standard: _Standard, bundle: _Bundle, move: str) -> _Standard:
        """A Crank-Nicolson step in some effects, with the standard coordinates held."""
        rng, flat = self.rng, standard.effects.copy()
        old = bundle.standardiser @ (flat - self.tuning.centre[:, None])
        # A t is a normal of uncertain scale: draw that scale, and step within that normal.
        freedom, length = _FREEDOM + len(old), _FREEDOM + (old**2).sum(axis=0)
        scale = np.sqrt(length / rng.chisquare(freedom, CHAINS))
        fresh = np.minimum(self.tally.size(move, 1) * rng.lognormal(0, 0.3, CHAINS), 1)
        new = np.sqrt(1 - fresh**2) * old + fresh * scale * rng.standard_normal(old.shape)
        flat[bundle.rows] += bundle.factor @ (new - old)
        log_ratio = freedom / 2 * np.log((_FREEDOM + (new**2).sum(axis=0)) / length)
        standard, taken = self._offer_effects(standard, flat, log_ratio)
        self.tally.count(move, taken)
        return standard

    def _rescale(self, standard: _Standard, parameter: int) -> _Standard:
        """A random walk in the logarithms of a parameter's SDs, which can run down a funnel."""
        effects, levels = self.at.effects, self.hierarchy.levels
        steps = self.rng.normal(0, 0.7, (levels, CHAINS))
        effects[parameter, -levels:] *= np.exp(steps)
        flat = self.hierarchy.flattened(effects, self.at.partials)
        return self._offer_effects(standard, flat, steps.sum(axis=0) / 2)[0]

    def _offer_effects(
        self, standard: _Standard, flat: Floats, log_ratio: Floats
    ) -> tuple[_Standard, Bools]:
        at, hierarchy = self.at, self.hierarchy
        coefficients, roots, partials = hierarchy.unflattened(flat)
        sds = roots**2
        priors = hierarchy.priors(sds, partials)
        a, z, log_density = self._transform(coefficients, priors, *standard.levels)
        scores = self.likelihood(z)
        # A negative root makes it NaN, which is refused.
        log_density += hierarchy.log_prior(flat)
        gain = (scores - at.log_likelihood).sum(axis=0) + log_density - standard.log_density
        taken = gain + log_ratio > -self.rng.standard_exponential(CHAINS)
        self.at = at.taking(Position(coefficients, sds, partials, priors, a, z, scores), taken)
        flat = np.where(taken, flat, standard.effects)
        log_density = np.where(taken, log_density, standard.log_density)
        return _Standard(standard.levels, flat, log_density), taken
