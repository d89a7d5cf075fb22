"""One series' posterior and evidence, as a pure function of a target and a seed."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.inference.request import Checkpoint, carry_on, digest, random_stream
from latentfit.inference.sampling.likelihood import Likelihood, to_probit
from latentfit.inference.sampling.mixture import Mixture
from latentfit.inference.sampling.runs import Pool, Run
from latentfit.inference.sampling.tempering import Schedule, scout, temper
from latentfit.inference.sampling.weights import clipped, log_mean, resample
from latentfit.inference.outcome import Point
from collections.abc import Sequence
from latentfit.inference.target import Target

DRAWS = 1000


class Budget(NamedTuple):
    """One run, at an effort of 1."""

    schedule: Schedule
    refits: int
    per_refit: int
    final: int
    components: int

    def times(self, factor: float) -> "Budget":
        root = math.sqrt(factor)
        schedule = self.schedule._replace(
            particles=max(64, round(self.schedule.particles * factor)),
            components=math.ceil(self.schedule.components * root),
        )
        per_refit, final = (max(128, round(n * factor)) for n in (self.per_refit, self.final))
        return Budget(schedule, self.refits, per_refit, final, math.ceil(self.components * root))


BUDGET = Budget(Schedule(384, 0.5, 1, 1, 3), refits=2, per_refit=2500, final=4000, components=6)
RUNS = 4
TIERS = ((1, 0.04), (2, 0.08), (3, 0.1))
UNCOVERED = 5.0
MOST_SCOUTS = 3


@dataclass(frozen=True, eq=False)
class Posterior:
    z: Floats
    """Equally weighted draws in probit space, `[draw, free parameter]`."""
    log_evidence: float
    log_evidence_se: float
    effective_draws: float
    runs: int
    evaluations: int
    mixture: Mixture
    """Close to the posterior in probit space, with heavier tails: a proposal for other samplers."""


def sample_posterior(
    target: Target,
    seed: int = 0,
    *,
    effort: float = 1.0,
    starts: Sequence[Point] = (),
    checkpoint: Checkpoint = carry_on,
) -> Posterior:
    key = digest([target.content(), seed])
    likelihood, rng = Likelihood(target, checkpoint), random_stream(key, "draws")
    values = np.array([target.free_values(point) for point in starts]).reshape(-1, len(target.free))
    suspects = to_probit(target, values, 3.0)
    leads: list[Mixture] = []
    for tier, (size, wanted) in enumerate(TIERS):
        budget = BUDGET.times(size * effort)
        streams = [random_stream(key, "run", tier, number) for number in range(RUNS)]
        own = [_explored(likelihood, budget, stream) for stream in streams]
        if not tier:
            z = own[0].widened().draw(1000, rng)
            rough = log_mean(Run(own[0].widened(), z, likelihood(z)).log_weights())
        leads += _scouted(likelihood, suspects, own + leads, rough, rng)
        runs = [_run(likelihood, *each, leads, budget) for each in zip(own, streams, strict=True)]
        pool = Pool(runs)
        if pool.error < wanted:
            break
        rough = pool.log_evidence
        suspects = pool.z[np.argsort(-pool.weights)[:10]]
        leads = [Mixture.pooled([r.proposal for r in runs]).refit(pool.z, pool.weights**0.7, 2)]
    many = pool.z[resample(pool.weights, 4 * DRAWS, rng)]
    return Posterior(
        z=pool.z[rng.permutation(resample(pool.weights, DRAWS, rng))],
        log_evidence=pool.log_evidence,
        log_evidence_se=pool.error,
        effective_draws=pool.effective_draws,
        runs=len(runs),
        evaluations=likelihood.evaluations,
        mixture=Mixture.fit(many, rng).widened(),
    )


def _explored(likelihood: Likelihood, budget: Budget, rng: np.random.Generator) -> Mixture:
    particles = temper(likelihood, len(likelihood.target.free), budget.schedule, rng)
    return Mixture.fit(particles, rng, components=budget.components, iterations=6)


def _scouted(likelihood, suspects, known, log_evidence, rng):
    found = []
    if not len(suspects):
        return found
    scores = likelihood(suspects)
    for _ in range(MOST_SCOUTS):
        excess = Run(Mixture.pooled(known + found), suspects, scores).log_weights() - log_evidence
        worst = int(excess.argmax())
        if not excess[worst] > UNCOVERED:
            break
        found.append(scout(likelihood, suspects[worst], rng))
        scores[worst] = -np.inf
    return found


def _run(likelihood: Likelihood, fitted, rng: np.random.Generator, leads, budget: Budget) -> Run:
    if leads:
        fitted = Mixture.pooled([fitted, Mixture.pooled(leads)])

    def drawn(count: int) -> Run:
        proposal = fitted.evened().widened()
        z = proposal.draw(count, rng, shuffled=False)
        return Run(proposal, z, likelihood(z))

    for _ in range(budget.refits):
        run = drawn(budget.per_refit)
        weights = clipped(run.log_weights())
        fitted = fitted.refit(run.z, weights)
    return drawn(budget.final)
