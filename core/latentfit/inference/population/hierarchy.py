"""The population's side of the model, which needs no likelihood.

    z = x . coefficients + a_person + e_series,    value = the parameter's prior at Phi(z)

Every array's last axis is the chain.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from latentfit.data.arrays import Bools, Floats, Ints
from latentfit.data.design import INTERCEPT, Design

INTERCEPT_SD = 1.0
LKJ_SHAPE = 2.0


@dataclass(frozen=True, eq=False)
class Hierarchy:
    matrix: Floats
    """`[parameter, series, term]`. Columns of zeros follow a shorter formula's terms."""
    prior_sd: Floats
    """`[parameter, term]`, and 0 for those columns."""
    person: Ints
    """Each series' person, rising from 0 without a gap."""
    spread_prior: float = 1.0
    """The scale of each SD's half-normal prior."""
    correlated: int = 0
    """So many of the first parameters have correlations."""

    @classmethod
    def of(
        cls,
        designs: Sequence[Design],
        person: Ints,
        effect_prior: float,
        spread_prior: float,
        correlated: int,
    ) -> Self:
        width = max(len(design.terms) for design in designs)
        matrix = np.zeros((len(designs), len(person), width))
        prior_sd = np.zeros((len(designs), width))
        for p, design in enumerate(designs):
            matrix[p, :, : len(design.terms)] = design.matrix
            for k, term in enumerate(design.terms):
                prior_sd[p, k] = INTERCEPT_SD if term == INTERCEPT else effect_prior
        return cls(matrix, prior_sd, person, spread_prior, correlated)

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.person)

    @cached_property
    def starts(self) -> Ints:
        return np.concatenate([[0], np.cumsum(self.counts)])

    @cached_property
    def levels(self) -> int:
        """1 where nobody has two series, and so there is no `e`."""
        return 2 if self.counts.max() > 1 else 1

    @cached_property
    def used(self) -> Bools:
        return self.prior_sd > 0

    @cached_property
    def bundles(self) -> list[Ints]:
        """Rows of the flattened effects that move together: a parameter's coefficients, or SDs."""
        size, width = self.used.shape
        rows = np.arange(size * (width + self.levels)).reshape(size, -1)
        pairs = zip(rows, self.used, strict=True)
        return [bundle for own, used in pairs for bundle in (own[:width][used], own[width:])]

    @cached_property
    def prior_precision(self) -> Floats:
        return np.where(self.used, self.prior_sd, 1.0) ** -2.0

    def summed(self, by_series: Floats) -> Floats:
        """Over each person's series."""
        if self.levels == 1:
            return by_series
        return np.asarray(np.add.reduceat(by_series, self.starts[:-1], axis=0))

    def averaged(self, by_series: Floats) -> Floats:
        return np.asarray(self.summed(by_series) / self.counts[:, None, None])

    def centres(self, coefficients: Floats) -> Floats:
        """`[series, parameter, chain]`, from `[parameter, term, chain]`."""
        return np.ascontiguousarray((self.matrix @ coefficients).transpose(1, 0, 2))

    def log_prior(self, coefficients: Floats, sds: Floats) -> Floats:
        spread = np.einsum("pk,pkc,pkc->c", self.prior_precision, coefficients, coefficients)
        return np.asarray(-0.5 * (spread + squared(sds / self.spread_prior).sum(axis=0)))

    def draw_given(
        self, z: Floats, sds: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """A Gibbs step: the coefficients, the people's `a`, and the SDs, given every z."""
        variances = sds**2
        of_series = variances[1] if self.levels > 1 else np.zeros_like(variances[0])
        of_mean = variances[0] + of_series / self.counts[:, None, None]
        between, within, between_products, within_products = self._parts

        # With `a` integrated out, a person's mean and the departures from it are independent.
        means, shape = self.averaged(z), (*variances[0].shape, *within_products.shape[1:])
        precision = ((1 / of_mean).transpose(1, 2, 0) @ between_products).reshape(shape)
        pull = (means / of_mean).transpose(1, 2, 0) @ between
        if self.levels > 1:
            precision += within_products[:, None] / of_series[..., None, None]
            pull += z.transpose(1, 2, 0) @ within / of_series[..., None]
        precision += (self.prior_precision[..., None] * np.eye(shape[-1]))[:, None]
        noise = np.linalg.cholesky(precision) @ rng.standard_normal((*pull.shape, 1))
        drawn = np.linalg.solve(precision, pull[..., None] + noise)[..., 0]
        coefficients = drawn.transpose(0, 2, 1) * self.used[..., None]

        drawn_sd = partial(_drawn_sd, scale=self.spread_prior, rng=rng)
        residuals = z - self.centres(coefficients)
        if self.levels == 1:
            return coefficients, residuals, drawn_sd(residuals, sds[0])[None]
        share = variances[0] / of_mean
        width = np.sqrt(share * of_series / self.counts[:, None, None])
        a = share * self.averaged(residuals) + width * rng.standard_normal(share.shape)
        e = residuals - a[self.person]
        return coefficients, a, np.stack([drawn_sd(a, sds[0]), drawn_sd(e, sds[1])])

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The people's mean rows, the series' departures from them, and the products of each."""
        between = self.averaged(self.matrix.transpose(1, 0, 2)).transpose(1, 0, 2)
        within = self.matrix - between[:, self.person]
        products = np.einsum("pik,pil->pikl", between, between).reshape(*between.shape[:2], -1)
        return between, within, products, within.transpose(0, 2, 1) @ within


def squared(values: Floats) -> Floats:
    """Summed over the parameters."""
    return np.asarray(np.einsum("upc,upc->uc", values, values))


def _drawn_sd(deviations: Floats, sd: Floats, scale: float, rng: np.random.Generator) -> Floats:
    """Proposed from the posterior under a flat prior, and accepted by the half-normal's ratio."""
    total = np.einsum("upc,upc->pc", deviations, deviations)
    proposed = np.sqrt(total / rng.chisquare(len(deviations) - 1, sd.shape))
    cost = (proposed**2 - sd**2) / (2 * scale**2)
    return np.where(cost < rng.standard_exponential(sd.shape), proposed, sd)
