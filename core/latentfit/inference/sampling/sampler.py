"""One series' posterior and evidence, as a pure function of a target and a seed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latentfit.data.arrays import Floats
from latentfit.inference.request import Checkpoint, carry_on, digest, random_stream
from latentfit.inference.sampling.likelihood import Likelihood
from latentfit.inference.sampling.mixture import Mixture
from latentfit.inference.sampling.runs import Pool, Run
from latentfit.inference.sampling.tempering import Schedule, temper
from latentfit.inference.sampling.weights import power_keeping, relative, resample
from latentfit.inference.target import Target

DRAWS = 1000


class Budget(NamedTuple):
    """One run, at an effort of 1."""

    schedule: Schedule
    refits: int
    per_refit: int
    final: int
    components: int


BUDGET = Budget(Schedule(512, 0.5, 1, 1, 4), refits=2, per_refit=3000, final=5000, components=8)
FIRST_RUNS, MOST_RUNS = 4, 16
WANTED_ERROR = 0.04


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
    target: Target, seed: int = 0, *, effort: float = 1.0, checkpoint: Checkpoint = carry_on
) -> Posterior:
    key = digest([target.content(), seed])
    likelihood = Likelihood(target, checkpoint)
    runs: list[Run] = []
    while True:
        for number in range(len(runs), max(FIRST_RUNS, 2 * len(runs))):
            runs.append(_run(likelihood, BUDGET, random_stream(key, "run", number)))
        pool = Pool(runs)
        if pool.error < WANTED_ERROR or len(runs) >= MOST_RUNS:
            break
    rng = random_stream(key, "draws")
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


def _run(likelihood: Likelihood, budget: Budget, rng: np.random.Generator) -> Run:
    particles = temper(likelihood, len(likelihood.target.free), budget.schedule, rng)
    fitted = Mixture.fit(particles, rng, components=budget.components)

    def drawn(count: int) -> Run:
        proposal = fitted.evened().widened()
        z = proposal.draw(count, rng, shuffled=False)
        return Run(proposal, z, likelihood(z))

    for _ in range(budget.refits):
        run = drawn(budget.per_refit)
        log_weights = run.log_weights()
        weights = relative(power_keeping(log_weights, 0.15) * log_weights)
        fitted = Mixture.fit(run.z, rng, weights, components=budget.components)
    return drawn(budget.final)
