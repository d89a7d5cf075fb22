"""Random-effects Bayesian model selection (Stephan et al. 2009; Rigoux et al. 2014)."""

from typing import NamedTuple

import numpy as np
from scipy import special

from latentfit.data.arrays import Floats
from latentfit.data.errors import InputError, LatentfitError

MOST_ITERATIONS = 1000
TOLERANCE = 1e-9
STEP_FRACTIONS = 0.5 ** np.arange(12)
QUADRATURE_POINTS = 400
NEGLECTED_TAIL = 1e-16


class GroupSelection(NamedTuple):
    """The arrays hold a value per model, and each sums to 1."""

    expected_frequency: Floats
    exceedance: Floats
    """The probability that a model is the most frequent, given that frequencies differ."""
    protected_exceedance: Floats
    omnibus_risk: float
    """The probability that all models are equally frequent."""


class DirichletPosterior(NamedTuple):
    counts: Floats
    """The Dirichlet parameters of the models' frequencies."""
    assignment: Floats
    """P(model), as [model, participant]."""
    free_energy: float


def random_effects(log_evidence: Floats) -> GroupSelection:
    """Compare models from `log_evidence[participant, model]`, with a flat prior on frequencies."""
    evidence = np.asarray(log_evidence, dtype=np.float64)
    if evidence.ndim != 2 or evidence.size == 0 or not np.isfinite(evidence).all():
        raise InputError("Model selection needs a finite evidence for each participant and model.")
    # Only a person's differences matter. Participants go last because numpy sums long rows faster.
    evidence = np.ascontiguousarray((evidence - evidence.max(axis=1, keepdims=True)).T)

    posterior = _converged_posterior(evidence)
    equal_frequencies = np.log(np.exp(evidence).mean(axis=0)).sum()
    risk = float(special.expit(equal_frequencies - posterior.free_energy))
    exceedance = _exceedance(posterior.counts)
    return GroupSelection(
        expected_frequency=posterior.counts / posterior.counts.sum(),
        exceedance=exceedance,
        protected_exceedance=(1 - risk) * exceedance + risk / len(evidence),
        omnibus_risk=risk,
    )


def _converged_posterior(evidence: Floats) -> DirichletPosterior:
    """Solve counts = 1 + the summed assignments, by Newton's method.

    Plain iteration needs about as many rounds as there are participants when models fit alike.
    """
    models, participants = evidence.shape
    posterior = _posterior(evidence, np.full(models, 1 + participants / models))
    for _ in range(MOST_ITERATIONS):
        assigned = posterior.assignment.sum(axis=1)
        spread = np.diag(assigned) - posterior.assignment @ posterior.assignment.T
        jacobian = np.eye(models) - spread * special.polygamma(1, 1 + assigned)
        step = np.linalg.solve(jacobian, 1 + assigned - posterior.counts)
        if np.abs(step).max() < TOLERANCE * participants:
            return _posterior(evidence, posterior.counts + step)
        posterior = _improved(evidence, posterior, step)
    raise LatentfitError("Random-effects model selection did not converge.")


def _improved(evidence: Floats, current: DirichletPosterior, step: Floats) -> DirichletPosterior:
    rounding = 1e-12 * evidence.shape[1]
    for fraction in STEP_FRACTIONS:
        trial = _posterior(evidence, np.maximum(current.counts + fraction * step, 1))
        if trial.free_energy > current.free_energy - rounding:
            return trial
    # The plain update never lowers the free energy.
    return _posterior(evidence, 1 + current.assignment.sum(axis=1))


def _posterior(evidence: Floats, counts: Floats) -> DirichletPosterior:
    log_frequency = special.digamma(counts) - special.digamma(counts.sum())
    joint = np.exp(evidence + log_frequency[:, None])
    marginal = joint.sum(axis=0)
    divergence_from_prior = (
        special.gammaln(counts.sum())
        - special.gammaln(counts).sum()
        - special.gammaln(len(counts))
        + (counts - 1) @ log_frequency
    )
    free_energy = float(np.log(marginal).sum() - divergence_from_prior)
    return DirichletPosterior(counts, joint / marginal, free_energy)


def _exceedance(counts: Floats) -> Floats:
    """P(each Dirichlet component is the largest), which is the same of independent gammas.

    The grid follows the largest gamma, whose density is far too narrow for a fixed grid.
    """
    lowest = special.gammaincinv(counts.max(), NEGLECTED_TAIL)
    highest = special.gammainccinv(counts.max(), NEGLECTED_TAIL)
    grid = np.geomspace(lowest, highest, QUADRATURE_POINTS)
    shape = counts[:, None]
    density_of_log = np.exp(shape * np.log(grid) - grid - special.gammaln(shape))
    below = special.gammainc(shape, grid)
    mass: Floats = (density_of_log / below * below.prod(axis=0)).sum(axis=1)
    return mass / float(mass.sum())
