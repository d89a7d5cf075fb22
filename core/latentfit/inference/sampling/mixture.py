"""A mixture of Student t's: a proposal that can be fitted to draws, and whose density is known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np

from latentfit.data.arrays import Floats, Ints
from latentfit.kernels.forecast import WIDTH, to_lanes

FREEDOM = 6
WIDE_SHARE, WIDE_STRETCH = 0.1, 1.5
POINTS_PER_AXIS = 8
"""A fit has one component for this many effective points per axis, at most."""
INERTIA = 2.0
"""In a step of EM, a component's old scale counts as this many points per axis."""
LEAST_VARIANCE = 1e-11


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: Floats
    means: Floats
    """`[component, axis]`"""
    factors: Floats
    """`[component, axis, axis]`: the lower Cholesky factors of the scale matrices."""

    @classmethod
    def standard(cls, dimensions: int) -> Self:
        """Close to the prior."""
        return cls(np.ones(1), np.zeros((1, dimensions)), np.eye(dimensions)[None])

    @classmethod
    def fit(
        cls,
        points: Floats,
        rng: np.random.Generator,
        weights: Floats | None = None,
        *,
        components: int = 10,
        iterations: int = 12,
    ) -> Self:
        """By EM, from centres that lie far apart. As a proposal, use it `widened`."""
        shares = _shares(points, weights)
        most = int(1 / (shares @ shares) / (POINTS_PER_AXIS * points.shape[1]))
        scatter = _scatter(points, shares)
        standard = points / np.sqrt(np.diag(scatter))
        centres = _far_apart(standard, shares, max(1, min(components, most)), rng)
        count = len(centres)
        factors = np.tile(np.linalg.cholesky(scatter / 2), (count, 1, 1))
        start = cls(np.full(count, 1 / count), points[centres], factors)
        return start.refit(points, shares, iterations)

    def refit(self, points: Floats, weights: Floats | None = None, iterations: int = 4) -> Self:
        """More steps of EM. A component that loses its points is dropped."""
        from latentfit.kernels.mixture import moments

        shares, axes = _shares(points, weights), self.dimensions
        lanes = to_lanes(points)
        padded = np.append(shares, np.zeros(-len(shares) % WIDTH)).reshape(-1, WIDTH)
        floor = LEAST_VARIANCE * np.eye(axes)
        mixture = self
        for _ in range(iterations):
            sums = moments(lanes, padded, *mixture._terms, FREEDOM).sum(axis=2)
            kept = sums[:, -2] > 1e-6 * sums[:, -2].max()
            sums = sums[kept]
            share, products = sums[:, -2], sums[:, _symmetric(axes + 1)]
            pull = products[:, -1, -1, None]
            shift = products[:, -1, :-1] / pull
            scale = products[:, :-1, :-1] / pull[:, None] - shift[:, :, None] * shift[:, None]
            effective = share**2 / sums[:, -1]
            trust = (effective / (effective + INERTIA * axes))[:, None]
            old = mixture.factors[kept] @ mixture.factors[kept].mT
            scale = old + trust[:, None] * (scale - old) + floor
            means = mixture.means[kept] + trust * shift
            mixture = type(self)(share / share.sum(), means, np.linalg.cholesky(scale))
        return mixture

    @classmethod
    def pooled(cls, mixtures: Sequence["Mixture"], shares: Sequence[float] | None = None) -> Self:
        shares = shares or [1 / len(mixtures)] * len(mixtures)
        return cls(
            np.concatenate([m.weights * share for m, share in zip(mixtures, shares, strict=True)]),
            np.concatenate([m.means for m in mixtures]),
            np.concatenate([m.factors for m in mixtures]),
        )

    def widened(self, share: float = WIDE_SHARE) -> Self:
        """With one more component that covers all the others, so that no weight can be huge."""
        centre = self.weights @ self.means
        within = np.tensordot(self.weights, self.factors @ self.factors.mT, 1)
        factor = WIDE_STRETCH * np.linalg.cholesky(within + _scatter(self.means, self.weights))
        return self.pooled(
            [self, Mixture(np.ones(1), centre[None], factor[None])], [1 - share, share]
        )

    def evened(self) -> Self:
        """With more weight on the light components, whose true weight is the least sure."""
        weights = (self.weights + 0.3 / len(self.weights)) / 1.3
        return type(self)(weights, self.means, self.factors)

    @property
    def dimensions(self) -> int:
        return int(self.means.shape[1])

    def draw(self, count: int, rng: np.random.Generator, *, shuffled: bool = True) -> Floats:
        """Independent draws. Unshuffled they come component by component, which kernels like."""
        points = rng.standard_normal((count, self.dimensions))
        points *= np.sqrt(FREEDOM / rng.chisquare(FREEDOM, count))[:, None]
        ends = np.cumsum(rng.multinomial(count, self.weights / self.weights.sum())).tolist()
        for start, end, mean, factor in zip(
            [0, *ends], ends, self.means, self.factors, strict=False
        ):
            points[start:end] = points[start:end] @ factor.T + mean
        return points[rng.permutation(count)] if shuffled else points

    def log_density(self, points: Floats) -> Floats:
        return self.log_density_of_lanes(to_lanes(points))[: len(points)]

    def log_density_of_lanes(self, lanes: Floats) -> Floats:
        from latentfit.kernels.mixture import density

        if lanes.shape[1] != self.dimensions:
            raise ValueError(f"Points need {self.dimensions} columns, not {lanes.shape[1]}.")
        return np.log(density(lanes, *self._terms, FREEDOM).ravel())

    @cached_property
    def _terms(self) -> tuple[Floats, Floats, Floats]:
        axes = self.dimensions
        constant = math.gamma((FREEDOM + axes) / 2) / math.gamma(FREEDOM / 2)
        volumes = self.factors.diagonal(0, 1, 2).prod(axis=1) * (FREEDOM * math.pi) ** (axes / 2)
        whiteners = np.ascontiguousarray(np.linalg.inv(self.factors))
        return np.array(self.means, order="C"), whiteners, constant * self.weights / volumes


def _shares(points: Floats, weights: Floats | None) -> Floats:
    return np.full(len(points), 1 / len(points)) if weights is None else weights / weights.sum()


def _scatter(points: Floats, shares: Floats) -> Floats:
    """The covariance, kept positive definite."""
    offsets = points - shares @ points
    scatter = (offsets.T * shares) @ offsets
    return np.asarray(scatter + np.diag(1e-4 * np.diag(scatter) + LEAST_VARIANCE))


def _far_apart(points: Floats, shares: Floats, count: int, rng: np.random.Generator) -> list[int]:
    """The seeding of k-means++."""
    chosen: list[int] = []
    nearest, lengths = np.full(len(points), 1e9), np.einsum("ij,ij->i", points, points)
    for at in rng.random(count):
        odds = np.cumsum(shares * np.maximum(nearest, 1e-12))
        chosen.append(new := int(odds.searchsorted(at * odds[-1])))
        nearest = np.minimum(nearest, lengths + lengths[new] - 2 * (points @ points[new]))
    return chosen


@cache
def _symmetric(size: int) -> Ints:
    """Each cell's place in a lower triangle that is stored row by row."""
    rows, columns = np.indices((size, size))
    larger = np.maximum(rows, columns)
    return np.asarray(larger * (larger + 1) // 2 + np.minimum(rows, columns))
