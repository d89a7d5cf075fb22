"""Cheap likenesses of a series' likelihood, made of sites: exp(shift . z - z . precision . z / 2).

A site times a normal prior is normal, so a proposal made from sites follows the population's
effects wherever they go. Sites shape proposals alone, and cannot change the posterior.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.inference.sampling.mixture import Mixture

_RIDGE = 1e-3
_COMPONENTS = 12


class Quadratic(NamedTuple):
    precision: Floats
    shift: Floats
    misfit: float
    """The variance of the log likelihood about it."""


def quadratic(z: Floats, log_likelihood: Floats) -> Quadratic:
    """One site, by least squares. It is flat in any direction in which it would curve upwards."""
    size, possible = len(z), np.isfinite(log_likelihood)
    if possible.sum() <= size:
        return Quadratic(np.zeros((size, size)), np.zeros(size), np.inf)
    z, log_likelihood = z[:, possible], log_likelihood[possible]
    mean = z.mean(axis=1)
    scatter = np.atleast_2d(np.cov(z))
    scatter += np.diag(1e-3 * np.diag(scatter) + 1e-10)
    whitener = np.linalg.inv(np.linalg.cholesky(scatter))
    white = whitener @ (z - mean[:, None])
    rows, columns = np.triu_indices(size)
    features = np.concatenate([white, white[rows] * white[columns]])
    features -= features.mean(axis=1, keepdims=True)
    products = features @ features.T + _RIDGE * z.shape[1] * np.eye(len(features))
    weights = np.linalg.solve(products, features @ (log_likelihood - log_likelihood.mean()))

    curvature = np.zeros((size, size))
    curvature[rows, columns] = -weights[size:]
    precision = whitener.T @ _never_negative(curvature + curvature.T) @ whitener
    shift = whitener.T @ weights[:size] + precision @ mean
    fitted = shift @ z - np.einsum("pn,pn->n", precision @ z, z) / 2
    return Quadratic(precision, shift, float(np.var(log_likelihood - fitted)))


class Sites(NamedTuple):
    """For each series a weighted sum of sites, which can hold separate modes."""

    precision: Floats
    shift: Floats
    height: Floats
    """The log of each site's weight."""
    counts: Ints
    """How many sites each series has."""

    @classmethod
    def fit(cls, z: Floats, centre: Floats, sd: Floats, rng: np.random.Generator) -> Self:
        """For one series, from its posterior's draws under the prior Normal(centre, sd)."""
        mixture = Mixture.fit((z.T - centre) / sd, rng, components=_COMPONENTS, iterations=10)
        one, means = np.eye(len(sd)), mixture.means
        own = _never_negative(np.linalg.inv(mixture.factors @ mixture.factors.mT) - one)
        pull = np.einsum("kpq,kq->kp", own + one, means)
        mass = (np.einsum("kp,kp->k", pull, means) - np.linalg.slogdet(own + one)[1]) / 2
        precision = own / np.outer(sd, sd)
        shift = pull / sd + precision @ centre
        height = np.log(mixture.weights) - mass - (shift + pull / sd) @ centre / 2
        return cls(precision, shift, height, np.array([len(height)]))

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.zeros((0, size, size)), np.zeros((0, size)), np.zeros(0), np.array([0]))

    @classmethod
    def joined(cls, each: Sequence["Sites"]) -> Self:
        return cls(*map(np.concatenate, zip(*each, strict=True)))

    def spans(self) -> Ints:
        ends = np.cumsum(self.counts)
        return np.column_stack([ends - self.counts, ends])


def _never_negative(matrices: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrices)
    return np.asarray((vectors * np.maximum(values, 0)[..., None, :]) @ vectors.mT)
