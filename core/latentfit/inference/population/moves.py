"""One sweep of Metropolis within Gibbs. Every move is taken or refused on the true likelihood."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Bools, Floats, Ints
from latentfit.data.forecast import WIDTH
from latentfit.inference.population.hierarchy import Hierarchy, squared
from latentfit.inference.population.likelihood import Likelihood
from latentfit.inference.population.position import Position
from latentfit.inference.population.sites import Sites
from latentfit.inference.population.tuning import Tuning, rooted
from latentfit.inference.population.white import White, Whitener

CHAINS = WIDTH
"""One in each lane of the kernels."""
PERSON, SERIES = 0, 1
CARRIES = 2
"""Moves of the effects after each move of the people or the series."""
JUMPS = 2
"""Per sweep and level, for the hard people."""
SCOUTING = 4
"""Every so many sweeps, a jump is drawn from the series' own posteriors."""
_FREEDOM = 10.0
_TAKEN = 0.3
_GOLDEN = (5**0.5 - 1) / 2


class Tally:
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


class Mover:
    def __init__(
        self,
        hierarchy: Hierarchy,
        likelihood: Likelihood,
        own: Sites,
        tuning: Tuning,
        tally: Tally,
        position: Position,
        rng: np.random.Generator,
    ) -> None:
        """`own` is the likeness of each series that its separate posterior gave."""
        self.hierarchy, self.likelihood, self.own, self.tuning = hierarchy, likelihood, own, tuning
        self.tally, self.at, self.rng = tally, position, rng
        self._whitener = Whitener(hierarchy, tuning)
        precision = np.linalg.inv(tuning.covariance).astype(np.float64)
        self._bundles = [self._bundle(rows, precision[rows]) for rows in hierarchy.bundles]
        self._hard = tuning.hard, tuning.hard[hierarchy.person]
        self._turns = np.cumsum(tuning.shares)[:-1]

    def sweep(self, number: int) -> None:
        levels = self.hierarchy.levels
        if number % SCOUTING == 0:
            level = number // SCOUTING % levels
            self._jump(level, self.own, np.ones_like(self._hard[level]))
        for level in range(levels if self.tuning.hard.any() else 0):
            for _ in range(JUMPS):
                self._jump(level, self.tuning.modes, self._hard[level])
                self._gibbs()
            self._stride(level, f"stride {level}")
        self._gibbs()
        white = self._whitener.whitened(self.at)
        for half in range(2):
            level = half % levels
            white = self._redraw(white, level, f"redraw {level}")
            for turn in (2 * number + half) * CARRIES + np.arange(CARRIES):
                k = int(self._turns.searchsorted(turn * _GOLDEN % 1))
                white = self._carry(white, self._bundles[k], f"carry {k}")

    def _gibbs(self) -> None:
        coefficients, a, sds = self.hierarchy.draw_given(self.at.z, self.at.sds, self.rng)
        self.at = replace(self.at, coefficients=coefficients, a=a, sds=sds)

    # Moves of each person, or of each series, on their own.

    def _jump(self, level: int, sites: Sites, who: Bools) -> None:
        """To a fresh draw, which may lie in another mode. A person follows one of their series."""
        from latentfit.kernels.hierarchy import jump

        at, hierarchy, rng = self.at, self.hierarchy, self.rng
        led = np.flatnonzero(who)
        if level == PERSON:
            led = hierarchy.starts[led] + rng.integers(hierarchy.counts[led])
        z, a = at.z[led], at.a[hierarchy.person[led]]
        centres = z - a if level == PERSON else hierarchy.centres(at.coefficients)[led] + a
        shape = len(led), 1, CHAINS
        noise = rng.standard_normal(z.shape) * np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, shape))
        centres, sd, z = map(np.ascontiguousarray, (centres, at.sds[level], z))
        pick, spans = rng.random((len(led), CHAINS)), sites.spans()[led]
        proposed, ratios = jump(*sites[:3], spans, centres, sd, z, noise, pick, _FREEDOM)
        log_ratio = np.zeros((len(who), CHAINS))
        log_ratio[who] = ratios
        self._shift(level, who, proposed - z, log_ratio)

    def _stride(self, level: int, move: str) -> None:
        """Along the difference of two landmarks, which assumes nothing of the shape."""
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

    def _redraw(self, white: White, level: int, move: str) -> White:
        """Part of the way to a fresh draw from the normal approximation."""
        at, old = self.at, white[level]
        fresh = np.minimum(self.tally.size(move, len(old)), 1)[:, None, None]
        new = np.sqrt(1 - fresh**2) * old + fresh * self.rng.standard_normal(old.shape)
        both = [white.people, white.series]
        both[level] = new
        a, z = self._whitener.coloured(at.coefficients, at.sds, *both)[:2]
        taken, change = self._offer(level, a, z, (squared(new) - squared(old)) / 2)
        self.tally.count(move, taken)
        both[level] = np.where(taken[:, None], new, old)
        return White(both[0], both[1], white.log_density + change)

    def _offer(
        self,
        level: int,
        a: Floats,
        z: Floats,
        log_ratio: Floats | float,
        series: Bools | None = None,
    ) -> tuple[Bools, Floats]:
        """Which units took it, and by how much that changed each chain's log prior."""
        at, hierarchy = self.at, self.hierarchy
        log_likelihood = self.likelihood(z, series)
        gain, prior = log_likelihood - at.log_likelihood, np.zeros(log_likelihood.shape)
        if hierarchy.levels > 1:
            centres = hierarchy.centres(at.coefficients)
            old, new = at.z - centres - at.a[hierarchy.person], z - centres - a[hierarchy.person]
            prior = (squared(old / at.sds[1]) - squared(new / at.sds[1])) / 2
        if level == PERSON:
            gain, prior = hierarchy.summed(gain), hierarchy.summed(prior)
            prior += (squared(at.a / at.sds[0]) - squared(a / at.sds[0])) / 2
        taken = gain + prior + log_ratio > -self.rng.standard_exponential(gain.shape)
        moved = taken[hierarchy.person] if level == PERSON else taken
        self.at = Position(
            at.coefficients,
            at.sds,
            np.where(taken[:, None], a, at.a) if level == PERSON else at.a,
            np.where(moved[:, None], z, at.z),
            np.where(moved, log_likelihood, at.log_likelihood),
        )
        return taken, prior.sum(axis=0, where=taken)

    # Moves of the effects, which carry every series along.

    def _bundle(self, rows: Ints, precision: Floats) -> _Bundle:
        factor = np.linalg.cholesky(np.linalg.inv(precision[:, rows]))
        return _Bundle(rows, factor.T @ precision, factor)

    def _carry(self, white: White, bundle: _Bundle, move: str) -> White:
        at, hierarchy, rng, levels = self.at, self.hierarchy, self.rng, self.hierarchy.levels
        effects = rooted(at.effects, levels)
        flat = effects.reshape(-1, CHAINS)
        old = bundle.standardiser @ (flat - self.tuning.centre[:, None])
        # A t is a normal of uncertain scale: draw that scale, and step within that normal.
        freedom, length = _FREEDOM + len(old), _FREEDOM + (old**2).sum(axis=0)
        scale = np.sqrt(length / rng.chisquare(freedom, CHAINS))
        fresh = np.minimum(self.tally.size(move, 1) * rng.lognormal(0, 0.3, CHAINS), 1)
        new = np.sqrt(1 - fresh**2) * old + fresh * scale * rng.standard_normal(old.shape)
        flat[bundle.rows] += bundle.factor @ (new - old)
        effects = flat.reshape(effects.shape)
        roots = effects[:, -levels:].transpose(1, 0, 2)
        valid = (roots > 0).all(axis=(0, 1))
        coefficients, sds = effects[:, :-levels], roots**2

        a, z, log_density = self._whitener.coloured(coefficients, sds, *white[:2])
        log_likelihood = self.likelihood(z)
        gain = (log_likelihood - at.log_likelihood).sum(axis=0) + log_density - white.log_density
        gain += hierarchy.log_prior(coefficients, sds)
        gain -= hierarchy.log_prior(at.coefficients, at.sds)
        gain += np.log(sds / at.sds).sum(axis=(0, 1)) / 2
        gain += freedom / 2 * np.log((_FREEDOM + (new**2).sum(axis=0)) / length)
        taken = valid & (gain > -rng.standard_exponential(CHAINS))
        self.tally.count(move, taken)
        self.at = at.taking(Position(coefficients, sds, a, z, log_likelihood), taken)
        return white._replace(log_density=np.where(taken, log_density, white.log_density))
