"""One series' posterior and evidence, as a pure function of a target and a seed.

Independent runs each temper a swarm from the prior, fit a proposal to it, and draw from that by
importance sampling. Where they disagree, larger runs start from what the earlier ones found.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from latentfit.data.arrays import Floats, Ints
from latentfit.inference.records import Point
from latentfit.inference.request import Checkpoint, carry_on, digest, random_stream
from latentfit.inference.sampling.importance import (
    MOST_PARETO_K,
    ImportanceRun,
    Pool,
    clipped,
    log_mean,
    resample,
)
from latentfit.inference.sampling.likelihood import Likelihood, likelihood_of, to_probit
from latentfit.inference.sampling.mixture import Mixture
from latentfit.inference.sampling.tempering import Schedule, scout, temper, wander
from latentfit.inference.target import Target
from latentfit.models.base import SampledModel

RUNS, ROUGH_RUNS = 4, 2
FEWEST_EFFECTIVE_DRAWS, FEWEST_ROUGH_DRAWS = 100, 20
ROUGH_ERROR, ROUGH_SLOW_ERROR = 0.2, 0.5
"""Of a log evidence that only joins a sum over people, who differ by far more."""
CHAIN_MOVES = 18
LEAST_EFFORT_TO_FINISH = 0.2
"""Less asks for a quick look, and its swarms are too small to settle what is hard."""
MOST_WORK = 5e8
"""Evaluations times rows at an effort of 1, after which no further finishing tier is begun."""

DRAWS, ROUGH_DRAWS, RESAMPLINGS = 1000, 200, 24
UNCOVERED = 5.0
"""A proposal misses a point whose log weight is this far above the mean's."""
UNREACHED = 9.0
"""And this far above, it would hardly ever have drawn one like it."""
MOST_SCOUTS, SUSPECTS = 3, 10
SWARM_COMPONENTS = 8
FIRST_PRECISION = 0.2
"""The share of a filter's particles for the first swarms, which only shape a proposal."""
# An optimum often lies on a bound, where the prior has no volume.
FARTHEST_START = 3.0


class Budget(NamedTuple):
    """For each run: tempering, any short chains, refits of the proposal, and draws that count."""

    schedule: Schedule
    refits: int
    per_refit: int
    final: int
    components: int
    chains: int = 0
    runs: int = RUNS

    def times(self, factor: float) -> "Budget":
        root = math.sqrt(factor)
        schedule = self.schedule._replace(
            particles=max(48, round(self.schedule.particles * factor)),
            components=math.ceil(self.schedule.components * root),
        )
        per_refit, final = (
            max(min(n, 128), round(n * factor)) for n in (self.per_refit, self.final)
        )
        components, chains = math.ceil(self.components * root), math.ceil(self.chains * factor)
        return Budget(schedule, self.refits, per_refit, final, components, chains, self.runs)


class Tier(NamedTuple):
    budget: Budget
    enough: float
    """The standard error of the log evidence under which no further tier is run."""
    finishing: bool = False
    """Whether it is only for a posterior that is itself a result."""


# Narrow modes are lost by swarms that cool too fast, however many particles they have.
_PATIENT = Budget(Schedule(1024, 0.8, 1, 7, 6), 2, 6000, 20_000, components=28, chains=900)
BATCHED = (
    Tier(Budget(Schedule(384, 0.5, 1, 1, 3), 2, 2500, 4000, components=6), 0.04),
    Tier(Budget(Schedule(512, 0.5, 1, 1, 4), 1, 3500, 7000, components=16, chains=500), 0.1),
    Tier(Budget(Schedule(768, 0.7, 1, 4, 5), 1, 4000, 12_000, components=20, chains=600), 0.2),
    Tier(_PATIENT, 0.2, finishing=True),
    *[Tier(_PATIENT.times(2), 0.2, finishing=True)] * 3,
)
_SLOW = Budget(Schedule(48, 0.5, 1, 1, 1), refits=1, per_refit=200, final=300, components=3)
SAMPLED = (Tier(_SLOW, 0.2), Tier(_SLOW.times(2), 0.25), Tier(_SLOW.times(4), 0.25, True))
PLAIN = (Tier(_SLOW.times(3), 0.08), Tier(_SLOW.times(6), 0.2), Tier(_SLOW.times(12), 0.2, True))


def tiers(target: Target, effort: float, rough: bool = False) -> list[Tier]:
    """Each is tried in turn. What the last leaves above its error has not settled."""
    usual: tuple[Tier, ...]
    usual = BATCHED if target.is_batched else SAMPLED if target.is_sampled else PLAIN
    if rough or effort < LEAST_EFFORT_TO_FINISH:
        usual = tuple(tier for tier in usual if not tier.finishing)
    # Small runs agree on missing the slivers of a piecewise likelihood, which biases a sum.
    if rough and not target.is_piecewise:
        first, *later = (tier.budget for tier in usual)
        budgets, enough = [first._replace(runs=ROUGH_RUNS), *later], ROUGH_ERROR
        if target.is_sampled:
            # Where a filter is too noisy for these two, ten times the work often fails as well.
            budgets = [budgets[0]._replace(per_refit=64, final=64), budgets[0]]
            enough = ROUGH_SLOW_ERROR
        usual = tuple(Tier(budget, enough) for budget in budgets)
    return [tier._replace(budget=tier.budget.times(effort)) for tier in usual]


class Evidence(NamedTuple):
    log: float
    se: float


@dataclass(frozen=True, eq=False)
class Posterior:
    z: Floats
    """Equally weighted draws in probit space, `[draw, free parameter]`."""
    seeds: Ints
    """For a sampled model: the seed of each draw's run."""
    log_evidence: float
    log_evidence_se: float
    effective_draws: float
    pareto_k: float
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
    finish: bool = False,
    rough: bool = False,
) -> Posterior:
    """`starts` are optima, which may lie in modes too narrow for a swarm to find.

    To `finish`, it also judges the weights' tail, and spends far more where it has not settled.
    A `rough` one stops once its evidence will do for a group. Its draws are too few for intervals.
    """
    key = digest([target.content(), seed])
    rng, model = random_stream(key, "draws"), target.model
    particles = (particles or model.particles) if isinstance(model, SampledModel) else None
    likelihood = likelihood_of(target, checkpoint, random_stream(key, "seeds"), particles)
    suspects = _located(likelihood, starts)
    leads: list[Mixture] = []
    swarms: list[Mixture] = []
    guess, agreed = None, False
    fewest = FEWEST_ROUGH_DRAWS if rough and not target.is_piecewise else FEWEST_EFFECTIVE_DRAWS
    for number, tier in enumerate(tiers(target, effort, rough)):
        work = likelihood.evaluations * len(target.series)
        if tier.finishing and (not finish or work > MOST_WORK * effort):
            break
        budget = tier.budget
        streams = [random_stream(key, "run", number, run) for run in range(budget.runs)]
        if not agreed:  # A heavy tail alone needs a better proposal, and no new swarms.
            with likelihood.at_precision(1 if number else FIRST_PRECISION):
                swarms += [_explored(likelihood, budget, stream) for stream in streams]
        explored = swarms[-budget.runs :]
        if len(suspects):
            known = Mixture.pooled([*explored, *leads])
            if guess is None:
                guess = log_mean(_drawn(likelihood, known, budget.final // 4, rng).log_weights())
            leads += _scouted(likelihood, suspects, known, guess, budget, rng)
        pairs = zip(explored, streams, strict=True)
        made = [_run(likelihood, own, leads, budget, stream) for own, stream in pairs]
        fits, runs = zip(*made, strict=True)
        pool = Pool(runs)
        error = math.hypot(pool.error, _overlooked(pool, swarms) / 2 if leads else 0)
        agreed = error < tier.enough and pool.effective_draws >= fewest
        if settled := agreed and not (finish and pool.pareto_k > MOST_PARETO_K):
            break
        guess, suspects = pool.log_evidence, pool.z[np.argsort(-pool.weights)[:SUSPECTS]]
        leads = [Mixture.pooled(fits).refit(pool.z, pool.weights**0.7, 2)]

    # Where a few points have all the weight, their copies would pass for a narrow interval.
    few = pool.effective_draws < FEWEST_EFFECTIVE_DRAWS
    weights = clipped(pool.log_weights) if few else pool.weights
    rows = resample(weights, ROUGH_DRAWS, rng) if rough else _balanced(pool.z, weights, rng)
    z, seeds = likelihood.whole(pool.z[rng.permutation(rows)])
    doubled = None
    if particles and not rough:
        with likelihood.at_precision(2):
            again = Pool([_drawn(likelihood, run.proposal, budget.final // 3, rng) for run in runs])
        doubled = Evidence(again.log_evidence, again.error)
    exact = not (target.free or particles)
    return Posterior(
        z=z,
        seeds=seeds,
        log_evidence=-target.nll(target.point(z[0])) if exact else pool.log_evidence,
        log_evidence_se=0.0 if exact else error,
        effective_draws=pool.effective_draws,
        pareto_k=pool.pareto_k if finish else math.nan,
        settled=settled,
        evaluations=likelihood.evaluations,
        particles=particles,
        doubled=doubled,
    )


def _balanced(z: Floats, weights: Floats, rng: np.random.Generator) -> Ints:
    """Of several resamplings, the one whose means are nearest to the weighted ones."""
    units = ndtr(z)
    offsets = units - np.average(units, axis=0, weights=weights)
    spread = np.sqrt(np.average(offsets**2, axis=0, weights=weights)) + 1e-12
    tried = (resample(weights, DRAWS, rng) for _ in range(RESAMPLINGS))
    return min(tried, key=lambda rows: np.abs(offsets[rows].mean(axis=0) / spread).max())


def _located(likelihood: Likelihood, points: Sequence[Point]) -> Floats:
    target = likelihood.target
    if not (points and len(likelihood.axes)):
        return np.empty((0, likelihood.dimensions))
    values = np.array([target.free_values(point) for point in points])
    return to_probit(target, values, FARTHEST_START)[:, likelihood.axes]


def _explored(likelihood: Likelihood, budget: Budget, rng: np.random.Generator) -> Mixture:
    swarm = temper(likelihood, likelihood.dimensions, budget.schedule, rng)
    components = min(budget.components, SWARM_COMPONENTS)
    return Mixture.fit(swarm, rng, components=components, iterations=6)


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
        excess = (
            ImportanceRun(Mixture.pooled([known, *found]), suspects, scores).log_weights()
            - log_evidence
        )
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


def _drawn(
    likelihood: Likelihood, proposal: Mixture, count: int, rng: np.random.Generator
) -> ImportanceRun:
    z = proposal.draw(count, rng, shuffled=False)
    return ImportanceRun(proposal, z, likelihood(z))


def _run(
    likelihood: Likelihood,
    own: Mixture,
    leads: Sequence[Mixture],
    budget: Budget,
    rng: np.random.Generator,
) -> tuple[Mixture, ImportanceRun]:
    """The fitted shape, and the draws that count."""
    fitted = first = Mixture.pooled([own, Mixture.pooled(leads)]) if leads else own
    if budget.chains:
        run = _drawn(likelihood, first.evened().widened(), budget.per_refit, rng)
        visited = wander(likelihood, run.z, run.log_weights(), budget.chains, CHAIN_MOVES, rng)
        fitted = Mixture.fit(visited, rng, components=budget.components, iterations=6)
    for _ in range(budget.refits):
        run = _drawn(likelihood, fitted.evened().widened(), budget.per_refit, rng)
        fitted = fitted.refit(run.z, clipped(run.log_weights()))
    proposal = fitted.evened()
    if budget.chains:  # They may have lost a small mode.
        proposal = Mixture.pooled([proposal, first], [0.85, 0.15])
    return fitted, _drawn(likelihood, proposal.widened(), budget.final, rng)
