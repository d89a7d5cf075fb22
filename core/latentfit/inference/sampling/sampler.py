"""One series' posterior and evidence, as a pure function of a target and a seed.

Independent runs each temper a swarm from the prior, fit a proposal to it, and draw from that by
importance sampling. Where they disagree, larger runs start from what the earlier ones found.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.inference.outcome import Point
from latentfit.inference.request import Checkpoint, carry_on, digest, random_stream
from latentfit.inference.sampling.budget import FEWEST_EFFECTIVE_DRAWS, RUNS, Budget, tiers
from latentfit.inference.sampling.likelihood import Likelihood, likelihood_of, to_probit
from latentfit.inference.sampling.mixture import Mixture
from latentfit.inference.sampling.runs import Pool, Run
from latentfit.inference.sampling.tempering import scout, temper
from latentfit.inference.sampling.weights import clipped, log_mean, resample
from latentfit.inference.target import Target
from latentfit.models.base import SampledModel

DRAWS = 1000
UNCOVERED = 5.0
"""A proposal misses a point whose log weight is this far above the mean's."""
UNREACHED = 9.0
"""And this far above, it would hardly ever have drawn one like it."""
MOST_SCOUTS, SUSPECTS = 3, 10
# An optimum often lies on a bound, where the prior has no volume.
FARTHEST_START = 3.0


class Evidence(NamedTuple):
    log: float
    se: float


@dataclass(frozen=True, eq=False)
class Posterior:
    z: Floats
    """Equally weighted draws in probit space, `[draw, free parameter]`."""
    seeds: Ints
    """For a sampled model: the seed of each draw's run."""
    log_weights: Floats
    """Of all that the draws were picked from."""
    log_evidence: float
    log_evidence_se: float
    effective_draws: float
    settled: bool
    evaluations: int
    particles: int | None = None
    doubled: Evidence | None = None
    """A sampled model's particles, and its evidence with twice as many."""


def sample_posterior(
    target: Target,
    seed: int = 0,
    *,
    effort: float = 1.0,
    starts: Sequence[Point] = (),
    particles: int | None = None,
    checkpoint: Checkpoint = carry_on,
) -> Posterior:
    """`starts` are optima, which may lie in modes too narrow for a swarm to find."""
    key = digest([target.content(), seed])
    rng, model = random_stream(key, "draws"), target.model
    particles = (particles or model.particles) if isinstance(model, SampledModel) else None
    likelihood = likelihood_of(target, checkpoint, random_stream(key, "seeds"), particles)
    suspects = _located(likelihood, starts)
    leads: list[Mixture] = []
    rough = None
    for number, (budget, enough) in enumerate(tiers(target, effort)):
        streams = [random_stream(key, "run", number, run) for run in range(RUNS)]
        explored = [_explored(likelihood, budget, stream) for stream in streams]
        if len(suspects):
            known = Mixture.pooled([*explored, *leads])
            if rough is None:
                rough = log_mean(_drawn(likelihood, known, budget.final // 4, rng).log_weights())
            leads += _scouted(likelihood, suspects, known, rough, budget, rng)
        pairs = zip(explored, streams, strict=True)
        runs = [_run(likelihood, own, leads, budget, stream) for own, stream in pairs]
        pool = Pool(runs)
        error = math.hypot(pool.error, _overlooked(pool, explored) / 2 if leads else 0)
        if settled := error < enough and pool.effective_draws >= FEWEST_EFFECTIVE_DRAWS:
            break
        rough, suspects = pool.log_evidence, pool.z[np.argsort(-pool.weights)[:SUSPECTS]]
        leads = [Mixture.pooled([run.proposal for run in runs]).refit(pool.z, pool.weights**0.7, 2)]

    z, seeds = likelihood.whole(pool.z[rng.permutation(resample(pool.weights, DRAWS, rng))])
    doubled = None
    if particles:
        finer = likelihood_of(target, checkpoint, random_stream(key, "doubled"), 2 * particles)
        again = Pool([_drawn(finer, run.proposal, budget.final // 3, rng) for run in runs])
        doubled = Evidence(again.log_evidence, again.error)
    exact = not (target.free or particles)
    return Posterior(
        z=z,
        seeds=seeds,
        log_weights=pool.log_weights,
        log_evidence=-target.nll(target.point(z[0])) if exact else pool.log_evidence,
        log_evidence_se=0.0 if exact else error,
        effective_draws=pool.effective_draws,
        settled=settled,
        evaluations=likelihood.evaluations,
        particles=particles,
        doubled=doubled,
    )


def _located(likelihood: Likelihood, points: Sequence[Point]) -> Floats:
    target = likelihood.target
    if not (points and len(likelihood.axes)):
        return np.empty((0, likelihood.dimensions))
    values = np.array([target.free_values(point) for point in points])
    return to_probit(target, values, FARTHEST_START)[:, likelihood.axes]


def _explored(likelihood: Likelihood, budget: Budget, rng: np.random.Generator) -> Mixture:
    swarm = temper(likelihood, likelihood.dimensions, budget.schedule, rng)
    return Mixture.fit(swarm, rng, components=budget.components, iterations=6)


def _scouted(
    likelihood: Likelihood,
    suspects: Floats,
    known: Mixture,
    log_evidence: float,
    budget: Budget,
    rng: np.random.Generator,
) -> list[Mixture]:
    """The shapes of the modes around those points that the known proposal misses."""
    found: list[Mixture] = []
    scores = likelihood(suspects)
    for _ in range(MOST_SCOUTS):
        excess = Run(Mixture.pooled([known, *found]), suspects, scores).log_weights() - log_evidence
        worst = int(excess.argmax())
        if not excess[worst] > UNCOVERED:
            break
        found.append(scout(likelihood, suspects[worst], min(256, budget.schedule.particles), rng))
        scores[worst] = -np.inf
    return found


def _overlooked(pool: Pool, explored: Sequence[Mixture]) -> float:
    """The share of the posterior that no swarm found by itself.

    The runs share what was found for them, so their agreement on it says nothing of what else
    they all missed. This share stands in for that.
    """
    density = Mixture.pooled([each.widened() for each in explored]).log_density(pool.z)
    return float(pool.weights[pool.log_joint - density > pool.log_evidence + UNREACHED].sum())


def _drawn(likelihood: Likelihood, proposal: Mixture, count: int, rng: np.random.Generator) -> Run:
    z = proposal.draw(count, rng, shuffled=False)
    return Run(proposal, z, likelihood(z))


def _run(
    likelihood: Likelihood,
    own: Mixture,
    leads: Sequence[Mixture],
    budget: Budget,
    rng: np.random.Generator,
) -> Run:
    fitted = Mixture.pooled([own, Mixture.pooled(leads)]) if leads else own
    for _ in range(budget.refits):
        run = _drawn(likelihood, fitted.evened().widened(), budget.per_refit, rng)
        fitted = fitted.refit(run.z, clipped(run.log_weights()))
    return _drawn(likelihood, fitted.evened().widened(), budget.final, rng)
