"""How often a population fit's 95% interval for a contrast leaves out 0.

Each simulated series' likelihood is reduced to a normal one on z, which leaves a linear mixed
model. Its information per person gives the posterior of the coefficients at any size. The interval
also widens and varies because the spread is estimated, which `_Spread` accounts for.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtr, softmax

from latentfit.analysis.power import ALPHA, SEARCHED, WANTED
from latentfit.data.arrays import Floats, Ints

USUAL_SIZE = 100
_QUANTILES, _GRID = (np.arange(24) + 0.5) / 24, (np.arange(128) + 0.5) / 128
_NUDGE, _LONGEST_MOVE, _MOVES = 1e-5, 0.4, 40


@dataclass(frozen=True, eq=False)
class CellContrast:
    """A weighted sum of a quantity over the typical people of some cells."""

    rows: Floats
    """`[cell, parameter, term]`"""
    weights: Floats
    quantity: Callable[[Floats], Floats]
    """From z, with the parameter on the last axis."""
    focus: Sequence[int]
    """The parameters that the quantity depends on."""

    def __call__(self, coefficients: Floats) -> Floats:
        return self.quantity(self._z(coefficients)) @ self.weights

    def _z(self, coefficients: Floats) -> Floats:
        return np.tensordot(coefficients, self.rows, (1, 2))

    def gradient(self, coefficients: Floats) -> Floats:
        z, steps = self._z(coefficients), _NUDGE * np.eye(self.rows.shape[1])
        here = self.quantity(z)
        slopes = [(self.quantity(z + steps[p]) - here) * self.weights / _NUDGE for p in self.focus]
        return np.asarray(sum(x @ self.rows[:, p] for x, p in zip(slopes, self.focus, strict=True)))

    def nearest(self, coefficients: Floats, metric: Floats, value: float) -> Floats:
        """The likeliest coefficients that have this value (Rackwitz & Fiessler, 1978)."""
        at = coefficients
        for _ in range(_MOVES):
            slope = self.gradient(at)
            way = np.matvec(metric, slope)
            gap = self(at) + np.vecdot(slope, coefficients - at) - value
            move = coefficients - way * (gap / (np.vecdot(slope, way) + 1e-300))[:, None] - at
            longest = abs(move).max(axis=1, keepdims=True)
            at = at + move * _LONGEST_MOVE / np.maximum(longest, _LONGEST_MOVE)
            if longest.max() < 1e-4:
                break
        return at


@dataclass(frozen=True, eq=False)
class SeriesPool:
    precisions: Floats
    """`[series, parameter, parameter]`: how well each series' ratings measure its z."""
    rows: Floats
    """`[series, parameter, term]`"""
    person: Ints
    """Rising from 0 without a gap."""
    prior_sd: Floats
    spread_prior: float

    @cached_property
    def starts(self) -> Ints:
        return np.flatnonzero(np.diff(self.person, prepend=-1))

    def by_person(self, by_series: Floats) -> Floats:
        return np.asarray(np.add.reduceat(by_series, self.starts))

    def weighted_rows(self, covariances: Floats) -> Floats:
        """The rows times the inverse covariance of a person's estimates, as in least squares."""
        own, one = self.precisions, np.eye(self.rows.shape[1])
        if len(covariances) > 1:
            own = np.linalg.solve(one + own @ covariances[1], own)
        weighted = own @ self.rows
        shared = np.linalg.solve(one + covariances[0] @ self.by_person(own), covariances[0])
        return np.asarray(weighted - own @ (shared @ self.by_person(weighted))[self.person])

    def information(self, covariances: Floats) -> Floats:
        """Of one person on the coefficients, for each draw of the covariances."""
        flat = self.rows.reshape(-1, self.rows.shape[2])
        each = [flat.T @ self.weighted_rows(own).reshape(flat.shape) for own in covariances]
        return np.asarray(np.array(each) / len(self.starts))

    def posterior_precision(self, information: Floats, size: float) -> Floats:
        return np.asarray(size * information + np.diag(self.prior_sd**-2.0))


class _Spread:
    """The SD on which a contrast's variance mostly depends: that of people, or of their series.

    The variance is estimated as a scaled chi-square (Satterthwaite, 1946). Its posterior cannot
    fall below the error of measurement, and has the fit's half-normal prior on that SD.
    """

    def __init__(
        self, pool: SeriesPool, covariances: Floats, direction: Floats, focus: Sequence[int]
    ) -> None:
        weights = pool.weighted_rows(covariances) @ direction
        parts = pool.by_person(np.vecdot(pool.rows @ direction, weights))
        levels = (pool.by_person(weights)[:, focus], weights[:, focus])
        slopes = [each.T @ each / parts.sum() for each in levels]
        level = int(len(covariances) > 1 and slopes[0].trace() < slopes[1].trace() / 2)
        self._slope, self._prior = slopes[level].trace(), pool.spread_prior
        self._floor = 1 - (covariances[level][np.ix_(focus, focus)] * slopes[level]).sum()
        evenness = parts.mean() ** 2 / (parts**2).mean()
        self._freedom = evenness * (len(weights) / len(parts) - 1 if level else 1)
        self.pool_error = float(parts.std() / parts.mean() / len(parts) ** 0.5)
        """The relative standard error of the pool's information."""

    def thresholds(self, size: float, prior_weight: float) -> Floats:
        """In equally likely studies: the posterior SDs by which an estimate must clear 0."""
        freedom = max(1.0, self._freedom * (size - 2))
        ends = np.exp(np.array([-7, 7]) * (2 / freedom) ** 0.5)
        low, high = np.sqrt(np.maximum(ends - self._floor, 0) / self._slope)
        sds = low + (min(high, low + 2 + 5 * self._prior) - low) * _GRID
        ratios = self._floor + self._slope * sds**2
        seen = chdtri(freedom, _QUANTILES)[:, None]
        logs = freedom * np.log(ratios) + seen / ratios + (sds / self._prior) ** 2
        posterior = softmax(-logs / 2, axis=1)
        scale = np.sqrt((1 + prior_weight) / (ratios + prior_weight * ratios**2))
        found = np.full(len(seen), 0.5) / (posterior @ scale)
        for _ in range(10):  # Newton's method, which rises steadily on a concave function.
            x = found[:, None] * scale
            slope = np.vecdot(posterior, scale * np.exp(-x * x / 2)) / (2 * np.pi) ** 0.5
            found += (1 - ALPHA / 2 - np.vecdot(posterior, ndtr(x))) / slope
        return np.asarray(found)


class Bounded(NamedTuple):
    power: float
    lower: float
    upper: float


class PowerCurve:
    """Averaged over rows of true coefficients, each with its information."""

    def __init__(
        self,
        pool: SeriesPool,
        contrast: CellContrast,
        coefficients: Floats,
        information: Floats,
        covariances: Floats,
    ) -> None:
        """`covariances` are the pilot's estimate of them."""
        self._pool, self._true, self._information = pool, coefficients, information
        metric = np.asarray(np.linalg.inv(pool.posterior_precision(information, USUAL_SIZE)), float)
        # The sign decides, so the contrast is made linear where it is 0, and not at the truth.
        null = contrast.nearest(coefficients, metric, 0.0)
        self._slope = contrast.gradient(null)
        self._offset = np.vecdot(self._slope, null) - contrast(null)
        direction = np.matvec(metric, self._slope).mean(axis=0)
        self._spread = _Spread(pool, covariances, direction, contrast.focus)
        self._rates = cache(self._of_each)

    def _of_each(self, size: float, sign: float) -> Floats:
        precision = self._pool.posterior_precision(self._information, size)
        direction = np.linalg.solve(precision, self._slope[..., None])[..., 0]
        pull = size * np.matvec(self._information, direction)
        mean = sign * (np.vecdot(pull, self._true) - self._offset)
        believed, sampling = np.vecdot(direction, self._slope), np.vecdot(pull, direction)
        needed = self._spread.thresholds(size, float(believed.mean() / sampling.mean() - 1))
        return np.asarray(ndtr((mean - needed[:, None] * believed**0.5) / sampling**0.5).mean(0))

    def at(self, size: int, sign: float) -> Bounded:
        """The share of studies that find an effect of this sign, with its simulation error."""
        each = self._rates(size, sign)
        moved = self._rates(size * (1 + self._spread.pool_error), sign).mean() - each.mean()
        error, power = 1.96 * np.hypot(moved, each.std() / len(each) ** 0.5), float(each.mean())
        return Bounded(power, max(0.0, power - error), min(1.0, power + error))

    def sizes(self, sign: float) -> list[int | None]:
        """The fewest people with the wanted power, and that number's lower and upper limit."""
        sizes = range(SEARCHED[0], SEARCHED[-1] + 1)

        def fewest(figure: int) -> int | None:
            place = bisect_left(sizes, WANTED, key=lambda size: self.at(size, sign)[figure])
            return sizes[place] if place < len(sizes) else None

        return [fewest(0), fewest(2), fewest(1)]
