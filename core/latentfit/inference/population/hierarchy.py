"""The population's side of the model, which needs no likelihood.

    z = x . coefficients + a_person + e_series,    value = the parameter's prior at Phi(z)

Every array's last axis is the chain.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from latentfit.data.arrays import Bools, Floats, Ints
from latentfit.inference.design_matrix import INTERCEPT, DesignMatrix

INTERCEPT_SD = 1.0
LKJ_SHAPE = 2.0
_SPREAD_ROUNDS = 3


class Position(NamedTuple):
    """Where a group of chains stands."""

    coefficients: Floats
    """`[parameter, term, chain]`"""
    sds: Floats
    """`[level, parameter, chain]`: of people, and then of series."""
    partials: Floats
    """`[level, pair, chain]`: the correlations, as `correlations` reads them."""
    priors: Floats
    """Those two, as `kernels.hierarchy` reads them."""
    a: Floats
    """`[person, parameter, chain]`"""
    z: Floats
    """`[series, parameter, chain]`"""
    log_likelihood: Floats
    """`[series, chain]`"""

    def taking(self, other: Self, chains: Bools) -> Self:
        return type(self)(*(np.where(chains, *pair) for pair in zip(other, self, strict=True)))

    @property
    def effects(self) -> Floats:
        """`[parameter, terms and then SDs, chain]`"""
        return np.concatenate([self.coefficients, self.sds.transpose(1, 0, 2)], axis=1)


def correlations(partials: Floats, size: int) -> Floats:
    """`[level, parameter, parameter, ...]`, from `[level, pair, ...]`.

    Those are Fisher's z of the partial correlations of a C-vine, row by row of the lower triangle.
    The LKJ prior makes them independent (Lewandowski, Kurowicka & Joe, 2009).
    """
    factor = np.zeros((len(partials), size, size, *partials.shape[2:]))
    factor[:, range(size), range(size)] = 1
    for j, k, partial in zip(*np.tril_indices(size, -1), partials.swapaxes(0, 1), strict=False):
        factor[:, j, k] = factor[:, j, j] * np.tanh(partial)
        factor[:, j, j] /= np.cosh(partial)
    return np.asarray(np.einsum("ljm...,lkm...->ljk...", factor, factor))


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
        designs: Sequence[DesignMatrix],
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
    def shapes(self) -> Floats:
        """Of each partial correlation's symmetric Beta prior."""
        return LKJ_SHAPE + (self.correlated - 2 - np.tril_indices(self.correlated, -1)[1]) / 2

    def flattened(self, effects: Floats, partials: Floats) -> Floats:
        """All that describes the population, in rows. The SDs' roots are nearer to normal."""
        rooted, chains = effects.copy(), effects.shape[2]
        rooted[:, -self.levels :] **= 0.5
        return np.concatenate([rooted.reshape(-1, chains), partials.reshape(-1, chains)])

    def unflattened(self, flat: Floats) -> tuple[Floats, Floats, Floats]:
        """The coefficients, the SDs' roots and the partial correlations."""
        (size, terms), chains = self.used.shape, flat.shape[1]
        count = size * (terms + self.levels)
        effects = flat[:count].reshape(size, -1, chains)
        partials = flat[count:].reshape(self.levels, len(self.shapes), chains)
        return effects[:, :terms], effects[:, terms:].transpose(1, 0, 2), partials

    @cached_property
    def bundles(self) -> list[Ints]:
        """The `flattened` rows that move together.

        They are a parameter's coefficients, a parameter's SDs, or a level's correlations.
        """
        count = self.used.size + self.levels * (len(self.used) + len(self.shapes))
        parts = self.unflattened(np.arange(count, dtype=np.float64)[:, None])
        terms, sds, pairs = (part[..., 0].astype(np.int64) for part in parts)
        own = (rows[used] for rows, used in zip(terms, self.used, strict=True))
        return [rows for rows in (*own, *sds.T, *pairs) if len(rows)]

    @cached_property
    def prior_precision(self) -> Floats:
        return np.where(self.used, self.prior_sd, 1.0) ** -2.0

    def summed(self, by_series: Floats) -> Floats:
        """Over each person's series."""
        if self.levels == 1:
            return by_series
        return np.asarray(np.add.reduceat(by_series, self.starts[:-1], axis=0))

    def centres(self, coefficients: Floats) -> Floats:
        """`[series, parameter, chain]`, from `[parameter, term, chain]`."""
        return np.ascontiguousarray((self.matrix @ coefficients).transpose(1, 0, 2))

    def log_prior(self, flat: Floats) -> Floats:
        """The density of the `flattened` rows, whose roots must be positive."""
        coefficients, roots, partials = self.unflattened(flat)
        of_terms = np.einsum("pk,pkc->c", self.prior_precision, coefficients**2) / -2
        of_sds = np.log(roots) - (roots * roots / self.spread_prior) ** 2 / 2
        of_pairs = -2 * self.shapes @ np.log(np.cosh(partials))
        return np.asarray(of_terms + of_sds.sum(axis=(0, 1)) + of_pairs.sum(axis=0))

    def priors(self, sds: Floats, partials: Floats) -> Floats:
        from latentfit.kernels.hierarchy import precisions

        sds, partials = np.ascontiguousarray(sds), np.ascontiguousarray(partials)
        return precisions(sds, partials, self.correlated)

    def gibbs(self, at: Position, rng: np.random.Generator) -> Position:
        """The coefficients and the people's `a` given every z, and then each level's spread."""
        from latentfit.kernels.hierarchy import draw_coefficients, draw_people, draw_spread

        size, chains = at.z.shape[1:]
        design = self.matrix, self.prior_precision, self.starts, *self._products
        noise = rng.standard_normal((self.used.size, chains))
        drawn = draw_coefficients(*design, at.priors, at.z, noise)
        coefficients = drawn.reshape(size, -1, chains) * self.used[..., None]
        residuals, noise = at.z - self.centres(coefficients), rng.standard_normal(at.a.shape)
        a, scatters = draw_people(self.starts, at.priors, residuals, noise)

        spreads = np.concatenate([at.sds, at.partials], axis=1)
        prior = float(self.spread_prior), self.shapes, self.correlated
        for scatter, count, own in zip(scatters, (len(a), len(at.z)), spreads, strict=False):
            shape = _SPREAD_ROUNDS, *own.shape
            chance = rng.standard_normal(shape), rng.standard_exponential(shape)
            draw_spread(scatter, count, *prior, own, *chance)
        sds, partials = spreads[:, :size], spreads[:, size:]
        priors = self.priors(sds, partials)
        return Position(coefficients, sds, partials, priors, a, at.z, at.log_likelihood)

    @cached_property
    def _products(self) -> tuple[Ints, Floats]:
        """As `draw_coefficients` reads them."""
        rows = self.matrix.transpose(1, 0, 2).reshape(len(self.person), -1)
        means, counts = self.summed(rows) / self.counts[:, None], np.unique(self.counts)
        parts = [*(means[self.counts == count] for count in counts), rows - means[self.person]]
        return counts, np.array([part.T @ part for part in parts])
