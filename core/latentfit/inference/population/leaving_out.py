"""A person's likelihood under each draw of the population, their own parameters integrated out.

Each series' likelihood is stood in for by a site, exp(shift . z - z . precision . z / 2), which
integrates in closed form. As in expectation propagation (Minka, 2001), the sites reproduce the mean
and covariance of the person's draws, and so how the likelihood changes with the population. Its
level comes from the exact likelihood, by bridge sampling (Meng & Wong, 1996).
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy
from scipy.special import expit, softmax

from latentfit.data.arrays import Floats
from latentfit.inference.population.sites import quadratic

PRIOR_WIDTHS = {"half_prior": 0.5, "double_prior": 2.0}
HOPELESS_K = 99.0
"""Where none can be estimated. JSON has no infinity."""
_MATCHINGS, _MATCHED_DRAWS = 5, 256
_SMALL_MISFIT = 0.25
"""A variance in log likelihood. Within it, least squares gives better sites than moments do."""


class PersonPrior(NamedTuple):
    """What each draw of the population expects of one person."""

    centres: Floats
    """`[series, draw, parameter]`"""
    precisions: Floats
    """`[level, draw, parameter, parameter]`: of the person, and then of each series."""
    log_determinants: Floats
    """`[level, draw]`"""

    @classmethod
    def of(cls, centres: Floats, covariances: Floats) -> Self:
        precisions = np.asarray(np.linalg.inv(covariances), np.float64)
        return cls(centres, precisions, -np.linalg.slogdet(covariances)[1])

    def thinned(self, count: int) -> Self:
        kept = np.linspace(0, self.centres.shape[1] - 1, min(count, self.centres.shape[1]))
        return type(self)(*(part[:, kept.astype(int)] for part in self))


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("...pq,...q->...p", matrices, vectors))


class _Level:
    """One normal deviation, given a site that it is added into."""

    def __init__(self, precision: Floats, shift: Floats, prior: PersonPrior, level: int) -> None:
        self.covariance = np.linalg.inv(precision + prior.precisions[level])
        self.factor = np.linalg.cholesky(self.covariance)
        self.mean, self.gain = _times(self.covariance, shift), self.covariance @ precision
        volume = np.log(np.diagonal(self.factor, axis1=-2, axis2=-1)).sum(axis=-1)
        self.log_mass = volume + (prior.log_determinants[level] + np.vecdot(self.mean, shift)) / 2
        self.remaining = precision - precision @ self.gain, shift - _times(precision, self.mean)


class _Conditional:
    """One person's z given their sites, under each draw."""

    def __init__(self, precision: Floats, shift: Floats, prior: PersonPrior) -> None:
        self._centres, precision, shift = prior.centres, precision[:, None], shift[:, None]
        about_centre = precision, shift - _times(precision, prior.centres)
        self.log_mass = np.vecdot(prior.centres, shift + about_centre[1]).sum(axis=0) / 2
        self._series = _Level(*about_centre, prior, 1) if len(prior.precisions) > 1 else None
        if self._series:
            self.log_mass += self._series.log_mass.sum(axis=0)
            about_centre = self._series.remaining
        self._person = _Level(about_centre[0].sum(axis=0), about_centre[1].sum(axis=0), prior, 0)
        self.log_mass += self._person.log_mass

    def _given(self, a: Floats) -> Floats:
        own = self._series
        return self._centres + a + (own.mean - _times(own.gain, a) if own else 0)

    def draw(self, rng: np.random.Generator) -> Floats:
        """`[series, parameter, draw]`"""
        person, own = self._person, self._series
        z = self._given(person.mean + _times(person.factor, rng.standard_normal(person.mean.shape)))
        return (z + (_times(own.factor, rng.standard_normal(z.shape)) if own else 0)).mT

    def moments(self) -> tuple[Floats, Floats]:
        """Each series' mean and covariance, over the draws."""
        within = self._person.covariance[None]
        if own := self._series:
            passed = np.eye(within.shape[-1]) - own.gain
            within = own.covariance + passed @ within @ passed.mT
        mean, between = _moments(self._given(self._person.mean).mT)
        return mean, between + within.mean(axis=1)


def _moments(z: Floats) -> tuple[Floats, Floats]:
    centred = z - z.mean(axis=2, keepdims=True)
    return z.mean(axis=2), centred @ centred.mT / z.shape[2]


class Person:
    """`z` is their posterior's draws, and `score` their series' exact log likelihoods at such."""

    def __init__(self, z: Floats, score: Callable[[Floats], Floats], prior: PersonPrior) -> None:
        self._z, self._score, self._prior, self._scores = z, score, prior, score(z)

    @cached_property
    def _least_squares(self) -> tuple[Floats, ...]:
        return tuple(map(np.array, zip(*map(quadratic, self._z, self._scores), strict=True)))

    @property
    def sites(self) -> tuple[Floats, Floats]:
        """Each series' precision and shift."""
        precision, shift, misfit = self._least_squares
        return (precision, shift) if misfit.max() <= _SMALL_MISFIT else self.matched_sites

    @cached_property
    def matched_sites(self) -> tuple[Floats, Floats]:
        """Those that reproduce the draws' moments. The others would understate a reliability."""
        precision, shift, _ = self._least_squares
        mean, covariance = _moments(self._z)
        wanted = np.linalg.inv(covariance + 1e-10 * np.eye(mean.shape[1]))
        # Series that hardly differ would each make the whole correction.
        prior, share = self._prior.thinned(_MATCHED_DRAWS), min(1, 1.5 / len(mean))
        for _ in range(_MATCHINGS):
            reached, spread = _Conditional(precision, shift, prior).moments()
            had = np.asarray(np.linalg.inv(spread), np.float64)
            values, vectors = np.linalg.eigh(precision + share * (wanted - had))
            change = (vectors * np.maximum(values, 0)[:, None]) @ vectors.mT - precision
            precision = precision + change
            shift = shift + _times(change, mean) + share * _times(had, mean - reached)
        return precision, shift

    def log_likelihood(self, rng: np.random.Generator) -> tuple[Floats, float]:
        """Under each draw, with the standard error of its level."""
        conditional = _Conditional(*self.sites, self._prior)
        proposed = conditional.draw(rng)
        level, error = _bridged(
            self._residuals(self._z, self._scores), self._residuals(proposed, self._score(proposed))
        )
        return conditional.log_mass + level, error

    def relative_log_likelihood(self, prior: PersonPrior) -> Floats:
        """Under other draws, up to a constant."""
        return np.asarray(_Conditional(*self.sites, prior).log_mass)

    def _residuals(self, z: Floats, scores: Floats) -> Floats:
        precision, shift = self.sites
        sites = (z * (shift[..., None] - precision @ z / 2)).sum(axis=1)
        return np.asarray((scores - sites).sum(axis=0))


def _bridged(posterior: Floats, proposed: Floats) -> tuple[float, float]:
    """The log of a ratio of integrals, from the log ratio of the integrands at draws from each."""
    posterior = posterior[np.isfinite(posterior)]
    if not len(posterior) or not np.isfinite(proposed).any():
        return np.nan, np.inf

    def gap(level: float) -> float:
        return float(expit(level - posterior).mean() - expit(proposed - level).mean())

    ends = posterior.min(), posterior.max(), proposed.max()
    level = scipy.optimize.brentq(gap, min(ends) - 50, max(ends) + 50)
    sides = expit(level - posterior), expit(proposed - level)
    return level, sum(side.var() / (side.mean() ** 2 + 1e-300) / len(side) for side in sides) ** 0.5


def smoothed(log_weights: Floats) -> tuple[Floats, float]:
    """Weights that sum to 1, and their Pareto k (Vehtari et al., 2024)."""
    # It takes over a second to import.
    from arviz_stats.base import array_stats

    if not np.isfinite(log_weights).all():
        return np.full(len(log_weights), np.nan), HOPELESS_K
    if np.ptp(log_weights) < 1e-6:
        return softmax(log_weights), 0.0
    try:
        with np.errstate(all="ignore"):
            # It takes log likelihoods, whose negatives are the weights.
            logs, k = array_stats.psislw(-log_weights)
    except ValueError:
        # The tail is too short, or one draw repeated.
        return softmax(log_weights), HOPELESS_K
    return softmax(logs), float(k) if k < HOPELESS_K else HOPELESS_K
