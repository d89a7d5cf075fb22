"""Tempered sequential Monte Carlo, which finds where the posterior lies.

Its particles only shape a proposal. The importance sampling after it corrects their errors.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.data.errors import LatentfitError
from latentfit.inference.sampling.importance import (
    clipped,
    log_prior,
    power_keeping,
    relative,
    resample,
)
from latentfit.inference.sampling.mixture import Mixture

LogLikelihood = Callable[[Floats], Floats]

MOST_STAGES = 60
MOST_STARTS = 20
SCOUT_ROUNDS, SCOUT_REACH = 8, (0.003, 0.3)
NEIGHBOURS = 15
NOTHING_POSSIBLE = "No parameters drawn from the prior gave a finite likelihood."


class Schedule(NamedTuple):
    particles: int
    kept: float
    """The share of the effective sample that a step in temperature keeps."""
    jumps: int
    """Per temperature: proposals from a mixture fitted to the particles."""
    steps: int
    """Per temperature: moves by differential evolution."""
    components: int


class Swarm:
    """Particles that follow prior * likelihood ** power."""

    def __init__(self, likelihood: LogLikelihood, z: Floats, rng: np.random.Generator) -> None:
        self._likelihood, self._rng = likelihood, rng
        self.z, self.log_likelihood, self.power = z, likelihood(z), 0.0

    def keep(self, weights: Floats, count: int) -> None:
        rows = resample(weights, count, self._rng)
        self.z, self.log_likelihood = self.z[rows], self.log_likelihood[rows]

    def jump(self, proposal: Mixture) -> None:
        new = proposal.draw(len(self.z), self._rng)
        self.offer(new, proposal.log_density(self.z) - proposal.log_density(new))

    def step(self) -> None:
        """Along the difference of two other particles, at any of a wide range of lengths."""
        rng, (count, axes) = self._rng, self.z.shape
        first, second = rng.integers(count, size=(2, count))
        lengths = 2.38 / math.sqrt(2 * axes) * np.exp(rng.uniform(-1.5, 0.3, (count, 1)))
        self.offer(self.z + lengths * (self.z[first] - self.z[second]))

    def offer(self, new: Floats, log_ratio: Floats | float = 0.0) -> None:
        """Metropolis and Hastings's rule."""
        scores = self._likelihood(new)
        gain = self.power * (scores - self.log_likelihood) + log_prior(new) - log_prior(self.z)
        taken = gain + log_ratio > -self._rng.standard_exponential(len(new))
        self.z[taken], self.log_likelihood[taken] = new[taken], scores[taken]


def temper(
    likelihood: LogLikelihood, dimensions: int, schedule: Schedule, rng: np.random.Generator
) -> Floats:
    """Particles that roughly follow the posterior."""
    swarm = _from_prior(likelihood, dimensions, schedule.particles, rng)
    for _ in range(MOST_STAGES):
        left = 1 - swarm.power
        rise = power_keeping(swarm.log_likelihood, schedule.kept, left)
        weights = relative(rise * swarm.log_likelihood)
        fitted = Mixture.fit(swarm.z, rng, weights, components=schedule.components, iterations=3)
        proposal = fitted.widened()
        swarm.power += rise
        swarm.keep(weights, schedule.particles)
        for _ in range(schedule.jumps):
            swarm.jump(proposal)
        for _ in range(schedule.steps):
            swarm.step()
        if rise == left:
            break
    return swarm.z


def scout(
    likelihood: LogLikelihood, start: Floats, count: int, rng: np.random.Generator
) -> Mixture:
    """The shape of the mode around one point, from a small swarm that spreads out from it."""
    nearest, farthest = np.log(SCOUT_REACH)
    reach = np.exp(rng.uniform(nearest, farthest, (4 * count, 1)))
    cloud = start + reach * rng.standard_normal((4 * count, len(start)))
    cloud[0] = start
    swarm = Swarm(likelihood, cloud, rng)
    swarm.power = 1.0
    # Those that fell off the mode are dropped.
    near = swarm.log_likelihood >= swarm.log_likelihood[0] - len(start) / 2
    swarm.keep(1.0 * near, count)
    for _ in range(SCOUT_ROUNDS):
        fitted = Mixture.fit(swarm.z, rng, components=2, iterations=2)
        swarm.jump(fitted.widened(0.3))
        swarm.step()
        swarm.step()
    return Mixture.fit(swarm.z, rng, components=3)


def wander(
    likelihood: LogLikelihood,
    draws: Floats,
    log_weights: Floats,
    count: int,
    moves: int,
    rng: np.random.Generator,
) -> Floats:
    """The points that short chains visit, from the weightier of a mixture's unshuffled draws.

    They trace a curved ridge that the weights alone hardly show. Neighbouring draws come from one
    component, so a chain steps along their differences, which have the local shape.
    """
    rows = resample(clipped(log_weights), count, rng)
    swarm, visited = Swarm(likelihood, draws[rows], rng), []
    swarm.power = 1.0
    for _ in range(moves):
        near = rows + rng.integers(-NEIGHBOURS, NEIGHBOURS + 1, (2, count))
        first, second = draws[np.clip(near, 0, len(draws) - 1)]
        lengths = 2.38 / math.sqrt(2 * draws.shape[1]) * np.exp(rng.uniform(-1.8, 0, (count, 1)))
        swarm.offer(swarm.z + lengths * (first - second))
        visited.append(swarm.z.copy())
    return np.concatenate(visited[moves // 3 + 1 :: 2])


def _from_prior(
    likelihood: LogLikelihood, dimensions: int, count: int, rng: np.random.Generator
) -> Swarm:
    """Where a model holds most of its prior impossible, more are drawn."""
    for times in (2, MOST_STARTS):
        swarm = Swarm(likelihood, rng.standard_normal((times * count, dimensions)), rng)
        possible = np.isfinite(swarm.log_likelihood).sum()
        if possible >= count / 2:
            break
    if not possible:
        raise LatentfitError(NOTHING_POSSIBLE)
    return swarm
