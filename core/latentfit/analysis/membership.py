"""Who follows which model: a multinomial regression on each person's evidence for each model.

P(person i follows model k) = softmax_k(x_i . g_k), with g = 0 for the first model
likelihood = product over i of  sum over k of  P(i follows k) Z_ik
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from latentfit.data.arrays import Floats
from latentfit.inference.design_matrix import INTERCEPT, DesignMatrix
from latentfit.inference.sampling.importance import (
    ImportanceRun,
    clipped,
    effective_size,
    relative,
    resample,
)
from latentfit.inference.sampling.mixture import Mixture
from latentfit.inference.sampling.tempering import Schedule, temper

INTERCEPT_SD, COEFFICIENT_SD = 1.5, 1.0
PROPOSED, KEPT = 20_000, 8000
_SCHEDULE = Schedule(1024, 0.6, 1, 2, 2)
_CHUNK = 500


@dataclass(frozen=True, eq=False)
class MembershipPosterior:
    coefficients: Floats
    """`[draw, model after the first, term]`"""
    effective_draws: float
    people: Floats
    """`[person, model]`: the probabilities, given their evidence and their covariates."""

    def shares(self, rows: Floats) -> Floats:
        """`[draw, model, row]`, for rows of the design."""
        return _shares(self.coefficients, rows)


def membership(
    design: DesignMatrix, log_evidence: Floats, rng: np.random.Generator
) -> MembershipPosterior:
    """`log_evidence` is `[person, model]`. By importance sampling, from a tempered swarm."""
    prior_sd = np.array([INTERCEPT_SD if t == INTERCEPT else COEFFICIENT_SD for t in design.terms])
    shape, evidence = (log_evidence.shape[1] - 1, len(prior_sd)), softmax(log_evidence, axis=1).T

    def coefficients(z: Floats) -> Floats:
        return np.asarray(z.reshape(len(z), *shape) * prior_sd)

    def joints(z: Floats) -> Iterator[Floats]:
        for chunk in np.array_split(coefficients(z), 1 + len(z) // _CHUNK):
            yield _shares(chunk, design.matrix) * evidence

    def log_likelihood(z: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.concatenate([np.log(each.sum(axis=1)).sum(axis=1) for each in joints(z)])

    def drawn(fitted: Mixture, count: int) -> ImportanceRun:
        proposal = fitted.widened()
        z = proposal.draw(count, rng)
        return ImportanceRun(proposal, z, log_likelihood(z))

    swarm = temper(log_likelihood, shape[0] * shape[1], _SCHEDULE, rng)
    fitted = Mixture.fit(swarm, rng, components=2)
    rough = drawn(fitted, PROPOSED // 4)
    run = drawn(fitted.refit(rough.z, clipped(rough.log_weights())), PROPOSED)
    weights = relative(run.log_weights())
    z = run.z[resample(weights, KEPT, rng)]
    people = sum((each / each.sum(axis=1, keepdims=True)).sum(axis=0) for each in joints(z))
    effective = 1 / (1 / effective_size(weights) + 1 / KEPT)
    return MembershipPosterior(coefficients(z), effective, np.asarray(people).T / KEPT)


def _shares(coefficients: Floats, rows: Floats) -> Floats:
    scores = np.pad(coefficients @ rows.T, ((0, 0), (1, 0), (0, 0)))
    return np.asarray(softmax(scores, axis=1))
